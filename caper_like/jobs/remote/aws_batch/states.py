"""What AWS Batch says of a job, as a status."""

from collections.abc import Mapping
from typing import Any

from caper_like.jobs.clouds.amazon import log_command
from caper_like.jobs.record import Verdict
from caper_like.jobs.remote.aws_batch.job import COPIER, TASK
from caper_like.jobs.remote.batch import MORE_MEMORY, RUN_AGAIN, failure, is_the_copiers, with_log, words_for
from caper_like.jobs.remote.service import Status
from caper_like.jobs.remote.steps import Exit

Fields = Mapping[str, Any]

_NO_ENTRY_POINT = "AWS Batch cannot replace an image's entry point. Add `ENTRYPOINT []` to the image."
_OF_A_PROGRAM = range(1, 128)
"""The exit codes that no signal has caused."""
_STOPPED = 143
_WAITING = ("SUBMITTED", "PENDING", "RUNNABLE")
_LARGER_DISKS = "On AWS, disks has no effect. Give the compute environment a launch template with a larger disk."
_MEND_THE_ENVIRONMENT = "Mend the queue's compute environment. See: aws batch describe-compute-environments"
_HOPELESS = ("MISCONFIGURATION:", "ACTION_REQUIRED")
_BY_REASON = {
    "Host EC2": (Verdict.PREEMPTED, "Allow more tries with --spot, or use a queue without Spot machines."),
    "Job attempt duration exceeded": (Verdict.TIMEOUT, "Raise time in the task's runtime section."),
    "MISCONFIGURATION:SERVICE_ROLE": (Verdict.NOT_PERMITTED, "Mend the service role of the compute environment."),
    "MISCONFIGURATION:EC2_INSTANCE": (Verdict.REFUSED, _MEND_THE_ENVIRONMENT),
    "ACTION_REQUIRED": (Verdict.REFUSED, _MEND_THE_ENVIRONMENT),
    "MISCONFIGURATION:": (
        Verdict.REFUSED,
        "Lower the task's cpu, memory or gpu, or give the queue larger machines and a higher maxvCpus. A job needs at "
        "least 2 vCPUs, and 1 GB more than the task's memory.",
    ),
    "CAPACITY:": (Verdict.REFUSED, "Try again later, or allow the compute environment more types of machine."),
}
"""By a part of the job's reason. The first that fits counts."""


def status_of(job: Fields, region: str) -> Status:
    state = job["status"]
    reason = job.get("statusReason", "")
    is_cancelled = job.get("isCancelled") or job.get("isTerminated")
    if state in _WAITING and is_cancelled:  # it keeps its state until it is first in the queue, but cannot start
        return _by_reason(reason) or Status("ended", reason, Verdict.CANCELLED)
    if state in _WAITING and reason.startswith(_HOPELESS):
        return (_by_reason(reason) or Status("ended"))._replace(state="stuck")
    if state in _WAITING:
        return Status("queued", f"for a machine: {reason}" if reason else "for AWS Batch to find a machine")
    if state == "STARTING":
        return Status("queued", "for its images to be pulled")
    started = job["startedAt"] / 1000 if job.get("startedAt") else None
    if state == "RUNNING":
        return Status("running", started=started)
    status = _by_reason(reason)
    if not status and is_cancelled:
        status = Status("ended", reason, Verdict.CANCELLED)
    return (status or _by_containers(job, region))._replace(started=started)


def _by_reason(reason: str) -> Status | None:
    for part, (verdict, advice) in _BY_REASON.items():
        if part in reason:
            return failure(verdict, reason, advice)
    return None


def _by_containers(job: Fields, region: str) -> Status:
    containers = _containers_of(job)
    reason = job.get("statusReason", "")
    copier = containers.get(COPIER, {})
    task = containers.get(TASK, {})
    # The one that ends first takes the other with it, so a cause counts before a mere exit code.
    for container in (copier, task):
        status = _by_container_reason(container.get("reason", ""), container is copier)
        if status:
            return status
    status = _by_container_reason(reason, is_the_copier=False)
    if status:
        return status
    codes = [each.get("exitCode") for each in (copier, task)]
    code = next(filter(is_the_copiers, codes), None)
    if code == Exit.DISK_FULL:
        return failure(Verdict.DISK_FULL, words_for(code, log_command(copier, region)), _LARGER_DISKS)
    if code:
        return Status("ended", words_for(code, log_command(copier, region)), exit_code=code)
    copier_code, task_code = codes
    # Our commands have no such codes, and the task's cannot end well while its inputs are still being fetched.
    if copier_code in _OF_A_PROGRAM:
        return _not_run("copier-image", log_command(copier, region))
    if task_code in _OF_A_PROGRAM or codes == [_STOPPED, 0]:
        return _not_run("The task's image", log_command(task, region))
    if task_code == 0:
        return Status("ended")
    if task_code not in (None, _STOPPED):
        return Status("ended", words_for(task["exitCode"], log_command(task, region)), exit_code=task_code)
    causes = [reason, copier.get("reason"), task.get("reason")]
    return failure(Verdict.NODE_FAILURE, " ".join(filter(None, causes)) or "Its job failed.", RUN_AGAIN)


def _not_run(image: str, log: list[str]) -> Status:
    return failure(Verdict.NO_ENVIRONMENT, with_log(f"{image} did not run its command.", log), _NO_ENTRY_POINT)


def _by_container_reason(reason: str, is_the_copier: bool) -> Status | None:
    if "no space left on device" in reason:
        return failure(Verdict.DISK_FULL, reason, _LARGER_DISKS)
    if reason.startswith("OutOfMemoryError") and is_the_copier:
        return failure(Verdict.COPY_FAILED, "The container that copies files ran out of memory.", RUN_AGAIN)
    if reason.startswith("OutOfMemoryError"):
        return failure(Verdict.OUT_OF_MEMORY, reason, MORE_MEMORY)
    if reason.startswith("CannotPull") and any(word in reason for word in ("toomanyrequests", "timeout")):
        return failure(Verdict.NODE_FAILURE, reason, "Copy the image to Amazon ECR, or run the command again later.")
    if reason.startswith("CannotPull"):
        image = "copier-image" if is_the_copier else "the task's image"
        return failure(Verdict.NO_ENVIRONMENT, reason, f"Check the name of {image}, and that the machines may pull it.")
    if "executable file not found" in reason:
        advice = "copier-image needs sh and rclone." if is_the_copier else "The task's image needs bash."
        return failure(Verdict.NO_ENVIRONMENT, reason, advice)
    return None


def _containers_of(job: Fields) -> dict[str, Fields]:
    """By name. With several containers, the job's own `container` is empty."""
    attempt = (job.get("attempts") or [{}])[-1]
    containers: dict[str, Fields] = {}
    for source in (job.get("ecsProperties", {}), attempt):
        for task in source.get("taskProperties", ()):
            for container in task.get("containers", ()):
                name = container.get("name", "")
                containers[name] = {**containers.get(name, {}), **container}
    return containers
