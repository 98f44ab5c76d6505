"""From a request to a folder that an engine can run."""

import copy
import functools
import getpass
import json
import os
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.errors import Place, Problem, Refused, collecting
from caper_like.base.processes import Process
from caper_like.base.quantities import distinct_timestamp
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote, redact
from caper_like.base.writing import in_new_folder
from caper_like.engine import Engine, Work
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.executors import check_backend
from caper_like.jobs.plain_path import plain_path
from caper_like.jobs.record import Environment
from caper_like.localize.cache import Cache
from caper_like.planning import preflight
from caper_like.planning.check import check_all
from caper_like.planning.checked import Checked
from caper_like.planning.engines import CROMWELL, EMBEDDED, engine_named
from caper_like.planning.expected_tasks import demands_of
from caper_like.planning.input_warnings import warnings_of
from caper_like.planning.path_checks import defaults_for_a_host_in
from caper_like.planning.request import Request
from caper_like.planning.result_folders import options_to_stage
from caper_like.planning.secrets import record_of
from caper_like.planning.until import last_calls
from caper_like.runs import index, secret_record, submitted, variables
from caper_like.runs.labels import as_a_label
from caper_like.runs.record import Run, RunRecord
from caper_like.settings import loading
from caper_like.settings.backends import is_dispatched
from caper_like.settings.catalogue import Settings
from caper_like.settings.loading import secrets_of


