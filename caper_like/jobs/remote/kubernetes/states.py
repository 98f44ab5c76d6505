"""What a pod, or a Job without one, says of a try."""

import re
from collections.abc import Callable
from decimal import Decimal

from caper_like.base.errors import Problem
from caper_like.base.lazy import lazy_pattern
from caper_like.jobs.record import Verdict
from caper_like.jobs.remote.endings import MORE_DISK
from caper_like.jobs.remote.kubernetes.manifest import FETCH, GRACE_SECONDS, PROBE_SECONDS, TASK, UPLOAD
from caper_like.jobs.remote.kubernetes.objects import BatchJob, ClusterNode, ContainerStatus, Pod, StateDetail
from caper_like.jobs.remote.service import Status
from caper_like.jobs.remote.steps import Exit

Lasted = Callable[[str], float]
"""For how many seconds the try has been seen in the state of this name."""

DELETED = Status("ended", "its job was deleted", Verdict.CANCELLED)
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError")
_HOPELESS_PULLS = ("InvalidImageName", "ErrImageNeverPull")
_NO_SUCH_IMAGE = lazy_pattern(r"not found|manifest unknown|access denied|unauthorized|no match for platform", re.I)
_LOST_NODE_SECONDS = GRACE_SECONDS + 30
"""A pod that is being deleted stays for as long as its node is out of reach."""
_MOST_RESTARTS = 3
_AGAIN = "Run the command again. Finished tasks are reused. If it happens often, raise max-reruns."
_ASK_FOR_LESS = "Ask for less, as with --override 'TASK.cpu=2' or max-cpu and max-memory, or lower its disks."


def of_a_pod(pod: Pod, lasted: Lasted, start_wait: float, nodes: Callable[[], list[ClusterNode]]) -> Status:
    state = pod.status.container(TASK).state
    began = (state.running or state.terminated or StateDetail()).started_at
    status = _state_of(pod, lasted, start_wait, nodes)
    started = began.timestamp() if began and began.year > 1970 else None
    return status._replace(host=pod.spec.node_name, started=started)


def _state_of(pod: Pod, lasted: Lasted, start_wait: float, nodes: Callable[[], list[ClusterNode]]) -> Status:
    status = pod.status
    task = pod.status.container(TASK).state
    upload = pod.status.container(UPLOAD)
    has_uploaded = task.terminated is not None and task.terminated.exit_code == 0
    if has_uploaded or status.phase in ("Succeeded", "Failed"):
        return _ending(pod)
    if pod.metadata.deletion_timestamp:
        if lasted("deletion") > _LOST_NODE_SECONDS:
            return _ending(pod)
        return Status("running") if task.running or task.terminated else Status("queued", "for its pod to be deleted")
    if upload.restart_count >= _MOST_RESTARTS:
        last = upload.last_state.terminated or StateDetail()
        words = f"the copier keeps ending: {_last_line(last) or last.reason}"
        return Status("stuck", words, exit_code=Exit.COPY_FAILED)
    if task.running and not upload.ready and lasted("failing upload") > 3 * PROBE_SECONDS:
        return Status("running", "for the bucket, to which its upload keeps failing")
    if task.running or task.terminated:
        return Status("running")
    if not pod.spec.node_name:
        return _without_a_node(pod, lasted, start_wait, nodes)
    for container in status.containers:
        obstacle = _obstacle_to(container, lasted, start_wait)
        if obstacle:
            return obstacle
    if status.container(FETCH).state.running:
        return Status("queued", "for its inputs to be copied from the bucket")
    return Status("queued", "for its node to pull the images and start it")


