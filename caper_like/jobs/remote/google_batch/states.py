"""What Google Batch says of a job, as a status. For a whole job, it gives causes and exit codes only in prose."""

import re

from msgspec import Struct, field

from caper_like.base.lazy import lazy_pattern
from caper_like.jobs.clouds.google import CHANGE_OF_STATE, log_command
from caper_like.jobs.record import Verdict
from caper_like.jobs.remote.batch import KILLED, MORE_MEMORY, RUN_AGAIN, failure, with_log, words_for
from caper_like.jobs.remote.service import Status

_LOST = "Run the command again, or raise max-reruns. Finished tasks are reused."
_BY_EXIT_CODE = {
    50001: (Verdict.PREEMPTED, "Google took its Spot machine back.", "Run it without --spot and preemptible."),
    50002: (Verdict.NODE_FAILURE, "Its machine stopped reporting to Google Batch.", _LOST),
    50003: (Verdict.NODE_FAILURE, "Its machine was restarted.", _LOST),
    50004: (Verdict.NODE_FAILURE, "Its machine stopped answering.", _LOST),
    50005: (Verdict.TIMEOUT, "It reached its time limit.", "Raise time in the task's runtime section."),
    50006: (Verdict.NODE_FAILURE, "Its machine was replaced.", _LOST),
    KILLED: (Verdict.OUT_OF_MEMORY, "Its container was killed, most likely for memory.", MORE_MEMORY),
}
_IMAGE_ADVICE = {
    125: "Check the names of the task's image and of copier-image, and that the jobs' service account may pull them.",
    126: "The task's image needs bash, and copier-image needs sh and rclone.",
    127: "The task's image needs bash, and copier-image needs sh and rclone.",
}
"""By Docker's own exit codes."""
_QUOTA = "CODE_GCE_QUOTA_EXCEEDED"
_MORE_QUOTA = "Ask Google for more quota in this region (IAM & Admin > Quotas), or let the task ask for less."
_BEFORE_THE_START = {
    _QUOTA: (Verdict.REFUSED, _MORE_QUOTA),
    "CODE_GCE_ZONE_RESOURCE_POOL_EXHAUSTED": (Verdict.NODE_FAILURE, "Try again later, or name more in gcp-zones."),
    "CODE_GCE_PERMISSION_DENIED": (Verdict.NOT_PERMITTED, "Ask the project's administrator for that permission."),
    "vmExternalIpAccess": (
        Verdict.NOT_PERMITTED,
        "This project allows no public addresses. Set noAddress to true in default_runtime_attributes.",
    ),
    "constraints/": (Verdict.NOT_PERMITTED, "Ask the project's administrator about that policy."),
    "VM has agent reporting": (
        Verdict.NOT_PERMITTED,
        "Give the jobs' service account roles/batch.agentReporter, and check that machines can reach Google's APIs.",
    ),
}
_NO_MACHINE = "Check that its zones have machines with the task's cpu, memory, gpu and disks."
_EXIT_CODE = lazy_pattern(r"exit code (\d+)")
_MACHINE = lazy_pattern(r"zones/[\w-]+/instances/\d+")
_NO_QUOTA_AT_ALL = lazy_pattern(r"Limit: 0(\.0)? ")


class BatchEvent(Struct):
    description: str = ""


class BatchStatus(Struct, rename="camel"):
    state: str = ""
    status_events: list[BatchEvent] = []


class GoogleJob(Struct):
    name: str
    uid: str = ""
    status: BatchStatus = field(default_factory=BatchStatus)


def status_of(job: GoogleJob, project: str) -> Status:
    state, events = job.status.state, [event.description for event in job.status.status_events]
    if state == "RUNNING":
        return Status("running")
    if state == "SUCCEEDED":
        return Status("ended")
    if state == "FAILED":
        return _of_a_failure(events, log_command(job.uid, project))
    if state in ("CANCELLED", "CANCELLATION_IN_PROGRESS", "DELETION_IN_PROGRESS"):  # none can be undone
        return Status("ended", "its job was cancelled or deleted", Verdict.CANCELLED)
    return _of_a_wait(events[-1] if events else "")


def _of_a_wait(event: str) -> Status:
    words = _cause_in(event)
    if _QUOTA in event and _NO_QUOTA_AT_ALL.search(event):
        return failure(Verdict.REFUSED, words, _MORE_QUOTA)._replace(state="stuck")
    return Status("queued", f"for a machine: {words}" if words else "for Google Batch to start a machine")


def _of_a_failure(events: list[str], log: list[str]) -> Status:
    # The last change of state need not repeat the cause. But a shortage before the start is none.
    starts = [number for number, event in enumerate(events) if "to RUNNING for" in event]
    with_a_cause = [event for event in events[max(starts, default=0) :] if _cause_in(event)]
    for event in reversed(with_a_cause):
        code = _EXIT_CODE.search(event)
        machine = _MACHINE.search(event)
        if code:
            return _of_an_exit(int(code[1]), log)._replace(host=machine[0] if machine else None)
    cause = _cause_in(with_a_cause[-1]) if with_a_cause else "Its job failed, and Google Batch does not say why."
    if starts:
        return failure(Verdict.NODE_FAILURE, with_log(cause, log), RUN_AGAIN)
    for event in reversed(with_a_cause):
        for mark, (verdict, advice) in _BEFORE_THE_START.items():
            if mark in event:
                return failure(verdict, _cause_in(event), advice)
    return failure(Verdict.REFUSED, cause, _NO_MACHINE)


def _of_an_exit(code: int, log: list[str]) -> Status:
    if code in _BY_EXIT_CODE:
        return failure(*_BY_EXIT_CODE[code])
    if code in _IMAGE_ADVICE:
        words = "An image could not be pulled." if code == 125 else "A container could not start its command."
        return failure(Verdict.NO_ENVIRONMENT, with_log(words, log), _IMAGE_ADVICE[code])
    return Status("ended", words_for(code, log), exit_code=code)


def _cause_in(event: str) -> str:
    cause = CHANGE_OF_STATE.sub("", event)
    return re.sub(r"\s+", " ", cause.rpartition("latest message example: ")[2]).strip()
