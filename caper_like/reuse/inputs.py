"""Noticing an input that changes while its task waits or runs. The result then belongs to neither version."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from caper_like.base.files import (
    ABSENT,
    digest,
    exists,
    files_under,
    is_folder,
    is_link,
    names_in,
    real_path,
    write_bytes,
)
from caper_like.reuse import lists
from caper_like.settings.catalogue import HIDDEN_FOLDER


class InputsStamp(Struct, omit_defaults=True):
    digest: str
    newest: int
    """The latest change to any of them, in nanoseconds by their own file system's clock."""
    paths: list[str]
    """What the links in the call's inputs folder led to. The task may move or delete the links themselves."""
    changed: str = ""
    """One that had already changed since the engine looked at it."""


def stamp_inputs(call_folder: str, hashed_at: float | None = None) -> InputsStamp | None:
    """None for a task without input files."""
    if not (found := dict(_files_of(paths := _linked_in(call_folder)))):
        return None
    stamp = InputsStamp(_digest_of(found), max((each.st_ctime_ns for each in found.values() if each), default=0), paths)
    # A task's output may be newer only because the clocks differ.
    given = (
        (path, each) for path, each in found.items() if each and "/call-" not in path and not lists.is_written(path)
    )
    for path, status in given if hashed_at else ():
        if status.st_ctime <= time.time() and _was_rewritten(path, status, int((hashed_at or 0) * 10**9)):
            stamp.changed = path
    return stamp


def changed_input(call_folder: str, stamp: InputsStamp) -> str | None:
    found = dict(_files_of(stamp.paths))
    suspects = (path for path, now in found.items() if not now or _was_rewritten(path, now, stamp.newest))
    culprit = stamp.changed or next(suspects, None)
    return culprit or (None if _digest_of(found) == stamp.digest else f"One of the files in {call_folder}/inputs")


def spoil(call_folder: str, culprit: str) -> None:
    """Have no engine reuse this task, even one that has it in a database already."""
    write_bytes(_mark_in(call_folder), os.fsencode(f"{culprit}\n"))


def is_spoilt(call_folder: str) -> bool:
    return exists(_mark_in(call_folder))


def _mark_in(call_folder: str) -> str:
    return f"{call_folder}/{HIDDEN_FOLDER}/input-changed"


def _linked_in(call_folder: str) -> list[str]:
    """An input that was copied is the task's own."""
    top = f"{call_folder}/inputs"
    links = (f"{top}/{folder}/{name}" for folder in names_in(top) for name in names_in(f"{top}/{folder}"))
    return [os.readlink(link) for link in links if is_link(link)]


def _files_of(paths: list[str]) -> Iterator[tuple[str, os.stat_result | None]]:
    for path in paths:
        for each in (path, *(lists.paths_in(path) if lists.is_written(path) else ())):
            for file in [file for file in files_under(each) if not is_folder(file)] if is_folder(each) else [each]:
                status = None
                with suppress(*ABSENT, PermissionError):
                    status = os.stat(file)
                if status or file == each:  # a folder may hold a link that leads nowhere
                    yield file, status


def _digest_of(found: dict[str, os.stat_result | None]) -> str:
    return digest(
        *sorted(f"{path} {now and (now.st_ino, now.st_size, now.st_mtime_ns)}" for path, now in found.items())
    )


def _was_rewritten(path: str, status: os.stat_result, since: int) -> bool:
    """Or moved away and back, which shows only in its ctime and its folder. `ln` and `chmod +x` change a ctime too."""
    if status.st_ctime_ns <= since:
        return False
    may_have_moved = status.st_nlink == 1 and not status.st_mode & 0o111 and "/call-" not in path
    return since < status.st_mtime_ns <= status.st_ctime_ns or (
        may_have_moved and os.stat(os.path.dirname(real_path(path))).st_mtime_ns >= status.st_ctime_ns
    )
