"""A request as a job of AWS Batch: the task's container and the copier's, side by side.

One after another would not do. ECS counts a task as running only once its last container has started, so Batch would
show the job as starting throughout, and its time limit would not run.
"""

import json
import os
from typing import Any

from caper_like.base.digests import digest
from caper_like.jobs.remote.batch import (
    DEFAULT_MEMORY_MB,
    OPEN_THE_OTHER_DISKS,
    OTHER_DISKS,
    other_disks,
    path_in_the_copier,
)
from caper_like.jobs.remote.record import ROOT
from caper_like.jobs.remote.service import JobRequest
from caper_like.jobs.remote.steps import OWN_DIR

TASK, COPIER = "task", "copier"
_COPIER_MB = 1024
# As the first process of its container, a shell ignores SIGTERM unless it has a trap. The image may lack `sleep`.
_ONCE_FETCHED = f"trap 'exit 143' TERM; exec 9<> <(:); until [ -e {OWN_DIR}/ready ]; do read -t 1 -u 9; done; "


def definition_for(request: JobRequest) -> dict[str, Any]:
    """All that a job cannot override. Its name follows from its content, so runs share it."""
    mounts = [ROOT, *(disk.mount for disk in other_disks(request.disks))]
    in_the_copier = [ROOT, *map(path_in_the_copier, range(1, len(mounts)))]

    def container(name: str, image: str, paths: list[str]) -> dict[str, Any]:
        return {
            "name": name,
            "image": image,
            "essential": True,  # so that the end of either stops the other
            "command": ["false"],
            "resourceRequirements": _requirements(1, _COPIER_MB),
            "mountPoints": [{"sourceVolume": f"disk-{n}", "containerPath": path} for n, path in enumerate(paths)],
        }

    # ECS stops them in the reverse order, so the copier can still upload the streams of a task that was killed.
    after_the_copier = {"dependsOn": [{"containerName": COPIER, "condition": "START"}]}
    containers = [
        container(COPIER, request.copier_image, in_the_copier) | {"user": "0"},
        container(TASK, request.image, mounts) | after_the_copier,
    ]
    volumes = [{"name": f"disk-{number}"} for number in range(len(mounts))]
    properties = {"taskProperties": [{"containers": containers, "volumes": volumes}]}
    return {
        "jobDefinitionName": f"launcher-{digest(json.dumps(properties), length=24)}",
        "type": "container",
        "platformCapabilities": ["EC2"],
        "ecsProperties": properties,
    }


def submission_for(request: JobRequest) -> dict[str, Any]:
    """Without the queue and the definition."""
    resources, steps = request.resources, request.steps
    # Each container must have a whole vCPU. That is only a share, so the task can use the copier's while it rests.
    requirements = _requirements(max(resources.cpu - 1, 1), resources.memory_mb or DEFAULT_MEMORY_MB, resources.gpus)
    task = ["bash", "-c", f'{_ONCE_FETCHED}exec "$@" 9<&-', "bash", *steps.task]
    containers = [
        {"name": COPIER, "command": _copier_command(request)},
        {"name": TASK, "command": task, "resourceRequirements": requirements},
    ]
    submission = {
        "jobName": request.name,
        "ecsPropertiesOverride": {"taskProperties": [{"containers": containers}]},
        "retryStrategy": {"attempts": 1},
    }
    if resources.minutes:
        submission["timeout"] = {"attemptDurationSeconds": 60 * resources.minutes}
    return submission


def _copier_command(request: JobRequest) -> list[str]:
    """Both steps, each of which is `sh -c SCRIPT ARGUMENT...`.

    A job's overrides may have only 8,192 characters. So nothing is quoted, and the scripts' common start is sent once.
    """
    _, _, fetch, *of_fetch = request.steps.fetch
    _, _, upload, *of_upload = request.steps.upload
    start = os.path.commonprefix([fetch, upload])  # noqa: RUF071, since these are no paths
    arguments = " ".join(f'"${{{number + 1}}}"' for number in range(len(of_fetch)))
    script = (
        "start=$1 fetch=$2 upload=$3; shift 3",
        # ECS keeps a job's disks for three hours, and other jobs need the room.
        f"trap 'rm -rf {ROOT}/* {OTHER_DISKS}/*/*' EXIT",
        "trap 'exit 143' TERM",
        OPEN_THE_OTHER_DISKS if other_disks(request.disks) else ":",
        f'sh -c "$start$fetch" {arguments} & wait $! || exit',
        f"shift {len(of_fetch)}",
        # It tells its result to the task's container, and stays until it gets the signal, which ends the first wait.
        'sh -c "$start$upload" "$@" & trap "trap \'\' TERM; kill $!" TERM',
        "wait; wait; exit 0",
    )
    parts = [start, fetch.removeprefix(start), upload.removeprefix(start)]
    return ["sh", "-c", "; ".join(script), "sh", *parts, *of_fetch, *of_upload]


def _requirements(cpus: int, memory_mb: int, gpus: int = 0) -> list[dict[str, str]]:
    amounts = {"VCPU": cpus, "MEMORY": memory_mb, "GPU": gpus}
    return [{"type": kind, "value": str(amount)} for kind, amount in amounts.items() if amount]
