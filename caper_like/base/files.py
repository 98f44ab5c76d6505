"""Files that stay whole across crashes, and logs that are read without loading them."""

import hashlib
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from caper_like.base.errors import Place, Refused

T = TypeVar("T")

FORMAT = 1
"""The version of every record that this release writes."""


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Write a file that appears under its name only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}.part")
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
            yield stream
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str, mode: int = 0o666) -> None:
    with replacing(path, mode) as stream:
        stream.write(text.encode(errors="surrogateescape"))


def write_json(path: Path, value: object, mode: int = 0o666) -> None:
    with replacing(path, mode) as stream:
        stream.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def append(path: Path, lines: bytes) -> None:
    """All or nothing, so that a full disk leaves no half line for the next to join."""
    with path.open("ab", buffering=0) as stream:
        size, rest = stream.tell(), memoryview(lines)
        try:
            while rest:
                rest = rest[stream.write(rest) :]
        except OSError as error:
            stream.truncate(size)
            error.filename = str(path)
            raise


def read_json(path: Path | str, kind: type[T]) -> T | None:
    """One of our own records, or None where it is absent or damaged."""
    try:
        with open(path, "rb", buffering=0) as stream:
            return msgspec.json.decode(stream.read(), type=kind)
    except (OSError, msgspec.DecodeError):
        return None


def decode_text(data: bytes, name: str) -> str:
    """A file that a person typed, without its byte-order mark and with plain line ends."""
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        place = Place(name, data.count(b"\n", 0, error.start) + 1)
        raise Refused("This file is not UTF-8 text.", "Save it again with the encoding UTF-8.", place) from None


def digest(*parts: object, length: int = 12) -> str:
    """A short, stable name for some values."""
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="surrogateescape")).hexdigest()[:length]


def unused_name(path: Path) -> Path:
    """`path`, or if that is taken, the first free one of path.1, path.2 and so on."""
    return next(
        each
        for n in itertools.count()
        if not os.path.lexists(each := path.with_name(f"{path.name}.{n}") if n else path)
    )


def link_chain(path: str) -> Iterator[str]:
    """A path that exists, each link on the way from it, and the real file."""
    yield path
    while os.path.islink(path):
        path = os.path.normpath(os.path.join(os.path.realpath(os.path.dirname(path)), os.readlink(path)))
        yield path
    yield os.path.realpath(path)


def stamp(path: Path) -> str:
    """Changes whenever the file does."""
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"


def tail(path: Path | str, size: int = 64 * 1024) -> str:
    """The last `size` bytes of a log; empty if there is none."""
    try:
        with open(path, "rb") as stream:
            stream.seek(max(0, stream.seek(0, os.SEEK_END) - size))
            return stream.read(size).decode(errors="replace")
    except OSError:
        return ""


class Follower:
    """Reads the whole lines that were added to a file since the last look."""

    def __init__(self, path: Path, longest_line: int = -1, offset: int = 0) -> None:
        self._path = path
        self._longest_line = longest_line
        self.offset = offset

    def lines(self) -> Iterator[bytes]:
        """Lines past the limit come in pieces."""
        try:
            stream = self._path.open("rb")
        except FileNotFoundError:
            return
        with stream:
            stream.seek(self.offset)
            while (line := stream.readline(self._longest_line)).endswith(b"\n") or len(line) == self._longest_line:
                self.offset += len(line)
                yield line
