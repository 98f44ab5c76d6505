"""Files that list other files: those from `write_lines` and the like, and the lists and tables among the inputs."""

import functools
import os
import re
from collections.abc import Callable, Container, Sequence

from msgspec import Struct

from caper_like.base.debug_log import expecting
from caper_like.base.files import ABSENT, is_file, is_folder, read_bytes, status_of
from caper_like.base.lazy import lazy_pattern
from caper_like.base.task_paths import is_of_a_task

WRITTEN = lazy_pattern(r"write_[a-z]+_[0-9a-f]{32}\.tmp")
"""Both engines name such a file by the MD5 of its content."""
_CELL = lazy_pattern(r"(?<![^\t\n\" =,:'])/[^\t\n\"\0]+")
"""From a path's start to the end of its line, its cell of a table, or its JSON string."""
VALUE = lazy_pattern(r'(?<![^\t\n",;])/[^\t\n",;\0]+')
"""A path that is a whole line, a cell of a table or a JSON string. One in a log's sentence lists nothing."""
_WORD = lazy_pattern(r"(?<![^ =,:'])/[^ ,']+")
_NO_LIST = lazy_pattern(
    r".*\.(gz|bz2|xz|zst|zip|tar|[bs]am|cram|bai|crai|[bv]cf|tbi|f(ast)?[aq]|fna|fai|dict|g[tf]f3?|log|err|html?|pdf)"
    r"|stderr",
    re.IGNORECASE,
)
"""Data and logs. Their headers name the files that they were made from, which no later task reads."""
_PACKED_TABLE = lazy_pattern(r".*\.(txt|[tc]sv|list|fofn)\.gz", re.IGNORECASE)
_SETTINGS = lazy_pattern(r".*\.(ya?ml|toml|ini|cfg|conf|config)", re.IGNORECASE)
_LOG = lazy_pattern(r".*\.(log|err)", re.IGNORECASE)
_LARGE_TABLE, _START_OF_A_TABLE = 32 * 2**20, 2**16
_IN_A_TABLE = lazy_pattern(r"(?:(?<![^\t\n\" =,;:'\[])|(?<=file://))/(?!/)[^\t\n\",;'\]\0]+")
_START_OF_A_PATH = lazy_pattern(rb"/(?<![\w.]/)")
_COMMENT = lazy_pattern(r"^[#@].*", re.MULTILINE)


def is_written(path: str) -> bool:
    return bool(WRITTEN.fullmatch(os.path.basename(path)))


def paths_in(written: str) -> list[str]:
    found: list[str] = []

    def note(path: str) -> str:
        found.append(path)
        return path

    with_paths_replaced(written, note, str)
    return found


def with_paths_replaced(
    written: str, identify: Callable[[str], str], locate: Callable[[str], str], known: Container[str] = ()
) -> str | None:
    """Its text, with what `identify` says in place of each file's path. None if it lists no file.

    A path among `known` is a file, even if it has been deleted.
    """

    def is_listed(path: str) -> bool:
        return path in known or _is_data(path)

    def of_word(word: re.Match[str]) -> str:
        path = locate(word[0])
        return identify(path) if is_listed(path) else word[0]

    def of_cell(cell: re.Match[str]) -> str:
        """A path may hold spaces, or stand among other words, as in `-I a.bam -I b.bam`."""
        path = locate(cell[0])
        return identify(path) if is_listed(path) else _WORD.sub(of_word, cell[0])

    text = _text_of(written)
    changed = _CELL.sub(of_cell, text)
    return None if changed == text else changed


def is_a_log(path: str) -> bool:
    return bool(_LOG.fullmatch(path))


def _is_a_file_but_no_log(path: str) -> bool:
    return not is_a_log(path) and is_file(path)


def paths_in_a_table(path: str) -> tuple[str, ...]:
    """The files that any text file lists by their full paths, in a cell of their own or among words."""
    return _table_at(path, _is_a_file_but_no_log).files


def paths_in_a_list(path: str) -> Sequence[str]:
    """Only of a file that is there to list others. A report may name a few."""
    if is_written(path):
        return paths_in(path)
    table = _table_at(path, _is_a_file_but_no_log)
    return table.files if table.is_a_list else ()


def paths_handed_on_by(path: str, is_meant: Callable[[str], bool]) -> Sequence[str]:
    """Those in a list, or in a table or JSON that has one as a value. A sentence of a report hands nothing on."""
    table = _table_at(path, is_meant)
    return table.files if table.is_a_list or table.has_one_as_a_value else ()


class _Table(Struct, frozen=True):
    files: tuple[str, ...] = ()
    lines: int = 0
    has_one_as_a_value: bool = False

    @property
    def is_a_list(self) -> bool:
        """It has a file on at least every other line."""
        return bool(self.files) and 2 * len(self.files) >= self.lines


def _table_at(path: str, is_listed: Callable[[str], bool]) -> _Table:
    status = status_of(path)
    name = os.path.basename(path)
    is_data = _NO_LIST.fullmatch(name) and not _PACKED_TABLE.fullmatch(name)
    if not status or not status.st_size or is_data:
        return _Table()
    return _read_table(path, status.st_ctime_ns, status.st_size, is_listed)


@functools.lru_cache(maxsize=4096)
def _read_table(path: str, changed: int, size: int, is_listed: Callable[[str], bool]) -> _Table:
    """Most large text files list nothing. So a task's or a huge one is read on only if its start lists a file."""
    import gzip
    import zlib

    opener = gzip.open if _PACKED_TABLE.fullmatch(path) else open
    unreadable = (*ABSENT, PermissionError, IsADirectoryError, gzip.BadGzipFile, EOFError, zlib.error)
    with expecting(*unreadable), opener(path, "rb") as stream:
        part = stream.read(_START_OF_A_TABLE)
        if b"\0" in part or ((size > _LARGE_TABLE or is_of_a_task(path)) and not files_in(part, is_listed)):
            return _Table()
        part += stream.read(_LARGE_TABLE) + stream.readline(_START_OF_A_TABLE)
        files: dict[str, None] = {}
        lines = 0
        has_one_as_a_value = bool(_SETTINGS.fullmatch(path))
        while part:
            files |= dict.fromkeys(files_in(part, is_listed))
            if not files:
                break
            lines += sum(1 for line in part.splitlines() if line.strip())
            values = (value[0].rstrip() for value in VALUE.finditer(os.fsdecode(part)))
            has_one_as_a_value = has_one_as_a_value or any(map(files.__contains__, values))
            part = stream.read(_LARGE_TABLE) + stream.readline(_START_OF_A_TABLE)
        return _Table(tuple(files), lines, has_one_as_a_value)
    return _Table()


def files_in(table: bytes, is_listed: Callable[[str], bool]) -> tuple[str, ...]:
    if not _START_OF_A_PATH.search(table):
        return ()
    text = _COMMENT.sub("", table.decode("utf-8-sig", errors="replace").replace("\r", "\n"))
    found: dict[str, None] = {}
    for cell in dict.fromkeys(map(str.strip, _IN_A_TABLE.findall(text))):
        files = [cell] if is_listed(cell) else filter(is_listed, _WORD.findall(cell))
        found |= dict.fromkeys(files)
    return tuple(found)


def _text_of(written: str) -> str:
    return os.fsdecode(read_bytes(written) or b"")


def _is_data(path: str) -> bool:
    """A String may name a folder such as /tmp, so a folder counts only if a task has made it."""
    return is_file(path) or (is_of_a_task(path) and is_folder(path))
