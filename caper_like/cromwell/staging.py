"""Writing a run's WDL, inputs, options and labels as Cromwell wants them."""

import os
from pathlib import Path
from typing import Any

from caper_like.base.records import write_json
from caper_like.base.templates import FOLDER
from caper_like.base.urls import is_remote
from caper_like.cromwell import attribute_names, dialect, overriding, single_task
from caper_like.engine import Work
from caper_like.localize.uploader import Uploader
from caper_like.settings.catalogue import Settings


def stage(work: Work, settings: Settings, cromwell: int, folder: Path) -> None:
    names_images = any(map(attribute_names.names_images, work.bundle.documents.values()))
    environment_key = work.environments.cache_key(names_images) if work.is_dispatched else None
    options = dialect.workflow_options(_options(work, settings), settings.max_retries, environment_key, cromwell)
    bundle = single_task.wrapped(work.bundle)
    if work.overrides.in_effect():
        entries = overriding.entries_for(work.overrides, environment_key, work.environments.mode != "host")
        bundle = overriding.overridden(bundle, entries)
    bundle.write(folder / "wdl", lambda each: attribute_names.renamed(each, cromwell, work.is_dispatched))
    write_json(folder / "inputs.json", work.inputs)
    single_task.stage_inputs(work.bundle, work.inputs, folder)
    write_json(folder / "options.json", options)
    write_json(folder / "labels.json", work.labels)


def _options(work: Work, settings: Settings) -> dict[str, Any]:
    if work.is_dispatched:
        return work.options
    if work.uploader:
        monitor = _monitor(work.uploader, settings)
        return dialect.for_cloud(work.options, settings, work.environments.default_docker, monitor)
    return dialect.with_defaults(work.options, work.environments.capers_attributes())


def _monitor(uploader: Uploader, settings: Settings) -> str | None:
    """The URL of the script that measures each task. Only Google Batch runs one."""
    script = settings.gcp_monitoring_script or str(FOLDER / "monitor.sh")
    if settings.backend != "gcp" or script.lower() == "none":
        return None
    if uploader.is_there(script):
        return script
    script = script if is_remote(script) else os.path.abspath(os.path.expanduser(script))
    uploader.upload(script, uploader.destination_of(script))
    return uploader.destination_of(script)
