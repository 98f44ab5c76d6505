"""One live run: it passes news and verdicts between the engine and the dispatcher, and sees the run to its ending.

Its host calls `step` from one thread. No step waits for a job, and one that meets an OSError is taken again.
"""

import time
from collections import deque
from collections.abc import Mapping

from caper_like.base.claims import Superseded
from caper_like.base.files import exists
from caper_like.base.reporter import Reporter, Row
from caper_like.engine import ABORTED, AtRest, Ending, Withdrawal
from caper_like.jobs.clouds import cloud_for
from caper_like.jobs.dispatcher import Dispatcher
from caper_like.jobs.executors import executor_for
from caper_like.jobs.record import Job
from caper_like.jobs.retries import deserves_retry
from caper_like.jobs.task import Task
from caper_like.lifecycle.cromwell_mistakes import CromwellMistakes
from caper_like.lifecycle.host_services import HostServices
from caper_like.lifecycle.priorities import Priorities
from caper_like.lifecycle.recorder import Recorder
from caper_like.lifecycle.requests import Requests
from caper_like.lifecycle.run_progress import RunProgress
from caper_like.lifecycle.shutdown import Shutdown
from caper_like.lifecycle.warnings import warn_about, warn_about_reused
from caper_like.planning import engines
from caper_like.reuse.input_stamps import spoil
from caper_like.runs import submitted
from caper_like.runs.events import Event, WorkflowState
from caper_like.runs.jobs import open_jobs
from caper_like.runs.record import Run
from caper_like.settings.catalogue import Settings

_LOOK_SECONDS = 0.5


