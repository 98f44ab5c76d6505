"""How a conductor parts with its run: by ending it in stages, or by leaving it to a successor.

Each stage is safe to repeat, and none keeps the host's other runs waiting.
"""

import functools
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from caper_like.base.backoff import Backoff
from caper_like.base.claims import FolderGone
from caper_like.base.debug_log import ignoring
from caper_like.base.quantities import count
from caper_like.base.reporter import Reporter, Row
from caper_like.engine import ABORTED, Ending, Execution
from caper_like.jobs.cancel import cancel_jobs, displace
from caper_like.jobs.dispatcher import Dispatcher
from caper_like.jobs.executor import Executor
from caper_like.jobs.record import Job, Phase
from caper_like.lifecycle.ending import end
from caper_like.lifecycle.host_services import CLOSING_SECONDS, HostServices
from caper_like.lifecycle.recorder import Recorder
from caper_like.runs import index
from caper_like.runs.events import FINAL, JUDGED
from caper_like.runs.jobs import save_jobs, uncollected_jobs
from caper_like.runs.record import Run

if TYPE_CHECKING:
    from concurrent.futures import Future

    from caper_like.jobs.clouds.base import Cloud

_CACHE_SECONDS = 7.0
"""After an abort, how long the engine may take over putting the next task that has just finished in the call cache."""
_CATCHING_UP_SECONDS = 120.0
"""The same, for an engine that must first find its way back to the tasks that finished under an earlier owner."""
_STALLED_SECONDS = 30.0
"""On that way, how long one step may take."""


class Conducting(Protocol):
    """What a shutdown needs of its conductor."""

    ending: Ending | None
    execution: Execution
    verdicts: deque[Job]

    def every_job(self) -> list[Job]: ...
    def listen(self) -> bool: ...
    def last_progress(self) -> list[Row]: ...


