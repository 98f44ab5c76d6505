"""The version of a file, by which an edit is told from a `chmod`, and found even if it kept the size and the time."""

import functools
import glob
import hashlib
import itertools
import os
import stat
from typing import TYPE_CHECKING

from msgspec import Struct

from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.files import ABSENT, status_of, walk
from caper_like.base.lazy import lazy_pattern
from caper_like.reuse.folder_listing import Listing, listing_of

if TYPE_CHECKING:
    from caper_like.reuse.folder_stamp import FolderStamp

READ_WHOLE = 128 * 2**20
"""Of a larger file, only samples are read."""
_SAMPLES, _SAMPLE_BYTES = 16, 2**14
_MOST_MEMBERS, _MOST_NAMES = 200, 2000
_NAMES, _ALL = "names", "all"
_NO_DATA = lazy_pattern(r"/\.[^/]*$|\.log$|/__pycache__/")


class Version(Struct, array_like=True, frozen=True, omit_defaults=True):
    stamp: str
    """Cheap to get. It changes with the content, but also with the permissions."""
    outline: str = ""
    """Of the size, the time of the last edit, and samples of the content."""
    content: str = ""
    """Of all of it, where that was read."""
    is_only_read: bool = False
    """Whether the task is known not to write it."""

    def is_same_as(self, other: "Version") -> bool:
        if self.stamp == other.stamp:
            return True
        if self.content and other.content:
            return self.content == other.content
        return bool(self.outline) and self.outline == other.outline


ABSENCE = Version("absent")


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def size_of(path: str) -> int:
    status = status_of(path)
    if status and stat.S_ISDIR(status.st_mode):
        return listing_of(path).size
    return status.st_size if status else 0


def of_path(path: str, reads_whole: bool = True, known: Version | None = None) -> Version:
    """Of a file, or a folder with all that it holds. Nothing is read if its stamp is that of `known`."""
    status = status_of(path)
    if not status:
        return ABSENCE
    if stat.S_ISDIR(status.st_mode):
        listing = listing_of(path)
        return known if known and known.stamp == listing.stamp else _of_folder(listing, reads_whole)
    if not stat.S_ISREG(status.st_mode):
        return Version("special")
    if known and known.stamp == stamp_of(status):
        return known
    return _of_file(path, stamp_of(status), reads_whole and status.st_size <= READ_WHOLE)


@functools.lru_cache(maxsize=20_000)
def _of_file(path: str, stamp: str, reads_whole: bool) -> Version:
    size, modified, *_ = stamp.split()
    content = ""
    if reads_whole:
        with ignoring(*ABSENT, PermissionError), open(path, "rb", buffering=0) as stream:
            content = hashlib.file_digest(stream, "sha256").hexdigest()[:20]
    return Version(stamp, digest(modified, samples_of(path, int(size)), length=16), content)


def samples_of(path: str, size: int) -> str:
    """A digest of pieces from all over a file. One that this user cannot read, a task cannot read either."""
    samples = hashlib.sha256(str(size).encode())
    last = max(size - _SAMPLE_BYTES, 0)
    with ignoring(*ABSENT, PermissionError):
        if size:  # a pipe has none, and is not opened
            with open(path, "rb", buffering=0) as stream:
                for offset in sorted({last * number // (_SAMPLES - 1) for number in range(_SAMPLES)}):
                    samples.update(os.pread(stream.fileno(), _SAMPLE_BYTES, offset))
    return samples.hexdigest()[:24]


@functools.lru_cache(maxsize=64)
def _of_folder(listing: Listing, reads_whole: bool) -> Version:
    files = listing.files.items()
    outline = digest(*(f"{path} {status.st_size} {status.st_mtime_ns}" for path, status in files), length=16)
    content = ""
    if reads_whole and listing.size <= READ_WHOLE:
        parts = (f"{path} {_of_file(path, stamp_of(status), True).content}" for path, status in files)
        content = digest(*parts, length=20)
    return Version(listing.stamp, outline, content)


def of_pattern(pattern: str) -> Version:
    """Of the files that a shell's pattern matches."""
    statuses = {path: status_of(path) for path in sorted(glob.iglob(pattern))}
    files = [
        f"{path} {status.st_size} {status.st_mtime_ns}"
        for path, status in statuses.items()
        if status and stat.S_ISREG(status.st_mode)
    ]
    return Version(digest(*files, length=16)) if files else ABSENCE


def of_members(folder: str, is_read: bool) -> Version:
    """Of a folder that a command only names. Its outline has a short word for each of its first files, and for the names.

    Where a program reads it and it has more, one more word stands for them all.
    """
    status = status_of(folder)
    if not status:
        return ABSENCE
    paths = _paths_in(folder)
    members = [
        f"{digest(path, length=8)}:{digest(each.st_size, each.st_mtime_ns, length=6)}"
        for path, each in _first_files_among(paths).items()
    ]
    names = [path for path in paths if not _NO_DATA.search(path)]
    members.append(f"{_NAMES}:{digest(*names, length=8)}")
    if is_read and len(paths) >= _MOST_MEMBERS:
        members.append(f"{_ALL}:{_whole_stamp_of(folder).digest}")
    return Version(digest(status.st_mtime_ns, *members), " ".join(members))


def last_change_in(folder: str, is_read: bool) -> float:
    """Of the files that `of_members` looks at."""
    paths = _paths_in(folder)
    changes = [status.st_ctime for status in _first_files_among(paths).values()]
    if is_read and len(paths) >= _MOST_MEMBERS:
        changes.append(_whole_stamp_of(folder).last_change)
    return max(changes, default=0.0)


def _whole_stamp_of(folder: str) -> "FolderStamp":
    from caper_like.reuse.folder_stamp import stamp_of_folder

    return stamp_of_folder(folder)


def _paths_in(folder: str) -> list[str]:
    """Not all, since it may be as large as a whole disk. Those of folders end in a slash."""
    paths: list[str] = []
    for parent, folders, names in itertools.islice(walk(folder, skipping=(*ABSENT, PermissionError)), _MOST_MEMBERS):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths += (f"{parent}/{name}" for name in sorted(names))
        paths += (f"{parent}/{name}/" for name in folders)
        if len(paths) > _MOST_NAMES:
            break
    return paths


def _first_files_among(paths: list[str]) -> dict[str, os.stat_result]:
    files = (path for path in paths if not path.endswith("/"))
    statuses = {path: status_of(path) for path in itertools.islice(files, _MOST_MEMBERS)}
    return {path: status for path, status in statuses.items() if status}


def has_other_members(then: Version, now: Version) -> bool:
    """Files that come and go count only in a folder that is read. One for results would never be the same."""
    before, after = (dict(member.split(":") for member in each.outline.split()) for each in (then, now))
    if not then.is_only_read:
        before.pop(_NAMES, None)
    return any(after.get(name, stamp) != stamp for name, stamp in before.items())
