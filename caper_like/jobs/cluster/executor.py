"""Runs each job through a scheduler, on a node that shares its disk."""

from collections import deque
from collections.abc import Iterator, Sequence

from caper_like.base.debug_log import log_ignored
from caper_like.base.reporter import Reporter
from caper_like.jobs.cluster.arrays import find_ids
from caper_like.jobs.cluster.holding import hold_or_release
from caper_like.jobs.cluster.pool import Pool
from caper_like.jobs.cluster.queries import Queries
from caper_like.jobs.cluster.submitter import Submitter
from caper_like.jobs.cluster.watcher import Watcher, ticket_of
from caper_like.jobs.command_log import CommandLog
from caper_like.jobs.executor import Change, Executor, Remaining
from caper_like.jobs.outage import Outage
from caper_like.jobs.queues import Queue
from caper_like.jobs.record import Job, Verdict
from caper_like.jobs.schedulers import scheduler_for
from caper_like.jobs.schedulers.base import SchedulerUnavailable
from caper_like.jobs.schedulers.cancel import cancel_tickets, still_there
from caper_like.settings.catalogue import Settings


class ClusterExecutor(Executor):
    def __init__(self, settings: Settings, log: CommandLog, reporter: Reporter, pool: Pool | None) -> None:
        """With a pool, it shares its arrays and queries with the other runs of a batch."""
        super().__init__(settings, log, reporter)
        scheduler = scheduler_for(settings)
        scheduler.log = log
        scheduler.stop = self.stop
        self.scheduler = scheduler
        self._membership = pool.admit(scheduler, lambda: self.wake()) if pool else None
        array_client, queries = self._membership or (None, Queries(scheduler))
        self._outage = Outage(self, scheduler.title)
        self._changes: deque[Change] = deque()
        self._watcher = Watcher(scheduler, queries, self._outage.note, self._note)
        self._submitter = Submitter(self, scheduler, self._watcher, queries, array_client, self._outage)

    def submit(self, queues: Sequence[Queue]) -> None:
        self._submitter.submit(queues)

    def adopt(self, job: Job) -> None:
        self._watcher.add(job)

    def changes(self) -> Iterator[Change]:
        for job in self._watcher.finished():
            self._submitter.note_room()
            problem = None
            if job.last.verdict is Verdict.REFUSED:
                job.last.detail = f"the job can never start: {job.last.detail}"
                problem = self.scheduler.explain(job.last.detail, job.request)
            yield Change(job, "ended", problem)
        while self._changes:
            yield self._changes.popleft()

    def cancel(self, jobs: Sequence[Job]) -> Remaining:
        for job in jobs:
            self._watcher.drop(job)
        try:
            find_ids(jobs, self.scheduler)
            left, reason = cancel_tickets([ticket_of(job) for job in jobs if job.last.job_id], self.scheduler)
        except SchedulerUnavailable as outage:
            return Remaining(jobs, f"{self.scheduler.title} does not answer: {outage}")
        return Remaining([job for job in jobs if job.last.job_id in left], reason)

    def has_any(self, jobs: Sequence[Job]) -> bool:
        if not all(job.last.job_id for job in jobs):
            return True
        try:
            return bool(still_there([ticket_of(job) for job in jobs], self.scheduler))
        except SchedulerUnavailable as error:
            log_ignored(error)
            return True

    def hold(self, jobs: Sequence[Job], is_paused: bool) -> bool:
        try:
            complaint = hold_or_release(jobs, is_paused, self.scheduler, self._give_back)
        except SchedulerUnavailable as outage:
            self._outage.note(str(outage))
            return False
        if complaint:
            verb = "hold" if is_paused else "release"
            message = f"{self.scheduler.title} does not {verb} every queued job: {complaint}"
            self.reporter.warn_once(message, "launcher keeps trying.")
        return not complaint

    def close(self) -> None:
        if self._membership:
            self._membership.end()

    def _note(self, job: Job) -> None:
        self._changes.append(Change(job, "noted"))

    def _give_back(self, job: Job) -> None:
        self._watcher.drop(job)
        self._changes.append(Change(job, "returned"))
