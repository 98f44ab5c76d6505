"""One live run: it records what the engine says, runs the tasks that it hands over, and keeps the record true."""

import functools
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from caper_like.base.errors import Problem
from caper_like.base.files import read_json
from caper_like.base.quantities import timestamp
from caper_like.base.reporter import Reporter
from caper_like.cromwell import handoff
from caper_like.cromwell.call_cache import CallCache, FinishedCall
from caper_like.cromwell.events import CallState, Event, WorkflowState
from caper_like.cromwell.session import Withdrawal
from caper_like.jobs.cancel import cancel_jobs
from caper_like.jobs.dispatcher import Dispatcher
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Job, Task, Verdict
from caper_like.jobs.retries import deserves_retry
from caper_like.jobs.schedulers.base import Scheduler
from caper_like.runs import kept
from caper_like.runs.progress import rows_of
from caper_like.runs.record import Run

_PROGRESS_SECONDS = 0.25
_MOST_UNWRITTEN = 2**20


class Conductor:
    def __init__(self, run: Run, scheduler: Scheduler, environments: Environments, reporter: Reporter) -> None:
        self.run, self._scheduler, self._environments, self._reporter = run, scheduler, environments, reporter
        self._settings = settings = scheduler.settings
        self.workflow = WorkflowState.from_file(run.events)
        self.dispatcher = Dispatcher(scheduler, environments, run.job_index, self._give_back, reporter)
        folder = (
            settings.file_db.with_name(f"{settings.file_db.name}.calls")
            if settings.file_db
            else settings.own_dir / "calls"
        )
        inputs: Mapping[str, Any] = read_json(run.engine / "inputs.json", dict[str, Any]) or {}
        remembers = settings.db == "file" and not settings.disable_call_caching
        self._call_cache = CallCache(folder, run.record.run, inputs) if remembers else None
        self._unwritten = bytearray()
        self._failed: set[str] = set()
        self._next_progress = 0.0
        environments.mention(workflow.mentioned if (workflow := kept.workflow_of(run)) else ())

    def reusable_calls(self) -> list[FinishedCall]:
        return list(self._call_cache.reusable(functools.cache(self._environments.stamp))) if self._call_cache else []

    def hear(self, news: Event | FinishedCall | Task | Withdrawal) -> None:
        match news:
            case Event():
                self.workflow.apply(news)
                self._unwritten += msgspec.json.encode(news) + b"\n"
                if news.call and (news.key, news.value) == ("executionStatus", "Failed"):
                    self._note_failure(news.call, self.workflow.calls[news.workflow, news.call, news.shard])
                if len(self._unwritten) > _MOST_UNWRITTEN:
                    self.flush()
            case FinishedCall() if self._call_cache:
                if job := self.dispatcher.jobs.get(news.folder):
                    news.environment, news.image_stamp = job.environment, job.image_stamp
                self._call_cache.add(news)
            case Task():
                self.dispatcher.run(news)
            case Withdrawal():
                self.dispatcher.withdraw(news.folder)

    def flush(self) -> None:
        """Write down what was heard, and show it."""
        if self._unwritten:
            with self.run.events.open("ab") as events:
                events.write(self._unwritten)
            self._unwritten.clear()
        record, workflow = self.run.record, self.workflow
        root = workflow.root and self.run.real_paths(workflow.root)
        if workflow.id and (workflow.id, root) != (record.id, record.workflow_root):
            record.id, record.workflow_root, record.start = workflow.id, root, record.start or timestamp()
            record.status = "Running" if record.status == "Submitted" else record.status
            self.run.save()
        if time.monotonic() > self._next_progress:
            self.show_progress()

    def show_progress(self) -> None:
        began = time.monotonic()
        self._reporter.progress(rows_of(self.workflow, self.dispatcher.jobs))
        self._next_progress = began + max(_PROGRESS_SECONDS, 20 * (time.monotonic() - began))

    def has_unrecorded_work(self) -> bool:
        """Whether a task has succeeded that the engine has not yet put in the call cache."""
        return any(
            job.verdict is Verdict.EXITED and not job.last.exit_code and self._call_of(job).status != "Done"
            for job in list(self.dispatcher.jobs.values())
        )

    def cancel_jobs(self) -> None:
        self.dispatcher.stop()
        if problem := cancel_jobs(list(self.dispatcher.jobs.values()), self._scheduler):
            self._reporter.warn(problem)

    def _call_of(self, job: Job) -> CallState:
        return self.workflow.by_folder.get(job.task.folder) or CallState(job.task.name, 1)

    def _give_back(self, job: Job) -> None:
        handoff.give_back(job, deserves_retry(job, self._settings), self._call_of(job))

    def _note_failure(self, name: str, call: CallState) -> None:
        if name in self._failed or not call.is_task:
            return
        self._failed.add(name)
        if any(other.is_task and other.status == "Running" for other in self.workflow.calls.values()):
            advice = f"Tasks that have started will finish, and be kept. See why now: launcher troubleshoot {self.run.record.run}"
            self._reporter.warn(Problem(f"{name} has failed.", advice))
