"""One run inside Cromwell: what Cromwell says of it, as an engine's news, and our answers about its jobs."""

import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from caper_like.base.errors import LauncherError, Unavailable
from caper_like.base.files import Damaged
from caper_like.base.quantities import seconds_of
from caper_like.cromwell import handoff
from caper_like.cromwell.advisor import stamp_outputs
from caper_like.cromwell.call_cache import CallCache, FinishedCall
from caper_like.cromwell.commands import commands_in
from caper_like.cromwell.instance import HandedOver
from caper_like.engine import Ending, News, Withdrawal
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Job, Task, read_job
from caper_like.reuse.inputs import is_spoilt
from caper_like.runs import submitted
from caper_like.runs.events import FINAL, Event, WorkflowState
from caper_like.runs.record import Run
from caper_like.settings.catalogue import Settings

Heard = Event | FinishedCall | HandedOver | Withdrawal | Ending

_LAST_WORDS_SECONDS = 0.15
"""One more flush of the metadata, for the keys that come just after the workflow's end."""
_LATE_WORDS_SECONDS = 30.0
"""How long to wait for the end time, the outputs or a failure's reason, which a busy Cromwell tells after the status."""
_JOURNAL_SECONDS = 60.0
"""The longest wait for something that Cromwell is sure to write in its journal."""
_WORKFLOW_ID = re.compile(r"/([0-9a-f-]{36})(?=/call-)")


class CromwellExecution:
    def __init__(
        self, run: Run, settings: Settings, workflow: WorkflowState, environments: Environments, root: Path
    ) -> None:
        self.run, self.workflow, self._environments, self._root = run, workflow, environments, root
        inputs, self._may_use_scratch = submitted.localized_inputs(run), settings.may_use_scratch
        self._call_cache = CallCache.for_settings(settings, run.record.run, inputs, commands_in(run.submitted / "wdl"))
        self._heard: deque[Heard] = deque()
        self._retried = {key: call.attempt for key, call in workflow.calls.items() if call.attempt > 1}
        """Under earlier owners. A Cromwell that picks the workflow up tells of the first attempts' failures again."""
        self._held_back: dict[str, tuple[Task, float]] = {}
        self._unanswered: dict[str, tuple[Job, bool, float]] = {}
        self._last_heard, self._heard_all_until = time.monotonic(), 0.0
        self._death: LauncherError | None = None
        self.is_aborting = False

    # What its session tells and asks.

    def hear(self, heard: Heard) -> None:
        self._heard.append(heard)
        self._last_heard = time.monotonic()

    def heard_all(self, until: float, death: LauncherError | None = None) -> None:
        """Nothing that Cromwell wrote before `until` is unread. After its `death` nothing more will come."""
        self._heard_all_until, self._death = until, death

    @property
    def last_heard(self) -> float:
        return self._last_heard

    @property
    def has_told_all(self) -> bool:
        return not self._heard

    def reusable_calls(self) -> Iterator[FinishedCall]:
        return self._call_cache.reusable(self._environments.stamp) if self._call_cache else iter(())

    def own_calls(self) -> Iterator[FinishedCall]:
        return self._call_cache.own_calls() if self._call_cache else iter(())

    # What its conductor asks.

    def news(self) -> Iterator[News]:
        while self._heard:
            news = self._as_news(self._heard[0])
            self._heard.popleft()  # only now, so that an OSError above loses nothing
            if isinstance(news, Task):
                self._held_back[news.folder] = news, time.monotonic()
            elif isinstance(news, Withdrawal) and news.folder in self._held_back:
                yield from (self._held_back.pop(news.folder)[0], news)
            elif news:
                yield news
        for task, since in list(self._held_back.values()):
            if call := self.workflow.by_folder.get(task.folder):
                task.hashed_at, task.accepted_codes = seconds_of(call.start or None), call.accepted_codes
            is_known = self._knows_the_way_to(task) and (task.accepted_codes or not self._may_use_scratch)
            if is_known or time.monotonic() - since > _JOURNAL_SECONDS:
                del self._held_back[task.folder]
                yield task
        self._answer()
        if ending := self._ending():
            yield ending

    def job_ended(self, job: Job, may_retry: bool) -> None:
        self._unanswered[job.task.folder] = job, may_retry, time.monotonic()

    def abort(self) -> None:
        self.is_aborting = True

    def _knows_the_way_to(self, task: Task) -> bool:
        """The ids in a task's path come by way of the journal. A later owner needs them to find the task's job."""
        root, *subworkflows = _WORKFLOW_ID.findall(task.folder, len(task.root)) or [None]
        return root == self.workflow.id and all(each in self.workflow.callers for each in subworkflows)

    def _as_news(self, heard: Heard) -> News | None:
        if isinstance(heard, Event):
            is_stale = self._retried and heard.attempt < self._retried.get(
                (heard.workflow, heard.call or "", heard.shard), 0
            )
            return None if is_stale else heard
        if isinstance(heard, FinishedCall):
            self._remember(heard)
            return None
        try:
            if isinstance(heard, HandedOver):
                return handoff.take(heard.submit_script, self._root, self._may_use_scratch)
            return heard
        except LauncherError as error:
            return Ending.of(error)

    def _remember(self, call: FinishedCall) -> None:
        if call.folder.startswith("/") and is_spoilt(call.folder):
            return
        stamp_outputs(call)
        if self._call_cache:
            with suppress(Damaged):  # without its image, it could be reused wrongly
                if call.folder.startswith("/") and (job := read_job(call.folder)):
                    call.environment, call.image_stamp = job.environment, job.image_stamp
                self._call_cache.add(call)

    def _answer(self) -> None:
        """A task's accepted codes come by way of the journal, which can be slower than the task."""
        for folder, (job, may_retry, since) in list(self._unanswered.items()):
            call = self.workflow.by_folder.get(folder)
            accepted = call.accepted_codes if call else None
            is_overdue = time.monotonic() - since > _JOURNAL_SECONDS
            if accepted is not None or is_overdue or not handoff.needs_accepted_codes(job, may_retry):
                handoff.give_back(job, may_retry, accepted)
                del self._unanswered[folder]

    def _ending(self) -> Ending | None:
        workflow = self.workflow
        if workflow.status not in FINAL:
            return Ending.of(self._death) if self._death else None
        if workflow.status == "Aborted" and not self.is_aborting:  # nobody asked for that, so Cromwell is going down
            if self._death or self._heard_all_until - self._last_heard > _LATE_WORDS_SECONDS:
                advice = (
                    f"Something told it to stop, such as a signal. Go on with: launcher rerun {self.run.record.run}"
                )
                return Ending.of(self._death or Unavailable("Cromwell gave the workflow up by itself.", advice))
            return None
        is_whole = workflow.has_end and (
            {"Failed": workflow.has_failures, "Succeeded": workflow.has_outputs}.get(workflow.status, True)
        )
        silence = self._heard_all_until - self._last_heard
        if self._death or silence > (_LAST_WORDS_SECONDS if is_whole else _LATE_WORDS_SECONDS):
            return Ending(workflow.status)
        return None
