"""Which files a task's outputs will need, worked out before it runs so that its job uploads nothing else."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from caper_like.base.urls import is_remote
from caper_like.embedded import globbing, named_paths
from caper_like.jobs.remote.record import WORK_DIR
from caper_like.wdl.evaluation.evaluator import EvaluationError, Evaluator
from caper_like.wdl.evaluation.values import BadValue, File, Value
from caper_like.wdl.reading.expressions import Apply, Expression, Member, Name, Operation, StructLiteral
from caper_like.wdl.reading.program import Declaration, WdlTask
from caper_like.wdl.reading.source import Source
from caper_like.wdl.types import PATH_KINDS, Type

_REARRANGING = ("select_first", "select_all", "flatten", "zip", "cross", "transpose", "as_map", "as_pairs", "chunk")
"""Functions whose results hold only what their arguments held."""


class _NotYetKnown(Exception):
    """It depends on what the command does."""


class _FilesToCome:
    def read(self, path: str) -> bytes:
        raise _NotYetKnown

    def total_size(self, paths: Sequence[str]) -> int:
        raise _NotYetKnown

    def write(self, name: str, content: bytes) -> File:
        raise _NotYetKnown

    def glob(self, pattern: str) -> list[File]:
        raise _NotYetKnown

    def stream(self, name: str) -> File:
        return File(f"{WORK_DIR}/{name}")

    def in_work_folder(self, path: str, source: Source) -> str:
        return path if not path or "://" in path else posixpath.join(WORK_DIR, path)

    def in_full(self, path: str, source: Source) -> str:
        return self.in_work_folder(path, source)

    def path_of(self, text: str, wanted: Type, source: Source) -> File | None:
        return named_paths.as_path(text, wanted)

    def is_same(self, one: str, other: str, source: Source) -> bool:
        raise _NotYetKnown


class OutputNames:
    def __init__(self, task: WdlTask, placed: Mapping[str, Value]) -> None:
        """`placed` has the task's declarations, as its command sees them."""
        self.names: set[str] = set()
        self.patterns: set[str] = set()
        """Both are whole paths."""
        self.is_complete = True
        self._known = dict(placed)
        self._only_paths: set[str] = set()
        if any("return_code" in str(each.expression) for each in task.outputs):
            self._known.pop("task", None)
        self._evaluator = Evaluator(task.source, self._value_of, _FilesToCome())
        for output in task.outputs:
            self._add(output)

    def _add(self, output: Declaration) -> None:
        assert output.expression
        for part in output.expression.walk():
            if isinstance(part, Apply) and part.function == "glob":
                self.is_complete &= self._add_a_pattern(part.arguments[0])
            elif isinstance(part, Apply) and part.function.startswith(("read_", "size")):
                self.is_complete &= self._add_paths(part.arguments[0])
        if output.type.holds_paths:
            self.is_complete &= self._add_paths(output.expression)
        self._remember(output, output.expression)

    def _remember(self, output: Declaration, expression: Expression) -> None:
        """For the outputs after it. Whether an optional file is defined, only the command's end shows."""
        is_one_path = output.type.kind in PATH_KINDS and not output.type.optional
        try:
            if output.type.holds_paths and not is_one_path:
                raise _NotYetKnown
            value = self._evaluator.evaluate(expression, output.name, output.type)
            self._known[output.name] = type(value)(whole_path(value)) if is_one_path else value
        except (_NotYetKnown, EvaluationError):
            self._known.pop(output.name, None)
        if _has_only_paths(output.type):
            self._only_paths.add(output.name)

    def _value_of(self, name: str) -> Value:
        if name not in self._known:
            raise _NotYetKnown
        return self._known[name]

    def _add_a_pattern(self, expression: Expression) -> bool:
        try:
            pattern = self._evaluator.evaluate(expression, "a pattern", Type("String"))
            self.patterns.update(map(whole_path, globbing.expanded(pattern)))
        except (_NotYetKnown, EvaluationError, BadValue):
            return False
        return True

    def _add_paths(self, expression: Expression) -> bool:
        """Returns whether every path that it can give is among the names and patterns."""
        try:
            value = self._evaluator.evaluate(expression, "an output")
        except (_NotYetKnown, EvaluationError):
            return self._add_the_parts(expression)
        self.names.update(whole_path(text) for text in _texts_in(value) if text and not is_remote(text))
        return True

    def _add_the_parts(self, expression: Expression) -> bool:
        match expression:
            case Name(_, name):
                return name in self._only_paths
            case Apply(_, function) if function == "glob" or function.startswith("write_"):
                return True
            case Apply(_, function, arguments) if function in _REARRANGING:
                parts = arguments
            case Member(_, owner) | Operation(_, "index", [owner, _]):
                parts = [owner]
            case Operation(_, "if", [_, *parts]) | Operation(_, "array" | "pair" | "map", parts):
                pass
            case StructLiteral(_, declared, values):
                members = declared.members
                parts = [value for name, value in values.items() if name not in members or members[name].holds_paths]
            case _:
                return False
        return all([self._add_paths(part) for part in parts])  # noqa: C419 (each part must be added)


def whole_path(path: str) -> str:
    """As the command sees it."""
    return path if is_remote(path) else posixpath.normpath(posixpath.join(WORK_DIR, path))


def _has_only_paths(declared: Type) -> bool:
    parts = [*declared.parameters, *declared.members.values()]
    return all(map(_has_only_paths, parts)) if parts else declared.kind in PATH_KINDS


def _texts_in(value: Value) -> Iterator[str]:
    if isinstance(value, str) and "\0" not in value:
        yield value
    elif isinstance(value, list | tuple | dict):
        items = value.items() if isinstance(value, dict) else value
        for item in items:
            yield from _texts_in(item)
