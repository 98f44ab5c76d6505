"""Whether a sample's last run still stands, so that a cohort need not give it another."""

import os
from typing import Any

import msgspec

from caper_like.base.debug_log import log_ignored
from caper_like.base.digests import stamp_of_tree
from caper_like.base.errors import LauncherError
from caper_like.base.files import read_bytes
from caper_like.base.lazy import lazy_pattern
from caper_like.base.quantities import seconds_of
from caper_like.base.reporter import Reporter
from caper_like.base.task_paths import is_of_a_task
from caper_like.base.urls import is_remote, redacted
from caper_like.engine import Prospect
from caper_like.localize.preview_cache import PreviewCache
from caper_like.planning import engines
from caper_like.planning.forecast import prospect_of
from caper_like.planning.prepare import Plan
from caper_like.reuse.dependencies import FILE
from caper_like.reuse.lists import is_written
from caper_like.runs import metadata, submitted
from caper_like.runs.dependencies import RunDependencies, current_versions_for
from caper_like.runs.images import Images
from caper_like.runs.jobs import jobs_of
from caper_like.runs.metadata import outputs_of, texts_in
from caper_like.runs.record import Run
from caper_like.settings import loading
from caper_like.settings.catalogue import HIDDEN_FOLDER, Settings

_VOLATILE = lazy_pattern(r"""\bvolatile\s*:\s*["']?true""")
_DECIDING_SETTINGS = (
    "environment",
    "docker",
    "singularity",
    "conda",
    "backend-file",
    "no-deepcopy",
    "localize-strings",
)


class FinishedSamples:
    def __init__(self, first: Plan) -> None:
        self._settings, self._environments = first.settings, first.environments
        self._downloads = PreviewCache(first.settings, Reporter())
        self._images = Images(first.environments)
        self._current_versions = current_versions_for(first.settings)

    def still_stands(self, run: Run, plan: Plan) -> bool:
        if run.record.status != "Succeeded" or run.moved or not _has_its_outputs(run):
            return False
        if run.record.request_digest != plan.request_digest and not _would_be_redone_needlessly(run, plan):
            return False
        if plan.engine.name == engines.EMBEDDED and self._settings.db == "file":
            try:
                prospect = prospect_of(plan.checked, self._environments, self._downloads, Reporter())
            except LauncherError as error:  # the new run will say why
                log_ignored(error)
                return False
            return _has_nothing_to_run(prospect) and _resolved(prospect.outputs) == _resolved(outputs_of(run))
        return self._may_reuse_all(run, plan) and not self._has_changed_dependencies(run)

    def _may_reuse_all(self, run: Run, plan: Plan) -> bool:
        checked = plan.checked
        reads_cache = str(checked.options.get("read_from_cache")).lower() != "false"
        is_volatile = any(_VOLATILE.search(document.text) for document in checked.bundle.documents.values())
        is_forced = any(moment > run.record.submission for moment in checked.forced.values())
        return reads_cache and not (is_volatile or is_forced or self._settings.disable_call_caching)

    def _has_changed_dependencies(self, run: Run) -> bool:
        """Cromwell cannot tell what it would run. So those of all the run's tasks are asked at once."""
        jobs = jobs_of(run) if run.record.images else ()
        for job in jobs:
            if self._images.needs_a_pull(job.environment, job.image_stamp):
                return True
            if not self._images.is_unchanged(job.environment, job.image_stamp):
                return True
        dependencies = RunDependencies.of(run)
        if dependencies:
            return any(dependencies.changed(self._current_versions))
        document = msgspec.json.decode(metadata.encoded(run))
        named = {f"{FILE} {text}" for text in texts_in(document) if text.startswith("/") and not _is_ours(text)}
        return bool(self._current_versions.newer_than(named, seconds_of(run.record.end) or 0))


def _would_be_redone_needlessly(run: Run, plan: Plan) -> bool:
    """Cromwell reuses no task whose files are cleaned up, so a new run that differs only in its resources is of no use."""
    checked = plan.checked
    are_both_cromwells = run.record.engine == plan.engine.name == engines.CROMWELL
    if not are_both_cromwells or run.record.inputs_digest != checked.inputs_digest:
        return False
    kept_wdl = {name: read_bytes(run.submitted / "wdl" / name) for name in checked.bundle.documents}
    is_same = (
        kept_wdl == {name: document.text.encode() for name, document in checked.bundle.documents.items()}
        and submitted.options_of(run) == redacted(checked.options)
        and _settings_that_decide_results(submitted.settings_of(run))
        == _settings_that_decide_results(plan.own_settings)
        and RunDependencies.of(run) is not None
        and not any(map(is_remote, texts_in(checked.inputs)))  # only the request's digest tells their versions
    )
    texts = texts_in(msgspec.json.decode(metadata.encoded(run)))
    made = (text for text in texts if text.startswith(f"{run.workflow_folder}/"))
    return is_same and not all(os.path.exists(path) for path in made if "/execution/" in path and "\0" not in path)


def _settings_that_decide_results(settings: Settings) -> list[object]:
    images = [(each.pattern, each.text) for each in settings.override if each.key == "image"]
    return [images, *(loading.shown(settings, key) for key in _DECIDING_SETTINGS)]


def _has_nothing_to_run(prospect: Prospect) -> bool:
    return all(call.action == "reuse" for call in prospect.calls)


def _has_its_outputs(run: Run) -> bool:
    record = run.record
    texts = texts_in(outputs_of(run))
    outputs = [text for text in texts if text.startswith(f"{record.out_dir}/") and is_of_a_task(text)]
    try:
        ended = seconds_of(record.end) or 0
        is_as_it_was = all(os.stat(path).st_mtime <= ended + 0.001 for path in outputs)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return False
    return is_as_it_was and os.path.exists(record.metadata or "")


def _resolved(outputs: dict[str, Any]) -> dict[str, list[Any]]:
    """Each run has its own links to the same files, and its own lists from `write_lines`."""

    def resolved(value: Any) -> Any:
        if isinstance(value, dict):
            return [[resolved(key), resolved(item)] for key, item in value.items()]
        if isinstance(value, list):
            return [resolved(item) for item in value]
        if not isinstance(value, str) or not value.startswith("/") or "\0" in value:
            return value
        return "a list" if is_written(value) else _identity(value)

    return {name: resolved(value) for name, value in outputs.items()}


def _identity(path: str) -> object:
    return os.path.basename(path), stamp_of_tree(path) if is_of_a_task(path) else path


def _is_ours(path: str) -> bool:
    return is_of_a_task(path) or f"/{HIDDEN_FOLDER}/runs/" in path or "\0" in path or os.path.isdir(path)
