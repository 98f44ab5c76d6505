"""The files and folders that a WDL names, as far as they follow from its inputs.

With these, `planning/path_checks.py` refuses a wrong path before the run.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from caper_like.wdl.interface import Formula, Interface
from caper_like.wdl.reading.describe import CallBindings
from caper_like.wdl.reading.expressions import Apply, Expression, Operation, StructLiteral
from caper_like.wdl.reading.program import Call, Declaration, WdlTask, Workflow, nested
from caper_like.wdl.reading.source import Source
from caper_like.wdl.typed_strings import texts_in
from caper_like.wdl.types import PATH_KINDS, Type

_FILE = Type("File")


class NamedPath(Struct, frozen=True):
    """An expression that gives one path or several."""

    name: str
    """Of the declaration or call that it is part of."""
    type: Type
    formula: Formula
    source: Source
    at: int
    default_of: str | None = None
    """The key of the input, if this is its default and an inputs file can replace it."""

    def paths(self, inputs: Mapping[str, Any], kinds: tuple[str, ...] = PATH_KINDS) -> list[str]:
        if self.default_of in inputs:
            return []
        return [path.removeprefix("file://") for path in texts_in(self.formula.evaluate(inputs), self.type, kinds)]


class TaskOutputs(Struct, frozen=True):
    task: WdlTask
    command: list[Formula]
    """Its parts."""
    paths: list[NamedPath]


class NamedPaths(Struct, frozen=True):
    read: list[NamedPath]
    """Those that the workflow reads, or gives to its tasks."""
    outputs: list[TaskOutputs]


@functools.lru_cache(maxsize=8)
def named_paths(main: WdlTask | Workflow) -> NamedPaths:
    """Of a WDL without mistakes."""
    pending = [_PathScope(Interface(main.name, {}), main, main.name, {}, is_open=True)]
    if isinstance(main, Workflow):
        pending[0].add_calls(conditional=False, are_open=True)
    found = NamedPaths([], [])
    for scope in pending:
        pending += scope.callees
        found.read.extend(scope.paths_read())
        if isinstance(scope.body, WdlTask):
            found.outputs.append(scope.outputs(scope.body))
    return found


class _PathScope(CallBindings):
    def paths_read(self) -> Iterator[NamedPath]:
        """A task's other declarations may name files that its command is still to write."""
        if isinstance(self.body, WdlTask):
            nodes: list[object] = list(self.body.inputs.values())
        else:
            nodes = [node for node, _ in nested(self.body.body)]
        for node in nodes:
            if isinstance(node, Declaration):
                yield from self._of_declaration(node)
            elif isinstance(node, Call) and node.callee:
                declared = node.callee.inputs
                for name in filter(declared.__contains__, node.inputs):
                    yield from self._paths_in(f"{node.name}.{name}", node.inputs[name], declared[name].type)
            elif expression := getattr(node, "expression", None):
                yield from self._paths_in("a scatter or condition", expression, Type("String"))

    def outputs(self, task: WdlTask) -> TaskOutputs:
        self._declarations |= {each.name: each for each in task.outputs if each.name not in self._declarations}
        command = [
            Formula("constant", part) if isinstance(part, str) else self._formula(part) for part in task.command.parts
        ]
        paths: list[NamedPath] = []
        for output in task.outputs:
            if output.expression:
                paths += self._paths_in(output.name, output.expression, output.type)
        return TaskOutputs(task, command, paths)

    def _of_declaration(self, declaration: Declaration) -> Iterator[NamedPath]:
        name = declaration.name
        if declaration.expression and name not in self._bound:
            key = f"{self._prefix}.{name}" if name in self._open else None
            for path in self._paths_in(name, declaration.expression, declaration.type):
                yield replace(path, default_of=key)

    def _paths_in(self, name: str, expression: Expression, wanted: Type) -> Iterator[NamedPath]:
        with_types = [(expression, wanted)]
        for part in expression.walk():
            if isinstance(part, Apply) and _opens_a_file(part):
                with_types.append((part.arguments[0], _FILE))
        for whole, whole_type in with_types:
            for part, part_type in _alternatives(whole, whole_type):
                if part_type.holds_paths:
                    yield NamedPath(name, part_type, self._formula(part), self.body.source, part.at)

    def _translate(self, expression: Expression) -> Formula:
        """Paths are often put together with +."""
        if isinstance(expression, Operation) and expression.operator == "+" and len(expression.operands) == 2:
            parts = tuple(map(self._formula, expression.operands))
            if any(part.step == "join" or (part.step == "constant" and isinstance(part.value, str)) for part in parts):
                return Formula("join", parts=parts)
        return super()._translate(expression)


def _opens_a_file(applied: Apply) -> bool:
    return bool(applied.arguments) and (applied.function.startswith("read_") or applied.function in ("glob", "size"))


def _alternatives(expression: Expression, wanted: Type) -> Iterator[tuple[Expression, Type]]:
    """The items and branches of an expression, since one may be known where another is not."""
    parts: list[tuple[Expression, Type]]
    match expression, wanted.kind:
        case Operation(_, "if", [_, *branches]), _:
            parts = [(each, wanted) for each in branches]
        case Operation(_, "array", items), "Array":
            parts = [(each, wanted.parameters[0]) for each in items]
        case (Operation(_, "pair", items), "Pair") | (Operation(_, "map", items), "Map"):
            parts = list(zip(items, itertools.cycle(wanted.parameters)))
        case StructLiteral(_, _, values), "Struct":
            parts = [(each, wanted.members[name]) for name, each in values.items() if name in wanted.members]
        case Apply(_, "select_all", [argument]), "Array":
            parts = [(argument, wanted)]
        case Apply(_, "flatten", [argument]), "Array":
            parts = [(argument, Type("Array", (wanted,)))]
        case _:
            yield expression, wanted
            return
    for part, part_type in parts:
        yield from _alternatives(part, part_type)
