"""Recording what happens as the events of Cromwell's metadata, and in a log."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import astuple

from caper_like.base.quantities import some_of, timestamp
from caper_like.base.reporter import Reporter
from caper_like.embedded.attempt import Attempt
from caper_like.embedded.log import EngineLog
from caper_like.embedded.past import Note
from caper_like.embedded.steps import CallPlace, Step, WorkflowInstance
from caper_like.engine import News
from caper_like.jobs.record import Job
from caper_like.runs.events import (
    HOURS_OF_THE_JOB,
    WAITING_FOR_A_RUN,
    Event,
    Transition,
    backend_in_metadata,
    instead_of_waiting_for,
)
from caper_like.runs.jobs import hours_of
from caper_like.runs.record import PARTIAL
from caper_like.wdl.evaluation.values import Value, as_json

_DONE = ("Succeeded", PARTIAL)


class EventWriter:
    def __init__(self, root: WorkflowInstance, backend: str, reporter: Reporter, log: EngineLog) -> None:
        self._root, self._reporter, self._log = root, reporter, log
        self._queued = Transition(is_task=True, begins=True, details=_json({"backend": backend_in_metadata(backend)}))
        self._have_waited: set[CallPlace] = set()
        self.news: deque[News] = deque()

    def of_workflow(self, instance: WorkflowInstance, details: Mapping[str, Any] | None = None, **facts: str) -> None:
        self._emit(instance.id, None, -1, 1, details, facts)

    def of_call(self, call: Step, attempt: int, details: Mapping[str, Any] | None = None, **facts: str) -> None:
        self._emit(call.scope.instance.id, call.name, call.scope.shard, attempt, details, facts)

    def _of_task(self, call: Step, attempt: int, status: str, transition: Transition) -> None:
        workflow, shard = call.scope.instance.id, call.scope.shard
        event = Event(workflow, call.name, shard, attempt, "executionStatus", status, "string", timestamp(), transition)
        self.news.append(event)

    def _emit(
        self,
        workflow: str,
        call: str | None,
        shard: int,
        attempt: int,
        details: Mapping[str, Any] | None,
        facts: dict[str, str],
    ) -> None:
        """Facts are what a live run is followed by, so each is an event. An empty one stands for the present time.

        Details are read only for the metadata.
        """
        now = timestamp()
        if details:
            self.news.append(Event(workflow, call, shard, attempt, "", _json(details), "json", now))
        for key, value in facts.items():
            self.news.append(Event(workflow, call, shard, attempt, key, value or now, "string", now))

    def instance_began(self, instance: WorkflowInstance) -> None:
        family = {"parentWorkflowId": instance.parent.id, "rootWorkflowId": self._root.id} if instance.parent else {}
        name = instance.caller.short_name if instance.caller and instance.is_hidden else instance.workflow.name
        if instance.caller:
            details = {"subWorkflowId": instance.id, "inputs": as_json(instance.given)}
            self.of_call(instance.caller, 1, details, start="", executionStatus="Running")
        self.of_workflow(
            instance, family, workflowName=name, workflowRoot=self._root.folder, start="", status="Running"
        )

    def input_is_known(self, instance: WorkflowInstance, name: str, value: Value) -> None:
        text = msgspec.json.encode(as_json(value)).decode()
        self.news.append(Event(instance.id, None, -1, 1, f"inputs:{name}", text, "json", timestamp()))

    def instance_ended(self, instance: WorkflowInstance, status: str) -> None:
        outputs = as_json(instance.outputs) if status in _DONE else {}
        failures = [{"message": "Workflow failed", "causedBy": _failures(*instance.failures)}]
        failed = {"failures": failures} if status == "Failed" else {}
        named = {f"{instance.workflow.name}.{name}": value for name, value in outputs.items()}
        self.of_workflow(instance, {"outputs": named, **failed}, end="", status=status)
        if instance.caller:
            call_status = "Done" if status in _DONE else status
            self.of_call(instance.caller, 1, {"outputs": outputs, **failed}, end="", executionStatus=call_status)
        else:
            self._log.add(f"Workflow {instance.workflow.name}: {status}.", *instance.failures)

    def calls_were_skipped(self, names: list[str]) -> None:
        self._reporter.note_once(f"{some_of(names)} did not run, because a condition is false or a scatter is empty.")

    def task_is_queued(self, call: Step, attempt: int) -> None:
        self._of_task(call, attempt, "QueuedInCromwell", self._queued)

    def task_waits_for(self, run: str, attempt: Attempt) -> None:
        call = attempt.call
        self._have_waited.add(call.place)
        self.of_call(call, attempt.number, backendStatus=f"{WAITING_FOR_A_RUN}{run}")
        message = f"Run {run} is already computing {call.name}. Waiting for it, to reuse the result."
        self._reporter.note_once(f"{message} {instead_of_waiting_for(run)}")
        self._log.add(f"Waiting for run {run} to compute {call.title}.")

    def _no_longer_waits(self, attempt: Attempt, status: str) -> None:
        call = attempt.call
        if call.place in self._have_waited:
            self.of_call(call, attempt.number, backendStatus=status)
            if status == "Running":
                self._reporter.note_once(f"The other run has not finished {call.name}, so it runs here.")

    def task_began(self, attempt: Attempt, command: str, caching: Mapping[str, Any], note: Note) -> None:
        self._no_longer_waits(attempt, "Running")
        details = _details_of(attempt, attempt.folder, caching)
        details["commandLine"] = command
        codes = attempt.rules.accepted_codes
        details["runtimeAttributes"]["continueOnReturnCode"] = codes
        transition = Transition(folder=attempt.folder, accepted_codes=codes, details=_json(details), note=_json(note))
        self._of_task(attempt.call, attempt.number, "Running", transition)
        which = f", attempt {attempt.number}" if attempt.number > 1 else ""
        self._log.add(f"Starting {attempt.call.title}{which}.")

    def task_was_reused(
        self, attempt: Attempt, folder: str, caching: Mapping[str, Any], outputs: Mapping[str, Value], note: Note
    ) -> None:
        assert note.result
        self._no_longer_waits(attempt, "Done")
        details = _details_of(attempt, folder, {**caching, "hit": True})
        details |= {"returnCode": note.result.return_code, "outputs": as_json(dict(outputs))}
        transition = Transition(begins=True, ends=True, is_reused=True, folder=attempt.folder)
        transition.details = _json(details)
        transition.note = _json(note)
        self._of_task(attempt.call, attempt.number, "Done", transition)
        self._log.add(f"Reusing {folder} for {attempt.call.title}.")

    def task_succeeded(self, attempt: Attempt, job: Job, note: Note) -> None:
        assert note.result
        self._no_longer_waits(attempt, "Done")
        details: dict[str, Any] = {"outputs": note.result.outputs, "backendStatus": "Done"}
        hours = hours_of([job])
        if hours and job.last.job_id and job.last.exit_code is not None:
            details |= {"jobId": job.last.job_id, "returnCode": job.last.exit_code, HOURS_OF_THE_JOB: astuple(hours)}
        transition = Transition(ends=True, details=_json(details), note=_json(note))
        self._of_task(attempt.call, attempt.number, "Done", transition)

    def attempt_was_overtaken(self, call: Step, attempt: int, has_ended: bool, is_news: bool) -> None:
        if not has_ended:
            self.of_call(call, attempt, end="", executionStatus="Aborted")
        if is_news:
            self._reporter.note_once(f"What {call.name} reads or wrote has changed since the run was stopped.")
        self._log.add(f"Attempt {attempt} at {call.title} no longer fits its inputs, outputs or tools.")

    def task_failed(self, call: Step, attempt: int, message: str, is_retried: bool) -> None:
        details = {"failures": _failures(message), "retryableFailure": is_retried}
        transition = Transition(begins=True, ends=True, details=_json(details))
        self._of_task(call, attempt, "RetryableFailure" if is_retried else "Failed", transition)
        self._log.add(message)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _details_of(attempt: Attempt, folder_of_logs: str, caching: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "inputs": as_json(attempt.values),
        "runtimeAttributes": {"cpu": "1", "continueOnReturnCode": "0", "failOnStderr": "false", **attempt.attributes},
        "callCaching": caching,
        "stdout": f"{folder_of_logs}/execution/stdout",
        "stderr": f"{folder_of_logs}/execution/stderr",
    }


def _failures(*messages: str) -> list[dict[str, Any]]:
    return [{"message": message, "causedBy": []} for message in messages]
