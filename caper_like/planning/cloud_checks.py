"""All that would stop a run on a cloud, found before anything is uploaded."""

import io
import os
from collections.abc import Callable, Iterator

from caper_like.base.errors import Place, Problem, Refused
from caper_like.base.reporter import Reporter
from caper_like.base.urls import redact
from caper_like.jobs.clouds.base import Cloud
from caper_like.jobs.overrides import full_name
from caper_like.planning.checked import Checked
from caper_like.planning.engines import EMBEDDED
from caper_like.settings.catalogue import Settings
from caper_like.storage.base import StorageError
from caper_like.storage.choosing import storage_for
from caper_like.wdl.interface import CallSummary

_TASKS_NAMED = 10


def check_cloud(cloud: Cloud, checked: Checked, default_image: str | None, reporter: Reporter) -> None:
    Refused.raise_any([*site_problems(cloud), *image_problems(checked, default_image)])
    warn_of_spot(cloud.settings, reporter)


def warn_of_spot(settings: Settings, reporter: Reporter) -> None:
    if settings.backend == "aws" and settings.spot:
        message = "On AWS, only the job queue can ask for Spot machines. spot adds retries for those that are lost."
        reporter.warn(Problem(message, "Use a queue with a Spot compute environment.", settings.place_of("spot")))


def site_problems(cloud: Cloud) -> Iterator[Problem]:
    yield from cloud.setting_problems()
    try:
        storage_for(f"{cloud.scheme}://", cloud.settings)
    except StorageError as error:
        yield Problem(f"{cloud.title} cannot be used: {error}.", error.advice)
        return
    problem = cloud.credential_problem()
    if problem:
        yield problem
        return
    for key, folder in cloud.folders.items():
        examine = cloud.permission_problem if key.endswith("out-dir") else None
        problem = write_problem(folder, cloud.settings, cloud.settings.place_of(key), examine)
        if problem:
            yield problem


def write_problem(
    folder: str, settings: Settings, place: Place | None, examine: Callable[[str], Problem | None] | None = None
) -> Problem | None:
    """`examine` is given the URL of a file that is there for the moment."""
    probe = f"{folder}/.launcher/probe-{os.urandom(6).hex()}"
    try:
        bucket = storage_for(folder, settings)
        bucket.write(probe, io.BytesIO(b"probe"))
        problem = examine(probe) if examine else None
        bucket.delete([probe])
    except StorageError as error:
        advice = f"You must be able to write and delete there. {error.advice}"
        return Problem(f"Cannot write to {redact(folder)}: {error}.", advice, place)
    return problem


def image_problems(checked: Checked, default_image: str | None) -> Iterator[Problem]:
    if default_image or "docker" in checked.options.get("default_runtime_attributes", {}) or not checked.interface:
        return
    names = {"docker", "container"} if checked.engine.name == EMBEDDED else {"docker"}

    def has_an_image(call: CallSummary) -> bool:
        return bool(call.runtime.keys() & names) or "image" in checked.overrides.of_call(full_name(call))

    bare = {call.task_at: call for call in checked.interface.calls if not call.is_workflow and not has_an_image(call)}
    advice = "Give it a docker attribute, or name a default with --docker IMAGE."
    for line, call in list(bare.items())[:_TASKS_NAMED]:
        place = checked.bundle.place(line.document, line.number)
        yield Problem(f"{call.name} has no image, and a cloud runs only containers.", advice, place)
