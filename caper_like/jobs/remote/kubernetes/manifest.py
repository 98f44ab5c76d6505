"""The Job for one try.

The task is the pod's main container: as an init container, a kill for memory would hang the pod or skip the upload.
"""

from typing import Any

from caper_like.jobs.remote.record import ROOT
from caper_like.jobs.remote.service import JobRequest
from caper_like.jobs.remote.steps import OWN_DIR
from caper_like.settings.catalogue import Settings

RUN_LABEL, JOB_LABEL = "launcher/run", "launcher/job"
FETCH, TASK, UPLOAD = "fetch", "task", "upload"
GRACE_SECONDS, PROBE_SECONDS = 30, 30
_KEPT_SECONDS = 7 * 24 * 3600
"""We delete a Job once it is judged. This is for those of a run that nobody takes up."""
_GPU = "nvidia.com/gpu"
_GPU_TYPE_LABELS = (
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
)
_ANNOTATIONS = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
    "eks.amazonaws.com/skip-containers": TASK,  # the service account's AWS role is only for the copier
    "kubectl.kubernetes.io/default-container": TASK,
}
_SIDECAR = {
    "restartPolicy": "Always",
    # That is how its troubles show in the pod's status. A short task ends before the first probe.
    "readinessProbe": {
        "exec": {"command": ["test", "!", "-e", f"{OWN_DIR}/retrying"]},
        "initialDelaySeconds": PROBE_SECONDS,
        "periodSeconds": PROBE_SECONDS,
        "timeoutSeconds": PROBE_SECONDS,
        "failureThreshold": 1,
    },
}


def job_for(request: JobRequest, settings: Settings) -> dict[str, Any]:
    labels = {"app.kubernetes.io/managed-by": "launcher", RUN_LABEL: request.run, JOB_LABEL: request.name}
    # The Job then keeps the reason, though an eviction deletes the pod.
    on_disruption = {"action": "FailJob", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": request.name, "labels": labels, "annotations": {"launcher/task": request.job.task.name}},
        "spec": {
            "backoffLimit": 0,
            "podFailurePolicy": {"rules": [on_disruption]},
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": {
                "metadata": {"labels": labels, "annotations": _ANNOTATIONS},
                "spec": _pod_for(request, settings),
            },
        },
    }


def _pod_for(request: JobRequest, settings: Settings) -> dict[str, Any]:
    resources = request.resources
    sizes = {ROOT: 0} | {disk.mount: disk.megabytes for disk in request.disks}
    mounts = [{"name": f"disk-{number}", "mountPath": path} for number, path in enumerate(sizes)]
    volumes = [
        {"name": mount["name"], "emptyDir": {"sizeLimit": f"{size}Mi"} if size else {}}
        for mount, size in zip(mounts, sizes.values(), strict=True)
    ]
    # The copier works only while the task does not, so it reserves next to nothing of its own.
    copier: dict[str, Any] = {
        "resources": {
            "requests": {"cpu": "0", "memory": "64Mi"},
            "limits": {"cpu": "1", "memory": "1Gi"},
        },
        "volumeMounts": mounts[:1],
    }
    if settings.kubernetes_secret:
        copier["envFrom"] = [{"secretRef": {"name": settings.kubernetes_secret}}]
    task = {"resources": _requirements(request), "volumeMounts": mounts}
    pod: dict[str, Any] = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        "volumes": volumes,
        "initContainers": [
            _container(FETCH, request.copier_image, request.steps.fetch) | copier,
            _container(UPLOAD, request.copier_image, request.steps.upload) | copier | _SIDECAR,
        ],
        "containers": [_container(TASK, request.image, request.steps.task) | task],
    }
    if settings.kubernetes_service_account:
        pod["serviceAccountName"] = settings.kubernetes_service_account
    if resources.minutes:  # the Job's own deadline would count the wait for a node
        pod["activeDeadlineSeconds"] = 60 * resources.minutes
    if resources.gpus:
        pod["tolerations"] = [{"key": _GPU, "operator": "Exists", "effect": "NoSchedule"}]
    if resources.gpus and resources.gpu_type:
        pod["affinity"] = _on_a_node_with(resources.gpu_type)
    return pod


def _container(name: str, image: str, command: list[str]) -> dict[str, Any]:
    return {
        "name": name,
        "image": image,
        "command": [word.replace("$", "$$") for word in command],  # Kubernetes expands $(NAME), and halves $$
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": False},
    }


def _requirements(request: JobRequest) -> dict[str, dict[str, str]]:
    resources = request.resources
    limits = {"cpu": str(resources.cpu)}
    if resources.memory_mb:
        limits["memory"] = f"{resources.memory_mb}Mi"
    if resources.gpus:
        limits[_GPU] = str(resources.gpus)
    disk = sum(each.megabytes for each in request.disks)
    requests = dict(limits)
    if disk:
        requests["ephemeral-storage"] = f"{disk}Mi"
    return {"limits": limits, "requests": requests}


def _on_a_node_with(gpu_type: str) -> dict[str, Any]:
    """Each kind of cluster has its own label for that. Any one of the terms is enough."""
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": [gpu_type]}]} for key in _GPU_TYPE_LABELS]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
