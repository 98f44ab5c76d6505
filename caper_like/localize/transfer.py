"""One download: resumable, checked, and under its final name only when whole."""

import errno
import filecmp
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from caper_like.base.files import digest
from caper_like.localize.store import CHUNK, Store, StoreError, Version


class Transfer:
    def __init__(self, store: Store, url: str, target: Path, scratch: Path, on_progress: Callable[[int], None]) -> None:
        """`scratch` is this file's own folder, on the same file system as `target`."""
        self._store, self._url, self._target, self._scratch, self._on_progress = (
            store,
            url,
            target,
            scratch,
            on_progress,
        )
        self.advanced = False
        """Whether the last attempt left more to resume from than it found."""

    def attempt(self, version: Version) -> Version:
        """Download the file, going on from an earlier attempt at the same version. Returns what was fetched."""
        self.advanced = False
        offset = _size(self._partial(version)) if version.tag else 0
        if version.size is not None:
            offset = min(offset, max(version.size - 1, 0))  # a range must hold at least one byte
            if version.size - offset > shutil.disk_usage(self._scratch).free:
                raise OSError(errno.ENOSPC, "", str(self._target))
        with self._store.open(self._url, offset, version) as body:
            version, partial = body.version, self._partial(body.version)
            for outdated in set(self._scratch.glob("*.part")) - {partial}:
                outdated.unlink(missing_ok=True)
            hashers = {algorithm: _hasher(algorithm) for algorithm in version.checksums}
            # Without O_APPEND or O_TRUNC, a holder that lost its lease only writes the same bytes to the same places.
            with open(os.open(partial, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as stream:
                while hashers and (earlier := stream.read(min(CHUNK, body.offset - stream.tell()))):
                    _update(hashers, earlier)
                    self._on_progress(stream.tell())
                done = stream.seek(body.offset)
                for chunk in body.chunks:
                    done += stream.write(chunk)
                    _update(hashers, chunk)
                    self.advanced = bool(version.tag) and done > offset
                    self._on_progress(done)
                if version.size is not None and done < version.size:
                    raise StoreError(f"the server sent only {done:,} of {version.size:,} bytes", transient=True)
                stream.truncate()
        self._publish(partial, version, {algorithm: hasher.digest().hex() for algorithm, hasher in hashers.items()})
        return version

    def _partial(self, version: Version) -> Path:
        return self._scratch / f"{digest(version.tag, version.size) if version.tag else os.getpid()}.part"

    def _publish(self, partial: Path, version: Version, checksums: dict[str, str]) -> None:
        if checksums != version.checksums or version.size not in (None, _size(partial)):
            partial.unlink(missing_ok=True)
            self.advanced = False
            advice = "Run the command again. If this repeats, the file is damaged on the server."
            raise StoreError("what arrived does not match its length or checksum", advice, transient=True)
        # The same content keeps its time, or every task that reads it would run again.
        if self._target.exists() and filecmp.cmp(partial, self._target, shallow=False):
            partial.unlink()
        else:
            partial.replace(self._target)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _hasher(algorithm: str) -> Any:
    if algorithm == "crc32c":
        import google_crc32c

        return google_crc32c.Checksum()
    return hashlib.new(algorithm, usedforsecurity=False)


def _update(hashers: dict[str, Any], chunk: bytes) -> None:
    for hasher in hashers.values():
        hasher.update(chunk)
