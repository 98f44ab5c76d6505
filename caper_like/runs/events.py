"""A workflow's metadata as an engine tells it, a key at a time, and the state that follows from it.

The keys are those of Cromwell's metadata, which is what users' tools read.
"""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from caper_like.base.debug_log import ignoring
from caper_like.base.files import LineFollower

# Of two values for a status, the later in its list wins, whichever arrives first.
WORKFLOW_STATUSES = ("On Hold", "Submitted", "Running", "Aborting", "Aborted", "Partial", "Succeeded", "Failed")
UNFINISHED = ("NotStarted", "WaitingForQueueSpace", "QueuedInCromwell", "Starting", "Running", "Aborting")
CALL_STATUSES = (*UNFINISHED, "Unstartable", "Aborted", "Bypassed", "RetryableFailure", "Failed", "Done")
JUDGED = ("RetryableFailure", "Failed", "Done")
FINAL = ("Aborted", "Partial", "Succeeded", "Failed")
QUEUED_ON_A_CLOUD = {"Initializing": "for a machine", "AwaitingCloudQuota": "for quota"}
"""By a call's backendStatus, what it waits for."""
WAITING_FOR_A_RUN = "WaitingForRun "
"""Starts the backendStatus of a call that another run is computing. That run's id follows."""
HANDED_OVER = "0"
"""The job id that our providers give Cromwell. No scheduler has such a job: the true id is in the job's record."""
FOR_A_LATER_OWNER = "launcherNote"
"""In events without a transition, the member of a call's details that stands for its note."""
HOURS_OF_THE_JOB = "launcherHours"
"""A call that is done and has this member also has its job's id and exit code, so that record need not be read."""
_LONGEST_FAILURE = 1000


class Transition(Struct, omit_defaults=True, gc=False):
    """What comes with a call's new status. The embedded engine tells it in one event, where Cromwell takes several."""

    is_task: bool = False
    begins: bool = False
    ends: bool = False
    is_reused: bool = False
    folder: str = ""
    accepted_codes: str | None = None
    details: str = ""
    """A JSON object of further members for the call's metadata."""
    note: str = ""
    """JSON for a later owner of the run, which only the engine reads."""


class _Logs(Struct):
    """A part of a transition's details."""

    stderr: str = ""


class Event(Struct, array_like=True, gc=False):
    workflow: str
    call: str | None
    shard: int
    attempt: int
    key: str
    """A path such as `outputs:files[0]`."""
    value: str
    kind: str | None
    """string, int, number, boolean or null. None marks an empty list or object.

    With json, the value is any JSON. Under the key "", it is an object whose members are the keys.
    """
    time: str
    transition: Transition | None = None


def read_events(follower: LineFollower) -> Iterator[Event]:
    decoder = msgspec.json.Decoder(Event)
    for line in follower.lines():
        with ignoring(msgspec.DecodeError, UnicodeDecodeError):  # a line that a crash cut short
            yield decoder.decode(line)


def backend_in_metadata(backend: str) -> str:
    return "Local" if backend == "local" else backend


def awaited_run(backend_status: str | None) -> str:
    """The id of the run that a call waits for, if it does."""
    before, _, run = (backend_status or "").partition(WAITING_FOR_A_RUN)
    return "" if before else run


def wait_for_a_run(backend_status: str | None) -> str:
    """Why a call waits, if that is for another run."""
    run = awaited_run(backend_status)
    return f"for run {run}, which is computing the same task" if run else ""


def instead_of_waiting_for(run: str) -> str:
    return (
        f"`launcher troubleshoot {run}` says how far it is. "
        f"If its job is stuck in the queue, `launcher pause {run}` lets this run compute the task itself."
    )


@functools.lru_cache(maxsize=256)
def later(order: tuple[str, ...], one: str, other: str) -> str:
    return max(one, other, key=lambda status: order.index(status) if status in order else -1)


