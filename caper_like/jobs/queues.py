"""A run's waiting jobs: the order in which they go, and what holds them up on any executor."""

import itertools
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from caper_like.base.digests import digest
from caper_like.base.disk import Disk
from caper_like.base.errors import LauncherError, Problem
from caper_like.jobs.book import JobBook
from caper_like.jobs.environments.chooser import ON_A_SERVICE, Environments
from caper_like.jobs.pace import Pace
from caper_like.jobs.record import Environment, Job, Phase, Try, Verdict, job_name
from caper_like.jobs.resources import Resources
from caper_like.jobs.task_limit import TaskLimit

if TYPE_CHECKING:
    from concurrent.futures import Future

UNDER_THE_CAP = "for room under max-concurrent-tasks"
_TOLD_AT_A_TIME = 100

Kind = tuple[Resources, Environment, int, float]


class Queue:
    """The waiting jobs that ask for the same. What holds up the first holds up all, so only that one is looked at."""

    def __init__(self, kind: Kind, queues: "Queues") -> None:
        self.kind, self.environments = kind, queues.environments
        self.check_owner = queues.book.check_owner
        self._queues, self._book, self.cohort = queues, queues.book, queues.cohort
        self.jobs: OrderedDict[str, Job] = OrderedDict()
        self.state: tuple[Phase, str] | None = None
        self.last_arrival = 0.0
        self._untold: deque[str] = deque()
        """Those whose records do not yet show the state."""
        self._image: Future[str] | None = None

    # What an executor asks.

    @property
    def first(self) -> Job:
        return next(iter(self.jobs.values()))

    def front(self, most: int) -> list[Job]:
        return list(itertools.islice(self.jobs.values(), most))

    @property
    def rank(self) -> tuple[int, float, float]:
        """The queue with the lowest goes first."""
        first = self.first
        return -first.task.depth, -first.task.priority, first.since

    @property
    def may_be_outranked(self) -> bool:
        """By a task that the engine is about to hand over."""
        return self._queues.pace.expects_more_than(self.first.task.priority)

    @property
    def room(self) -> int:
        """Under its own run's cap."""
        return self._queues.most - len(self._book.submitted)

    @property
    def is_paced(self) -> bool:
        """Whether only one job may start before the engine is heard again."""
        return self._queues.pace.follows_the_engine

    def reserving(self, wanted: int) -> AbstractContextManager[int]:
        """Room for up to that many under the cap of all the host's runs, while they are submitted."""
        return self._queues.cap.reserving(wanted)

    def wait(self, reason: str, phase: Phase = Phase.WAITING) -> None:
        if self.state != (phase, reason):
            self.state, self._untold = (phase, reason), deque(self.jobs)
        for _ in range(min(len(self._untold), _TOLD_AT_A_TIME)):
            job = self.jobs.get(self._untold.popleft())
            if job:
                self._book.enter(job, phase, reason)

    def begin_try(self, job: Job, name: Callable[[str, str], str] = job_name) -> Try:
        """A try that has no verdict is taken up again. It is named from its task and a digest, the same for any owner."""
        if not job.tries or job.last.verdict:
            job.tries.append(Try(name(job.task.name, digest(job.task.folder, len(job.tries), length=8))))
        disk = self._queues.disk
        job.image_stamp = self._image.result() if self._image else ""
        job.last.disk = str(disk.folder) if disk else None
        return job.last

    def hand_over(self, job: Job, phase: Phase) -> None:
        """The executor has it from now on."""
        self.jobs.pop(job.task.folder, None)
        self._book.submitted.add(job.task.folder)
        if job.phase is not Phase.RUNNING and phase is not Phase.WAITING:
            self._book.enter(job, phase)
        self._book.records.save_soon(job)

    def refuse(self, job: Job, verdict: Verdict, problem: Problem) -> None:
        self.jobs.pop(job.task.folder, None)
        self._book.end(job, verdict, problem)

    # What the queues ask.

    def add(self, job: Job, goes_first: bool) -> None:
        self.jobs[job.task.folder] = job
        self._untold.append(job.task.folder)
        self.last_arrival = time.monotonic()
        if goes_first:
            self.jobs.move_to_end(job.task.folder, last=False)

    def has_its_image(self) -> bool:
        environment = self.first.environment
        if environment.kind == "host":
            return True
        self._image = self._image or self.environments.prepare(environment)
        if not self._image.done():
            if environment.kind != ON_A_SERVICE:  # there only its registry is asked
                self.wait(environment.image, Phase.PULLING)
            return False
        try:
            self._image.result()
        except LauncherError as error:
            self._image = None
            for job in list(self.jobs.values()):
                self.refuse(job, Verdict.NO_ENVIRONMENT, error.problems[0])
        return bool(self.jobs)


class Queues:
    def __init__(
        self, book: JobBook, environments: Environments, most: int, cap: TaskLimit, disk: Disk | None, cohort: str
    ) -> None:
        """`most` is this run's max-concurrent-tasks. Priorities count among the runs that have the same `cohort`."""
        self.book, self.environments, self.disk = book, environments, disk
        self.most, self.cap = most, cap
        self.cohort = cohort
        self.pace = Pace()
        self._queues: dict[Kind, Queue] = {}

    def add(self, job: Job, goes_first: bool = False) -> None:
        self.book.submitted.discard(job.task.folder)
        kind = _kind_of(job)
        queue = self._queues.get(kind)
        if not queue:
            queue = Queue(kind, self)
            self._queues[kind] = queue
        queue.add(job, goes_first or job.is_submitted)

    def drop(self, job: Job) -> None:
        queue = self._queues.get(_kind_of(job))
        if queue:
            queue.jobs.pop(job.task.folder, None)

    def ready(self, pause: str | None) -> list[Queue]:
        """Those whose jobs may go, the most urgent first. `pause` is what all wait for, if the run is paused."""
        self._queues = {kind: queue for kind, queue in self._queues.items() if queue.jobs}
        ready = []
        for queue in self._queues.values():
            if not queue.has_its_image():
                continue
            if pause:
                queue.wait(pause)
            elif queue.room < 1 and not queue.first.is_in_doubt:  # the executor may have that one already
                queue.wait(UNDER_THE_CAP)
            else:
                ready.append(queue)
        return sorted(ready, key=lambda queue: queue.rank)


def _kind_of(job: Job) -> Kind:
    return job.request, job.environment, job.task.depth, job.task.priority
