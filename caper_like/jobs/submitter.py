"""Getting a run's waiting jobs into the scheduler: each once, the oldest first, and only when it may go."""

import heapq
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol

from caper_like.base.errors import LauncherError, Problem, Unavailable
from caper_like.base.files import digest
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Environment, Job, Phase, Try, Verdict
from caper_like.jobs.resources import Resources
from caper_like.jobs.schedulers.base import Full, NoAnswer, Rejected, Scheduler, Waiter
from caper_like.jobs.script import write_job_script
from caper_like.jobs.voice import Voice
from caper_like.jobs.watcher import note_start, submission_of

LONGEST_PAUSE = 30.0
_SUBMITTING_SECONDS, _STARTING_SECONDS = 2.0, 0.02
"""After this long of submitting to a cluster, or starting jobs here, look at the running jobs again."""
_TOLD_AT_A_TIME = 100


class Desk(Protocol):
    """What a submitter needs of its dispatcher."""

    paused: bool
    check_owner: Callable[[], None]

    @property
    def with_the_scheduler(self) -> int: ...
    def enter(self, job: Job, phase: Phase, reason: str = "") -> None: ...
    def follow(self, job: Job) -> None: ...
    def end(self, job: Job, verdict: Verdict, problem: Problem | None = None) -> None: ...


class _Queue:
    """The waiting jobs that ask for the same. What holds up the first holds up all, so only that one is looked at."""

    def __init__(self) -> None:
        self.jobs: OrderedDict[str, Job] = OrderedDict()
        self.image: Future[str] | None = None
        self.state: tuple[Phase, str] | None = None
        self.untold: deque[str] = deque()
        """Those whose records do not yet show the state."""

    @property
    def first(self) -> Job:
        return next(iter(self.jobs.values()))


class Submitter:
    def __init__(self, desk: Desk, scheduler: Scheduler, environments: Environments, voice: Voice) -> None:
        self._desk, self._scheduler, self._environments, self._voice = desk, scheduler, environments, voice
        self._queues: dict[tuple[Resources, Environment], _Queue] = {}
        self._submit_after, self._pause = 0.0, 0.0

    def add(self, job: Job) -> None:
        queue = self._queues.get(kind := (job.request, job.environment)) or self._queues.setdefault(kind, _Queue())
        queue.jobs[job.task.folder] = job
        queue.untold.append(job.task.folder)
        if job.is_submitted:  # the scheduler may have it already, so no cap holds it up
            queue.jobs.move_to_end(job.task.folder, last=False)

    def drop(self, job: Job) -> None:
        if queue := self._queues.get(kind := (job.request, job.environment)):
            queue.jobs.pop(job.task.folder, None)
            if not queue.jobs:
                del self._queues[kind]

    def note_room(self) -> None:
        """A job has ended, so a job limit no longer stands in the way."""
        self._submit_after = self._submit_after if self._voice.scheduler_is_silent else 0

    def submit_what_can_go(self) -> None:
        until = time.monotonic() + (_SUBMITTING_SECONDS if self._scheduler.is_cluster else _STARTING_SECONDS)
        oldest = None
        turns = [(queue.first.since, number, queue) for number, queue in enumerate(self._queues.values())]
        heapq.heapify(turns)
        while turns:
            if self._scheduler.stop.is_set() or time.monotonic() > until:
                self._scheduler.wake()
                return
            _, number, queue = heapq.heappop(turns)
            job = queue.first
            if not self._image_is_ready(queue):
                continue
            if not (obstacle := self._obstacle_to_all(job)):
                waiter = Waiter(job.since, job.request)
                with self._scheduler.admitting:
                    self._scheduler.keep_room_for(oldest or waiter)
                    if not (obstacle := self._scheduler.obstacle(waiter)):
                        self._submit(job)
                oldest = oldest or (waiter if obstacle else None)
            if obstacle:
                self._tell(queue, Phase.WAITING, obstacle)
            elif queue.jobs:
                heapq.heappush(turns, (queue.first.since, number, queue))
        with self._scheduler.admitting:
            self._scheduler.keep_room_for(oldest)

    def _tell(self, queue: _Queue, phase: Phase, reason: str) -> None:
        if queue.state != (phase, reason):
            queue.state, queue.untold = (phase, reason), deque(queue.jobs)
        for _ in range(min(len(queue.untold), _TOLD_AT_A_TIME)):
            if job := queue.jobs.get(queue.untold.popleft()):
                self._desk.enter(job, phase, reason)

    def _obstacle_to_all(self, job: Job) -> str | None:
        if self._desk.paused:
            return "for the run to be resumed"
        if time.monotonic() < self._submit_after:
            silent = self._voice.scheduler_is_silent
            return f"for {self._scheduler.title} to answer" if silent else "for room under the job limit"
        if self._desk.with_the_scheduler >= self._scheduler.settings.max_concurrent_tasks and not job.is_submitted:
            return "for room under max-concurrent-tasks"
        return None

    def _image_is_ready(self, queue: _Queue) -> bool:
        job = queue.first
        queue.image = queue.image or self._environments.prepare(job.environment)
        if not queue.image.done():
            self._tell(queue, Phase.PULLING, job.environment.image)
            return False
        try:
            job.image_stamp = queue.image.result()
        except LauncherError as error:
            for each in list(queue.jobs.values()):
                self._desk.end(each, Verdict.NO_ENVIRONMENT, error.problems[0])
        return bool(queue.jobs)

    def _submit(self, job: Job) -> None:
        self._desk.check_owner()
        try:
            job.last.job_id = self._job_id_for(job)
        except Rejected as rejection:
            job.last.verdict, job.last.detail = Verdict.REFUSED, str(rejection)
            self._desk.end(job, Verdict.REFUSED, self._scheduler.explain(str(rejection), job.request))
        except Full as limit:
            job.last.submitted = None
            self._voice.say_once(f"{self._scheduler.title}'s job limit is reached ({limit}). Tasks will wait for room.")
            self._back_off(None)
        except (NoAnswer, Unavailable) as error:
            if isinstance(error, Unavailable) and not self._desk.with_the_scheduler:
                raise  # its command is missing. With jobs under way, that is more likely to be an outage
            self._back_off(str(error))
        else:
            self._voice.on_silence(None)
            self._pause = 0
            self.drop(job)
            self._desk.follow(job)

    def _back_off(self, silence: str | None) -> None:
        self._voice.on_silence(silence)
        self._pause = min(max(2 * self._pause, 1), LONGEST_PAUSE)
        self._submit_after = time.monotonic() + self._pause

    def _job_id_for(self, job: Job) -> str:
        """Submit the job, unless an earlier submission whose answer was lost went through."""
        if not job.tries or job.last.verdict:
            unique = digest(job.task.folder, len(job.tries), length=8)
            job.tries.append(Try(self._scheduler.job_name(job.task.name, unique)))
        submission = submission_of(job)
        if job.last.submitted:
            if found := job.last.job_id if note_start(job) else self._scheduler.find(job.last.name):
                return found
        elif self._scheduler.needs_job_script(submission):
            launch = self._environments.launch(job)
            job.last.stop_command = list(launch.stop)
            write_job_script(job, launch, self._scheduler.settings.job_setup, self._scheduler.job_id_variable)
        job.last.command, job.last.submitted = self._scheduler.command(submission), time.time()
        job.save(sync=True)  # before the submission, so that no job can exist without a record
        return self._scheduler.submit(submission)
