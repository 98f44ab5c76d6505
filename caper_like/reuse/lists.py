"""Files from `write_lines` and the like, which often list other files."""

import os
import re
from collections.abc import Callable

from caper_like.base.files import is_file, is_folder, read_bytes

WRITTEN = re.compile(r"write_[a-z]+_[0-9a-f]{32}\.tmp")
"""Both engines name such a file by the MD5 of its content."""
_CELL = re.compile(r"(?<![^\t\n\" =,:'])/[^\t\n\"\0]+")
"""From a path's start to the end of its line, its cell of a table, or its JSON string."""
_WORD = re.compile(r"(?<![^ =,:'])/[^ ,']+")


def is_written(path: str) -> bool:
    return bool(WRITTEN.fullmatch(os.path.basename(path)))


def paths_in(written: str) -> list[str]:
    found: list[str] = []

    def note(path: str) -> str:
        found.append(path)
        return path

    with_paths_replaced(written, note, str)
    return found


def with_paths_replaced(written: str, identify: Callable[[str], str], locate: Callable[[str], str]) -> str | None:
    """Its text, with what `identify` says in place of each file's path. None if it lists no file."""

    def of_word(word: re.Match[str]) -> str:
        return identify(path) if _is_data(path := locate(word[0])) else word[0]

    def of_cell(cell: re.Match[str]) -> str:
        """A path may hold spaces, or stand among other words, as in `-I a.bam -I b.bam`."""
        return identify(path) if _is_data(path := locate(cell[0])) else _WORD.sub(of_word, cell[0])

    text = _text_of(written)
    return None if (changed := _CELL.sub(of_cell, text)) == text else changed


def _text_of(written: str) -> str:
    return os.fsdecode(read_bytes(written) or b"")


def _is_data(path: str) -> bool:
    """A String may name a folder such as /tmp, so a folder counts only if a task has made it."""
    return is_file(path) or ("/call-" in path and is_folder(path))
