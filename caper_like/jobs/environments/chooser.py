"""Which environment each task gets, and having its image ready."""

import functools
import threading
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from caper_like.base.backoff import Backoff
from caper_like.base.debug_log import ignoring, log_ignored
from caper_like.base.errors import LauncherError, Refused, as_launcher_error
from caper_like.base.lazy import lazy_module
from caper_like.base.reporter import Reporter
from caper_like.base.urls import redact
from caper_like.jobs.capacity import Capacity
from caper_like.jobs.record import Environment, Job
from caper_like.jobs.resources import IMAGE
from caper_like.localize.cache import Cache
from caper_like.settings.catalogue import CLUSTERS, SERVICES, Settings
from caper_like.settings.overrides import IMAGE_FILES

if TYPE_CHECKING:
    from concurrent.futures import Future

    from caper_like.jobs.environments.base import Launch, Runtime
    from caper_like.jobs.protection.inputs import ProtectedInputs
    from caper_like.jobs.protection.plan import ProtectionPlan
    from caper_like.jobs.registries import tags
else:
    tags = lazy_module("caper_like.jobs.registries.tags")

IMAGE_ATTRIBUTES = ("docker", "singularity", "conda")
ON_A_SERVICE = "container"
"""The kind of an environment that Kubernetes or a cloud provides."""
_META_KEYS = ("default_{}", "default_{}_env", "caper_{}", "caper_{}_env")
_PULLS_AT_A_TIME = 2
PULL_PAUSES = (2.0, 10.0)