class Shutdown:
    def __init__(
        self,
        conductor: Conducting,
        recorder: Recorder,
        dispatcher: Dispatcher,
        executor: Executor,
        cloud: "Cloud | None",
        services: HostServices,
        reporter: Reporter,
    ) -> None:
        """It is made when the run is attached, to note what an earlier owner has left."""
        self._conductor, self._recorder, self._dispatcher = conductor, recorder, dispatcher
        self._executor, self._cloud, self._services, self._reporter = executor, cloud, services, reporter
        self.is_taken_up = self._run.has_begun
        self._to_collect = uncollected_jobs(self._run) if self.is_taken_up else []
        self._stages = deque([self._stop_jobs, self._await_the_cache, self._leave_the_engine, self._end])
        self._background: Future[None] | None = None
        self._cache_deadline = 0.0
        self._jobs_to_save: list[Job] = []
        self._rows: list[Row] = []

    @property
    def _run(self) -> Run:
        return self._recorder.run

    @property
    def is_over(self) -> bool:
        return not self._stages

    def advance(self) -> bool:
        """Once the conductor has an ending. Returns whether a stage was completed."""
        if self.is_over or not self._stages[0]():
            return False
        self._stages.popleft()
        return True

    def leave(self, allocation_ends: bool) -> None:
        """Once the engine has stopped, leave the run to a successor. The jobs that it cannot take up start again."""
        self._dispatcher.stop()
        if not self._services.session.can_reattach:
            self._cancel_jobs()
            save_jobs(self._run, self._jobs_to_save)
            self._leave_the_engine()
            self._cancel_cloud_jobs()
        elif allocation_ends and self._executor.runs_here:
            for job in displace(self._conductor.every_job(), self._executor, Backoff(CLOSING_SECONDS, self._reporter)):
                self._reporter.note(f"{job.task.name} ran inside this job, so it will start again in the next.")

    # The stages. Each returns whether it is done.

    def _stop_jobs(self) -> bool:
        if not self._background and self._conductor.ending == ABORTED:
            self._reporter.note("Aborting: stopping this run's tasks.")
            with ignoring(OSError, FolderGone):
                self._recorder.update_record("Aborting")
        has_jobs = any(job.phase is not Phase.ENDED for job in self._conductor.every_job())
        may_await_a_scheduler = self._services.has_many_runs and not self._executor.runs_here
        return self._is_done(self._cancel_jobs, must_not_block=has_jobs or may_await_a_scheduler)

    def _cancel_jobs(self) -> None:
        self._dispatcher.stop()
        jobs = [job for job in self._conductor.every_job() if job.phase is not Phase.ENDED]
        if jobs:
            with ignoring(OSError, FolderGone):  # only another owner is a reason to leave them
                self._run.claim.check()
        problem = cancel_jobs(jobs, self._executor)
        if problem:
            self._run.record.warnings.append(problem)
        self._jobs_to_save = [*jobs, *self._dispatcher.records.unsaved.values()]
        if self._conductor.ending == ABORTED:
            every_job = (*self._to_collect, *self._conductor.every_job())
            succeeded = {job.task.folder: job for job in every_job if job.has_succeeded}
            self._to_collect = [job for job in succeeded.values() if not self._is_collected(job)]
            self._conductor.verdicts += self._to_collect
            self._cache_deadline = time.monotonic() + (_CATCHING_UP_SECONDS if self.is_taken_up else _CACHE_SECONDS)
            if self._to_collect and self.is_taken_up:
                self._reporter.note(f"Keeping {count(len(self._to_collect), 'finished task')} for reuse first.")

    def _await_the_cache(self) -> bool:
        if self._conductor.ending != ABORTED or time.monotonic() > self._cache_deadline:
            return True
        with ignoring(Exception):  # how the run ends is settled
            self._conductor.listen()
        occupation = self._conductor.execution.occupation()
        if occupation and occupation.seconds > _STALLED_SECONDS:
            self._conductor.execution.abort()
            self._cache_deadline = min(self._cache_deadline, time.monotonic() + _CACHE_SECONDS)
        left = [job for job in self._to_collect if not self._is_collected(job)]
        if len(left) < len(self._to_collect):
            self._to_collect = left
            self._cache_deadline = max(self._cache_deadline, time.monotonic() + _CACHE_SECONDS)
        return not left or self._recorder.workflow.status in FINAL

    def _is_collected(self, job: Job) -> bool:
        call = self._recorder.workflow.by_folder.get(job.task.folder)
        return call is not None and call.status in JUDGED

    def _leave_the_engine(self) -> bool:
        with ignoring(Exception):
            self._conductor.execution.abort()
            self._conductor.execution.close()
            self._conductor.listen()
        self._rows = self._conductor.last_progress()
        return True

    def _cancel_cloud_jobs(self) -> None:
        """Only once the engine has let go, or it would submit them again."""
        if not self._cloud:
            return
        from caper_like.lifecycle.cloud_jobs import cancel_cloud_jobs

        problem = cancel_cloud_jobs(self._run, self._recorder.workflow, self._cloud)
        if problem:
            self._run.record.warnings.append(problem)
        self._cloud = None

    def _end(self) -> bool:
        return self._is_done(self._write_the_ending, must_not_block=self._services.has_many_runs)

    def _write_the_ending(self) -> None:
        assert self._conductor.ending
        try:
            self._run.claim.check()
        except FolderGone:
            self._follow_the_folder()
        self._cancel_cloud_jobs()
        with ignoring(OSError):  # the events that decide a result were written before it was accepted
            self._recorder.write_events()
            self._recorder.update_record(self._run.record.status)
        on_recorded = functools.partial(self._services.on_end, self._run, self._rows)
        ending, notifier = self._conductor.ending, self._services.notifier
        end(self._run, ending, self._reporter, self._jobs_to_save, on_recorded, notifier)

    def _follow_the_folder(self) -> None:
        """A run that was moved ends where it now is."""
        folder = self._services.find_moved(self._run.folder)
        moved = Run.open(folder) if folder else None
        if not moved:
            self._cancel_cloud_jobs()
            raise FolderGone(self._run.folder)
        moved.own()
        moved.record.warnings = self._run.record.warnings
        index.follow_move(moved)
        self._recorder.run = moved

    def _is_done(self, work: Callable[[], None], must_not_block: bool) -> bool:
        """Cancelling jobs and writing the metadata can be slow, and the host may have other things to do."""
        if not must_not_block and not self._background:
            work()
            return True
        self._background = self._background or self._services.in_background(work)
        if not self._background.done():
            return False
        finished, self._background = self._background, None
        finished.result()
        return True
