"""The values of an inputs, options or labels file, each with its line, whichever format they were typed in."""

import bisect
import re
from array import array
from typing import Any

from msgspec import Struct

from caper_like.base.errors import Place, Problem, Refused

LARGEST = 64 * 2**20
DEEPEST = 64
MOST_PROBLEMS = 1000
"""More mistakes in one file are not kept."""

KeyPath = tuple[str | int, ...]

_ALREADY_TYPED = (int, float, str, bool)
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d"


class Untyped(str):
    """Text typed without quotes, in YAML or on the command line. The type that it is wanted as decides its value."""

    __slots__ = ()

    def guess(self) -> Any:
        if self.lower() in ("true", "false"):
            return self.lower() == "true"
        import pyjson5

        is_a_number = re.fullmatch(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?", self)
        return pyjson5.decode(self) if is_a_number else str(self)


class InputDocument(Struct, frozen=True):
    name: str
    values: dict[str, Any]
    lines: dict[KeyPath, int]
    """Of each key."""
    item_lines: dict[KeyPath, "tuple[array[int], array[int]]"]
    """For each list, the indexes and the lines of the items that are the first on their line."""
    problems: list[Problem]
    """Mistakes that still leave the values readable."""

    @classmethod
    def named(cls, name: str) -> "InputDocument":
        return cls(name, {}, {}, {}, [])

    def note_item(self, in_list: KeyPath, index: int, line: int) -> None:
        if in_list not in self.item_lines:
            self.item_lines[in_list] = array("I"), array("I")
        indexes, lines = self.item_lines[in_list]
        if not lines or lines[-1] != line:
            indexes.append(index)
            lines.append(line)

    def place(self, path: KeyPath = ()) -> Place:
        for depth in reversed(range(len(path))):
            above, step = path[:depth], path[depth]
            if isinstance(step, int) and above in self.item_lines:
                indexes, lines = self.item_lines[above]
                return Place(self.name, lines[bisect.bisect(indexes, step) - 1])
            line = self.lines.get((*above, step))
            if line:
                return Place(self.name, line)
        return Place(self.name)


def with_guessed_types(value: Any) -> Any:
    """`value` with each Untyped replaced by its most likely meaning."""
    if isinstance(value, dict):
        return {key: with_guessed_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return [item if type(item) in _ALREADY_TYPED else with_guessed_types(item) for item in value]
    return value.guess() if isinstance(value, Untyped) else value


def too_deep(place: Place) -> Refused:
    return Refused(f"Values are nested more than {DEEPEST} deep.", "Flatten them.", place)


def note_key(document: InputDocument, path: KeyPath, line: int) -> None:
    if path in document.lines and not str(path[-1]).startswith("#") and len(document.problems) < MOST_PROBLEMS:
        message = f"{path[-1]} is given twice, here and on line {document.lines[path]}."
        document.problems.append(Problem(message, "Keep one of the two.", Place(document.name, line)))
    document.lines[path] = line


def curly_quotes(place: Place, excerpt: str = "") -> Refused:
    advice = 'Replace them with plain quotes ("). Word processors and e-mail put them in.'
    return Refused("There are curly quotes here.", advice, place, excerpt)


def has_curly_quotes(token: str) -> bool:
    return token[0] in _CURLY_QUOTES or token[-1] in _CURLY_QUOTES
