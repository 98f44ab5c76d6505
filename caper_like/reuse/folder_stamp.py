"""One stamp for all the data in a folder that a command gives to a program. It may be as large as a whole disk."""

import hashlib
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from caper_like.base.debug_log import ignoring
from caper_like.base.files import ABSENT
from caper_like.reuse.folder_listing import REST_FOR_EACH_WALK, is_forgotten

_MOST_FILES = 1_000_000


class FolderStamp(NamedTuple):
    digest: str
    last_change: float
    began: float
    valid_until: float


_stamps: dict[str, FolderStamp] = {}


def stamp_of_folder(folder: str) -> FolderStamp:
    known = _stamps.get(folder)
    if not known or time.monotonic() > known.valid_until or is_forgotten(known.began):
        known = _stamps[folder] = _walked(folder)
    return known


def _walked(folder: str) -> FolderStamp:
    """A folder that is too large to compare is the same only to this process."""
    began = time.monotonic()
    digest = hashlib.sha256()
    last_change = 0.0
    for count, (path, status) in enumerate(_data_in(folder)):
        if count == _MOST_FILES:
            return FolderStamp(os.urandom(8).hex(), 0.0, float("inf"), float("inf"))
        digest.update(os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns}\0"))
        last_change = max(last_change, status.st_ctime)
    ended = time.monotonic()
    return FolderStamp(digest.hexdigest()[:16], last_change, began, ended + REST_FOR_EACH_WALK * (ended - began))


def _data_in(top: str) -> Iterator[tuple[str, os.stat_result]]:
    """Hidden files, logs and Python's caches come and go by themselves."""
    for parent, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__pycache__")
        for name in sorted(names):
            if name.startswith(".") or name.endswith(".log"):
                continue
            with ignoring(*ABSENT, PermissionError):
                yield f"{parent}/{name}", os.stat(f"{parent}/{name}")
