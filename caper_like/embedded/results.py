"""Finished tasks, kept as one small file each and named by their key.

Looking one up costs the same beside any number of runs, and a run sees at once what another has finished.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.digests import digest
from caper_like.base.files import ABSENT, exists, names_in
from caper_like.base.records import NewerFormat, read_json_if_whole
from caper_like.base.task_paths import is_of_a_task
from caper_like.embedded.attempt import typed_outputs
from caper_like.embedded.deleted import file_of_text
from caper_like.jobs.record import Environment
from caper_like.reuse.deleted_outputs import Trace
from caper_like.reuse.dependencies import Dependencies
from caper_like.reuse.former_places import FormerPlaces, gone_inputs_among
from caper_like.reuse.identity import by_path
from caper_like.reuse.input_stamps import is_spoilt
from caper_like.reuse.output_stamps import Stamp, is_unchanged
from caper_like.reuse.store import REMAINS, Store
from caper_like.runs.metadata import texts_in
from caper_like.runs.relocation import Relocation
from caper_like.settings.catalogue import Settings
from caper_like.wdl.evaluation.values import BadValue, File, as_json, map_files
from caper_like.wdl.reading.program import WdlTask

_MOST_OTHERS = 16
_DELETED = ".deleted.json"


class Result(Struct, omit_defaults=True):
    format: int
    run: str
    output_folder: str
    call: str
    """The workflow's id, the call and the shard."""
    folder: str
    outputs: dict[str, Any]
    stamps: dict[str, Stamp] = {}
    """Of each file and folder among the outputs, and of each index beside one."""
    return_code: int = 0
    environment: Environment = Environment()
    image_stamp: str = ""
    dependencies: Dependencies | None = None
    """None in format 1."""
    time: float = 0.0
    """When its job was submitted. In format 1, when it was stored."""
    forced_at: float = 0.0
    """Results with the same key from before this time have been replaced."""
    traces: dict[str, Trace] = {}
    listed: dict[str, Trace] = {}
    """Of tasks' files that its outputs list. A list goes on naming these paths, wherever it is moved."""
    strategy: str = ""
    """The local-hash-strat that the identities in its traces follow."""
    is_perishable: bool = False
    """Its run deletes the files that no other run holds."""
    sizes: dict[str, int] = {}
    """Only a result from before there were stamps has them. It is not reused."""


class _Places(Struct, frozen=True):
    """Where the results of one key are."""

    for_this_sample: str
    for_all: str
    others: str
    """A folder."""


