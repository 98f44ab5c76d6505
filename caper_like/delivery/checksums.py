"""The SHA-256 of many files: several at a time, and each only once."""

import hashlib
import os
import threading
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.quantities import count
from caper_like.base.records import read_json_if_whole, write_json
from caper_like.base.reporter import Reporter
from caper_like.base.writing import in_new_folder

_BLOCK = 4 * 2**20
_AT_A_TIME = 8
_WORTH_REMEMBERING = 2**16


class Checksums:
    def __init__(self, cache: Path, reporter: Reporter) -> None:
        """`cache` is a folder that may be deleted, or be another's."""
        self._cache, self._reporter = cache, reporter

    def remembered(self, path: str) -> str | None:
        with ignoring(OSError):
            return read_json_if_whole(self._cache_file_for(path), str)
        return None

    def of(self, paths: Collection[str]) -> dict[str, str]:
        remembered = {path: self.remembered(path) for path in paths}
        known = {path: checksum for path, checksum in remembered.items() if checksum}
        unknown = [path for path in dict.fromkeys(paths) if path not in known]
        if not unknown:
            return known
        done = 0
        lock = threading.Lock()
        stop = threading.Event()

        def checksum(path: str) -> str:
            nonlocal done
            cache_file = self._cache_file_for(path)
            hashed = hashlib.sha256()
            with open(path, "rb", buffering=0) as stream:
                for block in iter(lambda: stream.read(_BLOCK), b""):
                    if stop.is_set():
                        break
                    hashed.update(block)
                    with lock:
                        done += len(block)
                        show(done)
                if not stop.is_set() and stream.tell() >= _WORTH_REMEMBERING:
                    with ignoring(OSError):
                        write_json(in_new_folder(cache_file), hashed.hexdigest())
            return hashed.hexdigest()

        label = count(len(unknown), "file")
        size = sum(map(os.path.getsize, unknown))
        with self._reporter.transfer(label, size, "Hashing") as show, ThreadPoolExecutor(_AT_A_TIME) as pool:
            try:
                return known | dict(zip(unknown, pool.map(checksum, unknown), strict=True))
            finally:
                stop.set()  # or Ctrl-C would wait for the largest file

    def _cache_file_for(self, path: str) -> Path:
        status = os.stat(path)
        name = digest(os.path.realpath(path), status.st_size, status.st_mtime_ns, status.st_ino, length=32)
        return self._cache / name
