"""Docker and Podman."""

import functools
import os
import re
from collections.abc import Sequence

from caper_like.base.errors import Refused
from caper_like.jobs.environments.base import PULL_SECONDS, Bind, Expanded, Launch, Runtime, last_words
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

    def name_to_run(self, image: str) -> str:
        return image

    @functools.cached_property
    def user_arguments(self) -> list[str]:
        """Root in a rootless container is the user outside it."""
        if "rootless" in self.ask("info", "--format", "{{.SecurityOptions}}").out:
            return ["--user", "0:0"]
        return ["--user", f"{os.getuid()}:{os.getgid()}", *(f"--group-add={group}" for group in os.getgroups())]

    def gpu_line(self, gpus: int) -> str:
        """Sets $gpus to the arguments for those in $granted, or where nobody has granted any, for this many."""
        return f"""if [ -n "$granted" ]; then gpus=(--gpus "\\"device=$granted\\""); else gpus=(--gpus {gpus}); fi"""

    def launch(self, job: Job, binds: Sequence[Bind], interactive: bool) -> Launch:
        command = [
            *(self.program, "run", "--rm", "--name", job.last.name, *self.user_arguments),
            *(["--interactive", f"--tty={os.isatty(0)}".lower()] if interactive else ()),
            *([Expanded('"${gpus[@]}"')] if job.request.gpus else ()),
            *(f"--mount={bind.as_mount}" for bind in binds),
            *("--workdir", job.task.work_dir, "--env", f"HOME={job.task.folder}", "--entrypoint", "/bin/bash"),
            *(self.name_to_run(job.environment.image), str(job.task.script)),
        ]
        # In a cgroup, Slurm numbers a job's GPUs from 0. The daemon is outside, and needs the node's own numbers.
        granted = "${SLURM_JOB_GPUS:-$CUDA_VISIBLE_DEVICES}" if job.scheduler == "slurm" else "$CUDA_VISIBLE_DEVICES"
        preamble = [f"granted={granted}", self.gpu_line(job.request.gpus)] if job.request.gpus else []
        return Launch(command, [self.program, "kill", job.last.name], preamble)


class Podman(Docker):
    kind = "podman"
    programs = ("podman",)

    def qualified(self, image: str) -> str:
        """WDL means Docker Hub by a short name, where Podman would stop to ask."""
        first, slash, _ = image.partition("/")
        return image if slash and (set(first) & set(".:") or first == "localhost") else f"docker.io/{image}"

    def name_to_run(self, image: str) -> str:
        """A node that lacks the image would look a short name up by its own rules. One built here keeps its name."""
        if image not in self._names_to_run:
            names = self.ask("image", "inspect", "--format", "{{range .RepoTags}}{{.}} {{end}}", image).out.split()
            is_built_here = any(name in (f"localhost/{image}", f"localhost/{image}:latest") for name in names)
            self._names_to_run[image] = f"localhost/{image}" if is_built_here else self.qualified(image)
        return self._names_to_run[image]

    @functools.cached_property
    def _names_to_run(self) -> dict[str, str]:
        return {}

    @functools.cached_property
    def user_arguments(self) -> list[str]:
        """Only crun can keep the groups through which a lab shares its files."""
        has_crun = "crun" in self.ask("info", "--format", "{{.Host.OCIRuntime.Name}}").out
        return ["--user", "0:0", "--security-opt", "label=disable", *(["--group-add=keep-groups"] if has_crun else ())]

    def gpu_line(self, gpus: int) -> str:
        return 'granted=${granted:-all} gpus=(); for gpu in ${granted//,/ }; do gpus+=("--device=nvidia.com/gpu=$gpu"); done'
