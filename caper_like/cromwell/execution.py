"""One run inside Cromwell: what Cromwell says of it, as an engine's news, and our answers about its jobs."""

import math
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from caper_like.base.errors import LauncherError, Unavailable
from caper_like.base.quantities import seconds_of
from caper_like.base.task_paths import WORKFLOW_ID
from caper_like.cromwell import handoff
from caper_like.cromwell.call_cache import FinishedCall
from caper_like.cromwell.instance import TaskHandoff
from caper_like.cromwell.resume_check import obstacle_to_resuming
from caper_like.cromwell.reuse_recorder import ReuseRecorder
from caper_like.engine import ABORTED, Ending, News, Withdrawal
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Job
from caper_like.jobs.task import Task
from caper_like.runs.events import FINAL, Event, WorkflowState
from caper_like.runs.record import ABORT, Run
from caper_like.settings.catalogue import Settings

CromwellNews = Event | FinishedCall | TaskHandoff | Withdrawal | Ending

_LATE_EVENTS_SECONDS = 30.0
"""How long to wait for what Cromwell should have told before a workflow's last status. No run succeeds without it."""
_MORE_FAILURES_SECONDS = 1.0
_JOURNAL_SECONDS = 60.0
"""The longest wait for something that Cromwell is sure to write in its journal."""


