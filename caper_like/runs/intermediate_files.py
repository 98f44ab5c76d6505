"""Deleting one intermediate file of a run, now or when its cohort has ended."""

import functools
import os
import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec

from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.errors import LauncherError
from caper_like.base.files import ABSENT, exists, is_folder, is_link, read_bytes, real_path
from caper_like.base.task_paths import is_of_a_task
from caper_like.base.urls import is_remote
from caper_like.base.writing import append
from caper_like.jobs.node.temporary import make_writable
from caper_like.reuse.store import Store
from caper_like.runs import batches, submitted
from caper_like.runs.record import Run

_SHARED_FILES = "shared-files"


class IntermediateFiles:
    def __init__(self, run: Run, store: Store) -> None:
        self._run, self._store = run, store

    def free(self, path: str) -> None:
        """One that another run holds stays. That run links first and then looks, so either sees the other."""
        with ignoring(*ABSENT, PermissionError):
            if is_link(path):
                target = real_path(path)
                os.unlink(path)
                if is_of_a_task(target) and self._store.is_released(target):
                    self._delete_unless_held(target)
            elif self._store.is_shared and exists(self._store.place_of(path)):
                _delete(path)
            else:
                self._delete_unless_held(path)
        if self._store.is_shared:
            with ignoring(*ABSENT, PermissionError):
                self._delete_unless_held(self._store.place_of(path))

    def after_the_cohort(self, paths: Iterable[str]) -> None:
        append(self._run.folder / _SHARED_FILES, b"".join(os.fsencode(path) + b"\0" for path in paths))

    def _delete_unless_held(self, path: str) -> None:
        if self._store.is_held(path):
            self._store.release(path)
            return
        aside = f"{os.path.dirname(path)}/.{os.urandom(6).hex()}.deleted"
        os.rename(path, aside)
        if self._store.is_held(path):
            os.rename(aside, path)
        else:
            _delete(aside)


def free_what_samples_shared(run: Run) -> None:
    """If this run is the last of its cohort to succeed. While one has failed, its rerun needs them."""
    samples = _runs_beside(run)
    if not all(each.record.status == "Succeeded" for each in map(_fresh, reversed(samples))):
        return
    listed = {each: read_bytes(each.folder / _SHARED_FILES) or b"" for each in samples}
    paths = [(each, os.fsdecode(path)) for each, names in listed.items() for path in names.split(b"\0") if path]
    store = Store.of(submitted.settings_of(run))
    for each, path in sorted(paths, key=lambda item: not is_link(item[1])):  # links first, which are holds
        if not is_remote(path):
            IntermediateFiles(each, store).free(path)
    for each in samples:
        _free_shared_objects(each, [path for owner, path in paths if owner is each and is_remote(path)])
    for each in samples:
        (each.folder / _SHARED_FILES).unlink(missing_ok=True)


def _free_shared_objects(run: Run, urls: list[str]) -> None:
    if urls:
        from caper_like.runs.intermediate_objects import free_objects

        free_objects(run.record.workflow_root or "", urls, submitted.settings_of(run))


class OtherSamples:
    """Those of a run's cohort, if it has one."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._inputs = _digests_of(str(run.submitted)) if run.record.batch else {}

    def share(self, keys: frozenset[str]) -> bool:
        """Whether another has the same values for the inputs that these keys name, or begin."""
        if not self._run.record.batch:
            return False
        runs = tuple(str(each.submitted) for each in _runs_beside(self._run))
        return _counts(runs, keys)[_chosen(self._inputs, keys)] > 1


def _runs_beside(run: Run) -> list[Run]:
    if not run.record.batch:
        return []
    own_dir = run.folder.parent.parent
    return _opened(own_dir, tuple(batches.runs_in(own_dir / batches.FOLDER / run.record.batch)))


@functools.lru_cache(maxsize=4)
def _opened(own_dir: Path, names: tuple[str, ...]) -> list[Run]:
    runs = []
    for name in names:
        with ignoring(LauncherError):
            runs.append(Run.open(own_dir / "runs" / name))
    return list(filter(None, runs))


def _fresh(run: Run) -> Run:
    run.refresh()
    return run


@functools.lru_cache(maxsize=256)
def _counts(runs: tuple[str, ...], keys: frozenset[str]) -> Counter[str]:
    return Counter(_chosen(_digests_of(folder), keys) for folder in runs)


@functools.lru_cache(maxsize=100_000)
def _digests_of(submitted_folder: str) -> dict[str, str]:
    inputs = msgspec.json.decode(read_bytes(f"{submitted_folder}/inputs.json") or b"{}", type=dict[str, msgspec.Raw])
    return {key: digest(bytes(value)) for key, value in inputs.items()}


def _chosen(inputs: dict[str, str], keys: frozenset[str]) -> str:
    starts = tuple(f"{key}." for key in keys)
    return digest(sorted(item for item in inputs.items() if f"{item[0]}.".startswith(starts)))


def _delete(path: str) -> None:
    if is_folder(path):
        make_writable(path)
        shutil.rmtree(path)
    else:
        os.unlink(path)
