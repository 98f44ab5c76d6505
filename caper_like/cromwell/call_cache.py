"""Finished calls, kept as one append-only file for each run.

Any number of runs can read all of them while they are written, with no lock, and `kill -9` costs at most a last line.
"""

import functools
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
from msgspec import Struct

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.errors import LauncherError
from caper_like.base.files import ABSENT, exists, is_folder, names_in
from caper_like.base.records import FORMAT
from caper_like.base.urls import is_remote
from caper_like.base.writing import append
from caper_like.cromwell.command_digests import Commands, commands_in
from caper_like.jobs.plain_path import plain_path
from caper_like.jobs.record import Environment
from caper_like.reuse.former_places import FormerPlaces
from caper_like.reuse.store import Store, is_private
from caper_like.runs import privacy
from caper_like.runs.record import Run
from caper_like.runs.relocation import Relocation
from caper_like.settings.catalogue import Settings
from caper_like.wdl.types import PATH_KINDS

MOST_CALLS = 200_000
_CANDIDATES = 3
"""Kept for each replicate with one set of hashes, in case the first has lost its files, or had another tool."""
_CALL_OR_SHARD = re.compile(r"/(?:call|shard)-[^/]+")
_UNREADABLE = (*ABSENT, PermissionError)
"""A file that was cleaned up, or is a colleague's own."""
_DAMAGE = (msgspec.DecodeError, UnicodeDecodeError)


class FinishedCall(Struct, omit_defaults=True):
    workflow: str
    name: str
    shard: int
    attempt: int | None
    return_code: int | None
    command_hash: str = ""
    files_hash: str | None = None
    outputs: list[tuple[str, str | None, str]] = []
    files: dict[str, str] = {}
    environment: Environment | None = None
    """None for a call that was itself reused."""
    image_stamp: str = ""

    @property
    def folder(self) -> str:
        return self.files.get("callRootPath", "")

    @property
    def place(self) -> str:
        """Which of a run's calls it is."""
        return "".join(_CALL_OR_SHARD.findall(self.folder))

    @property
    def hashes(self) -> tuple[str, str | None]:
        return self.command_hash, self.files_hash


class _FileHeader(Struct):
    inputs: frozenset[str]
    time: float
    format: int = FORMAT
    commands: Commands | None = None


class _CacheFile(NamedTuple):
    file: Path
    moved: Relocation | None
    """How its paths have changed, if its output folder was moved or copied."""


