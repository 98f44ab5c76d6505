"""Runs each job through a service that shares no disk with us."""

import time
from collections.abc import Iterator, Sequence

from caper_like.base.debug_log import log_ignored
from caper_like.base.reporter import Reporter
from caper_like.jobs.command_log import CommandLog
from caper_like.jobs.executor import Change, Executor, Remaining
from caper_like.jobs.queues import Queue
from caper_like.jobs.record import Job, Phase, Verdict
from caper_like.jobs.remote.link import TROUBLES, ServiceLink
from caper_like.jobs.remote.service import NoAnswer, Rejected, Service
from caper_like.jobs.remote.stopping import live_and_ended, stop_jobs, take_back
from caper_like.jobs.remote.submitter import RemoteSubmitter
from caper_like.jobs.remote.threads import for_each
from caper_like.jobs.remote.watcher import RemoteWatcher
from caper_like.settings.catalogue import Settings


class RemoteExecutor(Executor):
    def __init__(self, settings: Settings, log: CommandLog, reporter: Reporter, service: Service) -> None:
        super().__init__(settings, log, reporter)
        self.service = service
        self._link = ServiceLink(self, service)
        self._watcher = RemoteWatcher(self._link)
        self._submitter = RemoteSubmitter(self._link, self._watcher)

    def submit(self, queues: Sequence[Queue]) -> None:
        self._submitter.submit(queues)

    def adopt(self, job: Job) -> None:
        self._watcher.add(job, is_adopted=True)

    def changes(self) -> Iterator[Change]:
        self._submitter.note_answers()
        self._watcher.look()
        while self._link.changes:
            yield self._link.changes.popleft()

    def cancel(self, jobs: Sequence[Job]) -> Remaining:
        title = self.service.title
        if not self._submitter.finish():  # a job that arrived after its cancel would stay
            return Remaining(jobs, "a submission is still under way")
        jobs = [job for job in jobs if job.is_submitted]
        for job in jobs:
            self._watcher.drop(job)
        try:
            elsewhere = [job for job in jobs if self._link.is_elsewhere(job)]
            if elsewhere:
                return Remaining(
                    jobs, f"they are in {elsewhere[0].last.site}, and launcher now looks in {self._link.site}."
                )
            return Remaining(stop_jobs(jobs, self._link), f"{title} is still stopping them.")
        except NoAnswer as silence:
            return Remaining(jobs, f"{title} does not answer: {silence}")
        except Rejected as rejection:
            return Remaining(jobs, f"{title} refuses: {rejection} {rejection.problem.advice}")

    def has_any(self, jobs: Sequence[Job]) -> bool:
        try:
            if any(not job.last.job_id or self._link.is_elsewhere(job) for job in jobs):
                return True
            live, _ = live_and_ended(jobs, self._link)
            return bool(live)
        except (NoAnswer, Rejected) as error:
            log_ignored(error)
            return True

    def hold(self, jobs: Sequence[Job], is_paused: bool) -> bool:
        """No service can hold a job without a race against its start. So it is taken back, and later submitted anew."""
        if not is_paused:
            return True
        if not self._submitter.finish():
            return False
        queued = [job for job in jobs if job.is_submitted and job.phase is not Phase.RUNNING and not job.withdrawn]
        taken: list[Job] = []

        def take(job: Job) -> None:
            if take_back(job, self._link):
                taken.append(job)

        try:
            return for_each(take, queued, self.stop)
        except TROUBLES as trouble:
            self._link.report(trouble)
            return False
        finally:
            for job in list(taken):
                self._give_back(job)

    def close(self) -> None:
        self._watcher.close()

    def _give_back(self, job: Job) -> None:
        job.last.verdict = Verdict.ABORTED
        job.last.ended = time.time()
        job.last.detail = "taken out of the queue, because its run was paused"
        if job.phase is Phase.QUEUED:  # one whose answer was lost is with the dispatcher already
            self._watcher.drop(job)
            self._link.changes.append(Change(job, "returned"))
