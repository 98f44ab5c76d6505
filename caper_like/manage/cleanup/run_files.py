"""Which files of a run go, on this machine and in its bucket."""

import functools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from caper_like.base.files import is_folder, is_link, real_path
from caper_like.base.lazy import lazy_pattern
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote
from caper_like.localize.folders import objects_under
from caper_like.manage.bucket import bucket_folder_of
from caper_like.manage.cleanup import remains
from caper_like.manage.cleanup.needed_files import CleanupScope, NeededFiles, find_needed_files
from caper_like.manage.cleanup.plans import DeletionPlan, bytes_freed
from caper_like.manage.cleanup.remains import Remains
from caper_like.manage.cleanup.trees import files_under, folders_under, held_object, is_in_any
from caper_like.planning.engines import CROMWELL, engine_of
from caper_like.reuse.duplicate_outputs import outdated_records
from caper_like.reuse.output_stamps import CLEANING
from caper_like.reuse.store import Store
from caper_like.runs import index, submitted
from caper_like.runs.record import Run
from caper_like.settings.catalogue import HIDDEN_FOLDER, Settings

_LOGS = lazy_pattern(rf"metadata\.json|.*/execution(/(stdout|stderr|script|rc))?|.*/{re.escape(HIDDEN_FOLDER)}/[^/]+")
_LOGS_ON_A_CLOUD = lazy_pattern(
    r"metadata\.json|.*/(stdout|stderr|script|rc|monitoring\.log|[^/]+-(std(out|err)\.log|rc\.txt))"
)


def plan_runs(runs: Sequence[Run], scope: CleanupScope) -> list[DeletionPlan]:
    projects = {run.record.out_dir: run for run in runs if not run.is_copy}
    left = [(run, each) for out_dir, run in projects.items() for each in remains.remains_in(out_dir)]
    needs = find_needed_files(runs, scope, (each.submission for _, each in left))
    built_on: set[str] = set()
    if scope.everything or left:
        built_on = remains.workflows_named_by(run for run in needs.staying if run.record.out_dir in projects)
    plans = [_of_run(run, scope.everything, needs, built_on) for run in runs]
    others = [_of_remains(each, neighbour, needs.of_any, built_on) for neighbour, each in left]
    others += map(_of_twins, projects)
    return plans + [plan for plan in others if plan.files]


class _Contents:
    """The files below some folders, here or in a bucket."""

    def __init__(self, folders: Iterable[str], settings: Settings) -> None:
        self.local_folders: list[str] = []
        self.names: dict[str, str] = {}
        """By its location, each file's path below its folder."""
        self._sizes: dict[str, int] = {}
        for folder in folders:
            if is_remote(folder):
                objects = objects_under(folder, settings)
                self._sizes |= {url: version.size or 0 for url, version in objects.items()}
                paths = list(objects)
            else:
                self.local_folders.append(folder)
                paths = list(files_under(folder))
            self.names |= {path: path[len(folder) + 1 :] for path in paths}

    def bytes_of(self, files: Sequence[str]) -> int:
        in_buckets = sum(self._sizes.get(path, 0) for path in files)
        return in_buckets + bytes_freed(path for path in files if path not in self._sizes)

    def folders_outside(self, needed: set[str]) -> list[str]:
        inner = (folder for top in self.local_folders for folder in folders_under(top))
        return [folder for folder in inner if not is_in_any(folder, needed)]


def _of_run(run: Run, everything: bool, needs: NeededFiles, built_on: set[str]) -> DeletionPlan:
    settings = submitted.settings_of(run)
    tops = folders_of(run)
    contents = _Contents(tops, settings)
    logs = _LOGS_ON_A_CLOUD if is_remote(run.record.workflow_root or "") else _LOGS
    own_needs = needs.of_run.get(run.folder, set())
    candidates = [
        path
        for path, name in contents.names.items()
        if (everything or not logs.fullmatch(name))
        and os.path.basename(path) != CLEANING
        and not _is_needed(held_object(path) or path, own_needs)
    ]
    spared = {path for path in candidates if _is_needed(path, needs.of_any)}
    spared |= _held_elsewhere(candidates, Store.of(settings))
    staying = _with_their_logs(spared, candidates) if run.record.engine == CROMWELL else spared
    files = [path for path in candidates if path not in staying]
    folders = contents.folders_outside(needs.of_any)

    records: list[str] = []
    left = None
    if everything:
        folders += folders_under(str(run.folder))
        records += files_under(str(run.folder))
        reuse_records = _reuse_records(run, settings)
        left = remains.remains_of(run, tops, candidates, reuse_records)
        if not spared and not built_on.intersection(left.workflow_ids):
            left = None
            records += reuse_records
        if index.is_listed(run):
            records.append(str(index.link_of(run)))
    freed = contents.bytes_of([*files, *records])
    return DeletionPlan(run.record.run, run, files, records, folders, freed, len(spared), left, settings=settings)