class CromwellExecution:
    ends_with_its_workflow = False
    """Whether its Cromwell does, and so shows that it has no more to tell."""

    def __init__(
        self, run: Run, settings: Settings, workflow: WorkflowState, environments: Environments, root: Path
    ) -> None:
        self.run, self.workflow = run, workflow
        self._root = root
        self._may_use_scratch = settings.may_use_scratch
        self._inbox: deque[CromwellNews] = deque()
        self._retried = {key: call.attempt for key, call in workflow.calls.items() if call.attempt > 1}
        """Under earlier owners. A Cromwell that picks the workflow up tells of the first attempts' failures again."""
        self._held_back: dict[str, tuple[Task, float]] = {}
        self._unanswered: dict[str, tuple[Job, bool, float]] = {}
        self._last_news_at = time.monotonic()
        self._read_until = 0.0
        self._exit_error: LauncherError | None = None
        self.is_aborting = False
        self.reuse = ReuseRecorder(run, settings, workflow, environments, str(root))
        if workflow.root:
            self._check_resume(settings)

    def _check_resume(self, settings: Settings) -> None:
        """Cromwell matches earlier jobs to calls by their shard's number, which is right only if nothing has changed."""
        obstacle = obstacle_to_resuming(self.run, self.workflow, settings)
        if obstacle:
            self.abort()
            self.receive(ABORTED if ABORT in self.run.requests() else Ending.of(obstacle))

    # What its session tells and asks.

    def receive(self, item: CromwellNews) -> None:
        self._inbox.append(item)
        self._last_news_at = time.monotonic()
        self._read_until = 0.0

    def mark_read(self, until: float, death: LauncherError | None = None) -> None:
        """Nothing that Cromwell wrote before `until` is unread. After its `death` nothing more will come."""
        self._read_until, self._exit_error = until, death

    @property
    def last_news_at(self) -> float:
        return self._last_news_at

    @property
    def has_no_news(self) -> bool:
        return not self._inbox

    # What its conductor asks.

    def news(self) -> Iterator[News]:
        while self._inbox:
            news = self._as_news(self._inbox[0])
            self._inbox.popleft()  # only now, so that an OSError above loses nothing
            if isinstance(news, Task):
                self._held_back[news.folder] = news, time.monotonic()
            elif isinstance(news, Withdrawal) and news.folder in self._held_back:
                task, _ = self._held_back.pop(news.folder)
                yield task
                yield news
            elif news:
                yield news
        yield from self._tasks_now_known()
        self._give_back_verdicts()
        self.reuse.save()
        ending = self._ending()
        if ending:
            yield ending

    def _tasks_now_known(self) -> Iterator[Task]:
        """A task is held back until the journal has told the rest about it."""
        for task, since in list(self._held_back.values()):
            call = self.workflow.by_folder.get(task.folder)
            if call:
                task.hashed_at = seconds_of(call.start or None)
                task.accepted_codes = call.accepted_codes
            is_known = self._knows_ids_of(task) and task.accepted_codes  # its inputs are told before those
            if is_known or time.monotonic() - since > _JOURNAL_SECONDS:
                self.reuse.note_dependencies(task)
                del self._held_back[task.folder]
                yield task

    def job_ended(self, job: Job, may_retry: bool) -> None:
        self._unanswered[job.task.folder] = job, may_retry, time.monotonic()

    def occupation(self) -> None:
        """Cromwell does not say which expression it is evaluating."""

    def abort(self) -> None:
        self.is_aborting = True

    def _knows_ids_of(self, task: Task) -> bool:
        """The ids in a task's path come by way of the journal. A later owner needs them to find the task's job."""
        root, *subworkflows = WORKFLOW_ID.findall(task.folder, len(task.root)) or [None]
        return root == self.workflow.id and all(each in self.workflow.callers for each in subworkflows)

    def _as_news(self, item: CromwellNews) -> News | None:
        if isinstance(item, Event):
            call = item.workflow, item.call or "", item.shard
            is_stale = item.attempt < self._retried.get(call, 0)
            self.reuse.add_event(item)
            return None if is_stale else item
        if isinstance(item, FinishedCall):
            self.reuse.remember(item)
            return None
        try:
            if isinstance(item, TaskHandoff):
                return handoff.take(item.submit_script, self._root, self.run.record.name, self._may_use_scratch)
            return item
        except LauncherError as error:
            return Ending.of(error)

    def _give_back_verdicts(self) -> None:
        """A task's accepted codes come by way of the journal, which can be slower than the task."""
        for folder, (job, may_retry, since) in list(self._unanswered.items()):
            call = self.workflow.by_folder.get(folder)
            accepted = call.accepted_codes if call else None
            is_overdue = time.monotonic() - since > _JOURNAL_SECONDS
            if accepted is not None or is_overdue or not handoff.needs_accepted_codes(job, may_retry):
                self.reuse.note_origin(job, accepted or job.task.accepted_codes)
                handoff.give_back(job, may_retry, accepted)
                del self._unanswered[folder]

    def _ending(self) -> Ending | None:
        workflow = self.workflow
        if workflow.status not in FINAL:
            return Ending.of(self._exit_error) if self._exit_error else None
        if workflow.status == "Aborted" and not self.is_aborting:  # nobody asked for that, so Cromwell is going down
            if self._exit_error or self._read_until - self._last_news_at > _LATE_EVENTS_SECONDS:
                advice = (
                    f"Something told it to stop, such as a signal. Go on with: launcher rerun {self.run.record.run}"
                )
                return Ending.of(self._exit_error or Unavailable("Cromwell gave the workflow up by itself.", advice))
            return None
        if self.reuse.is_copying:
            return None
        if not self._exit_error and not self._has_read_all:
            return None
        if workflow.status == "Succeeded" and not workflow.has_finished:
            message = "Cromwell says that the workflow succeeded, but stopped before it had told all the outputs."
            return Ending.of(Unavailable(message, f"Its tasks will be reused: launcher rerun {self.run.handle}"))
        conflict = self.reuse.dependencies.conflict() if workflow.status == "Succeeded" else None
        return Ending.of(conflict) if conflict else Ending(workflow.status)

    @property
    def _has_read_all(self) -> bool:
        """Whether Cromwell has been silent for long enough that it will tell no more."""
        return bool(self._read_until) and self._read_until - self._last_news_at >= self._seconds_to_await_events()

    def _seconds_to_await_events(self) -> float:
        """Cromwell writes the last status first. Then come the outputs, `Finished` and the failures, a row at a time."""
        workflow = self.workflow
        if workflow.has_finished and workflow.status != "Failed":
            return -math.inf
        is_nearly_whole = workflow.has_finished and workflow.has_failures and not self.ends_with_its_workflow
        return _MORE_FAILURES_SECONDS if is_nearly_whole else _LATE_EVENTS_SECONDS