class Plan:
    """A request that has passed every check. Making one raises for a request that does not."""

    def __init__(
        self, request: Request, settings: Settings, reporter: Reporter, answers: preflight.Answers | None = None
    ) -> None:
        """With a sheet, this is the plan of its first sample, and `of_each_sample` gives all.

        Plans that share `answers` ask the scheduler about each request only once.
        """
        self.settings, self._reporter = settings, reporter
        runs_elsewhere = request.destination == "foreign server"  # whose site and backends we cannot check
        self._runs_here = not runs_elsewhere
        if self._runs_here:
            check_backend(settings)
        self._downloads = Cache(settings, reporter)
        self._answers = {} if answers is None else answers
        self.checked, *self._other_samples = check_all(request, settings, self._downloads, reporter)
        self.engine = self.checked.engine
        self._is_dispatched = is_dispatched(settings.backend, self.engine.name) and not runs_elsewhere
        self._defaults: dict[str, Any] = {}
        reporter.note_once(str(self.checked.choice))
        for caution in warnings_of(self.checked, *self._other_samples):
            reporter.warn(caution)
        preflight.tell_of_overrides([self.checked, *self._other_samples], settings, reporter, self._is_dispatched)
        self.environments = Environments(
            settings, self.checked.interface.meta if self.checked.interface else {}, reporter
        )
        self._metadata_copy = _metadata_copy(request.metadata_output, settings)
        _make_writable(settings.own_dir, settings.place_of("local-out-dir"))
        self.root = plain_path(settings.local_out_dir)
        self.images = self._check_site(self.checked)
        if self._runs_here:
            self.engine.check()

    def of_each_sample(self) -> list["Plan"]:
        """Raises Refused if the site would not take the tasks of any. Samples that ask for the same are checked once."""
        images = {demands_of(self.checked): self.images}
        plans = [self]
        problems: list[Problem] = []
        for checked in self._other_samples:
            demands = demands_of(checked)
            if demands not in images:
                images[demands] = []
                with collecting(problems):
                    images[demands] = self._check_site(checked)
            plan = copy.copy(self)
            plan.checked, plan.images = checked, images[demands]
            plans.append(plan)
        Refused.raise_any(dict.fromkeys(problems))
        return plans

    def fit_to_a_server_in(self, folder: str) -> None:
        """Its runs share one Cromwell, which knows only its own working folder. Raises Refused."""
        if self.engine.name == CROMWELL and self._is_dispatched:
            self._defaults = defaults_for_a_host_in(folder, self.checked)

    def _check_site(self, checked: Checked) -> list[Environment]:
        if not self._runs_here:
            return []
        return preflight.check_site(checked, self.settings, self.environments, self._reporter, self._answers)

    @property
    def own_settings(self) -> Settings:
        """Those of its run. `settings` are what all the samples of a sheet share."""
        return loading.with_overrides(self.settings, self.checked.own_overrides)

    @property
    def label(self) -> str:
        return as_a_label(self.checked.request.str_label or "")

    @functools.cached_property
    def request_digest(self) -> str:
        checked = self.checked
        settings = loading.remember(self.own_settings)
        settings.pop(loading.OVERRIDE_SOURCES, None)
        settings.pop("try-every-sample", None)  # it changes no run
        files = [version for versions in self._file_versions.values() for version in versions]
        asked: list[object] = [checked.options, checked.labels, settings, self._metadata_copy, files]
        if checked.drawn:
            drawing = checked.drawn.record
            asked.append([drawing.names, drawing.inputs, drawing.only, drawing.partial])
        if checked.pipeline and checked.bundle.needs_a_checkout:  # whose files are among no inputs
            asked.append(checked.pipeline.revision.commit)
        if checked.request.force:
            asked.append(sorted(set(checked.request.force)))
        if checked.request.until:
            asked.append({"until": sorted(set(checked.request.until))})
        return digest(
            self.checked.inputs_digest,
            checked.bundle.digest,
            self.engine.name,
            json.dumps(asked, sort_keys=True),
            length=32,
        )

    @functools.cached_property
    def own_files(self) -> dict[str, str]:
        versions = self._file_versions
        return {key: digest(*versions[key]) for key in self.checked.request.own_inputs if versions.get(key)}

    @functools.cached_property
    def _file_versions(self) -> dict[str, list[str]]:
        """Of the files and folders that each input names."""
        checked = self.checked
        return {
            key: checked.localizer.versions({key: value}, checked.interface) for key, value in checked.inputs.items()
        }

    def create_run(self) -> Run:
        run = self.draft_run(index.new_id())
        self.publish(run)
        return run

    def draft_run(self, run_id: str) -> Run:
        """Its folder, still without the record by which anyone could find it."""
        record = self._new_record(run_id)
        run = Run(self.settings.own_dir / "runs" / record.run, record)
        secrets = record_of(self.checked, self.own_settings)
        retrying(lambda: run.folder.mkdir(0o700 if secrets.is_closed else 0o777, parents=True, exist_ok=True))
        secret_record.write(run, secrets)
        self._keep_what_was_submitted(run)
        if self.checked.drawn:
            from caper_like.runs import sources

            sources.keep(run, self.checked.drawn.record)
        variables.keep(run)
        return run

    def publish(self, run: Run) -> None:
        """Write those of a draft's files that are synced, and with them its record. Any thread may."""
        submitted.keep_settings(run.submitted, self.own_settings)
        retrying(in_new_folder(run.unfinished_mark).touch)
        may_start_as_it_is = run.record.status != "Preparing"
        run.create(sync=True if may_start_as_it_is and self._is_synced else "content")
        index.register(run)
        if self.settings.local_loc_dir:
            with ignoring(OSError):  # it may be a colleague's, or read-only
                index.register(run, self.settings.users_of_downloads / run.record.run)

    def restore_files_of(self, run: Run) -> None:
        """For a lost run of this very request, write again what a power cut has taken from its folder."""
        if not submitted.is_whole(run):
            self._keep_what_was_submitted(run)
            submitted.keep_settings(run.submitted, self.own_settings)
            self.stage(run)

    def _keep_what_was_submitted(self, run: Run) -> None:
        submitted.keep_documents(run.submitted, self.checked.bundle, self._documents)
        submitted.keep_workflow(run.submitted, self.checked.bundle, self.checked.interface, [])

    @property
    def _is_synced(self) -> bool:
        """Of what is staged. A power cut here ends a local run's tasks too, and its command restores its files."""
        is_local = self.settings.backend == "local" and self.checked.request.destination == "here"
        return not (is_local and self.engine.name == EMBEDDED)

    @property
    def is_quick_to_stage(self) -> bool:
        """Nothing is downloaded or uploaded for it."""
        checked = self.checked
        return not checked.drawn and not checked.localizer.may_transfer(checked.inputs, checked.interface)

    @property
    def _documents(self) -> dict[str, Any]:
        return {"inputs": self.checked.inputs, "options": self.checked.options, "labels": self.checked.labels}

    def _new_record(self, run_id: str) -> RunRecord:
        request = self.checked.request
        interface = self.checked.interface
        return RunRecord(
            run=run_id,
            status="Preparing",
            name=self.checked.bundle.workflow_name,
            str_label=self.label or self.checked.labels.get("caper-str-label"),
            labels=self.checked.labels,
            user=getpass.getuser(),
            backend=self.settings.backend,
            engine=self.engine.name,
            wdl=self.checked.bundle.documents[self.checked.bundle.main].origin,
            pipeline=self.checked.pipeline,
            submission=distinct_timestamp(),
            owner=Process.current(),
            rerun_of=request.rerun_of,
            inputs_digest=self.checked.inputs_digest,
            request_digest=self.request_digest,
            own_files=self.own_files,
            forced=self.checked.forced,
            until=list(dict.fromkeys(request.until)),
            secret_keys=list(secrets_of(self.settings)),
            command=list(request.command or ("launcher", "rerun", run_id)),
            cwd=request.folder,
            is_sample=request.is_sample,
            is_a_test=request.is_a_test,
            study=request.study,
            drawn_from=self.checked.drawn.record.names if self.checked.drawn else [],
            out_dir=str(self.settings.local_out_dir),
            plain_out_dir=str(self.root),
            metadata_copy=self._metadata_copy,
            version=interface.meta.get("version") if interface else None,
            images=[redact(environment.image) for environment in self.images],
            has_subworkflows=bool(interface and any(call.is_workflow for call in interface.calls)),
        )

    def stage(self, run: Run) -> None:
        """Localize the inputs, and write all that the engine reads. If this fails, the run must be ended."""
        if self.checked.drawn:
            from caper_like.planning.joint.files import insist_that_they_stay

            insist_that_they_stay(self.checked.drawn.record)
        submitted.keep_secrets(run.folder, self.settings)
        self._downloads.user = run.unfinished_mark
        mentioned = self._stage(self.engine, run.staged, run.record.str_label, {"launcher-run": run.record.run})
        if mentioned:
            submitted.keep_workflow(run.submitted, self.checked.bundle, self.checked.interface, mentioned)

    def stage_apart(self) -> Path:
        """Write Cromwell's files, whichever engine would run, into a folder that belongs to no run, and return it."""
        folder = self.settings.own_dir / "dry-runs" / index.new_id()
        folder.mkdir(0o700 if record_of(self.checked, self.own_settings).values else 0o777, parents=True)
        cromwell = engine_named(CROMWELL, self.settings, self._reporter)
        self._stage(cromwell, folder, self.checked.request.str_label, {})
        return folder

    def dry_run(self) -> Path:
        folder = self.stage_apart()
        engine_named(CROMWELL, self.settings, self._reporter).preview(folder, "run")
        return folder

    def _stage(self, engine: Engine, folder: Path, str_label: str | None, own_labels: dict[str, str]) -> list[str]:
        checked = self.checked
        localizer = checked.localizer.anew() if checked.request.samples else checked.localizer
        localized = localizer.localize(checked.inputs, checked.interface)
        labels = {"caper-backend": self.settings.backend, "caper-user": getpass.getuser(), **checked.labels}
        labels |= own_labels | ({"caper-str-label": str_label} if str_label else {})
        work = Work(
            bundle=checked.bundle,
            inputs=localized.values | self._defaults,
            options=options_to_stage(checked.options, replace(checked.request, str_label=str_label)),
            labels=labels,
            environments=self.environments,
            overrides=checked.overrides,
            is_dispatched=self._is_dispatched,
            uploader=localizer.uploader,
            until=last_calls(checked.request.until, checked.interface),
            is_synced=self._is_synced,
        )
        engine.stage(work, folder)
        return localized.mentioned


def _metadata_copy(location: str | None, settings: Settings) -> str | None:
    """Checked now, because a mistake would otherwise show after days."""
    if not location:
        return None
    if is_remote(location):
        from caper_like.planning.cloud_checks import write_problem

        url = f"{location}metadata.json" if location.endswith("/") else location
        Refused.raise_any(filter(None, [write_problem(url.rpartition("/")[0], settings, Place("-m"))]))
        return url
    from caper_like.base.overwriting import METADATA, require_replaceable

    path = Path(location).expanduser().absolute()
    path = path / "metadata.json" if path.is_dir() or location.endswith("/") else path
    require_replaceable(path, METADATA, "-m")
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
