"""Telling whether a finished task's outputs are as it left them, and will stay."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec import Struct

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.digests import stamp_of_tree
from caper_like.base.files import ABSENT, is_link, walk
from caper_like.base.heartbeat import last_beat, lives
from caper_like.base.lazy import lazy_pattern
from caper_like.base.task_paths import CROMWELLS_JOB_CONTROL, workflow_folder_of

_ALWAYS_READ = 64 * 2**10
_READ_FOR_A_TASK = 16 * 2**20
"""Of its smallest outputs. They can then be touched or copied without harm, as an index often is."""
_FOLDER = -1
_CLOCK_SLACK = 10**9
"""A shared disk may be told of a write a little after the next file is made."""
_BY_THE_ENGINE = lazy_pattern(rf"rc|{CROMWELLS_JOB_CONTROL.pattern}|write_\w+\.tmp")
"""What Cromwell puts in a work folder after the task's end, as it looks for the job or works out the outputs."""
CLEANING = ".cleaning"
_LONGEST_CLEANING = 3600
"""Seconds after which the mark is taken to be that of a cleanup that was killed."""


class Stamp(Struct, array_like=True):
    size: int
    modified: int
    content: str = ""

    @property
    def is_of_a_folder(self) -> bool:
        return self.size == _FOLDER


def stamp_of_a_folder(content: str) -> Stamp:
    return Stamp(_FOLDER, 0, content)


def stamps_of(paths: Iterable[str]) -> dict[str, Stamp]:
    stamps = {str(path): _without_reading(path) for path in paths}
    left = _READ_FOR_A_TASK
    for path, stamp in sorted(stamps.items(), key=lambda item: item[1].size):
        if stamp.is_of_a_folder:
            continue
        left -= stamp.size
        if left >= 0:
            stamp.content = _content_of(path)
    return stamps


def is_unchanged(path: str, then: Stamp) -> bool:
    with expecting(*ABSENT):
        now = _without_reading(path)
        if now.size != then.size or now.size == _FOLDER:
            return now == then
        has_its_time = now.modified in (then.modified, then.modified // 10**9 * 10**9)  # tar keeps only seconds
        if then.content and (now.size <= _ALWAYS_READ or not has_its_time):
            return _content_of(path) == then.content
        return has_its_time
    return False


def is_no_newer(path: str, record: str) -> bool:
    """For an output without a stamp: whether it was last written before a record of its task's end."""
    return os.stat(path).st_mtime_ns <= os.stat(record).st_mtime_ns


def _without_reading(path: str) -> Stamp:
    status = retrying(lambda: os.stat(path))
    if stat.S_ISDIR(status.st_mode):
        return stamp_of_a_folder(stamp_of_tree(path))
    return Stamp(status.st_size, status.st_mtime_ns)


def _content_of(path: str) -> str:
    """A pipe or a device has no size, and is not opened."""
    with ignoring(PermissionError):
        if os.path.getsize(path):
            with open(path, "rb", buffering=0) as stream:
                return hashlib.sha256(stream.read()).hexdigest()[:24]
    return ""


@contextmanager
def withheld_from_reuse(workflow_folders: Iterable[str]) -> Iterator[None]:
    """For deleting in them. A run makes its links and then looks for this mark, so either it or the deleter sees the other."""
    with ExitStack() as stack:
        for mark in (Path(folder, CLEANING) for folder in workflow_folders):
            with ignoring(OSError):  # a disk that is too full for an empty file must still be cleaned
                mark.touch()
                stack.callback(mark.unlink, missing_ok=True)
        yield


def is_withheld(call_folder: str) -> bool:
    workflow = workflow_folder_of(call_folder)
    return bool(workflow and lives(None, last_beat(Path(workflow, CLEANING)), _LONGEST_CLEANING))


def edited_after(record: str, work_dir: str) -> str | None:
    """A file that was written after the record of its task's end. A time that the task set ahead does not count."""
    ended = os.stat(record).st_mtime_ns + _CLOCK_SLACK
    for path in (f"{folder}/{name}" for folder, _, names in walk(work_dir, skipping=(OSError,)) for name in names):
        if _BY_THE_ENGINE.fullmatch(path, len(work_dir) + 1) or is_link(path):
            continue
        status = os.stat(path)
        if ended < status.st_mtime_ns <= status.st_ctime_ns:
            return path
    return None