def _ending(pod: Pod) -> Status:
    status = pod.status
    disruption = status.condition("DisruptionTarget")
    fetch, task = (status.container(name).state.terminated or StateDetail() for name in (FETCH, TASK))
    if status.reason == "DeadlineExceeded":
        return Status("ended", status.message, Verdict.TIMEOUT)
    if status.reason == "Evicted" and _has_filled_a_disk(pod):
        return _verdict("ended", Verdict.DISK_FULL, status.message.strip(), MORE_DISK)
    if task.reason == "OOMKilled":  # that may come with exit code 0
        return Status("ended", "OOMKilled", Verdict.OUT_OF_MEMORY)
    if disruption:
        return _verdict("ended", Verdict.PREEMPTED, disruption.message or disruption.reason, _AGAIN)
    if status.reason:  # the node has turned it away, or has shut down
        return _verdict("ended", Verdict.NODE_FAILURE, status.message or status.reason, _AGAIN)
    if pod.metadata.deletion_timestamp:
        return _verdict("ended", Verdict.NODE_FAILURE, "Its pod was deleted.", _AGAIN)
    if "ContainerStatusUnknown" in (fetch.reason, task.reason) or "Unknown" in (fetch.reason, task.reason):
        return _verdict("ended", Verdict.NODE_FAILURE, "Its node was restarted.", _AGAIN)
    for name, ended in ((FETCH, fetch), (TASK, task)):
        if ended.reason in ("StartError", "ContainerCannotRun"):
            return _cannot_start(name, ended, "ended")
    if fetch.reason == "OOMKilled":
        return Status("ended", "the copier was killed for memory", exit_code=Exit.COPY_FAILED)
    failed = fetch if fetch.exit_code else task
    return Status("ended", _last_line(failed), exit_code=failed.exit_code or None)


def _has_filled_a_disk(pod: Pod) -> bool:
    """A node's own full disk is not the fault of a task that has reserved its space, and kept to it."""
    if "low on resource: ephemeral-storage" in pod.status.message:
        return not any("ephemeral-storage" in each.resources.requests for each in pod.spec.containers)
    return bool(re.search("EmptyDir|ephemeral (local )?storage", pod.status.message))


def _obstacle_to(container: ContainerStatus, lasted: Lasted, start_wait: float) -> Status | None:
    waiting = container.state.waiting or StateDetail()
    if waiting.reason in (*_PULL_FAILURES, *_HOPELESS_PULLS):
        words = waiting.message.rpartition("ErrImagePull: ")[2]
        is_hopeless = waiting.reason in _HOPELESS_PULLS or _NO_SUCH_IMAGE.search(words)
        if not is_hopeless and lasted(f"pull of {container.name}") < start_wait:
            return Status("queued", f"for the image {container.image}, which cannot be pulled yet: {words}")
        advice = "Check its name and tag. For a private image, give the service account an imagePullSecret."
        if container.name != TASK:
            advice = "Set copier-image to a copy of rclone's image that the cluster can pull."
        message = f"The image {container.image} cannot be pulled: {words}"
        return _verdict("stuck", Verdict.NO_ENVIRONMENT, message, advice)
    if waiting.reason not in ("CreateContainerConfigError", "CreateContainerError", "RunContainerError"):
        return None
    if re.match(r'secret ".*" not found', waiting.message):
        advice = "Create it in that namespace, or correct kubernetes-secret."
        return _verdict("stuck", Verdict.REFUSED, f"The pod cannot get its keys: {waiting.message}.", advice)
    if lasted(f"start of {container.name}") < start_wait:
        return Status("queued", f"for its container, which cannot be made yet: {waiting.message}")
    return _cannot_start(container.name, waiting, "stuck")


def _cannot_start(name: str, detail: StateDetail, state: str) -> Status:
    advice = "Use an image that has bash." if name == TASK else "Set copier-image to an image with sh and rclone."
    if "executable file" not in detail.message:
        advice = "Show this to the cluster's administrator."
    return _verdict(state, Verdict.NO_ENVIRONMENT, f"Its container cannot start: {detail.message}", advice)


