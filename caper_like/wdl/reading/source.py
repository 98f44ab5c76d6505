"""The text of a WDL file, places in it, and what is said about them."""

import bisect
import functools
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import Struct

from caper_like.base.errors import Place, Problem, numbered_line
from caper_like.base.urls import redact
from caper_like.wdl.dialects import Dialect

Severity = Literal["error", "warning"]
CORRECT_IT = "Correct the WDL."


class Span(NamedTuple):
    """Offsets into a file's text."""

    start: int
    end: int


class Edit(NamedTuple):
    span: Span
    text: str


class Diagnostic(Struct, frozen=True):
    rule: str
    severity: Severity
    span: Span
    message: str
    advice: str
    fix: tuple[Edit, ...] = ()


class Source:
    def __init__(self, name: str, origin: str, text: str, dialect: Dialect, folder: str | None = None) -> None:
        """`folder` is for a file whose origin is no path, but which has a folder all the same."""
        self.name, self.origin, self.text, self.dialect, self.folder = name, origin, text, dialect, folder

    @functools.cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def position(self, at: int) -> tuple[int, int]:
        line = bisect.bisect_right(self._line_starts, at)
        return line, at - self._line_starts[line - 1] + 1

    def line_at(self, at: int) -> Place:
        return Place(self.origin, self.position(at)[0])

    def place(self, at: int) -> Place:
        return Place(self.origin, *self.position(at))

    def problem(self, at: int, message: str, advice: str = CORRECT_IT) -> Problem:
        line, column = self.position(at)
        end = self._line_starts[line] - 1 if line < len(self._line_starts) else None
        excerpt = numbered_line(self.text[self._line_starts[line - 1] : end], line, column)
        return Problem(message, advice, self.place(at), redact(excerpt))  # an import's URL may be signed

    def problem_of(self, diagnostic: Diagnostic) -> Problem:
        return self.problem(diagnostic.span.start, diagnostic.message, diagnostic.advice)


def rewrite(text: str, edits: Iterable[Edit]) -> str:
    pieces = []
    position = 0
    for span, replacement in sorted(edits):
        pieces += [text[position : span.start], replacement]
        position = span.end
    return "".join([*pieces, text[position:]])