class Conductor:
    def __init__(self, run: Run, settings: Settings, services: HostServices, reporter: Reporter) -> None:
        self.settings, self._services, self._reporter = settings, services, reporter
        self.backoff = services.new_backoff(reporter)
        self.ending: Ending | None = None
        executor = executor_for(settings, reporter, run.folder, services.job_pool, run.record.engine)
        cloud = cloud_for(settings, run.record.engine)
        self._recorder = Recorder(run, cloud, reporter)
        kept = submitted.workflow_of(run)
        environments = submitted.environments_for(kept, settings, reporter)
        environments.note_inputs(submitted.localized_inputs(run))
        self._overrides = submitted.overrides_of(run, settings)
        self._priorities = Priorities(kept.interface if kept else None, settings.own_dir, services.project_times)
        self._dispatcher = Dispatcher(
            executor,
            environments,
            run.job_index,
            self._on_job_end,
            services.new_backoff(reporter),
            run.claim.check,
            services.disk,
            services.cap,
            services.cohort,
            self._may_start_jobs,
        )
        self._requests = Requests(run, self._dispatcher, reporter)
        self._is_paced = run.record.engine == engines.EMBEDDED and executor.runs_here
        """Only the embedded engine tells when it has handed over all that it can."""
        if self._is_paced:
            frees_its_disk = engines.deletes_intermediates(settings, submitted.options_of(run))
            self._dispatcher.pace.follows_the_engine = frees_its_disk
            self._dispatcher.pace.expect(self._priorities.highest)
        self._inherited = open_jobs(run, reporter.warn)
        self._shutdown = Shutdown(self, self._recorder, self._dispatcher, executor, cloud, services, reporter)
        self.verdicts: deque[Job] = deque()
        self._for_the_dispatcher: deque[Task | Withdrawal | AtRest] = deque()
        self._has_heard_of_a_try = False
        self._cromwell_mistakes = CromwellMistakes(run)
        self._next_look = 0.0
        self._is_record_behind = False
        self._progress = RunProgress(run, self.workflow, self.jobs, reporter)
        self.execution = services.session.attach(run, settings, self._recorder.workflow, environments)
        self._dispatcher.recover([job for job in self._inherited if job.is_submitted])

    @property
    def run(self) -> Run:
        return self._recorder.run

    @property
    def is_written_down(self) -> bool:
        return self._recorder.is_written_down

    @property
    def is_paused(self) -> bool:
        return self._requests.is_paused

    @property
    def has_ended(self) -> bool:
        return self._shutdown.is_over

    @property
    def has_begun_a_job(self) -> bool:
        return self._has_heard_of_a_try or any(job.tries for job in self.every_job())

    @property
    def workflow(self) -> WorkflowState:
        return self._recorder.workflow

    @property
    def jobs(self) -> Mapping[str, Job]:
        """By their folders. Those whose calls are done are forgotten."""
        return self._dispatcher.jobs

    def hold_back(self, reason: str | None) -> None:
        """A pause that its batch asks for, with what its jobs then wait for. None ends it."""
        if not self.ending:
            self._requests.hold_back(reason)

    def step(self) -> bool:
        """Returns whether there was news. Raises if the run is another's now, or if it can neither go on nor end."""
        heard = False
        try:
            if self.backoff.is_due and not self.ending:
                heard = self._go_on()
                self.backoff.succeeded()
            if self.backoff.is_due and self._is_record_behind:  # the ending finds the outputs by the record's id
                self._update_record()
            while self.backoff.is_due and self.ending and self._shutdown.advance():
                self.backoff.succeeded()
        except OSError as error:
            self.backoff.failed(error)
        failure = self._dispatcher.failure
        if isinstance(failure, OSError) and not self.ending:
            raise failure  # its backoff has run out
        return heard

    def stop(self, ending: Ending) -> None:
        """Have the next steps end the run. Of several endings, the first counts."""
        if self.ending:
            return
        self.ending = ending
        # After an abort, the engine of a run that was taken up may have yet to reach the tasks that finished.
        if ending != ABORTED or not self._shutdown.is_taken_up:
            self.execution.abort()

    def let_go(self) -> None:
        """Stop conducting at once, and leave the jobs as they are."""
        self._dispatcher.stop()

    def leave(self, allocation_ends: bool) -> None:
        self._shutdown.leave(allocation_ends)

    def withdraw_from_the_engine(self) -> None:
        self.execution.close()

    # While it runs.

    def _go_on(self) -> bool:
        """News is passed on at once. All else is checked on a timer."""
        is_looking = time.monotonic() > self._next_look
        try:
            if is_looking:
                self._requests.act_on(self.run, self.execution, abort=lambda: self.stop(ABORTED))
                self._next_look = time.monotonic() + _LOOK_SECONDS
            heard = self.listen()
            if heard or is_looking:
                self._update_record()
            failure = self._dispatcher.failure
            if failure and not isinstance(failure, OSError):
                raise failure
        except (OSError, Superseded):
            raise
        except Exception as error:  # it is this run's alone
            self.stop(Ending.of(error))
            return True
        if heard or self._dispatcher.paused:
            self._progress.slow_engine.end()
        self._progress.show_if_due(self.execution.occupation())
        return heard

    def _update_record(self) -> None:
        self._is_record_behind = True
        self._recorder.update_record("Paused" if self.is_paused else None)
        self._is_record_behind = False

    def _may_start_jobs(self) -> bool:
        """A request counts before it is acted on. Runs that stop together free room for each other's waiting jobs."""
        return not (self.ending or exists(self.run.abort_request) or exists(self.run.pause_request))

    def _on_job_end(self, job: Job) -> None:
        self._dispatcher.pace.tell()
        if self._is_paced:
            self._dispatcher.pace.expect(self._priorities.after(job))
        self.verdicts.append(job)
        self._services.wake()

    def listen(self) -> bool:
        """Returns whether there was news."""
        had_verdicts = bool(self.verdicts)
        self._pass_on_verdicts()
        had_news, ending = self._take_in_news()
        # A later owner finds its way to a job by the events, so no job may come before they are written.
        self._pass_on_tasks()
        if ending:  # only now, because the outputs are among those events
            self.stop(ending)
        return had_verdicts or had_news

    def _pass_on_verdicts(self) -> None:
        while self.verdicts:
            job = self.verdicts[0]
            warn_about(job, self.run, self._reporter)
            self._recorder.secrets.look_in(job.task.folder)
            self._cromwell_mistakes.note(job)
            self.verdicts.popleft()  # only now, so that it comes again after an OSError
            self._priorities.learn_from(job)
            self._has_heard_of_a_try |= bool(job.tries)
            self.execution.job_ended(job, deserves_retry(job, self.settings))

    def _take_in_news(self) -> tuple[bool, Ending | None]:
        """Returns whether there was any, and how the workflow has ended, if it has."""
        had_news = False
        ending = None
        try:
            for news in self.execution.news():
                had_news = True
                match news:
                    case Event():
                        self._hear(news)
                    case Task() if not self.ending:
                        self._overrides.apply_to(news)
                        news.priority = self._priorities.of(news)
                        self._recorder.secrets.hear_of(news)
                        self._for_the_dispatcher.append(news)
                    case Withdrawal() if not self.ending:
                        self._for_the_dispatcher.append(news)
                    case AtRest() if self._dispatcher.pace.wants_an_answer:
                        self._for_the_dispatcher.append(news)
                    case Ending() if news.error:
                        self.stop(news)
                    case Ending():
                        ending = news
        finally:
            self._recorder.write_events()
        return had_news, ending

    def _pass_on_tasks(self) -> None:
        while self._for_the_dispatcher and not self.ending:
            match self._for_the_dispatcher.popleft():
                case Task() as task:
                    self._dispatcher.run(task)
                case Withdrawal(folder):
                    self._dispatcher.withdraw(folder)
                case AtRest(verdicts):
                    self._dispatcher.answer(verdicts)

    def _hear(self, event: Event) -> None:
        self._recorder.hear(event)
        if not event.call or not event.key.startswith(("executionStatus", "outputs:")):
            return
        call = self._recorder.workflow.calls.get((event.workflow, event.call, event.shard))
        folder = call.folder if call else ""
        error = self._cromwell_mistakes.shown_by(event, folder, self._dispatcher.jobs.get(folder))
        if error:
            spoil(folder, str(error))
            self.stop(Ending.of(error))
        if event.key == "executionStatus" and event.value == "Done":
            self._dispatcher.forget(folder)
            if call and call.reused and folder.startswith("/"):
                warn_about_reused(call, self.run, self._reporter)

    def last_progress(self) -> list[Row]:
        return self._progress.show_last()

    def every_job(self) -> list[Job]:
        """After a restart, the dispatcher lacks the waiting ones that the engine has not yet asked about."""
        inherited = {job.task.folder: job for job in self._inherited}
        return list((inherited | self._dispatcher.jobs).values())
