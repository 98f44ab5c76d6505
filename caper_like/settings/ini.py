"""Caper's INI, as people keep it. configparser would lose the line numbers and insist on a section."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from caper_like.base.errors import Place, Problem
from caper_like.base.lazy import lazy_pattern

_ASSIGNMENT = lazy_pattern(r"(?:--)?([A-Za-z][\w.-]*)\s*[=:](.*)")
_SECTION = lazy_pattern(r"\[([^\]]*)\]\s*([#;].*)?")
_QUOTED = lazy_pattern(r"""(?:"([^"]*)"|'([^']*)')\s*(?:[#;].*)?""")
_UP_TO_COMMENT = lazy_pattern(r"""(?:"[^"]*"|'[^']*'|(?<=\S)#|[^#])*""")


class IniEntry(NamedTuple):
    key: str
    text: str
    place: Place


class IniHeader(Struct, frozen=True):
    text: str
    place: Place


def parse(text: str, name: str) -> Iterator[IniEntry | IniHeader | Problem]:
    """Keys come out in lower case with hyphens."""
    for number, line in _logical_lines(text):
        place = Place(name, number)
        assignment = _ASSIGNMENT.fullmatch(line)
        section = _SECTION.fullmatch(line)
        if assignment:
            yield IniEntry(assignment[1].lower().replace("_", "-"), _value(assignment[2]), place)
        elif section:
            yield IniHeader(section[1].strip(), place)
        else:
            # The line is not shown: it could be a password.
            yield Problem("This line is not a setting.", "Write it as key=value, or start it with #.", place)


def _logical_lines(text: str) -> list[tuple[int, str]]:
    lines: list[tuple[int, str]] = []
    for number, raw in enumerate(text.split("\n"), start=1):
        line = raw.strip()
        if not line or line[0] in "#;":
            continue
        continues = raw[0].isspace() and (line[0] == "-" or not (_ASSIGNMENT.match(line) or _SECTION.fullmatch(line)))
        if continues and lines and _ASSIGNMENT.match(lines[-1][1]):
            lines[-1] = (lines[-1][0], f"{_uncommented(lines[-1][1])} {line}")
        else:
            lines.append((number, line))
    return lines


def _value(text: str) -> str:
    quoted = _QUOTED.fullmatch(text.strip())
    if quoted:
        return quoted[1] or quoted[2] or ""
    return _uncommented(f"={text}")[1:].strip()  # a # straight after the = is part of the value


def _uncommented(text: str) -> str:
    match = _UP_TO_COMMENT.match(text)
    return match[0].rstrip() if match else text