def _without_a_node(pod: Pod, lasted: Lasted, start_wait: float, nodes: Callable[[], list[ClusterNode]]) -> Status:
    """A busy cluster is waited for without end. Where even an empty node would not do, an autoscaler gets its chance."""
    refusal = pod.status.condition("PodScheduled", "False")
    if not refusal or not refusal.message:
        return Status("queued", "for a node")
    words, _, preemption = refusal.message.partition(" preemption: ")
    words = re.sub(r" no new claims to deallocate,?", "", words).strip()
    # Before 1.34, the scheduler says the same of a node that is too small as of one that is busy.
    reasons = re.findall(r"\d+ ([A-Za-z][^,.]*)", preemption.partition("available: ")[2])
    fits_none = bool(reasons) and all("not helpful" in reason for reason in reasons)
    waited = lasted("no node fits" if fits_none else "no node is free")
    if waited >= start_wait and (fits_none or _exceeds(pod, nodes())):
        advice = f"{_ASK_FOR_LESS} If the cluster adds nodes slowly, raise kubernetes-start-wait."
        return _verdict("stuck", Verdict.REFUSED, f"No node fits it: {words}", advice)
    return Status("queued", f"for a node {'that fits it' if fits_none else 'with room'}: {words.rstrip('.')}")


def _exceeds(pod: Pod, nodes: list[ClusterNode]) -> bool:
    wanted = pod.spec.containers[0].resources.requests

    def fits(node: ClusterNode) -> bool:
        return all(_amount(text) <= _amount(node.status.allocatable.get(name, "0")) for name, text in wanted.items())

    return bool(nodes) and not any(map(fits, nodes))


def of_a_job(job: BatchJob, complaint: Callable[[], str], lasted: Lasted, start_wait: float) -> Status:
    """It has no pod. `complaint` gives what its controller was told when it tried to make one."""
    failure = job.status.condition("Failed") or job.status.condition("FailureTarget")
    if job.metadata.deletion_timestamp:
        # It goes once its pods have, and one may have been made since they were listed.
        return DELETED if lasted("deletion") > _LOST_NODE_SECONDS else Status("unknown", "for its job to be deleted")
    if job.status.condition("Complete"):
        return _verdict("ended", Verdict.NODE_FAILURE, "Its pod was deleted.", _AGAIN)
    if failure and failure.reason == "PodFailurePolicy":
        return _verdict("ended", Verdict.PREEMPTED, "Its pod was evicted.", _AGAIN)
    if failure:
        return _verdict("ended", Verdict.NODE_FAILURE, "Its pod was deleted.", _AGAIN)
    if job.spec.suspend:
        return Status("queued", "for the cluster's queue to admit it")
    words = complaint().partition("Error creating: ")[2] if lasted("no pod") > 0 else ""
    words = re.sub(r'^pods "[^"]*" is forbidden: ', "", words)
    if not words:
        return Status("queued", "for its pod to be made")
    if "exceeded quota" in words:
        if not _exceeds_the_whole_quota(words):
            return Status("queued", f"for room in the namespace's quota: {words}")
        message = f"It asks for more than the namespace's quota: {words}"
        return _verdict("stuck", Verdict.REFUSED, message, _ASK_FOR_LESS)
    is_final = re.search("violates PodSecurity|must specify|usage per (Container|Pod)|is invalid|denied the", words)
    if not is_final and lasted("no pod") < start_wait:
        return Status("queued", f"for its pod, which cannot be made yet: {words}")
    advice = "Change what the task asks for, or show this to the cluster's administrator."
    if "service account" in words:
        advice = "Create it in that namespace, or correct kubernetes-service-account."
    return _verdict("stuck", Verdict.REFUSED, f"Its pod cannot be made: {words}", advice)


def _exceeds_the_whole_quota(words: str) -> bool:
    match = re.search(r"requested: (\S+), used: \S+, limited: (\S+)", words)
    if not match:
        return False
    requested, limited = (dict(re.findall(r"([^=,]+)=([^,]+)", each)) for each in match.groups())
    return any(_amount(requested.get(name, "0")) > _amount(limit) for name, limit in limited.items())


def _amount(text: str) -> Decimal:
    from kubernetes.utils import parse_quantity

    return Decimal(parse_quantity(text))


def _verdict(state: str, verdict: Verdict, words: str, advice: str) -> Status:
    return Status("stuck" if state == "stuck" else "ended", words, verdict, Problem(words, advice))


def _last_line(ended: StateDetail) -> str:
    return ended.message.strip().rpartition("\n")[2]