class Environments:
    def __init__(self, settings: Settings, meta: Mapping[str, str], reporter: Reporter) -> None:
        self._settings, self._reporter = settings, reporter
        self._cache = Cache(settings, reporter, settings.image_dir)
        self.mode, self._given = _read_flags(settings)
        self._of_workflow = _images_in_meta(meta)
        self._mentioned: set[str] = set()
        self._mentioned_paths: set[str] = set()
        self._given_files: set[str] = set()
        self._prepared: dict[Environment, Future[str]] = {}
        self._pulling = threading.Semaphore(_PULLS_AT_A_TIME)

    @functools.cached_property
    def runtimes(self) -> dict[str, "Runtime"]:
        """By their kinds, the preferred one first."""
        from caper_like.jobs.environments.apptainer import Apptainer
        from caper_like.jobs.environments.conda import Conda
        from caper_like.jobs.environments.docker import Docker, Podman

        on_a_machine = (Docker, Podman, Apptainer, Conda)
        on_a_cluster = (Apptainer, Podman, Conda, Docker)  # Docker's containers escape the job's limits
        order = on_a_cluster if self._settings.backend in CLUSTERS else on_a_machine
        return {kind.kind: kind(self._settings, self._cache, self._reporter) for kind in order}

    def runtime_of(self, environment: Environment) -> "Runtime | None":
        """None on the host, and on a service."""
        return None if environment.kind == "host" else self.runtimes.get(environment.kind)

    def cache_key(self, names_images: bool) -> str:
        """What the call cache must know beyond each task's own attributes. Container runtimes count as one."""
        defaults = {**self._of_workflow, **self._given}
        if not names_images and not defaults:
            return ""
        kind = self.mode if self.mode in ("host", "conda") else ""
        return " ".join([kind, *(redact(image) for image in defaults.values() if kind != "host")]).strip()

    @property
    def default_docker(self) -> str | None:
        return {**self._of_workflow, **self._given}.get("docker")

    def capers_attributes(self) -> dict[str, str]:
        image = {**self._of_workflow, **self._given}.get(self.mode)
        if self.mode not in IMAGE_ATTRIBUTES:
            return {}
        return {"environment": self.mode, self.mode: image} if image else {"environment": self.mode}

    def mention(self, paths: Iterable[str]) -> None:
        self._mentioned_paths.update(paths)
        if self._mentioned_paths:
            from caper_like.jobs.environments.binds import folders_of

            self._mentioned = folders_of(self._mentioned_paths)

    def note_inputs(self, value: object) -> None:
        """The run's inputs, once the paths in its Strings have been mentioned. The other paths are its Files."""
        if isinstance(value, dict):
            self.note_inputs([*value, *value.values()])
        elif isinstance(value, list):
            for item in value:
                self.note_inputs(item)
        elif isinstance(value, str) and value.startswith("/") and value not in self._mentioned_paths:
            self._given_files.add(value)

    def choose(self, attributes: Mapping[str, str]) -> Environment:
        """Raises Refused if the task names images and nothing here runs any of them. A service pulls its own."""
        if self._settings.backend not in SERVICES:
            return self.choose_here(attributes)
        docker = self.runtimes["docker"]
        images = (docker.image_for(name, each[name]) for each in self._named(attributes) for name in each)
        image = next(filter(None, images), None)
        return Environment(ON_A_SERVICE, image) if image else Environment()

    def choose_here(self, attributes: Mapping[str, str]) -> Environment:
        """Among this machine's runtimes, whatever the backend."""
        mode = self._mode_for(attributes)
        named = self._named(attributes)
        if mode == "host" or not named:
            return Environment()
        if mode != "auto" and mode not in self.runtimes:
            advice = f"Use one of {', '.join(self.runtimes)} or host."
            raise Refused(f"A task's environment cannot be {mode!r}.", advice)
        obstacles = []
        candidates = self.runtimes.values() if mode == "auto" else [self.runtimes[mode]]
        for runtime in candidates:
            images = (
                runtime.image_for(name, source[name]) for source in named for name in runtime.takes if name in source
            )
            image = next(filter(None, images), None)
            if not image:
                continue
            if not runtime.obstacle:
                return Environment(runtime.kind, image)
            obstacles.append(runtime.obstacle)
        listed = ", ".join(f"{name} {redact(image)}" for name, image in named[0].items())
        raise Refused(
            f"The workflow names {listed}, but {'; '.join(obstacles) or f'{mode} cannot run that'}.",
            "Install or load one of docker, podman, singularity (Apptainer) and conda, if need be with job-setup, and "
            "choose it with --environment. If the tools are on this machine, use --environment host.",
            self._settings.place_of("environment") or self._settings.place_of(mode),
        )

    def named_by(self, attributes: Mapping[str, str]) -> Environment:
        """What a task asks for, whether or not anything here could run it."""
        mode = self._mode_for(attributes)
        named = self._named(attributes)
        if mode == "host" or not named:
            return Environment()
        kind = mode if mode in named[0] else next(iter(named[0]))
        return Environment(kind, named[0][kind])

    def _mode_for(self, attributes: Mapping[str, str]) -> str:
        return self.mode if self.mode == "host" else attributes.get("environment") or self.mode

    def _named(self, attributes: Mapping[str, str]) -> list[dict[str, str]]:
        """Sets of images, the strongest first."""
        override = attributes.get(IMAGE)
        if override:
            if (attributes.get("environment") or self.mode) == "conda":
                return [{"conda": override}]
            is_apptainers = "://" in override or override.startswith("/") or override.endswith(IMAGE_FILES)
            return [{"singularity" if is_apptainers else "docker": override}]
        own = {name: attributes[name] for name in IMAGE_ATTRIBUTES if attributes.get(name)}
        # ENCODE's tasks all repeat the workflow's default, and a flag must be able to replace that too.
        special = {name: image for name, image in own.items() if image != self._of_workflow.get(name)}
        first = {name: special.get(name, image) for name, image in self._given.items()}
        return [images for images in (first, own, self._of_workflow) if images]

    def stamp(self, environment: Environment) -> str | None:
        """The image's present stamp; None where that cannot be told without pulling."""
        runtime = self.runtime_of(environment)
        try:
            return runtime.stamp(environment.image) if runtime and not runtime.obstacle else None
        except LauncherError as error:
            log_ignored(error)
            return None

    def file_of(self, environment: Environment, stamp: str) -> str | None:
        """The file of an Apptainer image, if it is still the one that had this stamp."""
        from caper_like.jobs.environments.apptainer import Apptainer

        runtime = self.runtime_of(environment)
        with ignoring(LauncherError):
            if isinstance(runtime, Apptainer) and runtime.stamp(environment.image) == stamp:
                file = runtime.file_of(environment.image)
                return str(file) if file.is_file() else None
        return None

    def prepare(self, environment: Environment) -> "Future[str]":
        """Start making an image ready, once. The result is its stamp. After a failure, the next to ask starts anew."""
        future = self._prepared.get(environment)
        if not future or (future.done() and future.exception()):
            from concurrent.futures import Future

            future = Future()
            self._prepared[environment] = future
            if self._needs_nothing(environment):
                future.set_result("")
            else:
                threading.Thread(target=self._prepare, args=(environment, future), daemon=True).start()
        return future

    def _needs_nothing(self, environment: Environment) -> bool:
        if environment.kind == ON_A_SERVICE:
            return not tags.is_to_be_asked(environment.image, self._settings)
        return environment.kind == "host"

    def _prepare(self, environment: Environment, future: "Future[str]") -> None:
        try:
            backoff = Backoff(self._settings.file_error_wait, self._reporter)
            future.set_result(backoff.insist(lambda: self._make_ready(environment)))
        except Exception as error:
            future.set_exception(as_launcher_error(error))

    def _make_ready(self, environment: Environment) -> str:
        if environment.kind == ON_A_SERVICE:
            return tags.stamp_of(environment.image, self._settings, self._reporter, self._cache.stop)
        return self.present(environment) or self._pull(environment)

    def present(self, environment: Environment) -> str | None:
        """The stamp of an image that needs no pull. Raises Refused if no pull could help."""
        stamp = self.runtimes[environment.kind].stamp(environment.image)
        if not stamp and self._settings.offline:
            advice = "Run `launcher fetch` with the same inputs where there is network."
            raise Refused(f"The image {redact(environment.image)} is not pulled, and offline is set.", advice)
        return stamp

    def _pull(self, environment: Environment) -> str:
        from caper_like.jobs.environments.base import TransientPullError

        runtime, image = self.runtimes[environment.kind], environment.image
        with self._pulling:
            self._reporter.note(f"Pulling {redact(image)} with {runtime.program}.")
            for pause in (*PULL_PAUSES, None):
                try:
                    runtime.pull(image)
                    break
                except TransientPullError:
                    if pause is None or self._cache.stop.wait(pause):
                        raise
        return runtime.stamp(image) or ""

    def capacity_for(self, environment: Environment) -> Capacity | None:
        runtime = self.runtime_of(environment)
        return runtime.capacity if runtime else None

    def describe(self, image: str, template: str) -> str:
        """What Docker or Podman says of an image that is on this machine. No registry is asked."""
        from caper_like.jobs.environments.docker import Docker

        working = (each for each in self.runtimes.values() if isinstance(each, Docker) and not each.obstacle)
        return next(filter(None, (runtime.describe(image, template) for runtime in working)), "")

    def inputs_of(self, job: Job) -> "ProtectedInputs":
        from caper_like.jobs.protection.inputs import ProtectedInputs

        return ProtectedInputs(job, self._given_files)

    def protection_of(self, job: Job) -> "tuple[ProtectedInputs, ProtectionPlan] | None":
        """None for a task without input files."""
        if not job.links:
            return None
        from caper_like.jobs.protection.planner import plan_for

        inputs = self.inputs_of(job)
        return inputs, plan_for(job, inputs)

    def launch(
        self, job: Job, interactive: bool = False, protection: "tuple[ProtectedInputs, ProtectionPlan] | None" = None
    ) -> "Launch":
        """The command has the runner's placeholders for the folders on the node."""
        from caper_like.jobs.environments.launching import launch_of

        return launch_of(job, self.runtime_of(job.environment), self._mentioned, interactive, protection)

    def stop(self) -> None:
        """End any pull that is under way."""
        self._cache.stop.set()


def _images_in_meta(meta: Mapping[str, str]) -> dict[str, str]:
    images = {}
    for name in IMAGE_ATTRIBUTES:
        named = (meta.get(key.format(name)) for key in _META_KEYS)
        image = next(filter(None, named), None)
        if image:
            images[name] = image
    return images


def _read_flags(settings: Settings) -> tuple[str, dict[str, str]]:
    """The environment that was asked for, and the default image that came with Caper's flag for it."""
    values = {name: getattr(settings, name) for name in IMAGE_ATTRIBUTES}
    flags = {name: value for name, value in values.items() if value and value.lower() != "false"}
    mode = settings.environment
    if len(flags) > 1:
        raise Refused(f"{' and '.join(flags)} are both set.", "Choose one.", settings.place_of(list(flags)[-1]))
    for name in flags:
        if mode not in ("auto", name) and (name != "docker" or mode not in ("podman", "singularity")):
            raise Refused(f"{name} is set, but environment is {mode}.", "Choose one.", settings.place_of(name))
        mode = name if mode == "auto" else mode
    return mode, {name: value for name, value in flags.items() if value.lower() != "true"}
