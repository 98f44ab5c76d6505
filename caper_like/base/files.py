"""Looking at files and reading them. A file that cannot be read is not taken for absent."""

import errno
import itertools
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import log_ignored
from caper_like.base.errors import Place, Refused

T = TypeVar("T")

MOST_LINKS = 40
NO_HARD_LINK = (errno.EPERM, errno.EXDEV, errno.EMLINK, errno.ENOTSUP, errno.EACCES)
ABSENT = (FileNotFoundError, NotADirectoryError)
_PIECE_BYTES = 2**16


def exists(path: Path | str) -> bool:
    """Unlike the standard library's, it raises when it cannot tell."""
    try:
        retrying(lambda: os.stat(path))
    except ABSENT:
        return False
    return True


def is_link(path: str) -> bool:
    """This and the next four also raise when they cannot tell. They take any text, as a String may only look like a path."""
    return stat.S_ISLNK(if_reachable(lambda: os.lstat(path).st_mode, 0))


def is_folder(path: str) -> bool:
    return stat.S_ISDIR(if_reachable(lambda: os.stat(path).st_mode, 0))


def is_file(path: str) -> bool:
    return stat.S_ISREG(if_reachable(lambda: os.stat(path).st_mode, 0))


def status_of(path: str) -> os.stat_result | None:
    return if_reachable(lambda: os.stat(path), None)


def real_path(path: str) -> str:
    return if_reachable(lambda: os.path.realpath(path, strict=True), path)


def if_reachable(look: Callable[[], T], otherwise: T) -> T:
    try:
        return retrying(look)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP, errno.EACCES):
            raise
        return otherwise


def names_in(folder: Path | str) -> list[str]:
    """Empty for a folder that is absent. Listing also makes NFS forget that a file was absent."""
    try:
        return retrying(lambda: os.listdir(folder))
    except ABSENT:
        return []


def walk(
    top: Path | str, follows_links: bool = False, skipping: tuple[type[OSError], ...] = ABSENT
) -> Iterator[tuple[str, list[str], list[str]]]:
    """os.walk, which by itself takes a folder that it cannot list for an empty one."""

    def on_error(error: OSError) -> None:
        if not isinstance(error, skipping):
            raise error

    return os.walk(top, onerror=on_error, followlinks=follows_links)


def read_bytes(path: Path | str) -> bytes | None:
    """None where the file is absent."""

    def read() -> bytes:
        descriptor = os.open(path, os.O_RDONLY)  # `open` would ask the system three more times
        try:
            return b"".join(iter(lambda: os.read(descriptor, _PIECE_BYTES), b""))
        except OSError as error:
            error.filename = str(path)
            raise
        finally:
            os.close(descriptor)

    try:
        return retrying(read)
    except ABSENT:
        return None


def decode_text(data: bytes, name: str) -> str:
    """A file that a person typed, without its byte-order mark and with plain line ends."""
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        place = Place(name, data.count(b"\n", 0, error.start) + 1)
        raise Refused("This file is not UTF-8 text.", "Save it again with the encoding UTF-8.", place) from None


def unused_name(path: Path) -> Path:
    """`path`, or if that is taken, the first free one of path.1, path.2 and so on."""
    candidate = path
    numbers = itertools.count(1)
    while os.path.lexists(candidate):
        candidate = path.with_name(f"{path.name}.{next(numbers)}")
    return candidate


def link_chain(path: str) -> Iterator[str]:
    """A path, each link on the way from it, and the real file."""
    yield path
    for _ in range(MOST_LINKS):
        if not is_link(path):
            break
        path = os.path.normpath(os.path.join(real_path(os.path.dirname(path)), os.readlink(path)))
        yield path
    yield real_path(path)


def files_under(top: str) -> list[str]:
    """Each file and folder below a folder, in a fixed order and through links, as far as this user may look."""
    paths: list[str] = []
    entered = set()
    for folder, folders, files in walk(top, follows_links=True, skipping=(*ABSENT, PermissionError)):
        real = real_path(folder)
        if real in entered:  # a link may lead in a circle
            folders.clear()
        else:
            entered.add(real)
            folders.sort()
            paths += (os.path.join(folder, name) for name in sorted(folders + files))
    return paths


def tail(path: Path | str, size: int = 64 * 1024) -> str:
    """The last `size` bytes of a log; empty if there is none, or it cannot be read."""

    def read() -> bytes:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe would never open
        try:
            return os.pread(descriptor, size, max(0, os.fstat(descriptor).st_size - size))
        finally:
            os.close(descriptor)

    try:
        return retrying(read).decode(errors="replace")
    except OSError as error:
        log_ignored(error)
        return ""


class LineFollower:
    """Reads the whole lines that were added to a file since the last look."""

    def __init__(self, path: Path | str, longest_line: int = -1, offset: int = 0) -> None:
        self._path = path
        self._longest_line = longest_line
        self.offset = offset

    def lines(self) -> Iterator[bytes]:
        """Lines past the limit come in pieces."""
        try:
            stream = retrying(lambda: open(self._path, "rb"))  # noqa: SIM115 (it is closed below)
        except FileNotFoundError:
            return
        with stream:
            stream.seek(self.offset)
            while True:
                line = stream.readline(self._longest_line)
                if not line.endswith(b"\n") and len(line) != self._longest_line:
                    return
                self.offset += len(line)
                yield line
