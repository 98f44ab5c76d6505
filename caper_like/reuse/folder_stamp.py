"""One stamp for all the data in a folder that a command gives to a program. It may be as large as a whole disk."""

import hashlib
import itertools
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from caper_like.base.debug_log import ignoring
from caper_like.base.files import ABSENT, walk
from caper_like.reuse.folder_listing import REST_FOR_EACH_WALK, is_forgotten

_MOST_FILES = 1_000_000


class FolderStamp(NamedTuple):
    digest: str
    last_change: float
    began: float
    valid_until: float
    is_too_large: bool = False
    """To be compared. It then counts as the same only until the next run begins."""


_stamps: dict[str, FolderStamp] = {}


def stamp_of_folder(folder: str) -> FolderStamp:
    known = _stamps.get(folder)
    if known and not is_forgotten(known.began) and (known.is_too_large or time.monotonic() <= known.valid_until):
        return known
    if known and known.is_too_large and time.monotonic() <= known.valid_until:  # each sample would walk it again
        _stamps[folder] = known._replace(digest=os.urandom(8).hex(), began=time.monotonic())
    else:
        _stamps[folder] = _walked(folder)
    return _stamps[folder]


def _walked(folder: str) -> FolderStamp:
    began = time.monotonic()
    digest = hashlib.sha256()
    last_change = 0.0
    files = _data_in(folder)
    for path, status in itertools.islice(files, _MOST_FILES):
        digest.update(os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns}\0"))
        last_change = max(last_change, status.st_ctime)
    ended = time.monotonic()
    valid_until = ended + REST_FOR_EACH_WALK * (ended - began)
    if next(files, None):
        return FolderStamp(os.urandom(8).hex(), 0.0, began, valid_until, is_too_large=True)
    return FolderStamp(digest.hexdigest()[:16], last_change, began, valid_until)


def _data_in(top: str) -> Iterator[tuple[str, os.stat_result]]:
    """Hidden files, logs and Python's caches come and go by themselves."""
    for parent, folders, names in walk(top, skipping=(*ABSENT, PermissionError)):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__pycache__")
        for name in sorted(names):
            if name.startswith(".") or name.endswith(".log"):
                continue
            with ignoring(*ABSENT, PermissionError):
                yield f"{parent}/{name}", os.stat(f"{parent}/{name}")
