"""What every kind of storage offers, and how it fails."""

import io
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, BinaryIO

from msgspec import Struct

from caper_like.base.debug_log import ignoring
from caper_like.base.quantities import format_duration

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

CHUNK = 2**20
PART = 8 * CHUNK
ORIGIN = "launcher-origin"
_ABSENT = (404, 410)


class ObjectVersion(Struct, frozen=True, omit_defaults=True):
    """What a store says about a file without sending it."""

    size: int | None = None
    tag: str = ""
    """Changes whenever the content does. Empty if the store offers nothing of the kind."""
    checksums: dict[str, str] = {}
    """Hexadecimal digests by algorithm."""
    is_gzipped: bool = False
    """The store marks it as packed only for storage or transport. Size and checksums are those of the packed bytes."""
    date: str = ""
    """Only beside a weak ETag, which does not promise the same bytes and so cannot resume a download."""
    is_checksum_guessed: bool = False
    """It only looks like one, so other content that arrives twice alike is believed."""
    is_archived: bool = False
    """It cannot be read until its owner restores it."""
    origin: str = ""
    """What was given to `write`: it tells which version of which file this is a copy of."""

    def matches(self, other: "ObjectVersion") -> bool:
        return bool(self.tag) and (self.tag, self.size, self.is_gzipped) == (other.tag, other.size, other.is_gzipped)


class Body(Struct):
    version: ObjectVersion
    offset: int
    """Where `chunks` starts: a store may ignore a request to resume."""
    chunks: Iterator[bytes]


class ChunkStream(io.RawIOBase):
    """Chunks, as the file that a library wants."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")
        self._position = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer)
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(target), len(self._rest))
        target[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        self._position += size
        return size


class StorageError(Exception):
    def __init__(
        self,
        reason: str,
        advice: str = "",
        *,
        transient: bool = False,
        status: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(reason)
        self.advice = advice or "Check the address and this machine's network, then run the command again."
        self.transient, self.status, self.retry_after = transient, status, retry_after

    @property
    def is_absent(self) -> bool:
        return self.status in _ABSENT

    @property
    def is_busy(self) -> bool:
        """The server works, and wants to be asked later."""
        return self.status == 429 or self.retry_after is not None


class Stopped(Exception):
    """The command is ending, so this transfer does too."""


def archived() -> StorageError:
    advice = (
        "Restore it with `aws s3api restore-object`, or ask its owner to. "
        "That can take hours. Then run the command again."
    )
    return StorageError("it is archived (as in Glacier), and no restored copy is ready", advice)


def error_for_status(status: int, sign_in: str, retry_after: str = "") -> StorageError:
    """All remote kinds of storage answer with HTTP's codes. `sign_in` says how to give this kind credentials."""
    if status in _ABSENT:
        return StorageError(f"it does not exist ({status})", "Check the address.", status=status)
    if status in (401, 403):
        return StorageError(f"access is denied ({status})", sign_in, status=status)
    seconds = _seconds_until(retry_after)
    if status == 429 or (status == 503 and seconds is not None):
        wish = f", and asks for a pause of {format_duration(seconds)}" if seconds else ""
        advice = "Run the command again later, perhaps with a lower max-concurrent-downloads. What has arrived is kept."
        reason = f"the server is busy ({status}){wish}"
        return StorageError(reason, advice, transient=True, status=status, retry_after=seconds)
    transient = status >= 500 or status in (408, 412, 416)
    return StorageError(f"the server answered {status}", transient=transient, status=status)


def _seconds_until(retry_after: str) -> float | None:
    """The header holds a number of seconds, or a date."""
    from email.utils import mktime_tz, parsedate_tz

    with ignoring(ValueError, OverflowError):
        if retry_after.strip().isdecimal():
            return float(int(retry_after))
        date = parsedate_tz(retry_after)
        if date:
            return max(mktime_tz(date) - time.time(), 0)
    return None


class Storage(ABC):
    """Every failure is a StorageError whose text holds no credentials, or on a disk an OSError."""

    address = ("", "")
    """The endpoint and the region that another client needs in order to reach it, where they are not the usual ones."""

    @abstractmethod
    def stat(self, url: str) -> ObjectVersion:
        """Raises if there is no such file."""

    @abstractmethod
    def list(self, folder: str) -> dict[str, ObjectVersion]:
        """Every file at any depth, by its location. Only `size` and `tag` are sure to be filled in."""

    @abstractmethod
    def open(self, url: str, offset: int, version: ObjectVersion) -> AbstractContextManager[Body]:
        """The content from `offset`, if the file is still `version`; else all of it, or a transient error."""

    @abstractmethod
    def write(
        self, url: str, content: BinaryIO, size: int | None = None, origin: str = "", if_absent: bool = False
    ) -> bool:
        """In parts, checked, and under its name only when whole. False if `if_absent` met a file there."""

    @abstractmethod
    def copy(self, source: str, target: str) -> None:
        """Within this storage, so the content does not pass through this machine."""

    @abstractmethod
    def delete(self, urls: Sequence[str]) -> None:
        """One that is already gone is no error."""

    def find(self, url: str) -> ObjectVersion | None:
        """None only if the storage says that there is no such file."""
        try:
            return self.stat(url)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except StorageError as error:
            if error.is_absent:
                return None
            raise


def bucket_and_key(url: str) -> tuple[str, str]:
    bucket, _, key = url.partition("://")[2].partition("/")
    if not bucket or not key:
        raise StorageError("it names no file in a bucket", "Write it as SCHEME://BUCKET/PATH.")
    return bucket, key


def bucket_and_prefix(folder: str) -> tuple[str, str]:
    """The prefix ends in a slash, unless the folder is a whole bucket."""
    bucket, _, key = folder.partition("://")[2].partition("/")
    return bucket, f"{key.rstrip('/')}/".lstrip("/")
