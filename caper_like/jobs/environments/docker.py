"""Docker and Podman."""

import functools
import os
import re
from collections.abc import Sequence

from caper_like.base.errors import Refused
from caper_like.jobs.environments.base import PULL_SECONDS, Bind, Launch, Runtime, csv_fields, last_words
from caper_like.jobs.record import Job

_IMAGE_NAME = re.compile(r"\w[\w.:/@-]*")


class Docker(Runtime):
    kind = "docker"
    programs = ("docker",)
    takes = ("docker", "singularity")

    @functools.cached_property
    def obstacle(self) -> str | None:
        if not self.program:
            return f"{self.kind} is not on PATH"
        reply = self.ask("images", "--quiet", "launcher-probe", timeout=15)
        return None if reply.ok else f"{self.kind} does not work ({last_words(reply)})"

    def image_for(self, attribute: str, image: str) -> str:
        return image.removeprefix("docker://") if attribute == "docker" or image.startswith("docker://") else ""

    def stamp(self, image: str) -> str | None:
        if not _IMAGE_NAME.fullmatch(image):
            raise Refused(f"{image!r} is not the name of an image.", "Write it as [REGISTRY/]NAME[:TAG].")
        reply = self.ask("image", "inspect", "--format", "{{.Id}}", image)
        return reply.out.strip() if reply.ok else None

    def pull(self, image: str) -> None:
        if not (reply := self.ask("pull", "--quiet", self.qualified(image), timeout=PULL_SECONDS)).ok:
            advice = f"Check the name and tag, and try: {self.kind} pull {image}"
            raise self.failed_pull(image, reply, advice)

    def qualified(self, image: str) -> str:
        return image

    def user_arguments(self) -> list[str]:
        return ["--user", f"{os.getuid()}:{os.getgid()}", *(f"--group-add={group}" for group in os.getgroups())]

    def gpu_arguments(self, gpus: int) -> list[str]:
        return ["--gpus", str(gpus)]

    def launch(self, job: Job, binds: Sequence[Bind], interactive: bool) -> Launch:
        command = [
            *(self.program, "run", "--rm", "--name", job.last.name, *self.user_arguments()),
            *(["--interactive", f"--tty={os.isatty(0)}".lower()] if interactive else ()),
            *(self.gpu_arguments(job.request.gpus) if job.request.gpus else ()),
            *(f"--mount={csv_fields('type=bind', f'src={bind.source}', f'dst={bind.target}')}" for bind in binds),
            *("--workdir", job.task.work_dir, "--env", f"HOME={job.task.folder}", "--entrypoint", "/bin/bash"),
            *(job.environment.image, str(job.task.script)),
        ]
        return Launch(command, stop=[self.program, "kill", job.last.name])


class Podman(Docker):
    kind = "podman"
    programs = ("podman",)

    def qualified(self, image: str) -> str:
        """WDL means Docker Hub by a short name, where Podman would stop to ask."""
        first, slash, _ = image.partition("/")
        return image if slash and (set(first) & set(".:") or first == "localhost") else f"docker.io/{image}"

    def user_arguments(self) -> list[str]:
        """Root in a rootless container is the user outside it."""
        return ["--user", "0:0", "--security-opt", "label=disable"]

    def gpu_arguments(self, gpus: int) -> list[str]:
        return ["--device", "nvidia.com/gpu=all"]