class CallCache:
    def __init__(
        self,
        folder: Path,
        run: str,
        inputs: Mapping[str, object],
        commands: Commands | None = None,
        is_shared: bool = False,
    ) -> None:
        """With `commands`, only runs that had one of them are looked at."""
        self._store = Store(folder, is_shared)
        self._folder = folder
        self._own = folder / f"{run}.jsonl"
        digests = frozenset(digest(*item, length=8) for item in inputs.items())
        self._header = _FileHeader(digests, time.time(), commands=commands)

    def add(self, call: FinishedCall) -> None:
        has_header = exists(self._own) and self._own.stat().st_size
        if not has_header:
            self._store.make_folder(self._store.folder)
            self._own.touch()
            self._store.share(str(self._own))
        if is_private(call.folder):
            privacy.close(self._own)
        lines = [call] if has_header else [self._header, call]
        append(self._own, msgspec.json.Encoder().encode_lines(lines))

    @classmethod
    def for_settings(
        cls, settings: Settings, run: str, inputs: Mapping[str, object], commands: Commands | None = None
    ) -> "CallCache | None":
        """None where calls are not remembered, or a shared database remembers them."""
        if settings.db != "file" or settings.disable_call_caching:
            return None
        return cls(settings.calls_dir, run, inputs, commands, is_shared=settings.file_db is not None)

    def reusable(self, stamp_of: Callable[[Environment], str | None]) -> Iterator[FinishedCall]:
        """Earlier calls, less those whose image has changed behind its name. Raises OSError if it cannot tell."""
        stamp_of = functools.cache(stamp_of)
        sources = self._most_alike_first()

        def is_outdated(call: FinishedCall) -> bool:
            if not call.environment or not call.image_stamp:
                return False
            return stamp_of(call.environment) not in (None, call.image_stamp)

        with_images = (call for each in sources for call in _calls_in(each.file, b'"image_stamp"'))
        outdated = {call.hashes for call in with_images if is_outdated(call)}
        offered: Counter[tuple[object, ...]] = Counter()
        seen: set[tuple[str, str, int]] = set()
        for call in (call for each in sources for call in self._calls_from(each)):
            if call.hashes in outdated and (not call.environment or is_outdated(call)):
                continue
            identity = call.workflow, call.name, call.shard
            kind = call.hashes, call.place, not call.environment
            if offered[kind] < _CANDIDATES and identity not in seen:
                offered[kind] += 1
                seen.add(identity)
                yield call
                if len(seen) == MOST_CALLS:
                    return

    def _calls_from(self, source: _CacheFile) -> Iterator[FinishedCall]:
        """Less those with a String that names a file by its former place."""
        moved = source.moved
        for call in (relocated(call, moved) for call in _calls_in(source.file)):
            places = FormerPlaces(call.folder, moved.old if moved else None)
            strings = (value for _, value, kind in call.outputs if value and kind not in PATH_KINDS)
            if not ((moved or self._store.is_shared) and places.are_named_in(strings)):
                yield call

    def own_calls(self, root: str) -> Iterator[FinishedCall]:
        """With their files in the output folder `root`, not in a shared store."""
        return (relocated(call, Relocation(self._store.files, root)) for call in _calls_in(self._own))

    def has_calls_of(self, workflow: str) -> bool:
        return any(
            root.startswith("/") and root.split("/")[-2] == workflow and self._source(file, root)
            for file, _, root in self._headers()
        )

    def _most_alike_first(self) -> list[_CacheFile]:
        """Two samples that ran side by side each made their own copy of a shared step's output.

        All that came after was hashed with that copy's path, so a rerun must be offered its own sample's first.
        """
        ranks = {}
        for file, header, root in self._headers():
            source = self._source(file, root) if self._shares_a_command(file, header) else None
            if source:
                ranks[source] = len(header.inputs ^ self._header.inputs), -header.time
        return sorted(ranks, key=ranks.__getitem__)

    def _headers(self) -> Iterator[tuple[str, _FileHeader, str]]:
        """Each file's name, its header, and the folder of its workflow."""
        for name in names_in(self._folder):
            if not name.endswith(".jsonl"):
                continue
            with ignoring(*_UNREADABLE, *_DAMAGE), _opened(f"{self._folder}/{name}") as stream:
                header = msgspec.json.decode(stream.readline(), type=_FileHeader)
                first_call = next(_decoded(stream), None) if header.format <= FORMAT else None
                if first_call:
                    yield name, header, _workflow_root(first_call)

    def _shares_a_command(self, name: str, header: _FileHeader) -> bool:
        ours, theirs = self._header.commands, header.commands
        if ours is None:
            return True
        if theirs is None:  # as in format 1
            theirs = commands_in(self._folder.parent / "runs" / name.removesuffix(".jsonl") / "submitted/wdl")
        return theirs is None or not ours.isdisjoint(theirs)

    def _source(self, name: str, root: str) -> _CacheFile | None:
        """None if the run's files are gone."""
        with ignoring(*_UNREADABLE):
            moved = self._move_of(name.removesuffix(".jsonl"), root)
            if is_remote(root) or is_folder(moved.of_path(root) if moved else root):
                return _CacheFile(self._folder / name, moved)
        return None

    def _move_of(self, run_id: str, root: str) -> Relocation | None:
        own_dir = self._folder.parent
        if root.startswith(f"{own_dir.parent}/") and root.count("/") == str(own_dir).count("/") + 1:
            return None  # the usual case, in which no record need be read
        with ignoring(LauncherError):
            run = Run.open(own_dir / "runs" / run_id)
            if run and run.moved:
                return Relocation(run.record.plain_out_dir, str(plain_path(Path(run.record.out_dir))))
        return None


def relocated(call: FinishedCall, moved: Relocation | None) -> FinishedCall:
    if moved:
        call.files = {key: moved.of_path(path) for key, path in call.files.items()}
        call.outputs = [
            (key, moved.of_path(value) if value and kind in PATH_KINDS else value, kind)
            for key, value, kind in call.outputs
        ]
    return call


def _opened(file: Path | str) -> BinaryIO:
    return retrying(lambda: open(file, "rb"))


def _calls_in(file: Path, containing: bytes = b'"command_hash"') -> Iterator[FinishedCall]:
    with ignoring(*_UNREADABLE), _opened(file) as stream:
        yield from _decoded(stream, containing)


def _decoded(lines: Iterable[bytes], containing: bytes = b'"command_hash"') -> Iterator[FinishedCall]:
    for line in lines:
        if containing in line:
            with ignoring(*_DAMAGE):
                yield msgspec.json.decode(line, type=FinishedCall)


def _workflow_root(call: FinishedCall) -> str:
    return call.folder.partition(call.workflow or "/")[0] + call.workflow
