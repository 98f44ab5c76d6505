"""Finished tasks, kept as one small file each and named by their key.

Looking one up costs the same beside any number of runs, and a run sees at once what another has finished.
"""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from caper_like.base.files import (
    ABSENT,
    NewerFormat,
    digest,
    exists,
    is_folder,
    names_in,
    read_json_if_whole,
    walk,
    write_bytes,
)
from caper_like.embedded.files import make_folders
from caper_like.jobs.record import Environment
from caper_like.reuse.dependencies import Dependencies
from caper_like.reuse.inputs import is_spoilt
from caper_like.reuse.outputs import Stamp, is_unchanged
from caper_like.runs.relocation import Relocation
from caper_like.settings.catalogue import Settings

_MOST_OTHERS = 16


class Result(Struct, omit_defaults=True):
    format: int
    run: str
    output_folder: str
    call: str
    """The workflow's id, the call and the shard."""
    folder: str
    outputs: dict[str, Any]
    stamps: dict[str, Stamp] = {}
    """Of each file and folder among the outputs."""
    return_code: int = 0
    environment: Environment = Environment()
    image_stamp: str = ""
    dependencies: Dependencies | None = None
    """None in format 1."""
    time: float = 0.0
    """When its job was submitted. In format 1, when it was stored."""
    forced_at: float = 0.0
    """Results with the same key from before this time have been replaced."""
    sizes: dict[str, int] = {}
    """What the release before stamps kept in their place."""


class Results:
    """A key has one result for all, and may have others: with other dependencies, or one that a sample made itself."""

    def __init__(self, settings: Settings, output_folder: str, sample: str) -> None:
        """`sample` is a digest of the run's inputs."""
        self._folder, self.output_folder, self._sample = folder_for(settings), output_folder, sample
        self._is_shared = settings.file_db is not None

    def candidates(self, key: str, forced_at: float = 0.0) -> Iterator[tuple[str, Result]]:
        """Each with its file, the most fitting first."""
        for_this_sample, for_all, others = self._places_for(key)
        common = self._read(for_all)
        oldest = max(forced_at, common.forced_at if common else 0.0)

        def stored() -> Iterator[tuple[str, Result | None]]:
            yield for_this_sample, self._read(for_this_sample)
            yield for_all, common
            for name in sorted(names_in(others), reverse=True):
                yield f"{others}/{name}", self._read(f"{others}/{name}")

        return ((file, result) for file, result in stored() if result and result.time >= oldest)

    def add(self, key: str, result: Result, holds: Callable[[Result], bool]) -> None:
        """Two samples that ran side by side may each have made a shared step's output.

        All that came after was made from a sample's own, so the second result is kept too, for that sample.
        """
        for_this_sample, file, others = self._places_for(key)
        if rival := self._read(file):
            result.forced_at = max(result.forced_at, rival.forced_at)
        if rival and self._is_worth_keeping(rival, result) and holds(rival):
            file, rival = for_this_sample, self._read(for_this_sample)
        if rival and self._is_worth_keeping(rival, result):
            self._set_aside(file, rival, others)
        self.write(file, result)

    def write(self, file: str, result: Result) -> None:
        data = msgspec.json.encode(result)
        self._in_its_folder(file, lambda: write_bytes(file, data))

    def replicate_at(self, key: str, title: str) -> int:
        """Which of the identical calls of a run this one has been."""
        with suppress(*ABSENT, PermissionError):
            return int(os.readlink(self._replicate_link(key, title)))
        return 0

    def note_replicate(self, key: str, title: str, number: int) -> None:
        link = self._replicate_link(key, title)
        with suppress(FileNotFoundError):
            os.unlink(link)
        with suppress(FileExistsError):
            self._in_its_folder(link, lambda: os.symlink(str(number), link))

    def is_whole(self, result: Result) -> bool:
        """Whether its files are as the task left them."""
        here = self.relocation(result).of_path
        folder = here(result.folder)
        with suppress(*ABSENT, PermissionError):  # cleaned up, or a colleague's own
            return (
                exists(folder)
                and all(is_unchanged(here(path), then) for path, then in result.stamps.items())
                and all(_is_as_it_was(here(path), size, result.time) for path, size in result.sizes.items())
                and not (any("/call-" not in path for path in result.stamps) and is_spoilt(folder))
            )
        return False

    def relocation(self, result: Result) -> Relocation:
        """A result that lies in this output folder came along if that was moved or copied."""
        return Relocation(self.output_folder if self._is_shared else result.output_folder, self.output_folder)

    def _is_worth_keeping(self, rival: Result, new: Result) -> bool:
        return rival.folder != new.folder and rival.time >= new.forced_at and self.is_whole(rival)

    def _set_aside(self, file: str, result: Result, others: str) -> None:
        """It holds again once the tool or the file that it read is put back."""
        make_folders(others, self._folder)
        with suppress(FileNotFoundError):  # another run has got there first
            os.rename(file, f"{others}/{result.time:017.6f}.json")
            for name in sorted(names_in(others))[:-_MOST_OTHERS]:
                os.unlink(f"{others}/{name}")

    def _in_its_folder(self, file: str, write: Callable[[], None]) -> None:
        try:
            write()
        except FileNotFoundError:
            top = os.path.dirname(self._folder)
            if self._is_shared:
                os.makedirs(top, exist_ok=True)
            make_folders(os.path.dirname(file), top if self._is_shared else os.path.dirname(top))
            write()

    def _places_for(self, key: str) -> tuple[str, str, str]:
        stem = f"{self._folder}/{key[:2]}/{key}"
        return f"{stem}-{self._sample}.json", f"{stem}.json", f"{stem}.others"

    def _replicate_link(self, key: str, title: str) -> str:
        return f"{self._folder}/{key[:2]}/{key}-{digest(title)}.replicate"

    def _read(self, file: str) -> Result | None:
        with suppress(*ABSENT, PermissionError, NewerFormat):
            result = read_json_if_whole(file, Result)
            if result and not result.time:
                result.time = os.stat(file).st_mtime
            return result
        return None


def folder_for(settings: Settings) -> str:
    return f"{settings.calls_dir}/tasks"


def files_from(run: str, keys: set[str], settings: Settings) -> Iterator[str]:
    """Those that hold a run's results."""
    read = functools.partial(read_json_if_whole, kind=Result)
    for prefix in {key[:2] for key in keys}:
        folder = Path(folder_for(settings), prefix)
        for path in (folder / name for name in names_in(folder) if name[:40] in keys):
            files = [path / name for name in names_in(path)] if path.suffix == ".others" else [path]
            results = {file: read(file) for file in files if file.suffix == ".json"}
            yield from (str(file) for file, result in results.items() if result and result.run == run)


def _is_as_it_was(path: str, size: int, stored: float) -> bool:
    if not is_folder(path):
        status = os.stat(path)
        return status.st_size == size and status.st_mtime <= stored
    return size == sum(os.lstat(f"{folder}/{name}").st_size + 1 for folder, _, names in walk(path) for name in names)
