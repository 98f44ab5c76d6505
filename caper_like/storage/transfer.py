"""One download: resumable, checked, and under its final name only when whole."""

import errno
import filecmp
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from caper_like.base.digests import digest
from caper_like.storage.base import CHUNK, ObjectVersion, Storage, StorageError
from caper_like.storage.encoding import unpacked


class ChecksumVerifier:
    """Computes the checksums that a store offers for a file, over what arrives."""

    def __init__(self, version: ObjectVersion, mismatches: list[dict[str, str]]) -> None:
        """`mismatches` holds what was computed in earlier attempts at the file, and is added to."""
        self._version, self._mismatches = version, mismatches
        self._hashers = {algorithm: _hasher(algorithm) for algorithm in version.checksums}

    def update(self, chunk: bytes) -> None:
        for hasher in self._hashers.values():
            hasher.update(chunk)

    def verify(self, size: int) -> None:
        computed = {algorithm: hasher.digest().hex() for algorithm, hasher in self._hashers.items()}
        is_confirmed = self._version.is_checksum_guessed and computed in self._mismatches
        has_its_checksums = computed == self._version.checksums or is_confirmed
        if not has_its_checksums or self._version.size not in (None, size):
            self._mismatches.append(computed)
            advice = "Run the command again. If this repeats, the file is damaged on the server."
            raise StorageError("what arrived does not match its length or checksum", advice, transient=True)


class Transfer:
    def __init__(
        self,
        store: Storage,
        url: str,
        target: Path,
        scratch: Path,
        on_progress: Callable[[int], None],
        place: Callable[[], Path],
    ) -> None:
        """`scratch` is this file's own folder, on the same file system. If it differs from `target`, it goes to `place`."""
        self._store, self._url, self._scratch = store, url, scratch
        self._on_progress, self._place = on_progress, place
        self.target = target
        self.advanced = False
        """Whether the last attempt left more to resume from than it found."""
        self._mismatches: list[dict[str, str]] = []

    def attempt(self, version: ObjectVersion) -> ObjectVersion:
        """Download the file, going on from an earlier attempt at the same version. Returns what was fetched."""
        self.advanced = False
        offset = _size(self._partial(version)) if version.tag else 0
        if version.size is not None:
            offset = min(offset, max(version.size - 1, 0))  # a range must hold at least one byte
            if version.size - offset > shutil.disk_usage(self._scratch).free:
                raise OSError(errno.ENOSPC, "", str(self.target))
        with self._store.open(self._url, offset, version) as body:
            version = body.version
            partial = self._partial(body.version)
            for outdated in set(self._scratch.glob("*.part")) - {partial}:
                outdated.unlink(missing_ok=True)
            checksums = ChecksumVerifier(version, self._mismatches)
            # Without O_APPEND or O_TRUNC, a holder that lost its lease only writes the same bytes to the same places.
            with open(os.open(partial, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as stream:
                if version.checksums:
                    self._hash_the_start(stream, body.offset, checksums)
                done = stream.seek(body.offset)
                for chunk in body.chunks:
                    done += stream.write(chunk)
                    checksums.update(chunk)
                    self.advanced = bool(version.tag) and done > offset
                    self._on_progress(done)
                if version.size is not None and done < version.size:
                    raise StorageError(f"the server sent only {done:,} of {version.size:,} bytes", transient=True)
                stream.truncate()
        self._verify(partial, checksums)
        self._publish(self._unpack(partial) if version.is_gzipped else partial)
        return version

    def _hash_the_start(self, stream: BinaryIO, size: int, checksums: ChecksumVerifier) -> None:
        """What earlier attempts have fetched."""
        for chunk in iter(lambda: stream.read(min(CHUNK, size - stream.tell())), b""):
            checksums.update(chunk)
            self._on_progress(stream.tell())

    def _partial(self, version: ObjectVersion) -> Path:
        if not version.tag:
            return self._scratch / f"{os.getpid()}.part"
        dates = [version.date] if version.date else []
        name = digest(version.tag, version.size, *dates)
        return self._scratch / f"{name}.part"

    def _verify(self, partial: Path, checksums: ChecksumVerifier) -> None:
        try:
            checksums.verify(_size(partial))
        except StorageError:
            partial.unlink(missing_ok=True)
            self.advanced = False
            raise

    def _unpack(self, partial: Path) -> Path:
        content = self._scratch / f"unpacked-{os.urandom(4).hex()}.part"
        with partial.open("rb") as packed, content.open("wb") as output:
            for chunk in unpacked(iter(lambda: packed.read(CHUNK), b""), self.target.name):
                output.write(chunk)
                self._on_progress(max(packed.tell(), output.tell()))
        partial.unlink()
        return content

    def _publish(self, partial: Path) -> None:
        # The same content keeps its time, or every task that reads it would run again.
        if self.target.exists() and filecmp.cmp(partial, self.target, shallow=False):
            partial.unlink()
        else:
            self.target = partial.replace(self._place())


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _hasher(algorithm: str) -> Any:
    if algorithm == "crc32c":
        import google_crc32c

        return google_crc32c.Checksum()
    return hashlib.new(algorithm, usedforsecurity=False)
