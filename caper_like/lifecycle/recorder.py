"""Writing down what an engine says of a run, and keeping the run's record in step with it."""

from typing import TYPE_CHECKING

import msgspec

from caper_like.base.errors import Problem
from caper_like.base.quantities import timestamp
from caper_like.base.reporter import Reporter
from caper_like.base.writing import append, end_last_line
from caper_like.lifecycle.secret_watch import SecretWatch
from caper_like.runs.events import FINAL, CallState, Event, WorkflowState
from caper_like.runs.record import Run

if TYPE_CHECKING:
    from caper_like.jobs.clouds.base import Cloud

_MOST_UNWRITTEN = 2**20


class Recorder:
    def __init__(self, run: Run, cloud: "Cloud | None", reporter: Reporter) -> None:
        self.run, self._cloud, self._reporter = run, cloud, reporter
        end_last_line(run.events)
        self.workflow = WorkflowState.from_file(run.events)
        self.secrets = SecretWatch(run, reporter)
        self.secrets.add_the_environment()
        self._unwritten = bytearray()
        self._failed: set[str] = set()
        self._failed_on_the_cloud: list[tuple[Event, CallState]] = []

    @property
    def is_written_down(self) -> bool:
        return not self._unwritten

    def hear(self, event: Event) -> None:
        self._take_in(event)
        if len(self._unwritten) > _MOST_UNWRITTEN:
            self.write_events()

    def write_events(self) -> None:
        if self._cloud and self._failed_on_the_cloud:
            from caper_like.lifecycle.cloud_jobs import explain_failures

            failed, self._failed_on_the_cloud = self._failed_on_the_cloud, []
            for event in explain_failures(self._cloud, failed, self._reporter):
                self._take_in(event)
        if self.secrets.is_saved and not self._unwritten:
            return
        self.run.claim.check()
        self.secrets.save()
        if self._unwritten:
            append(self.run.events, bytes(self._unwritten))
            self._unwritten.clear()

    def update_record(self, override: str | None = None) -> None:
        """`override` is a status that the engine knows nothing of. A final one is written only by the ending."""
        record, workflow = self.run.record, self.workflow
        root = workflow.root and self.run.locate(workflow.root)
        status = override or workflow.status
        if not status:
            status = "Submitted" if record.status == "Preparing" else record.status
        if status in FINAL:
            status = record.status
        workflow_id = workflow.id or record.id
        if (workflow_id, root, status) != (record.id, record.workflow_root, record.status):
            start = record.start or (timestamp() if root else None)
            self.run.update(id=workflow_id, workflow_root=root, status=status, start=start)

    def _take_in(self, event: Event) -> None:
        self.workflow.apply(event)
        self._unwritten += msgspec.json.encode(event) + b"\n"
        self.secrets.hear(event)
        if event.call and event.key == "executionStatus" and event.value in ("Failed", "RetryableFailure"):
            self._note_failure(event, self.workflow.calls[event.workflow, event.call, event.shard])

    def _note_failure(self, event: Event, call: CallState) -> None:
        if self._cloud and call.job_id:
            self._failed_on_the_cloud.append((event, call))
        name = call.name
        if name in self._failed or not call.is_task or event.value != "Failed":
            return
        self._failed.add(name)
        if any(other.is_task and other.status == "Running" for other in self.workflow.calls.values()):
            advice = f"Tasks that have started will finish, and be kept. See why now: launcher troubleshoot {self.run.record.run}"
            self._reporter.warn(Problem(f"{name} has failed.", advice))
