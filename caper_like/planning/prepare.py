"""From a request to a folder that an engine can run."""

import getpass
import os
import re
from pathlib import Path
from typing import Any

from caper_like.base.errors import Place, Refused
from caper_like.base.files import write_json
from caper_like.base.lease import heartbeat
from caper_like.base.processes import Process
from caper_like.base.quantities import timestamp
from caper_like.base.reporter import Reporter
from caper_like.base.signals import heeding
from caper_like.base.templates import FOLDER
from caper_like.base.urls import is_remote, redact
from caper_like.cromwell import dialect
from caper_like.cromwell.installation import Installation
from caper_like.cromwell.session import check_database, configure
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.plain_path import plain_path
from caper_like.jobs.record import Environment
from caper_like.jobs.schedulers import scheduler_for
from caper_like.lifecycle.ending import conclude
from caper_like.localize.cache import Cache
from caper_like.localize.shipping import Shipper
from caper_like.planning import preflight
from caper_like.planning.check import check
from caper_like.planning.cloud_checks import write_problem
from caper_like.planning.request import Request
from caper_like.runs import index, submitted
from caper_like.runs.record import Run, RunRecord
from caper_like.settings.catalogue import DISPATCHED, Settings
from caper_like.settings.loading import secrets_of


class Plan:
    """A request that has passed every check. Making one raises for a request that does not."""

    def __init__(self, request: Request, settings: Settings, reporter: Reporter, runs_elsewhere: bool = False) -> None:
        """A request that `runs_elsewhere` goes to a server that is not ours, whose site and backends we cannot check."""
        self.settings, self._reporter = settings, reporter
        self._on_our_backend = settings.backend in DISPATCHED and not runs_elsewhere
        self.engine = Installation(settings, reporter)
        scheduler = None if runs_elsewhere else scheduler_for(settings)
        self.checked = check(request, self.engine, Cache(settings, reporter), reporter)
        self.environments = Environments(
            settings, self.checked.interface.meta if self.checked.interface else {}, reporter
        )
        self._metadata_copy = _metadata_copy(request.metadata_output, settings)
        _make_writable(settings.own_dir, settings.place_of("local-out-dir"))
        self.root = plain_path(settings.local_out_dir)
        self._images: list[Environment] = []
        if scheduler:
            self._images = preflight.check_site(self.checked, scheduler, self.environments, reporter)
            check_database(settings)

    def create_run(self) -> Run:
        request, interface, run_id = self.checked.request, self.checked.interface, index.new_id()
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
            rerun_of=request.rerun_of,
            secret_keys=list(secrets_of(self.settings)),
            command=list(request.command or ("launcher", "rerun", run_id)),
            cwd=os.getcwd(),
            out_dir=str(self.settings.local_out_dir),
            plain_out_dir=str(self.root),
            metadata_copy=self._metadata_copy,
            version=interface.meta.get("version") if interface else None,
            images=[redact(environment.image) for environment in self._images],
            has_subworkflows=bool(interface and any(call.is_workflow for call in interface.calls)),
        )
        run = Run(self.settings.own_dir / "runs" / run_id, record)
        documents = {"inputs": self.checked.inputs, "options": self.checked.options, "labels": self.checked.labels}
        submitted.keep(run.submitted, self.checked.bundle, self.settings, documents)
        submitted.keep_workflow(run.submitted, self.checked.bundle, interface, [])
        submitted.keep_secrets(run, self.settings)
        run.save()
        index.register(run)
        return run

    def stage_or_fail(self, run: Run) -> None:
        """Stage a run that another process will carry on. If that fails, the run has ended and says why."""
        try:
            with heartbeat(run.heartbeat), heeding(run.abort_request):
                self.stage(run)
        except BaseException as error:
            conclude(run, error)
            raise

    def stage(self, run: Run) -> None:
        """Localize the inputs, and write all that the engine reads."""
        mentioned = self._stage(run.staged, run.record.str_label, {"launcher-run": run.record.run})
        submitted.keep_workflow(run.submitted, self.checked.bundle, self.checked.interface, mentioned)

    def stage_apart(self) -> Path:
        """Stage into a folder that belongs to no run, and return it."""
        folder = self.settings.own_dir / "dry-runs" / index.new_id()
        self._stage(folder, self.checked.request.str_label, {})
        return folder

    def dry_run(self) -> Path:
        folder = self.stage_apart()
        configure(self.engine, self.root, self.root / folder.relative_to(self.settings.local_out_dir))
        return folder

    def _stage(self, folder: Path, str_label: str | None, own_labels: dict[str, str]) -> list[str]:
        checked, ours = self.checked, self._on_our_backend
        localized = checked.localizer.localize(checked.inputs, checked.interface)
        environment_key = self.environments.cache_key(dialect.names_images(checked.bundle)) if ours else None
        options = dialect.workflow_options(self._options(), self.settings.max_retries, environment_key)
        labels = {
            "caper-backend": self.settings.backend,
            "caper-user": getpass.getuser(),
            **checked.labels,
            **own_labels,
        }
        checked.bundle.write(folder / "wdl", dialect.adapt if ours else str)
        write_json(folder / "inputs.json", localized.values)
        write_json(folder / "options.json", options)
        write_json(folder / "labels.json", labels | ({"caper-str-label": str_label} if str_label else {}))
        return localized.mentioned

    def _options(self) -> dict[str, Any]:
        options = self.checked.options
        if self._on_our_backend:
            return options
        if shipper := self.checked.localizer.shipper:
            return dialect.for_cloud(options, self.settings, self.environments.default_docker, self._monitor(shipper))
        return dialect.with_defaults(options, self.environments.capers_attributes())

    def _monitor(self, shipper: Shipper) -> str | None:
        """The URL of the script that measures each task. Only Google Batch runs one."""
        script = self.settings.gcp_monitoring_script or str(FOLDER / "monitor.sh")
        if self.settings.backend != "gcp" or script.lower() == "none":
            return None
        if shipper.is_there(script):
            return script
        script = script if is_remote(script) else os.path.abspath(os.path.expanduser(script))
        shipper.ship(script, shipper.destination_of(script))
        return shipper.destination_of(script)


def _metadata_copy(location: str | None, settings: Settings) -> str | None:
    """Checked now, because a mistake would otherwise show after days."""
    if not location:
        return None
    if is_remote(location):
        url = f"{location}metadata.json" if location.endswith("/") else location
        Refused.raise_any(filter(None, [write_problem(url.rpartition("/")[0], settings, Place("-m"))]))
        return url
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
