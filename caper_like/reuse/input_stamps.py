"""Noticing an input that changes while its task waits or runs. The result then belongs to neither version."""

import functools
import os
import stat
import time
from collections.abc import Iterator, Mapping

from msgspec import Struct

from caper_like.base.digests import digest
from caper_like.base.files import exists, is_link, names_in, real_path, status_of
from caper_like.base.task_paths import is_of_a_task
from caper_like.base.writing import write_bytes
from caper_like.reuse import lists
from caper_like.reuse.folder_listing import Listing, listing_of
from caper_like.settings.catalogue import HIDDEN_FOLDER


class InputsStamp(Struct, omit_defaults=True):
    digest: str
    newest: int
    """The latest change to any of them, in nanoseconds by their own file system's clock."""
    paths: list[str]
    """What the links in the call's inputs folder led to. The task may move or delete the links themselves."""
    changed: str = ""
    """One that had already changed since the engine looked at it."""


def stamp_inputs(paths: list[str], hashed_at: float | None = None) -> InputsStamp | None:
    """Of what a task's links lead to. None for a task without any."""
    if not paths:
        return None
    found = _InputStatuses(paths)
    stamp = InputsStamp(found.digest, found.newest, paths)
    since = int((hashed_at or 0) * 10**9)
    if not hashed_at or found.newest <= since:
        return stamp
    for path, status in found.files():
        # A task's output may be newer only because the clocks differ.
        is_given = not is_of_a_task(path) and not lists.is_written(path)
        if status and is_given and status.st_ctime <= time.time() and _was_rewritten(path, status, since):
            stamp.changed = path
    return stamp


def changed_input(call_folder: str, stamp: InputsStamp) -> str | None:
    found = _InputStatuses(stamp.paths)
    is_alike = found.digest == stamp.digest
    if stamp.changed or (is_alike and found.newest <= stamp.newest):
        return stamp.changed or None
    suspects = (path for path, now in found.files() if not now or _was_rewritten(path, now, stamp.newest))
    return next(suspects, None if is_alike else f"One of the files in {call_folder}/inputs")


def spoil(call_folder: str, culprit: str) -> None:
    """Have no engine reuse this task, even one that has it in a database already."""
    write_bytes(_mark_in(call_folder), os.fsencode(f"{culprit}\n"))


def is_spoilt(call_folder: str) -> bool:
    return exists(_mark_in(call_folder))


def _mark_in(call_folder: str) -> str:
    return f"{call_folder}/{HIDDEN_FOLDER}/input-changed"


def entries_in_inputs(call_folder: str) -> dict[str, str]:
    """What each name below a call's inputs folder leads to. Empty for an input that was copied, and is the task's own."""
    top = f"{call_folder}/inputs"
    names = [f"{folder}/{name}" for folder in names_in(top) for name in names_in(f"{top}/{folder}")]
    return {name: os.readlink(f"{top}/{name}") if is_link(f"{top}/{name}") else "" for name in names}


class _InputStatuses:
    """At the files of some inputs. One that is gone has no status."""

    def __init__(self, paths: list[str]) -> None:
        listed = (each for path in paths if lists.is_written(path) for each in lists.paths_in(path))
        statuses = {path: status_of(path) for path in (*paths, *listed)}
        self._folders = [listing_of(path) for path, now in statuses.items() if now and stat.S_ISDIR(now.st_mode)]
        self._files = {path: now for path, now in statuses.items() if not now or not stat.S_ISDIR(now.st_mode)}
        digests, changes = zip(_summary(self._files), *map(_summary_of_folder, self._folders), strict=True)
        self.digest: str = digest(*digests) if self._folders else digests[0]
        self.newest: int = max(changes)

    def files(self) -> Iterator[tuple[str, os.stat_result | None]]:
        yield from self._files.items()
        for folder in self._folders:
            yield from folder.files.items()


def _summary(files: Mapping[str, os.stat_result | None]) -> tuple[str, int]:
    facts = (f"{path} {now and (now.st_ino, now.st_size, now.st_mtime_ns)}" for path, now in files.items())
    return digest(*sorted(facts)), max((now.st_ctime_ns for now in files.values() if now), default=0)


@functools.lru_cache(maxsize=64)
def _summary_of_folder(listing: Listing) -> tuple[str, int]:
    return _summary(listing.files)


def _was_rewritten(path: str, status: os.stat_result, since: int) -> bool:
    """Or moved away and back, which shows only in its ctime and its folder. `ln` and `chmod +x` change a ctime too."""
    if status.st_ctime_ns <= since:
        return False
    if since < status.st_mtime_ns <= status.st_ctime_ns:
        return True
    may_have_moved = status.st_nlink == 1 and not status.st_mode & 0o111 and not is_of_a_task(path)
    return may_have_moved and os.stat(os.path.dirname(real_path(path))).st_mtime_ns >= status.st_ctime_ns