def _reuse_records(run: Run, settings: Settings) -> list[str]:
    """What file-db names may be the original's, and is left alone."""
    own = Settings({key: given for key, given in settings.given.items() if key != "file-db"})
    return list(engine_of(run, own, Reporter()).cache_files(run))


def _of_remains(left: Remains, neighbour: Run, needed: set[str], built_on: set[str]) -> DeletionPlan:
    """`neighbour` is a run of the same project. Its settings open the bucket."""
    out_dir = neighbour.record.out_dir
    settings = submitted.settings_of(neighbour)
    tops = [os.path.normpath(os.path.join(real_path(out_dir), folder)) for folder in left.folders]
    tops += left.bucket_folders
    tops = [top for top in tops if os.path.basename(top) in left.workflow_ids]  # the record could be edited
    contents = _Contents(tops, settings)
    spared = {path for path in contents.names if _is_needed(path, needed)}
    spared |= _held_elsewhere([url for url in contents.names if is_remote(url)], Store.of(settings))
    staying = _with_their_logs(spared, contents.names)
    files = [path for path in contents.names if path not in staying]
    if not staying and not built_on.intersection(left.workflow_ids):
        files += [*remains.records_left(left, out_dir), str(remains.file_of(out_dir, left.run))]
    subject = f"what was kept of run {left.run}"
    folders = contents.folders_outside(needed)
    freed = contents.bytes_of(files)
    return DeletionPlan(subject, None, files, [], folders, freed, 0, settings=settings, kind="kept of a removed run")


def _of_twins(out_dir: str) -> DeletionPlan:
    folder = Path(out_dir, HIDDEN_FOLDER, "calls", "twins")
    files = list(outdated_records(folder))
    return DeletionPlan(str(folder), None, files, [], [], bytes_freed(files), 0, kind="records")


def _with_their_logs(spared: set[str], files: Iterable[str]) -> set[str]:
    """Cromwell reuses a task only with its logs."""
    calls = {path.partition("/execution/")[0] for path in spared}
    logs = filter(_LOGS.fullmatch, files)
    return spared | {path for path in logs if os.path.dirname(os.path.dirname(path)) in calls}


def _held_elsewhere(files: Collection[str], store: Store) -> set[str]:
    """By another project's run, where a shared store has no copy of its own. It never has one of an object."""
    if not store.is_shared:
        return set()
    going = frozenset(files)
    is_held = functools.cache(lambda location: store.is_held(location, going))
    held = set()
    for path in files:
        if is_remote(path):
            if any(map(is_held, _with_its_folders(path))):
                held.add(path)
        elif is_held(path) and not os.path.lexists(store.place_of(path)):
            held.add(path)
    return held


def _with_its_folders(url: str) -> Iterator[str]:
    """Any of them may be an output that is a Directory."""
    url = url.rstrip("/")
    while "/execution" in url:
        yield url
        url = url.rpartition("/")[0]


def _is_needed(path: str, needed: set[str]) -> bool:
    """A folder that could not be entered goes whole, or not at all."""
    if is_in_any(path, needed):
        return True
    is_closed = not is_remote(path) and not is_link(path) and is_folder(path)
    return is_closed and any(each.startswith(f"{path}/") for each in needed)


def folders_of(run: Run) -> list[str]:
    """Where its tasks' files are. The record could be edited, or a folder replaced by a link."""
    named = {run.record.workflow_root or "", bucket_folder_of(run) or "", os.path.dirname(run.record.metadata or "")}
    named = {each for each in named if os.path.basename(each) == run.record.id and not is_link(each)}
    folders = {each if is_remote(each) else real_path(each) for each in named}
    inside = os.path.join(real_path(run.record.out_dir), "")
    return sorted(each for each in folders if each.startswith(inside) or not run.is_copy)
