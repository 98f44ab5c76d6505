"""Takes a run's tasks from the engine, and sees each through the executor to one verdict.

It works in a thread of its own, because a scheduler's command can take a minute. Its whole state is in the jobs'
records, so another process can pick up where it stopped. Every step is safe to repeat, and one that meets an OSError
is repeated.
"""

import functools
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from caper_like.base.backoff import Backoff
from caper_like.base.debug_log import expecting
from caper_like.base.disk import Disk
from caper_like.base.errors import LauncherError, Problem
from caper_like.base.files import exists
from caper_like.base.records import Damaged
from caper_like.jobs import retries
from caper_like.jobs.book import JobBook, named
from caper_like.jobs.cancel import cancel_jobs
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.executor import Change, Executor
from caper_like.jobs.exit_checks import REPEATED, flaw_of
from caper_like.jobs.node_records import edited_output, note_start
from caper_like.jobs.pending_action import PendingAction
from caper_like.jobs.protection.links import can_restore, links_of, note_links
from caper_like.jobs.queues import Queues
from caper_like.jobs.record import Job, Phase, Verdict, read_job
from caper_like.jobs.record_writer import RecordWriter
from caper_like.jobs.resources import BadAttribute, Resources, from_attributes
from caper_like.jobs.task import Task, script_in
from caper_like.jobs.task_limit import TaskLimit
from caper_like.jobs.verdict_text import describe_ending
from caper_like.reuse.input_stamps import stamp_inputs

_TICK, _IDLE_TICK = 0.05, 0.5


