"""Outputs that two runs have made side by side, such as an index that each built because the other had not finished.

By their paths they differ, so what was made from one could not be reused after the other. If their bytes are the same,
the second takes the identity of the first.
"""

import itertools
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from caper_like.base.brief_lock import BriefLock
from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest, stamp
from caper_like.base.files import ABSENT, names_in, real_path
from caper_like.base.records import read_json_if_whole
from caper_like.base.task_paths import WORKFLOW_ID, is_of_a_task, place_in_its_workflow
from caper_like.reuse.store import Store


class _FirstOutput(Struct):
    path: str
    stamp: str
    identity: str
    time: float


class DuplicateOutputs:
    def __init__(self, store: Store, unfinished_runs: Path | None) -> None:
        """Without the folder that marks the unfinished runs, there may always be another."""
        self._store = store
        self._folder = f"{store.folder}/twins"
        self._unfinished_runs = unfinished_runs
        self._since = time.time()
        self._known: dict[str, str] = {}
        self._locks: dict[str, threading.Lock] = {}

    def shared_identity(self, path: str, identity: str, kind: str) -> str:
        """Only identities of one `kind` stand in for each other."""
        real = real_path(path) if is_of_a_task(path) else ""
        if not WORKFLOW_ID.search(real):
            return identity
        with self._locks.setdefault(identity, threading.Lock()):  # many shards may ask at once
            if identity not in self._known:
                self._known[identity] = identity
                with ignoring(*ABSENT, PermissionError):  # cleaned up, or a colleague's own
                    self._known[identity] = self._look_up(real, identity, kind)
            return self._known[identity]

    def _look_up(self, path: str, identity: str, kind: str) -> str:
        record = f"{self._folder}/same-{digest(identity, length=32)}"
        shared = read_json_if_whole(record, str)
        if shared:
            return shared
        status = os.stat(path)
        if status.st_ctime < self._since:  # what came after it is known by its own identity
            return identity
        first = self._first_in_its_place(path, identity, f"{kind} {status.st_size}")
        if not first or first.path == path or stamp(first.path) != first.stamp:
            return identity
        import filecmp

        if not filecmp.cmp(first.path, path, shallow=False):
            return identity
        self._store.write(record, msgspec.json.encode(first.identity))
        return first.identity

    def _first_in_its_place(self, path: str, identity: str, sort: str) -> _FirstOutput | None:
        """Of those made since this engine began. It would have reused an older one, if the task had been the same."""
        place = place_in_its_workflow(path)
        record = f"{self._folder}/first-{digest(place, sort, length=32)}"

        def recent() -> _FirstOutput | None:
            first = read_json_if_whole(record, _FirstOutput)
            return first if first and first.time >= self._since else None

        found = recent()
        if found or not self._may_have_a_concurrent_run():
            return found
        with BriefLock(f"{self._folder}/.lock", self._store.make_folder):
            first = recent()
            if not first:
                first = _FirstOutput(path, stamp(path), identity, time.time())
                self._store.write(record, msgspec.json.encode(first))
        return first

    def _may_have_a_concurrent_run(self) -> bool:
        if not self._unfinished_runs:
            return True
        with os.scandir(self._unfinished_runs) as runs:
            return len(list(itertools.islice(runs, 2))) > 1


def outdated_records(folder: Path) -> Iterator[str]:
    """Those about a first file that is gone. Nothing can be compared with it any more."""
    for record in (folder / name for name in names_in(folder) if name.startswith("first-") and "." not in name):
        first = read_json_if_whole(record, _FirstOutput)
        if not first or not os.path.lexists(first.path):
            yield str(record)
