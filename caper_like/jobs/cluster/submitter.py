"""Getting a run's waiting jobs into the scheduler: each once, in arrays where it can, and only when it may go."""

import heapq
import itertools
import math
import time
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from caper_like.base.errors import Unavailable
from caper_like.jobs.cluster import arrays
from caper_like.jobs.cluster.array_builder import ArrayClient
from caper_like.jobs.cluster.queries import Queries
from caper_like.jobs.cluster.shared_arrays import UNDER_THE_JOB_LIMIT, ArrayShare, Regroup
from caper_like.jobs.cluster.watcher import Watcher, submission_of
from caper_like.jobs.executor import Executor
from caper_like.jobs.node_records import note_start
from caper_like.jobs.outage import Outage
from caper_like.jobs.pending_action import LONGEST_PAUSE
from caper_like.jobs.queues import UNDER_THE_CAP, Queue
from caper_like.jobs.record import Job, Phase, Verdict
from caper_like.jobs.schedulers.base import (
    JobLimitReached,
    QueueClosed,
    Scheduler,
    SchedulerRefusal,
    SchedulerUnavailable,
)
from caper_like.jobs.script import write_job_script

_SUBMITTING_SECONDS = 2.0
"""After this long of submitting, look at the running jobs again."""
_FOR_OTHER_SAMPLES = "a few seconds for other samples, to be submitted with theirs"
_QUIET_SECONDS, _LONGEST_WAIT_SECONDS = 1.0, 5.0
"""The shards of a scatter come one by one. They wait for each other until none has come for a while, but not long."""


class _QueueHistory:
    """What has happened to the jobs of one queue."""

    def __init__(self) -> None:
        self.waiting_since: float | None = None
        self.closed: tuple[float, str] | None = None
        """When to ask again, and the scheduler's words."""
        self.array_refusal: tuple[int, str] | None = None
        """An array's size and the scheduler's words. A single job will show whether the request itself is to blame."""


