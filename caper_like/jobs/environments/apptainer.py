"""Apptainer, and Singularity as it was called."""

import os
import re
import shutil
import struct
import time
from collections.abc import Sequence
from pathlib import Path

from caper_like.base.digests import digest, stamp
from caper_like.base.errors import Refused
from caper_like.base.files import exists
from caper_like.base.lazy import lazy_pattern
from caper_like.base.locks import holding
from caper_like.base.urls import is_remote
from caper_like.jobs.environments.base import PULL_SECONDS, Bind, Launch, Runtime
from caper_like.jobs.job_variables import tool_environment
from caper_like.jobs.node.temporary import OWN_TMP, SHARED_TMP
from caper_like.jobs.record import Job

# The clean environment would hide which GPUs the scheduler granted.
_PASS_GPUS = '[ -z "$CUDA_VISIBLE_DEVICES" ] || export {prefix}ENV_CUDA_VISIBLE_DEVICES="$CUDA_VISIBLE_DEVICES"'
_TAG_BEFORE_A_DIGEST = lazy_pattern(r":[\w.-]+(?=@sha256:)")
"""Docker ignores it, and Apptainer refuses it."""
_SIF_HEADER = struct.Struct("<32x9s7xQ8xq")
_ROOM_TO_UNPACK = 30 * 2**30


class Apptainer(Runtime):
    kind = "singularity"
    programs = ("apptainer", "singularity")
    takes = ("singularity", "docker")
    room_advice = (
        "Set image-dir to a folder with room. Apptainer's cache then goes there too, unless APPTAINER_CACHEDIR is set. "
        "APPTAINER_TMPDIR says where it unpacks an image."
    )

    def image_for(self, attribute: str, image: str) -> str:
        if "://" in image:
            return image
        path = os.path.expanduser(image)
        is_file = os.path.isabs(path) or image.endswith((".sif", ".simg", ".img"))
        if is_file or (attribute == "singularity" and os.path.exists(path)):
            return os.path.abspath(path)
        return f"docker://{image}"

    def stamp(self, image: str) -> str | None:
        file = self.file_of(image)
        if not exists(file) and "://" not in image:
            raise Refused(f"The image {image} does not exist.", "Check the path, or name one as docker://NAME:TAG.")
        is_here = exists(file) and (not is_remote(image) or self.cache.has(image))
        return stamp(file) if is_here else None

    def pull(self, image: str) -> None:
        if is_remote(image):
            self.cache.fetch(image)
            return
        file = self.file_of(image)

        def on_wait(holder: str) -> None:
            self.reporter.note(f"Waiting for {holder} to pull {image}.")

        with holding(file.with_suffix(".lease"), on_wait):
            for leftover in file.parent.glob(f"{file.stem}.*.part"):
                leftover.unlink(missing_ok=True)
            for leftover in file.parent.glob(f"{file.stem}.*.unpacking"):
                shutil.rmtree(leftover, ignore_errors=True)
            if not file.exists():
                self._pull_to(file, image)

    def _pull_to(self, file: Path, image: str) -> None:
        import tempfile

        partial = file.with_suffix(f".{os.urandom(4).hex()}.part")
        pulled = _TAG_BEFORE_A_DIGEST.sub("", image)
        unpacking = tempfile.TemporaryDirectory(
            ".unpacking", f"{file.stem}.", self._place_to_unpack(file.parent), ignore_cleanup_errors=True
        )
        variables = {f"{self.program.upper()}_TMPDIR": unpacking.name, **self._cache_variable()}
        try:
            with unpacking:
                arguments = ("--silent", "pull", "--force", str(partial), pulled)
                reply = self.ask(*arguments, timeout=PULL_SECONDS, variables=variables)
            if reply.ok:
                _date_by_its_header(partial)
                partial.replace(file)
                return
        finally:
            partial.unlink(missing_ok=True)
        raise self.failed_pull(image, reply, "Check the name and tag. A private image needs a login.")

    def _users_choice(self, name: str) -> str | None:
        environment = tool_environment(self.settings)
        return environment.get(f"APPTAINER_{name}") or environment.get(f"SINGULARITY_{name}")

    def _place_to_unpack(self, images: Path) -> str:
        """The machine's own disk is faster, but on a login node it is often small."""
        chosen = self._users_choice("TMPDIR")
        if chosen:
            os.makedirs(chosen, exist_ok=True)
            return chosen
        import tempfile

        usual = tool_environment(self.settings).get("TMPDIR", "")
        usual = usual if os.access(usual, os.W_OK) else tempfile.gettempdir()
        has_room = shutil.disk_usage(usual).free >= min(_ROOM_TO_UNPACK, shutil.disk_usage(images).free)
        return usual if has_room else str(images)

    def _cache_variable(self) -> dict[str, str]:
        """Without image-dir it stays in the home, where it gives all the user's projects the same image."""
        if not self.settings.image_dir or self._users_choice("CACHEDIR"):
            return {}
        own = self.settings.image_dir / f"apptainer-cache-{os.getuid()}"  # Apptainer lets no two users share one
        return {f"{self.program.upper()}_CACHEDIR": str(own)}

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
