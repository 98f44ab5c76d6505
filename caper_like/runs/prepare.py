"""From a request to a folder that an engine can run."""

import getpass
import os
import re
from pathlib import Path

from caper_like.base.errors import Place, Refused
from caper_like.base.files import write_json
from caper_like.base.processes import Process
from caper_like.base.quantities import timestamp
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote
from caper_like.cromwell import dialect
from caper_like.cromwell.engine import Engine
from caper_like.cromwell.plain_path import plain_path
from caper_like.cromwell.session import check_database, configure
from caper_like.jobs.environments.chooser import Environments
from caper_like.localize.cache import Cache
from caper_like.runs import index, kept, preflight
from caper_like.runs.check import check
from caper_like.runs.record import Run, RunRecord
from caper_like.runs.request import Request
from caper_like.settings.catalogue import BACKENDS, HIDDEN_FOLDER, Settings


class Plan:
    """A request that has passed every check. Making one raises for a request that does not."""

    def __init__(self, request: Request, settings: Settings, reporter: Reporter) -> None:
        self.settings, self._reporter = settings, reporter
        self.engine = Engine(settings, reporter)
        self.scheduler = preflight.scheduler_for(settings)
        self.checked = check(request, self.engine, Cache(settings, reporter), reporter)
        self.environments = Environments(
            settings, self.checked.interface.meta if self.checked.interface else {}, reporter
        )
        self._metadata_copy = _metadata_copy(request.metadata_output)
        _make_writable(settings.own_dir, settings.place_of("local-out-dir"))
        self.root = plain_path(settings.local_out_dir)
        preflight.check_site(self.checked, self.scheduler, self.environments, reporter)
        check_database(settings)

    def create_run(self) -> Run:
        request, run_id = self.checked.request, index.new_id()
        # Caper's clients take these three characters for syntax.
        str_label = re.sub(r"[:?*]", "_", request.str_label) if request.str_label else None
        record = RunRecord(
            run=run_id,
            status="Preparing",
            name=self.checked.bundle.workflow_name,
            str_label=str_label or self.checked.labels.get("caper-str-label"),
            labels=self.checked.labels,
            user=getpass.getuser(),
            backend=self.settings.backend,
            wdl=self.checked.bundle.documents[self.checked.bundle.main].origin,
            submission=timestamp(),
            owner=Process.current(),
            command=list(request.command),
            cwd=os.getcwd(),
            out_dir=str(self.settings.local_out_dir),
            plain_out_dir=str(self.root),
            metadata_copy=self._metadata_copy,
        )
        run = Run(self.settings.own_dir / "runs" / run_id, record)
        documents = {"inputs": self.checked.inputs, "options": self.checked.options, "labels": self.checked.labels}
        kept.keep(run.submitted, self.checked.bundle, self.settings, documents)
        run.save()
        index.register(run)
        return run

    def stage(self, run: Run) -> None:
        """Localize the inputs, and write all that the engine reads."""
        mentioned = self._stage(run.engine, run.record.str_label, {"launcher-run": run.record.run})
        kept.keep_workflow(run.submitted, self.checked.bundle, self.checked.interface, mentioned)

    def dry_run(self) -> Path:
        """Stage into a folder that belongs to no run, and return it."""
        relative = Path(HIDDEN_FOLDER, "dry-runs", index.new_id())
        self._stage(self.root / relative, self.checked.request.str_label, {})
        configure(self.engine, self.root, self.root / relative)
        return self.settings.local_out_dir / relative

    def _stage(self, folder: Path, str_label: str | None, own_labels: dict[str, str]) -> list[str]:
        checked, ours = self.checked, self.settings.backend in BACKENDS
        localized = checked.localizer.localize(checked.inputs, checked.interface)
        environment_key = self.environments.cache_key(dialect.names_images(checked.bundle)) if ours else None
        labels = {
            "caper-backend": self.settings.backend,
            "caper-user": getpass.getuser(),
            **checked.labels,
            **own_labels,
        }
        checked.bundle.write(folder / "wdl", dialect.adapt if ours else str)
        write_json(folder / "inputs.json", localized.values)
        write_json(
            folder / "options.json",
            dialect.workflow_options(checked.options, self.settings.max_retries, environment_key),
        )
        write_json(folder / "labels.json", labels | ({"caper-str-label": str_label} if str_label else {}))
        return localized.mentioned


def _metadata_copy(location: str | None) -> str | None:
    """Checked now, because a mistake would otherwise show after days."""
    if not location:
        return None
    if is_remote(location):
        raise Refused("metadata.json can only be written to this machine's disks.", "Give a path.", Place("-m"))
    path = Path(location).expanduser().absolute()
    path = path / "metadata.json" if path.is_dir() or location.endswith("/") else path
    _make_writable(path.parent, Place("-m"))
    return str(path)


def _make_writable(folder: Path, place: Place | None) -> None:
    advice = "Choose a folder that you may write to" + ("." if place else ", with --local-out-dir.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        raise Refused(f"Cannot create {folder}: {error.strerror}.", advice, place) from None
    if not os.access(folder, os.W_OK):
        raise Refused(f"Cannot write to {folder}.", advice, place)
