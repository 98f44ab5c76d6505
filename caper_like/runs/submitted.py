"""What was submitted, as it is kept with a run: enough to explain the run, or repeat it, without the user's files."""

import functools
import os
from pathlib import Path
from typing import Any

from msgspec import Struct

from caper_like.base.backoff import retrying
from caper_like.base.errors import LauncherError, Place, Unavailable
from caper_like.base.files import names_in, read_bytes
from caper_like.base.records import FORMAT, Damaged, read_json, write_json
from caper_like.base.reporter import Reporter
from caper_like.base.urls import redacted
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.overrides import Overrides
from caper_like.runs.record import ENDED, Run
from caper_like.settings import loading
from caper_like.settings.catalogue import Settings
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.interface import DocumentLine, Interface

SECRETS = "secrets.json"
EMBEDDED_WORK = "work.json"
"""What the embedded engine is given, besides the inputs."""
_OWN_FOLDERS = ("local-out-dir", "local-loc-dir", "image-dir", "file-db")
_TYPE_IT_AGAIN = "Type the command that started it again. Finished tasks are reused."


class SubmittedWorkflow(Struct):
    main: str
    origins: dict[str, str]
    interface: Interface | None
    mentioned: list[str] = []
    """Paths that containers must see."""
    task: str | None = None
    """The one task that was run, in place of a workflow."""
    paths: dict[str, str] = {}
    """Of the files that are from a repository, their paths in it."""
    format: int = FORMAT

    def place(self, line: DocumentLine) -> Place:
        return Place(self.origins.get(line.document, line.document), line.number)


def keep_documents(folder: Path, bundle: Bundle, documents: dict[str, Any]) -> None:
    bundle.write(folder / "wdl")
    for name, content in documents.items():
        write_json(f"{folder}/{name}.json", redacted(content))


def keep_settings(folder: Path, settings: Settings) -> None:
    """They outlast a power cut, since no command can deal with the run without them."""
    texts = loading.remember(settings) | {"local-out-dir": os.fspath(settings.local_out_dir)}
    write_json(f"{folder}/settings.json", redacted(texts), sync=True)


def is_whole(run: Run) -> bool:
    """A power cut just after submission may leave its other files empty or absent."""
    is_staged = run.record.engine == "embedded" and run.record.status not in ("Preparing", *ENDED)
    files = [run.submitted / f"{name}.json" for name in ("inputs", "options", "labels", "settings")]
    if is_staged:
        files += [run.staged / "inputs.json", run.staged / EMBEDDED_WORK]
    try:
        workflow = workflow_of(run)
        documents = [read_json(file, dict[str, Any]) for file in files]
    except Damaged:
        return False
    if not workflow or None in documents:
        return False
    texts = (read_bytes(run.submitted / "wdl" / name) or b"" for name in workflow.origins)
    return all(text.strip(b"\0") for text in texts)


def insist_that_it_is_whole(run: Run, error_class: type[LauncherError] = Unavailable) -> None:
    if not is_whole(run):
        message = (
            f"Some of the files that were kept with run {run.record.run} are damaged or gone, as after a power cut."
        )
        raise error_class(message, _TYPE_IT_AGAIN)


def keep_secrets(folder: Path, settings: Settings) -> None:
    """Another process may have to carry a run on, or end it. They are deleted when it has ended."""
    secrets = loading.secrets_of(settings)
    if secrets:
        write_json(folder / SECRETS, secrets, mode=0o600, sync=True)


def secrets_in(folder: Path) -> dict[str, str]:
    return read_json(f"{folder}/{SECRETS}", dict[str, str]) or {}


def delete_secrets(folder: Path) -> None:
    retrying(lambda: (folder / SECRETS).unlink(missing_ok=True))


def keep_workflow(folder: Path, bundle: Bundle, interface: Interface | None, mentioned: list[str]) -> None:
    origins = {name: document.origin for name, document in bundle.documents.items()}
    paths = {name: document.path for name, document in bundle.documents.items() if document.path}
    workflow = SubmittedWorkflow(bundle.main, origins, interface, mentioned, bundle.task, paths)
    write_json(f"{folder}/workflow.json", workflow)


def workflow_of(run: Run) -> SubmittedWorkflow | None:
    return read_json(f"{run.submitted}/workflow.json", SubmittedWorkflow)


def wdl_texts_of(run: Run) -> list[str]:
    folder = f"{run.submitted}/wdl"
    return [(read_bytes(f"{folder}/{name}") or b"").decode(errors="replace") for name in names_in(folder)]


def main_of(run: Run) -> str:
    """The name of the WDL file that holds the workflow."""
    workflow = workflow_of(run)
    if not workflow:
        raise Unavailable(f"The files that were kept with run {run.record.run} are gone.", "Run it again from its WDL.")
    return workflow.main


def settings_of(run: Run) -> Settings:
    file = f"{run.folder}/submitted/settings.json"
    kept = read_json(file, dict[str, str])
    if kept is None and run.record.status not in ENDED:  # it must not go on with the defaults
        raise Damaged("The settings that were kept with this run are gone.", _TYPE_IT_AGAIN, Place(file))
    texts = (kept or {}) | secrets_in(run.folder)
    if run.moved:
        texts = {key: run.moved.of_path(text) if key in _OWN_FOLDERS else text for key, text in texts.items()}
    return _restored(tuple((_known_from_the_record(run) | texts).items()))


@functools.lru_cache(maxsize=1)  # the samples of a sheet have the same
def _restored(texts: tuple[tuple[str, str], ...]) -> Settings:
    return loading.restore(dict(texts))


def settings_for_ending(run: Run, reporter: Reporter) -> Settings:
    """Damaged settings must not keep a run's jobs from being cancelled."""
    try:
        return settings_of(run)
    except Damaged as damage:
        reporter.warn(damage.problems[0])
        return loading.restore(_known_from_the_record(run))


def _known_from_the_record(run: Run) -> dict[str, str]:
    known = {"local-out-dir": run.record.out_dir}
    if run.record.backend != "local":
        known["backend"] = run.record.backend
    return known


def environments_of(run: Run, settings: Settings, reporter: Reporter) -> Environments:
    return environments_for(workflow_of(run), settings, reporter)


def environments_for(workflow: SubmittedWorkflow | None, settings: Settings, reporter: Reporter) -> Environments:
    environments = Environments(settings, workflow.interface.meta if workflow and workflow.interface else {}, reporter)
    environments.mention(workflow.mentioned if workflow else ())
    return environments


def overrides_of(run: Run, settings: Settings) -> Overrides:
    workflow = workflow_of(run) if settings.override else None
    return Overrides(settings, workflow.interface if workflow else None)


def inputs_of(run: Run) -> dict[str, Any]:
    return read_json(f"{run.submitted}/inputs.json", dict[str, Any]) or {}


def chosen_inputs_of(run: Run) -> dict[str, Any]:
    """Without those that only stand in for a pipeline's defaults."""
    own = run.record.pipeline.own_inputs if run.record.pipeline else []
    return {key: value for key, value in inputs_of(run).items() if key not in own}


def options_of(run: Run) -> dict[str, Any]:
    return read_json(f"{run.submitted}/options.json", dict[str, Any]) or {}


def localized_inputs(run: Run) -> dict[str, Any]:
    """With each file where the workflow gets it."""
    return read_json(f"{run.staged}/inputs.json", dict[str, Any]) or {}