def accepts(continue_on_return_code: str, code: int) -> bool:
    return continue_on_return_code == "true" or str(code) in (re.findall(r"\d+", continue_on_return_code) or ["0"])


class CallState(Struct):
    """The latest attempt at one shard of a call."""

    name: str
    attempt: int
    status: str = "NotStarted"
    is_task: bool = False
    reused: bool = False
    folder: str = ""
    start: str = ""
    accepted_codes: str | None = None
    """Its continueOnReturnCode, once the engine has told it."""
    stderr: str = ""
    """For a call that the embedded engine has reused, the log of the task that made its result."""
    # Of use only for jobs that the engine submits itself.
    job_id: str = ""
    backend_status: str = ""
    failure: str = ""

    def accepts(self, code: int) -> bool:
        return accepts(self.accepted_codes or "0", code)


class WorkflowState(Struct):
    """Its size follows the number of calls, not of events."""

    id: str | None = None
    name: str | None = None
    root: str | None = None
    status: str = ""
    has_finished: bool = False
    """Whether Cromwell has told the event that follows a workflow's outputs."""
    has_failures: bool = False
    calls: dict[tuple[str, str, int], CallState] = {}
    workflows: set[str] = set()
    """Its own id and those of its subworkflows."""
    by_folder: dict[str, CallState] = {}
    callers: dict[str, tuple[str, str, int]] = {}
    """By a subworkflow's id, its key in `calls`."""

    @classmethod
    def from_file(cls, events: Path) -> "WorkflowState":
        state = cls()
        for event in read_events(LineFollower(events)):
            state.apply(event)
        return state

    def apply(self, event: Event) -> None:
        self.id = self.id or event.workflow
        self.workflows.add(event.workflow)
        if event.call:
            self._apply_to_call(event, event.call)
        elif event.workflow == self.id:
            if event.key == "status":
                self.status = later(WORKFLOW_STATUSES, self.status, event.value)
            elif event.key == "workflowName":
                self.name = event.value
            elif event.key == "workflowRoot":
                self.root = event.value
            elif event.key.startswith("workflowProcessingEvents") and event.value == "Finished":
                self.has_finished = True
            elif event.key.startswith("failures") and event.key.endswith(":message"):
                self.has_failures = True

    def _apply_to_call(self, event: Event, name: str) -> None:
        key = event.workflow, name, event.shard
        call = self.calls.get(key)
        if call is None or call.attempt < event.attempt:
            call = CallState(name, event.attempt, is_task=bool(call and call.is_task))
            self.calls[key] = call
        if call.attempt != event.attempt:
            return
        match event.key:
            case "executionStatus":
                call.status = later(CALL_STATUSES, call.status, event.value)
                if event.transition:
                    self._apply_transition(call, event.transition, event.time)
            case "subWorkflowId":
                self.callers[event.value] = key
            case "start":
                call.start = call.start or event.value
            case "backend":
                call.is_task = True
            case "callCaching:hit":
                call.reused = event.value == "true"
            case "callRoot":
                call.folder = event.value
                self.by_folder[event.value] = call
            case "runtimeAttributes:continueOnReturnCode":
                call.accepted_codes = event.value
            case "jobId" if event.value != HANDED_OVER:
                call.job_id = event.value
            case "backendStatus":
                call.backend_status = event.value
            case key_of_event if key_of_event.startswith("failures") and key_of_event.endswith(":message"):
                call.failure = event.value[:_LONGEST_FAILURE]

    def _apply_transition(self, call: CallState, transition: Transition, time: str) -> None:
        call.is_task |= transition.is_task
        call.reused |= transition.is_reused
        call.accepted_codes = transition.accepted_codes or call.accepted_codes
        if transition.is_reused and transition.details:
            call.stderr = msgspec.json.decode(transition.details, type=_Logs).stderr
        if transition.begins:
            call.start = call.start or time
        if transition.folder:
            call.folder = transition.folder
            self.by_folder[call.folder] = call
