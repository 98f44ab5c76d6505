"""Apptainer, and Singularity as it was called."""

import os
import re
import struct
import time
from collections.abc import Sequence
from pathlib import Path

from caper_like.base.errors import Refused
from caper_like.base.files import digest, exists, stamp
from caper_like.base.locks import holding
from caper_like.base.urls import is_remote
from caper_like.jobs.environments.base import PULL_SECONDS, Bind, Launch, Runtime
from caper_like.jobs.record import Job
from caper_like.jobs.temporary import OWN_TMP, SHARED_TMP

# The clean environment would hide which GPUs the scheduler granted.
_PASS_GPUS = '[ -z "$CUDA_VISIBLE_DEVICES" ] || export {prefix}ENV_CUDA_VISIBLE_DEVICES="$CUDA_VISIBLE_DEVICES"'
_TAG_BEFORE_A_DIGEST = re.compile(r":[\w.-]+(?=@sha256:)")
"""Docker ignores it, and Apptainer refuses it."""
_SIF_HEADER = struct.Struct("<32x9s7xQ8xq")


class Apptainer(Runtime):
    kind = "singularity"
    programs = ("apptainer", "singularity")
    takes = ("singularity", "docker")

    def image_for(self, attribute: str, image: str) -> str:
        if "://" in image:
            return image
        path = os.path.expanduser(image)
        is_file = os.path.isabs(path) or image.endswith((".sif", ".simg", ".img"))
        return (
            os.path.abspath(path)
            if is_file or (attribute == "singularity" and os.path.exists(path))
            else f"docker://{image}"
        )

    def stamp(self, image: str) -> str | None:
        file = self.file_of(image)
        if not exists(file) and "://" not in image:
            raise Refused(f"The image {image} does not exist.", "Check the path, or name one as docker://NAME:TAG.")
        return stamp(file) if exists(file) and (not is_remote(image) or self.cache.has(image)) else None

    def pull(self, image: str) -> None:
        if is_remote(image):
            self.cache.fetch(image)
            return
        file = self.file_of(image)
        with holding(
            file.with_suffix(".lease"), lambda holder: self.reporter.note(f"Waiting for {holder} to pull {image}.")
        ):
            for leftover in file.parent.glob(f"{file.stem}.*.part"):
                leftover.unlink(missing_ok=True)
            if not file.exists():
                self._pull_to(file, image)

    def _pull_to(self, file: Path, image: str) -> None:
        partial = file.with_suffix(f".{os.urandom(4).hex()}.part")
        pulled = _TAG_BEFORE_A_DIGEST.sub("", image)
        try:
            if (reply := self.ask("--silent", "pull", "--force", str(partial), pulled, timeout=PULL_SECONDS)).ok:
                _date_by_its_header(partial)
                partial.replace(file)
                return
        finally:
            partial.unlink(missing_ok=True)
        advice = "Check the name and tag. On a node without network, run `launcher fetch` on the login node first."
        raise self.failed_pull(image, reply, advice)

    def launch(self, job: Job, binds: Sequence[Bind], interactive: bool) -> Launch:
        # Apptainer would share the machine's, where tasks overwrite each other's files. What lies in them comes on top.
        binds = [*(Bind(f"{OWN_TMP}/{name}", folder) for folder, name in SHARED_TMP.items()), *binds]
        mounts = [argument for bind in binds for argument in _bind_arguments(bind)]
        if "--mount" in mounts:  # it takes every --bind before any --mount, and the order matters
            mounts = [argument for bind in binds for argument in ("--mount", bind.as_mount)]
        command = [
            # A home of its own keeps the user's Python and R packages out of the container.
            *(self.program, "--quiet", "exec", "--cleanenv", "--home", job.task.folder, "--pwd", job.task.work_dir),
            *(["--nv"] if job.request.gpus else []),
            *mounts,
            *(str(self.file_of(job.environment.image)), "/bin/bash", str(job.task.script)),
        ]
        return Launch(command, preamble=[_PASS_GPUS.format(prefix=self.program.upper())] if job.request.gpus else [])

    def file_of(self, image: str) -> Path:
        if is_remote(image):
            return self.cache.path_of(image)
        if "://" not in image:
            return Path(image)
        name = re.sub(r"[^\w-]+", "_", image.rpartition("/")[2])[:60]
        return (self.settings.image_dir or self.settings.download_dir / "images") / f"{name}-{digest(image)}.sif"


def _date_by_its_header(image: Path) -> None:
    """So that an image which Apptainer gives again from its own cache has the same stamp, and reruns no task."""
    with image.open("rb") as file:
        header = file.read(_SIF_HEADER.size)
    magic, unique_id, created = _SIF_HEADER.unpack(header.ljust(_SIF_HEADER.size))
    if magic == b"SIF_MAGIC":
        os.utime(image, ns=(time.time_ns(), created * 10**9 + unique_id % 10**9))


def _bind_arguments(bind: Bind) -> list[str]:
    """--bind cannot spell a colon or comma, and releases before 3.9 have no --mount."""
    if set(bind.source + bind.target) & set(':,"\\\n'):
        return ["--mount", bind.as_mount]
    return ["--bind", f"{bind.source}:{bind.target}{':ro' if bind.is_read_only else ''}"]
