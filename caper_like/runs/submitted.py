"""What was submitted, as it is kept with a run: enough to explain the run, or repeat it, without the user's files."""

import os
from pathlib import Path
from typing import Any

from msgspec import Struct

from caper_like.base.errors import Place
from caper_like.base.files import FORMAT, read_json, write_json
from caper_like.base.reporter import Reporter
from caper_like.base.urls import redacted
from caper_like.jobs.environments.chooser import Environments
from caper_like.runs.record import Run
from caper_like.settings import loading
from caper_like.settings.catalogue import Settings
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.interface import Interface, Line

SECRETS = "secrets.json"


class SubmittedWorkflow(Struct):
    main: str
    origins: dict[str, str]
    interface: Interface | None
    mentioned: list[str] = []
    """Paths that containers must see."""
    format: int = FORMAT

    def place(self, line: Line) -> Place:
        return Place(self.origins.get(line.document, line.document), line.number)


def keep(folder: Path, bundle: Bundle, settings: Settings, documents: dict[str, Any]) -> None:
    bundle.write(folder / "wdl")
    texts = loading.remember(settings) | {"local-out-dir": os.fspath(settings.local_out_dir)}
    for name, content in {**documents, "settings": texts}.items():
        write_json(folder / f"{name}.json", redacted(content))


def keep_secrets(run: Run, settings: Settings) -> None:
    """Another process may have to carry the run on, or end it. They are deleted when it has ended."""
    if secrets := loading.secrets_of(settings):
        write_json(run.folder / SECRETS, secrets, mode=0o600)


def keep_workflow(folder: Path, bundle: Bundle, interface: Interface | None, mentioned: list[str]) -> None:
    origins = {name: document.origin for name, document in bundle.documents.items()}
    write_json(folder / "workflow.json", SubmittedWorkflow(bundle.main, origins, interface, mentioned))


def workflow_of(run: Run) -> SubmittedWorkflow | None:
    return read_json(run.submitted / "workflow.json", SubmittedWorkflow)


def settings_of(run: Run) -> Settings:
    public, secret = (
        read_json(file, dict[str, str]) or {} for file in (run.submitted / "settings.json", run.folder / SECRETS)
    )
    return loading.restore(public | secret)


def environments_of(run: Run, settings: Settings, reporter: Reporter) -> Environments:
    workflow = workflow_of(run)
    environments = Environments(settings, workflow.interface.meta if workflow and workflow.interface else {}, reporter)
    environments.mention(workflow.mentioned if workflow else ())
    return environments


def inputs_of(run: Run) -> dict[str, Any]:
    return read_json(run.submitted / "inputs.json", dict[str, Any]) or {}
