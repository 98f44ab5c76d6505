"""A task's command as bash would get it, with a stand-in for each placeholder, and the way back to the WDL's lines."""

import bisect
import functools
import re
from collections.abc import Callable, Iterator

from caper_like.checks.constants import followed
from caper_like.checks.quoting import CODE, SUBSTITUTED, quoting_of
from caper_like.wdl.reading import text_literals, tree
from caper_like.wdl.reading.analysis import Analysis
from caper_like.wdl.reading.expressions import Expression, Operation, Placeholder, Text
from caper_like.wdl.reading.source import Span
from caper_like.wdl.types import ANY

WORD = "WDL"
"""In capitals, so that as a variable's name it may be one of the environment."""
_STAND_INS = {"Int": "1", "Float": "1", "Boolean": "true"}
_DEEPEST_SAMPLE = 5


class Script:
    def __init__(self, task: tree.TaskDefinition, analysis: Analysis) -> None:
        self.task, self.analysis = task, analysis
        self._written = task.commands[-1].text
        self._parts = text_literals.command(self._written.parts, analysis.source.dialect)
        self.text = self._filled(self._stand_in)

    @functools.cached_property
    def quoting(self) -> str:
        return quoting_of(self.text)

    def is_code(self, at: int) -> bool:
        return self.quoting[at] in (CODE, SUBSTITUTED)

    def is_free(self, placeholder: Placeholder) -> bool:
        """Whether it can stand for any text, or none."""
        found = self.analysis.types.get(placeholder.inner, ANY)
        if placeholder.options or found.optional:
            return True
        return found.kind not in _STAND_INS or self._may_fail(placeholder)

    def other_texts(self) -> Iterator[str]:
        """With what the WDL spells out for its placeholders, for each way that a condition can go, and with nothing."""
        for branch in (True, False):
            yield self._filled(functools.partial(self._sample, branch=branch, depth=0))
        yield self._filled(lambda each: "" if self.is_free(each) else self._stand_in(each))

    @functools.cached_property
    def placeholders(self) -> list[tuple[Placeholder, Span]]:
        """Each with where its stand-in is in `text`."""
        found = []
        for each in self._written.parts:
            if isinstance(each, Placeholder):
                start = self._positions[bisect.bisect_left(self._offsets, each.at)]
                found.append((each, Span(start, start + len(self._stand_in(each)))))
        return found

    def has_placeholder(self, start: int, end: int) -> bool:
        first = bisect.bisect_right(self.placeholders, start, key=lambda each: each[1].end)
        return first < len(self.placeholders) and self.placeholders[first][1].start < end

    def line(self, number: int) -> Span:
        """In `text`. They count from 1."""
        number = min(max(number, 1), len(self._line_starts) - 1)
        return Span(self._line_starts[number - 1], self._line_starts[number] - 1)

    @property
    def line_count(self) -> int:
        return len(self._line_starts) - 1

    def span_in_wdl(self, start: int, end: int) -> Span:
        first, after = (bisect.bisect_left(self._positions, each) for each in (start, end))
        if first == len(self._positions):
            return Span(self._written.end - 1, self._written.end)
        return Span(self._offsets[first], self._offsets[max(after - 1, first)] + 1)

    @functools.cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text)), len(self.text) + 1]

    # Dedenting takes away only blanks, so the other characters of the WDL and of `text` pair off.

    @functools.cached_property
    def _positions(self) -> list[int]:
        return [match.start() for match in re.finditer(r"\S", self.text)]

    @functools.cached_property
    def _offsets(self) -> list[int]:
        source = self.analysis.source
        offsets = list[int]()
        kept = r"(?!\\>>>)\S" if source.dialect.follows_spec else r"\S"
        at = self._written.at + (3 if source.text.startswith("<<<", self._written.at) else 1)
        for part in self._written.parts:
            if isinstance(part, str):
                offsets += (at + match.start() for match in re.finditer(kept, part))
            else:
                offsets += [part.at] * len(self._stand_in(part))
                at = part.end
        return offsets

    def _filled(self, value_of: Callable[[Placeholder], str]) -> str:
        text = "".join(part if isinstance(part, str) else value_of(part) for part in self._parts)
        return text if self.analysis.source.dialect.follows_spec else text_literals.normalized(text)

    def _stand_in(self, placeholder: Placeholder) -> str:
        value = followed(placeholder.inner, self.analysis)
        if isinstance(value, Text) and value.parts == ["$"]:  # the usual way to write ${name} in `command { }`
            return "$"
        kind = self.analysis.types.get(placeholder.inner, ANY).kind
        return WORD if kind == "Boolean" and placeholder.options else _STAND_INS.get(kind, WORD)

    def _may_fail(self, placeholder: Placeholder) -> bool:
        """One that works on an undefined value gives no text."""
        return any(self.analysis.types.get(each, ANY).optional for each in placeholder.inner.walk())

    def _sample(self, expression: Expression, branch: bool, depth: int) -> str:
        if depth > _DEEPEST_SAMPLE:
            return WORD
        sample = functools.partial(self._sample, branch=branch, depth=depth + 1)
        found = self.analysis.types.get(expression, ANY)
        match followed(expression, self.analysis):
            case Placeholder(_, _, options) if "true" in options or "false" in options:
                chosen = options.get(str(branch).lower())
                return sample(chosen) if chosen else ""
            case Placeholder(_, inner, options) as placeholder if not branch and self._may_fail(placeholder):
                is_a_choice = isinstance(inner, Operation) and inner.operator == "if"
                fallback = inner if is_a_choice else options.get("default")
                return sample(fallback) if fallback else ""
            case Placeholder(_, inner):
                return self._sample(inner, branch, depth)
            case Text(_, parts):
                return "".join(part if isinstance(part, str) else sample(part) for part in parts)
            case Operation(_, "if", [_, then, otherwise]):
                return sample(then if branch else otherwise)
            case Operation(_, "+", operands) if found.kind == "String":
                return "".join(map(sample, operands))
        return _STAND_INS.get(found.kind, WORD)


def scripts_of(analysis: Analysis) -> list[Script]:
    return [Script(task, analysis) for task in analysis.document.tasks if task.is_whole and task.commands]