class Dispatcher:
    def __init__(
        self,
        executor: Executor,
        environments: Environments,
        index: Path,
        on_end: Callable[[Job], None],
        backoff: Backoff,
        check_owner: Callable[[], None] = lambda: None,
        disk: Disk | None = None,
        cap: TaskLimit | None = None,
        cohort: str = "",
        may_start_jobs: Callable[[], bool] = lambda: True,
    ) -> None:
        """`index` lists the folder of every job, a line each. `check_owner` raises once the jobs are another's."""
        self._may_start_jobs = may_start_jobs
        self._executor, self._environments, self._settings = executor, environments, executor.settings
        self._reporter, self._backoff, self._disk = executor.reporter, backoff, disk
        self.records = RecordWriter(index, is_synced=not executor.runs_here)
        self._book = JobBook(self.records, self._reporter, on_end, check_owner)
        self.jobs = self._book.jobs
        most = self._settings.max_concurrent_tasks
        self._queues = Queues(self._book, environments, most, cap or TaskLimit(most), disk, cohort or str(index))
        self.pace = self._queues.pace
        self.failure: BaseException | None = None
        """What stopped the thread, if it has stopped. The jobs are then left as they are."""
        self.paused = False
        self._pause_reason: str | None = None
        """What the jobs wait for, if not for the user."""
        self._withdrawn: dict[str, Job] = {}
        self._cancelling = PendingAction()
        self._holding = PendingAction()
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        executor.wake = self._wake_up

    # What the run's conductor asks, from its own thread.

    def run(self, task: Task) -> None:
        self._request(functools.partial(self._accept, task))

    def recover(self, jobs: Sequence[Job]) -> None:
        """Follow what an earlier owner submitted, without waiting for the engine to hand it over again."""
        for job in jobs:
            self._adopt(job)
        if jobs:
            self._request(lambda: None)

    def withdraw(
        self, folder: str, verdict: Verdict = Verdict.ABORTED, once_saved: Callable[[], None] = lambda: None
    ) -> None:
        self._request(lambda: self._withdraw(folder, verdict, once_saved))

    def forget(self, folder: str) -> None:
        """The engine is done with this job. If it asks again, the job's record is read."""
        job = self.jobs.get(folder)
        if job and job.phase is Phase.ENDED:
            del self.jobs[folder]

    def answer(self, verdicts: int) -> None:
        """All the tasks that follow from its first verdicts have come."""
        self._request(lambda: self.pace.answer(verdicts))

    def pause(self, paused: bool, reason: str | None = None) -> None:
        """Start no more jobs and hold the queued ones, or go on."""
        self.paused, self._pause_reason = paused, reason
        self._request(self._holding.begin)

    def stop(self) -> None:
        """Stop working, and leave the jobs as they are."""
        self._executor.stop.set()
        self._environments.stop()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join()
        self._executor.stop.clear()

    def _request(self, step: Callable[[], None]) -> None:
        self._book.steps.append(step)
        self._wake_up()
        if self._thread.ident is None:  # a server may hold hundreds of runs that have not begun
            self._thread.start()

    def _wake_up(self) -> None:
        if not self._wake.is_set():  # that is much cheaper than setting it
            self._wake.set()

    # The thread.

    def _work(self) -> None:
        book = self._book
        try:
            try:
                with self._queues.cap.counting(lambda: len(book.submitted)):
                    while not self._executor.stop.is_set():
                        self._wake.clear()
                        if self._backoff.is_due:
                            with self._backoff.trying():
                                self._round()
                        if not self._executor.stop.is_set():
                            self._wake.wait(_TICK if time.monotonic() - book.last_step < 2 else _IDLE_TICK)
            finally:
                self._executor.close()
            book.save_those_due(math.inf)
            book.steps.append(self._executor.write_log)
            book.take_steps()
        except BaseException as error:
            self.failure = error

    def _round(self) -> None:
        book = self._book
        book.check_owner()
        book.take_steps()
        if self._cancelling.is_due:
            self._cancelling.settle(self._cancel_withdrawn())
        if self._holding.is_due:
            self._holding.settle(self._executor.hold(list(self.jobs.values()), self.paused))
        try:
            for change in self._executor.changes():
                self._note(change)
        finally:
            book.take_steps()
        self.records.write_index()
        if self.pace.allows_a_start:
            pause = (self._pause_reason or "for the run to be resumed") if self.paused else None
            ready = self._queues.ready(pause)
            self._executor.submit(ready if ready and self._may_start_jobs() else [])
        book.save_those_due(time.monotonic())
        book.take_steps()

    def _note(self, change: Change) -> None:
        if change.kind == "noted":
            self.records.save_soon(change.job)
        elif change.kind == "ended":
            self._book.steps.append(functools.partial(self._after_try, change.job, change.problem))
        else:
            self._book.steps.append(functools.partial(self._take_back, change.job))

    def _accept(self, task: Task) -> None:
        if task.folder in self.jobs:
            return
        job = Job(task, self._settings.backend, Resources(), Phase.WAITING, time.time())
        has_own_dir = exists(task.own_dir)
        try:
            earlier = read_job(task.folder) if has_own_dir else None
        except Damaged as damage:  # it may be a live job's, so it is neither run again nor overwritten
            self._reporter.warn(damage.problems[0])
            job.close(Verdict.REFUSED, Problem(str(damage), damage.problems[0].advice))
            self.jobs[task.folder] = job
            self._book.tell_of_the_end(job)
            return
        if earlier:
            self._adopt(earlier)
            return
        job.engine_files = os.listdir(task.work_dir)
        if has_own_dir and exists(script_in(task.folder)):  # that one is out of the task's way
            task.script_file = None
        note_links(job)
        job.inputs = stamp_inputs(list(links_of(job).values()), task.hashed_at)
        with expecting(FileExistsError):
            os.mkdir(task.own_dir)
        self.records.add_to_the_index(task.folder)
        try:
            job.request = self._request_of(job)
            job.environment = self._environments.choose(task.attributes)
        except BadAttribute as error:
            advice = "Correct it in the WDL, or in the input that feeds it."
            self._book.end(job, Verdict.REFUSED, Problem(str(error), advice))
        except LauncherError as error:
            self._book.end(job, Verdict.NO_ENVIRONMENT, error.problems[0])
        else:
            self._queues.add(job)
        self.jobs[task.folder] = job

    def _adopt(self, job: Job) -> None:
        """Go on with a job that an earlier process began."""
        if job.links is None and not job.tries:  # an earlier release did not note them
            note_links(job)
        self.jobs[job.task.folder] = job
        edited = None if job.withdrawn else edited_output(job)
        if edited:
            job.last.verdict, job.verdict = Verdict.EXITED, None
            self._run_again(job, f"finished, but {edited} has been changed since")
            return
        if job.phase is Phase.ENDED:
            self._book.tell_of_the_end(job)
            return
        if job.is_submitted and not job.last.job_id:
            note_start(job)
        is_known = job.is_submitted and job.last.job_id
        if is_known:
            self._executor.adopt(job)
            self._book.submitted.add(job.task.folder)
        if job.withdrawn:
            self._withdrawn[job.task.folder] = job
            self._cancelling.begin()
        elif is_known:
            if job.held or self.paused:
                self._holding.begin()  # the run may have been paused or resumed while nobody was looking
        else:
            self._queues.add(job)

    def _request_of(self, job: Job) -> Resources:
        """A retry also takes over what the failed job has shown to need."""
        task = job.task
        failed = (self.jobs.get(task.retry_of) or read_job(task.retry_of)) if task.retry_of else None
        if failed:
            job.refusal, job.without_namespace = failed.refusal, failed.without_namespace
            request = retries.request_for(task.attributes, failed, self._settings)
            if request != failed.request:
                self._reporter.note_once(f"Retrying {task.name} with {request}.")
            return request
        wanted = from_attributes(task.attributes, self._settings.backend)
        request = wanted.capped(self._settings)
        if request != wanted:
            self._reporter.note_once(f"{task.name} asks for {wanted}; the caps lower that to {request}.")
        return request

    def _after_try(self, job: Job, problem: Problem | None) -> None:
        if job.withdrawn:
            return  # just as it ended, and that has the last word
        if job.last.verdict is Verdict.EXITED:
            job.last.verdict, job.last.detail = flaw_of(job, self._disk) or (Verdict.EXITED, job.last.detail)
        verdict = job.last.verdict or Verdict.KILLED
        mishap = retries.mishap_of(job, self._disk) if retries.has_reruns_left(job, self._settings) else None
        if verdict is Verdict.NEEDS_COPIES:
            job.refusal = job.last.detail
        elif verdict is Verdict.NEEDS_REAL_USER:
            job.without_namespace = True
        if (verdict in REPEATED or mishap) and not can_restore(job):
            self._book.end(job, verdict)
        elif verdict in REPEATED:
            self._repeat(job, verdict)
        elif mishap:
            self._run_again(job, mishap)
        else:
            self._book.end(job, verdict, problem)

    def _take_back(self, job: Job) -> None:
        if job.withdrawn:
            return
        if job.last.verdict:
            self._queue_again(job)
        else:
            job.last.submitted = None
            self._queues.add(job, goes_first=True)

    def _repeat(self, job: Job, verdict: Verdict) -> None:
        """In a way that suits the task. That is so for all its shards, so it is said once."""
        how = "without that protection"
        if verdict is Verdict.NEEDS_COPIES:
            how = "with copies; the originals are unharmed"
        self._reporter.note_once(f"{job.task.name} {describe_ending(job, verdict)}. Running it again {how}.")
        self._queue_again(job)

    def _run_again(self, job: Job, reason: str) -> None:
        self._queue_again(job)
        self._reporter.note(f"{named(job)} {reason}. Running it again.")

    def _queue_again(self, job: Job) -> None:
        retries.set_aside_leftovers(job)
        self._book.enter(job, Phase.WAITING)
        self._book.save(job)
        self._queues.add(job)

    def _withdraw(self, folder: str, verdict: Verdict, once_saved: Callable[[], None]) -> None:
        earlier = None if folder in self.jobs else read_job(folder)
        if earlier:
            self._adopt(earlier)
        job = self.jobs.get(folder)
        if job and job.phase is not Phase.ENDED:
            job.withdrawn = job.withdrawn or verdict
            job.reason = ""  # from here on, a reason is the scheduler's refusal
            self.records.save(job)
            self._queues.drop(job)
            self._withdrawn[folder] = job
            self._cancelling.begin()
        once_saved()

    def _cancel_withdrawn(self) -> bool:
        """Returns whether all are gone."""
        problem = cancel_jobs(list(self._withdrawn.values()), self._executor)
        for folder, job in list(self._withdrawn.items()):
            if job.phase is Phase.ENDED:
                del self._withdrawn[folder]
                self._book.end(job, job.verdict or Verdict.ABORTED)
            elif problem and not self._executor.stop.is_set():
                self._reporter.warn_once(problem.message, "launcher keeps trying.")
                self._book.enter(job, job.phase, problem.message)
        return not self._withdrawn
