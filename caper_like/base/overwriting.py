"""Where the user chooses a file's name, launcher replaces only an earlier file of the same kind."""

import mmap
import os
import re
import stat
from pathlib import Path

from msgspec import Struct

from caper_like.base.errors import Place, Refused
from caper_like.base.files import ABSENT
from caper_like.base.lazy import lazy_pattern


class FileKind(Struct, frozen=True):
    name: str
    mark: re.Pattern[bytes]
    """Matches at the start of such a file, whichever release wrote it."""


REPORT = FileKind("a report", lazy_pattern("<!doctype html>.{0,2000}? · launcher</title>".encode(), re.DOTALL))
EXPORT = FileKind("a zip of logs", lazy_pattern(rb"PK\x03\x04.{26}diagnosis\.json", re.DOTALL))
METADATA = FileKind("a run's metadata", lazy_pattern(rb'\s*\{(?=.*?"workflowName"\s*:)(?=.*?"calls"\s*:)', re.DOTALL))
JUNIT = FileKind("a report of tests", lazy_pattern(rb'<\?xml[^>]*>\s*<testsuites name="launcher"'))


def require_replaceable(path: Path, kind: FileKind, flag: str) -> None:
    if not _is_replaceable(path, kind):
        message = f"{path} exists, and is not {kind.name} that launcher wrote. It is left as it is."
        raise Refused(message, "Give another name, or move that file away first.", Place(flag))


def _is_replaceable(path: Path, kind: FileKind) -> bool:
    """An empty file, as `mktemp` makes one, has nothing to lose."""
    try:
        status = os.stat(path)
    except ABSENT:
        return not os.path.islink(path)
    if not stat.S_ISREG(status.st_mode):
        return False
    if not status.st_size:
        return True
    with open(path, "rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return kind.mark.match(content) is not None