class Submitter:
    def __init__(
        self,
        executor: Executor,
        scheduler: Scheduler,
        watcher: Watcher,
        queries: Queries,
        array_client: ArrayClient | None,
        outage: Outage,
    ) -> None:
        """With an array client, its jobs go to the scheduler along with other runs'."""
        self._executor, self._scheduler, self._watcher, self._queries = executor, scheduler, watcher, queries
        self._array_client, self._outage = array_client, outage
        self._reporter, self._settings = executor.reporter, executor.settings
        self._histories: WeakKeyDictionary[Queue, _QueueHistory] = WeakKeyDictionary()
        self._submit_after = self._pause = 0.0
        self._largest_array: int | None = None
        self._at_a_time = math.inf
        """Lower after an array that a job limit had no room for."""

    def note_room(self) -> None:
        """A job has ended, so a job limit no longer stands in the way."""
        if not self._outage.is_on:
            self._submit_after = 0

    def submit(self, queues: Sequence[Queue]) -> None:
        until = time.monotonic() + _SUBMITTING_SECONDS
        turns = [(queue.rank, number, queue) for number, queue in enumerate(queues)]
        while turns:
            if self._executor.stop.is_set() or time.monotonic() > until:
                self._executor.wake()
                return
            _, number, queue = heapq.heappop(turns)
            history = self._histories.setdefault(queue, _QueueHistory())
            if self._submit_next(queue, history) and queue.jobs:
                heapq.heappush(turns, (queue.rank, number, queue))
        if self._array_client:
            self._array_client.end_round()

    def _submit_next(self, queue: Queue, history: _QueueHistory) -> bool:
        """Returns whether it may have another in this round."""
        obstacle = self._obstacle_to(queue, history)
        if obstacle:
            queue.wait(obstacle)
            return False
        wanted = self._ready_to_go(queue, history)
        if not wanted:
            return False
        with queue.reserving(wanted) as room:
            if not room and not queue.first.is_in_doubt:
                queue.wait(UNDER_THE_CAP)
                return False
            self._submit(queue, history, room)
        return True

    def _obstacle_to(self, queue: Queue, history: _QueueHistory) -> str | None:
        if time.monotonic() < self._submit_after:
            return f"for {self._scheduler.title} to answer" if self._outage.is_on else UNDER_THE_JOB_LIMIT
        if queue.room < 1 and not queue.first.is_in_doubt:
            return UNDER_THE_CAP
        if history.closed and time.monotonic() < history.closed[0]:
            return f"for its queue to take jobs again: {history.closed[1]}"
        return self._array_client.obstacle(queue.kind) if self._array_client else None

    def _ready_to_go(self, queue: Queue, history: _QueueHistory) -> int:
        """How many, if there is room. None while they wait for others to share an array with."""
        if self._awaits_more_shards(queue, history):
            return 0
        if not self._array_client or queue.first.is_in_doubt:
            return len(queue.jobs)
        invited = self._array_client.offer(queue.kind, min(len(queue.jobs), queue.room))
        if not invited and queue.state != (Phase.WAITING, UNDER_THE_CAP):
            queue.wait(_FOR_OTHER_SAMPLES)
        return invited

    def _awaits_more_shards(self, queue: Queue, history: _QueueHistory) -> bool:
        if queue.first.tries or not queue.first.task.call.shards:
            return False
        most = self._largest_array or arrays.wanted_size(self._settings)
        if min(len(queue.jobs), queue.room) >= min(most, self._settings.max_concurrent_tasks):
            return False
        now = time.monotonic()
        since = history.waiting_since or now
        history.waiting_since = since
        quiet_at = max(since, queue.last_arrival) + _QUIET_SECONDS
        return now < min(quiet_at, since + _LONGEST_WAIT_SECONDS)

    def _submit(self, queue: Queue, history: _QueueHistory, room: int) -> None:
        queue.check_owner()
        jobs: list[Job] = []
        title = self._scheduler.title
        try:
            if not self._resolve_doubts(queue):
                jobs = self._next_in(queue, history, room)
                self._send(jobs, queue, history)
        except Regroup:
            return
        except SchedulerRefusal as rejection:
            self._on_rejection(str(rejection), jobs, queue, history)
        except QueueClosed as closure:
            arrays.note_not_submitted(jobs)
            advice = "Tasks wait for it to open. To use another, abort, and rerun with --override '*.partition=NAME'."
            self._reporter.warn_once(f"{title} takes no jobs there for now: {closure}", advice)
            history.closed = time.monotonic() + min(self._settings.scheduler_poll_interval, LONGEST_PAUSE), str(closure)
        except JobLimitReached as limit:
            arrays.note_not_submitted(jobs)
            self._reporter.note_once(f"{title}'s job limit is reached ({limit}). Tasks will wait for room.")
            self._at_a_time = max(len(jobs) // 2, 1)
            if len(jobs) < 2:
                self._back_off(None)
        except (SchedulerUnavailable, Unavailable) as error:
            if isinstance(error, Unavailable) and not len(self._watcher):
                raise  # its command is missing. With jobs under way, that is more likely to be an outage
            self._at_a_time = len(jobs) // 2 or self._at_a_time  # a busy scheduler may manage a smaller array
            self._back_off(str(error))
        else:
            self._outage.note(None)
            self._pause = 0
            self._at_a_time *= 2
            history.waiting_since = None

    def _on_rejection(self, words: str, jobs: list[Job], queue: Queue, history: _QueueHistory) -> None:
        if len(jobs) > 1:
            arrays.note_not_submitted(jobs)
            history.array_refusal = len(jobs), words
            return
        (job,) = jobs
        job.last.verdict = Verdict.REFUSED
        job.last.detail = words
        queue.refuse(job, Verdict.REFUSED, self._scheduler.explain(words, job.request))

    def _back_off(self, outage: str | None) -> None:
        self._outage.note(outage)
        self._pause = min(max(2 * self._pause, 1), LONGEST_PAUSE)
        self._submit_after = time.monotonic() + self._pause

    def _resolve_doubts(self, queue: Queue) -> bool:
        """Follow the jobs whose submissions went through, though their answers were lost.

        Returns whether that was the queue's turn. In a batch it always is, since the others must be offered first.
        """
        in_doubt = list(itertools.takewhile(lambda job: job.is_in_doubt, queue.jobs.values()))
        for job in in_doubt:
            note_start(job)
        arrays.find_ids(in_doubt, self._scheduler, self._queries.find)
        arrays.note_not_submitted([job for job in in_doubt if not job.last.job_id])
        found = [job for job in in_doubt if job.last.job_id]
        self._follow(found, queue)
        return bool(in_doubt if self._array_client else found)

    def _next_in(self, queue: Queue, history: _QueueHistory, room: int) -> list[Job]:
        most = int(min(len(queue.jobs), room, queue.room, self._at_a_time))
        if most < 2 or history.array_refusal:
            return [queue.first]
        if not self._array_client:
            self._largest_array = self._largest_array or arrays.allowed_size(self._scheduler)
            most = min(most, self._largest_array)
        return list(itertools.takewhile(lambda job: not job.is_in_doubt, queue.front(most)))

    def _send(self, jobs: list[Job], queue: Queue, history: _QueueHistory) -> None:
        for job in jobs:
            queue.begin_try(job, self._scheduler.job_name)
            arrays.take_out_of_its_array(job)
            write_job_script(job, queue.environments, self._settings.job_setup, self._scheduler.job_id_variable)
        if self._array_client or len(jobs) > 1:
            arrays.make_logs(jobs)
        if self._array_client:
            words = self._array_client.submit(queue.kind, ArrayShare(jobs, queue.check_owner, self._scheduler.log))
            history.array_refusal = (2, words) if words else None
        else:
            submission = arrays.array_of(jobs, self._scheduler) if len(jobs) > 1 else submission_of(jobs[0])
            arrays.record_submission(jobs, self._scheduler.command(submission))
            queue.check_owner()
            arrays.note_ids(jobs, self._scheduler.submit(submission), self._scheduler)
        self._follow(jobs, queue)
        refusal, history.array_refusal = history.array_refusal, None
        if refusal:
            self._make_arrays_smaller(*refusal)

    def _make_arrays_smaller(self, refused: int, words: str) -> None:
        self._largest_array = min(self._largest_array or 1, refused // 2)
        if self._largest_array == 1:
            message = f"{self._scheduler.title} refuses job arrays, so each task is a job of its own: {words}"
            self._reporter.warn_once(message, "To be spared this message, set array-size=0.", topic="arrays")

    def _follow(self, jobs: list[Job], queue: Queue) -> None:
        for job in jobs:
            queue.hand_over(job, Phase.QUEUED)
            self._watcher.add(job)