class StoredResults:
    """A key has one result for all, and may have others: with other dependencies, or one that a sample made itself."""

    def __init__(self, settings: Settings, output_folder: str, sample: str) -> None:
        """`sample` is a digest of the run's inputs."""
        self.store = Store.of(settings)
        self.output_folder = output_folder
        self._sample = sample
        self._folder = folder_for(settings)
        self._strategy = settings.local_hash_strat

    def candidates(self, key: str, forced_at: float = 0.0) -> Iterator[tuple[str, Result]]:
        """Each with its file, the most fitting first.

        One that was made again after its files were deleted comes after the first, from which the most has been made.
        """
        places = self._places_for(key)
        common = self._read(places.for_all)
        names = sorted(names_in(places.others))
        oldest = max(forced_at, common.forced_at if common else 0.0)
        earlier = [f"{places.others}/{name}" for name in names if name.endswith(_DELETED)]
        later = [f"{places.others}/{name}" for name in reversed(names) if not name.endswith(_DELETED)]
        for file in (places.for_this_sample, *earlier, places.for_all, *later):
            result = common if file == places.for_all else self._read(file)
            if result and result.time >= oldest:
                yield file, result

    def has_one_for_all(self, key: str) -> bool:
        return exists(self._places_for(key).for_all)

    def is_replaced(self, key: str, result: Result) -> bool:
        """Whether its task has been forced to run again since."""
        common = self._read(self._places_for(key).for_all)
        return common is not None and result.time < common.forced_at

    def add(self, key: str, result: Result, holds: Callable[[Result], bool]) -> None:
        """Two samples that ran side by side may each have made a shared step's output.

        All that came after was made from a sample's own, so the second result is kept too, for that sample.
        """
        places = self._places_for(key)
        file = places.for_all
        rival = self._read(file)
        if rival:
            result.forced_at = max(result.forced_at, rival.forced_at)
        if rival and self._is_worth_keeping(rival, result) and self._is_whole(rival) and holds(rival):
            file = places.for_this_sample
            rival = self._read(file)
        if rival and self._is_worth_keeping(rival, result):
            self._set_aside(file, rival, places.others)
        self.write(file, result)

    def write(self, file: str, result: Result) -> None:
        self.store.write(file, msgspec.json.encode(result), about=result.folder)

    def replicate_at(self, key: str, title: str) -> int:
        """Which of the identical calls of a run this one has been."""
        with ignoring(*ABSENT, PermissionError):
            return int(os.readlink(self._replicate_link(key, title)))
        return 0

    def note_replicate(self, key: str, title: str, number: int) -> None:
        link = self._replicate_link(key, title)
        with expecting(FileNotFoundError):
            os.unlink(link)
        with expecting(FileExistsError):
            self.store.link(str(number), link)

    def deleted_files(self, result: Result) -> list[str] | None:
        """Of its outputs, as it names them. None if it is of no use, as when one of them has been edited."""
        here = self.relocation(result).of_path
        folder = here(result.folder)
        with ignoring(*ABSENT, PermissionError):  # cleaned up, or a colleague's own
            if not exists(folder) and not self._outlives_its_folder(result):
                return None
            if any(not is_of_a_task(path) for path in result.stamps) and is_spoilt(folder):
                return None
            changed = [path for path, then in result.stamps.items() if not is_unchanged(here(path), then)]
            if any(exists(here(path)) or not self.trace_of(result, path) for path in changed):
                return None
            return None if result.sizes else changed
        return None

    def trace_of(self, result: Result, path: str) -> Trace | None:
        if result.strategy:
            return result.traces.get(path) if result.strategy == self._strategy else None
        stamp = result.stamps[path]  # in format 1, the default strategy needs nothing else
        if stamp.is_of_a_folder or not self._strategy.startswith("path") or not path.startswith(f"{result.folder}/"):
            return None
        return Trace(by_path(path, stamp.modified, stamp.size), stamp.size, stamp.content)

    def relocation(self, result: Result) -> Relocation:
        """A result that lies in this output folder, or in a shared store, came along if that was moved or copied."""
        if not self.store.is_shared:
            return Relocation(result.output_folder, self.output_folder)
        is_in_the_store = result.output_folder.endswith(".calls")
        return Relocation(result.output_folder if is_in_the_store else self.store.folder, self.store.folder)

    def former_places_of(self, result: Result) -> FormerPlaces | None:
        """None where it has none, which spares reading its outputs."""
        relocation = self.relocation(result)
        old_project = relocation.old if relocation.old != relocation.new else None
        gone_inputs = gone_inputs_among(result.dependencies)
        if not (old_project or gone_inputs or result.listed or self.store.is_shared):
            return None
        return FormerPlaces(relocation.of_path(result.folder), old_project, gone_inputs)

    def has_an_outdated_string(self, result: Result, task: WdlTask) -> bool:
        places = self.former_places_of(result)
        if not places:
            return False
        with expecting(BadValue):
            without_files = map_files(typed_outputs(task, result.outputs), lambda file: File(""))
            return places.are_named_in(texts_in(as_json(without_files)))
        return False

    def has_an_outdated_list(self, result: Result) -> bool:
        places = self.former_places_of(result)
        files = map(self.relocation(result).of_path, filter(is_of_a_task, result.stamps))
        return places is not None and any(map(places.listed_in, files))

    def _outlives_its_folder(self, result: Result) -> bool:
        """`cleanup` leaves a mark where later runs have built on it. A folder that is removed by hand is to be redone."""
        return result.output_folder.endswith(".calls") or os.path.lexists(f"{self.store.folder}/{REMAINS}/{result.run}")

    def _is_whole(self, result: Result) -> bool:
        return not self.deleted_files(result) and all(map(exists, result.listed))

    def _is_worth_keeping(self, rival: Result, new: Result) -> bool:
        has_the_same_files = bool(new.traces) and _identities_in(rival) == _identities_in(new)
        is_made_again = has_the_same_files and bool(self.deleted_files(rival))
        is_replaced = rival.folder == new.folder or rival.time < new.forced_at or is_made_again
        return not is_replaced and self.deleted_files(rival) is not None

    def _set_aside(self, file: str, result: Result, others: str) -> None:
        """It holds again once the tool or the file that it read is put back."""
        self.store.make_folder(others)
        with expecting(FileNotFoundError):  # another run has got there first
            suffix = _DELETED if self.deleted_files(result) else ".json"
            os.rename(file, f"{others}/{result.time:017.6f}{suffix}")
            for name in sorted(names_in(others))[:-_MOST_OTHERS]:
                os.unlink(f"{others}/{name}")

    def _places_for(self, key: str) -> _Places:
        stem = f"{self._folder}/{key[:2]}/{key}"
        return _Places(f"{stem}-{self._sample}.json", f"{stem}.json", f"{stem}.others")

    def _replicate_link(self, key: str, title: str) -> str:
        return f"{self._folder}/{key[:2]}/{key}-{digest(title)}.replicate"

    def _read(self, file: str) -> Result | None:
        with ignoring(*ABSENT, PermissionError, NewerFormat):
            result = read_json_if_whole(file, Result)
            if result and not result.time:
                result.time = os.stat(file).st_mtime
            return result
        return None


def _identities_in(result: Result) -> list[str]:
    return sorted(trace.identity for trace in result.traces.values())


def folder_for(settings: Settings) -> str:
    return f"{settings.calls_dir}/tasks"


def files_from(run: str, keys: set[str], settings: Settings) -> Iterator[str]:
    """Those that hold a run's results."""
    for file in _files_for(keys, settings):
        result = read_json_if_whole(file, Result) if file.suffix == ".json" else None
        if result and result.run == run:
            yield str(file)
            texts = (file_of_text(Store.of(settings), trace.identity) for trace in result.traces.values())
            yield from filter(exists, texts)


def _files_for(keys: set[str], settings: Settings) -> Iterator[Path]:
    for prefix in {key[:2] for key in keys}:
        folder = Path(folder_for(settings), prefix)
        for path in (folder / name for name in names_in(folder) if name[:40] in keys):
            if path.suffix == ".others":
                yield from (path / name for name in names_in(path))
            else:
                yield path
