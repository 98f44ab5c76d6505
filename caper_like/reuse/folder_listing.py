"""What a folder holds. Every shard of a scatter may take the same folder, so a large one is not walked for each."""

import functools
import os
import stat
import threading
import time
from weakref import WeakValueDictionary

from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.files import ABSENT, files_under

_ALWAYS_WALKED = 64
"""Entries. A folder with no more is walked whenever it is asked about."""
REST_FOR_EACH_WALK = 20
"""A larger one is believed for this many times as long as its walk took."""
_FOLDERS_KEPT = 64


class Listing:
    def __init__(self, folder: str) -> None:
        began = time.monotonic()
        self.folder = folder
        self.paths = files_under(folder)
        """Of each file and folder below it, also by way of links."""
        self.links: list[str] = []
        self.files: dict[str, os.stat_result] = {}
        """The regular files, and the links that lead to one."""
        for path in self.paths:
            with ignoring(*ABSENT, PermissionError):
                self._look_at(path)
        ended = time.monotonic()
        is_large = len(self.paths) > _ALWAYS_WALKED
        self.valid_until = ended + REST_FOR_EACH_WALK * (ended - began) if is_large else 0.0

    def _look_at(self, path: str) -> None:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            self.links.append(path)
            if not os.path.isfile(path):
                return
            status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            self.files[path] = status

    @functools.cached_property
    def size(self) -> int:
        return sum(status.st_size for status in self.files.values())

    @functools.cached_property
    def stamp(self) -> str:
        """Changes with the name, the content or the permissions of anything in it."""
        files = (f"{each.st_ino} {each.st_size} {each.st_mtime_ns} {each.st_ctime_ns}" for each in self.files.values())
        return digest(*self.paths, *files, length=16)


_listings: dict[str, Listing] = {}
_locks: WeakValueDictionary[str, "threading.Lock"] = WeakValueDictionary()
"""One for each folder, so that the walk of a huge one holds up nobody else."""
_cache_lock = threading.Lock()
_forgotten_at = 0.0


def listing_of(folder: str) -> Listing:
    """The same object until a change is seen, so what follows from it can be cached by it."""
    with _cache_lock:
        walking = _locks.setdefault(folder, threading.Lock())
    with walking:
        listing = _listings.get(folder)
        if not listing or time.monotonic() > listing.valid_until:
            listing = _renewed(listing, Listing(folder))
        with _cache_lock:
            _listings.pop(folder, None)
            _listings[folder] = listing
            if len(_listings) > _FOLDERS_KEPT:
                del _listings[next(iter(_listings))]
        return listing


def _renewed(old: Listing | None, new: Listing) -> Listing:
    if not old or old.stamp != new.stamp:
        return new
    old.valid_until = new.valid_until
    return old


def forget_listings() -> None:
    """Before a look that must not be out of date."""
    global _forgotten_at
    with _cache_lock:
        _listings.clear()
        _forgotten_at = time.monotonic()


def is_forgotten(walk_began: float) -> bool:
    """For what is kept elsewhere of a walk."""
    return walk_began < _forgotten_at
