"""Writing files that stay whole across crashes. No write makes its folder, which may have been moved away on purpose."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.files import is_folder

BUFFER_BYTES = 8192
"""Given to `open`, which otherwise asks the system about each file."""
Sync = bool | Literal["content"]
"""With "content", a file's name outlasts a power cut only once a later write has synced the same folder."""


def in_new_folder(path: Path) -> Path:
    """`path`, once its folder exists."""
    folder = os.path.dirname(path) or "."
    if not is_folder(folder):
        retrying(lambda: os.makedirs(folder, exist_ok=True))
    return path


class _Replacement:
    """A file that gets its name only once it is whole. The block is given its descriptor."""

    def __init__(self, path: Path | str, mode: int, sync: Sync, via: Path | str | None) -> None:
        self._path, self._mode, self._sync = str(path), mode, sync
        self._folder = os.path.dirname(self._path) or "."
        self._partial = f"{via or self._folder}/.{os.urandom(6).hex()}.part"

    def __enter__(self) -> int:
        try:
            self._descriptor = os.open(self._partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, self._mode)
        except BaseException as error:
            self._give_up(error)
            raise
        return self._descriptor

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        if failure:
            with ignoring(OSError):
                os.close(self._descriptor)
            self._give_up(failure)
            return
        try:
            self._publish()
        except BaseException as error:
            self._give_up(error)
            raise

    def _publish(self) -> None:
        try:
            if self._sync:
                os.fsync(self._descriptor)
        finally:
            os.close(self._descriptor)
        os.replace(self._partial, self._path)
        if self._sync is True:
            _sync_folder(self._folder)

    def _give_up(self, error: BaseException) -> None:
        with ignoring(OSError):
            os.unlink(self._partial)
        if isinstance(error, OSError) and str(error.filename or self._partial) == self._partial:
            error.filename = self._path


@contextmanager
def replacing(
    path: Path | str, mode: int = 0o666, *, sync: Sync = False, via: Path | str | None = None
) -> Iterator[BinaryIO]:
    """Write a file that appears under its name only once it is whole, and with `sync`, outlasts a power cut.

    Until then it is in the folder `via`, so the write fails if that folder is deleted.
    """
    with _Replacement(path, mode, sync, via) as descriptor, open(descriptor, "wb", BUFFER_BYTES, closefd=False) as file:
        yield file


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems have no such thing
            raise
    finally:
        os.close(descriptor)


def write_bytes(
    path: Path | str, data: bytes, mode: int = 0o666, *, sync: Sync = False, via: Path | str | None = None
) -> None:
    def write() -> None:
        with _Replacement(path, mode, sync, via) as descriptor:
            _write_all(descriptor, data)

    retrying(write)


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def write_text(path: Path, text: str, mode: int = 0o666) -> None:
    write_bytes(path, text.encode(errors="surrogateescape"), mode)


def append(path: Path | str, lines: bytes, sync: bool = False) -> None:
    """All or nothing, so that a full disk leaves no half line for the next to join."""
    descriptor = retrying(lambda: os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666))
    try:
        size = os.lseek(descriptor, 0, os.SEEK_END)
        try:
            _write_all(descriptor, lines)
            if sync:
                os.fsync(descriptor)
        except OSError as error:
            os.ftruncate(descriptor, size)
            error.filename = str(path)
            raise
    finally:
        os.close(descriptor)


def end_last_line(path: Path) -> None:
    """A crash can cut a line short, and the next one that is appended must not join it."""
    with expecting(FileNotFoundError), retrying(lambda: path.open("r+b")) as stream:
        if stream.seek(0, os.SEEK_END) and os.pread(stream.fileno(), 1, stream.tell() - 1) != b"\n":
            stream.write(b"\n")
