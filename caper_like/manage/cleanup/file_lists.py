"""The files that an output lists. Without them, the list is of no use."""

import os
from collections.abc import Iterator
from typing import BinaryIO

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import ignoring
from caper_like.base.files import ABSENT, is_file, is_folder, is_link, status_of
from caper_like.base.lazy import lazy_pattern
from caper_like.base.task_paths import CALL_PREFIX, is_of_a_task
from caper_like.reuse import lists
from caper_like.reuse.store import name_of
from caper_like.runs.record import Run

_FIRST_BYTES = 16 * 2**10
_SEARCHED_BYTES = 32 * 2**20
"""A larger file that lists nothing in its first bytes is data, and is read no further."""
_LONGEST_LINE = 2**24
_NAME = lazy_pattern(r"(\./)?[\w/+ -]{1,200}(\.\w+)*\.[A-Za-z]\w*")
"""A line that may be the name of a file beside the list, as `ls` prints it."""


def listed_in(path: str, run: Run) -> list[str]:
    if not is_file(path):
        return []
    with ignoring(*ABSENT, PermissionError):
        if lists.is_written(path):
            return _in_a_written_file(path, run)
        return retrying(lambda: _in_a_tasks_file(path, run))
    return []


def where_it_is(path: str, run: Run) -> str:
    """A list or a link may name a place that the output folder had before this run was made."""
    located = run.locate(path)
    is_one_path = located.startswith("/") and " /" not in located  # and no sentence of a log
    name = name_of(located) if is_one_path else None
    is_gone = name and not is_link(located) and not status_of(located)
    return f"{run.record.out_dir}/{name}" if is_gone else located


def _in_a_written_file(path: str, run: Run) -> list[str]:
    found: list[str] = []

    def note(listed: str) -> str:
        found.append(listed)
        return listed

    lists.with_paths_replaced(path, note, lambda each: where_it_is(each, run))
    return found


def _in_a_tasks_file(path: str, run: Run) -> list[str]:
    with open(path, "rb") as stream:
        start = stream.read(_FIRST_BYTES)
        if b"\0" in start:
            return []
        folder = os.path.dirname(os.path.realpath(path))
        begins_as_a_list = any(any(_in_a_line(line, folder, run)) for line in start.splitlines())
        if not begins_as_a_list and not _may_name_a_tasks_file(stream):
            return []
        stream.seek(0)
        lines = iter(lambda: stream.readline(_LONGEST_LINE), b"")
        return [listed for line in lines for listed in _in_a_line(line, folder, run)]


def _may_name_a_tasks_file(stream: BinaryIO) -> bool:
    """As a report does that has its paths at the end."""
    stream.seek(0)
    return os.fstat(stream.fileno()).st_size <= _SEARCHED_BYTES and os.fsencode(f"/{CALL_PREFIX}") in stream.read()


def _in_a_line(line: bytes, folder: str, run: Run) -> Iterator[str]:
    text = os.fsdecode(line).rstrip("\r\n")
    if text.startswith("/") or is_of_a_task(text):
        paths = (where_it_is(cell, run) for cell in {text, *lists.VALUE.findall(text)} if "\0" not in cell)
        yield from (
            path for path in paths if is_of_a_task(path) and (is_file(path) or is_folder(path) or is_link(path))
        )
    elif _NAME.fullmatch(text) and is_file(f"{folder}/{text}"):
        yield os.path.normpath(f"{folder}/{text}")
