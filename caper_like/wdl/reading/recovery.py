"""Going on after a syntax error, so that one reading finds the others too.

The mistake may be a missing bracket or quote, so the place to go on from is found by the indents of the lines. Where
those leave a doubt, nothing more is reported until the next task, workflow or type.
"""

import re
from collections.abc import Callable

from caper_like.wdl.reading.cursor import ParseError
from caper_like.wdl.reading.expression_parser import ExpressionParser

# These are compiled only once there is an error.
_HEREDOC = r"<<<(?s:.*?)(?:>>>|\Z)"
_DEFINITION = r"""(?:task|workflow|struct|enum)[ \t]+\w+\s*[{\[]|import[ \t]*["']"""
_STATEMENT = r"call\s|env\s|(?:scatter|if)\s*\(|\w+\s*(?:\{|<<<|:)|\w+(?:\[[\w\[\], ?+]*\])?[?+]*[ \t]+\w+\s*?[=#\n]"


class RecoveringParser(ExpressionParser):
    def statements(self, read_one: Callable[[], None]) -> None:
        """A block in braces."""
        opening, depth = self.passed, self.depth
        self.expect("{")
        first = self.at
        while not self.take("}"):
            start = self.at
            try:
                read_one()
                self.take(",")
            except ParseError as failure:
                resumption = self._next_statement(failure, opening, first, start)
                if resumption is None:
                    raise
                self.is_muted |= not _has_balanced_braces(self.text[start:resumption])
                self.depth = depth
                self.move_to(resumption)

    def skip_to_a_definition(self, failure: ParseError, start: int) -> None:
        stops = re.compile(rf"{_HEREDOC}|(\n)[ \t]*+(?={_DEFINITION})")
        lines = (stop.end() for stop in stops.finditer(self.text, max(start, failure.skipped_to)) if stop[1])
        self.depth = 0
        self.move_to(len(self.text) if self.has_given_up else next(lines, len(self.text)))

    @property
    def begins_a_definition(self) -> bool:
        if self.token not in ("task", "workflow", "struct", "enum", "import"):
            return False
        return bool(re.compile(_DEFINITION).match(self.text, self.at))

    def _next_statement(self, failure: ParseError, opening: int, first: int, start: int) -> int | None:
        """Or the block's closing brace. None if the layout does not tell."""
        outer, _ = self._indent_at(opening)
        indent, begins_its_line = self._indent_at(start)
        if self.has_given_up or not begins_its_line or indent <= outer or self._indent_at(first) != (indent, True):
            return None
        stops = re.compile(rf"{_HEREDOC}|\n([ \t]{{0,{indent}}})(?=[^\s#])")
        for stop in stops.finditer(self.text, max(start, failure.skipped_to)):
            if stop[1] is None:
                continue
            failure.skipped_to = stop.start()
            if len(stop[1]) < indent:
                return stop.end() if len(stop[1]) == outer and self.text[stop.end()] == "}" else None
            if re.compile(_STATEMENT).match(self.text, stop.end()):
                return stop.end()
        failure.skipped_to = len(self.text)
        return None

    def _indent_at(self, at: int) -> tuple[int, bool]:
        """Of that line, and whether nothing else comes before `at`."""
        indent = re.compile(r"[ \t]*").match(self.text, self.text.rfind("\n", 0, at) + 1)
        assert indent
        return len(indent[0]), indent.end() == at


def _has_balanced_braces(text: str) -> bool:
    depth = 0
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if depth < 0:
            return False
    return depth == 0
