"""One live run: it records what the engine says, runs the tasks that it hands over, and keeps the record true."""

import time
from typing import Any

import msgspec

from caper_like.base.errors import Problem
from caper_like.base.files import append, read_json
from caper_like.base.quantities import timestamp
from caper_like.base.reporter import Reporter
from caper_like.cromwell import handoff
from caper_like.cromwell.call_cache import CallCache, FinishedCall
from caper_like.cromwell.session import Withdrawal
from caper_like.jobs.cancel import cancel_jobs, displace
from caper_like.jobs.clouds import cloud_for
from caper_like.jobs.dispatcher import Dispatcher
from caper_like.jobs.record import Job, Task, Verdict, read_job
from caper_like.jobs.retries import deserves_retry
from caper_like.jobs.schedulers import scheduler_for
from caper_like.lifecycle.cloud_jobs import cancel_cloud_jobs, explain_failures
from caper_like.runs import submitted
from caper_like.runs.events import FINAL, CallState, Event, WorkflowState
from caper_like.runs.progress import rows_of
from caper_like.runs.record import CANCEL_PREFIX, PAUSE, Run
from caper_like.settings.catalogue import Settings

_PROGRESS_SECONDS = 0.25
_LOOK_SECONDS = 0.5
_MOST_UNWRITTEN = 2**20


class Conductor:
    def __init__(self, run: Run, settings: Settings, reporter: Reporter) -> None:
        self.run, self._settings, self._reporter = run, settings, reporter
        self._scheduler = scheduler = scheduler_for(settings)
        self._environments = environments = submitted.environments_of(run, settings, reporter)
        self.workflow = WorkflowState.from_file(run.events)
        self.dispatcher = Dispatcher(scheduler, environments, run.job_index, self._give_back, reporter)
        inputs = read_json(run.staged / "inputs.json", dict[str, Any]) or {}
        self._call_cache = CallCache.for_settings(settings, run.record.run, inputs)
        self._cloud = cloud_for(settings)
        self._failed_on_the_cloud: list[tuple[Event, CallState]] = []
        self._unwritten = bytearray()
        self._failed: set[str] = set()
        self._asked: set[str] = set()
        self._next_progress = self._next_look = 0.0

    def reusable_calls(self) -> list[FinishedCall]:
        return list(self._call_cache.reusable(self._environments.stamp)) if self._call_cache else []

    def hear(self, news: Event | FinishedCall | Task | Withdrawal) -> None:
        match news:
            case Event():
                self.workflow.apply(news)
                self._unwritten += msgspec.json.encode(news) + b"\n"
                if news.call and news.key == "executionStatus" and news.value in ("Failed", "RetryableFailure"):
                    self._note_failure(news, self.workflow.calls[news.workflow, news.call, news.shard])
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
        if self._cloud and (failed := self._failed_on_the_cloud):
            self._failed_on_the_cloud = []
            for event in explain_failures(self._cloud, failed, self._reporter):
                self.hear(event)
        if self._unwritten:
            append(self.run.events, bytes(self._unwritten))
            self._unwritten.clear()
        record, workflow = self.run.record, self.workflow
        root = workflow.root and self.run.real_paths(workflow.root)
        status = "Paused" if self.dispatcher.paused else workflow.status
        if not workflow.status or status in FINAL or record.status == "Aborting":
            status = record.status
        if workflow.id and (workflow.id, root, status) != (record.id, record.workflow_root, record.status):
            record.id, record.workflow_root, record.status = workflow.id, root, status
            record.start = record.start or (timestamp() if root else None)
            self.run.save()
        if time.monotonic() > self._next_progress:
            self.show_progress()

    def heed(self) -> set[str]:
        """Act on what other processes have asked of the run's tasks. Returns all that is asked."""
        if time.monotonic() > self._next_look:
            self._next_look, self._asked = time.monotonic() + _LOOK_SECONDS, self.run.requests()
            if (paused := PAUSE in self._asked) != self.dispatcher.paused:
                self._reporter.note("Paused: running tasks go on, and no others start." if paused else "Resumed.")
                self.dispatcher.pause(paused)
            for name in (name for name in self._asked if name.startswith(CANCEL_PREFIX)):
                self.dispatcher.withdraw((self.run.folder / name).read_text(), Verdict.STOPPED)
                (self.run.folder / name).unlink()
        return self._asked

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
        jobs = self.dispatcher.jobs  # after a restart it lacks those that the engine has not yet asked about
        jobs |= {f: job for f in self.run.job_folders() if f not in jobs and (job := read_job(f))}
        if problem := cancel_jobs(list(jobs.values()), self._scheduler):
            self._reporter.warn(problem)

    def cancel_cloud_jobs(self) -> None:
        """Only once Cromwell is aborting or gone, or it would submit them again."""
        if self._cloud and (problem := cancel_cloud_jobs(self.run, self.workflow, self._cloud)):
            self.run.record.warnings.append(problem)

    def leave(self, allocation_ends: bool) -> None:
        """Stop conducting, and leave the jobs to a successor. Those inside our own allocation must start again."""
        self.dispatcher.stop()
        if allocation_ends and not self._scheduler.is_cluster:
            for job in displace(list(self.dispatcher.jobs.values()), self._scheduler):
                self._reporter.note(f"{job.task.name} ran inside this job, so it will start again in the next.")
        self.flush()

    def _call_of(self, job: Job) -> CallState:
        return self.workflow.by_folder.get(job.task.folder) or CallState(job.task.name, 1)

    def _give_back(self, job: Job) -> None:
        handoff.give_back(job, deserves_retry(job, self._settings), self._call_of(job))

    def _note_failure(self, event: Event, call: CallState) -> None:
        if self._cloud and call.job_id:
            self._failed_on_the_cloud.append((event, call))
        if (name := call.name) in self._failed or not call.is_task or event.value != "Failed":
            return
        self._failed.add(name)
        if any(other.is_task and other.status == "Running" for other in self.workflow.calls.values()):
            advice = f"Tasks that have started will finish, and be kept. See why now: launcher troubleshoot {self.run.record.run}"
            self._reporter.warn(Problem(f"{name} has failed.", advice))
