"""Writing files that stay whole across crashes. No write makes its folder, which may have been moved away on purpose."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import expecting, ignoring

BUFFER_BYTES = 8192
"""Given to `open`, which otherwise asks the system about each file."""
Sync = bool | Literal["content"]
"""With "content", a file's name outlasts a power cut only once a later write has synced the same folder."""


def in_new_folder(path: Path) -> Path:
    """`path`, once its folder exists."""
    retrying(lambda: path.parent.mkdir(parents=True, exist_ok=True))
    return path


@contextmanager
def replacing(
    path: Path | str, mode: int = 0o666, *, sync: Sync = False, via: Path | None = None
) -> Iterator[BinaryIO]:
    """Write a file that appears under its name only once it is whole, and with `sync`, outlasts a power cut.

    Until then it is in the folder `via`, so the write fails if that folder is deleted.
    """
    folder = os.path.dirname(path) or "."
    partial = f"{via or folder}/.{os.urandom(6).hex()}.part"
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb", BUFFER_BYTES) as stream:
            yield stream
            if sync:
                stream.flush()
                os.fsync(stream.fileno())
        os.replace(partial, path)
        if sync is True:
            _sync_folder(folder)
    except BaseException as error:
        with ignoring(OSError):
            os.unlink(partial)
        if isinstance(error, OSError) and str(error.filename or partial) == partial:
            error.filename = str(path)
        raise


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
    path: Path | str, data: bytes, mode: int = 0o666, *, sync: Sync = False, via: Path | None = None
) -> None:
    def write() -> None:
        with replacing(path, mode, sync=sync, via=via) as stream:
            stream.write(data)

    retrying(write)


def write_text(path: Path, text: str, mode: int = 0o666) -> None:
    write_bytes(path, text.encode(errors="surrogateescape"), mode)


def append(path: Path, lines: bytes, sync: bool = False) -> None:
    """All or nothing, so that a full disk leaves no half line for the next to join."""
    with retrying(lambda: path.open("ab", buffering=0)) as stream:
        size = stream.tell()
        rest = memoryview(lines)
        try:
            while rest:
                rest = rest[stream.write(rest) :]
            if sync:
                os.fsync(stream.fileno())
        except OSError as error:
            stream.truncate(size)
            error.filename = str(path)
            raise


def end_last_line(path: Path) -> None:
    """A crash can cut a line short, and the next one that is appended must not join it."""
    with expecting(FileNotFoundError), retrying(lambda: path.open("r+b")) as stream:
        if stream.seek(0, os.SEEK_END) and os.pread(stream.fileno(), 1, stream.tell() - 1) != b"\n":
            stream.write(b"\n")
