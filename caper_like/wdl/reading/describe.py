"""From a program to an Interface."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, Self

from caper_like.base.lazy import lazy_pattern
from caper_like.wdl.interface import UNKNOWN, CallSummary, DocumentLine, Formula, Input, Interface, ScatterSummary
from caper_like.wdl.reading import parameter_meta, program
from caper_like.wdl.reading.expressions import (
    Apply,
    Expression,
    Literal,
    Member,
    Name,
    Operation,
    Placeholder,
    StructLiteral,
    Text,
)
from caper_like.wdl.reading.program import Declaration, Section, WdlTask, Workflow, nested

_OLD_META = lazy_pattern(r"^\s*#\s*CAPER\s+(docker|singularity)\s+['\"]?([^'\"\s]+)", re.MULTILINE)
_LARGEST_FORMULA = 64
_DEEPEST_FORMULA = 100


def describe(main: WdlTask | Workflow, is_sound: bool) -> Interface:
    in_comments = _OLD_META.findall(main.source.text) if "CAPER" in main.source.text else []
    meta = {f"default_{kind}": image for kind, image in in_comments}
    meta |= {key: value for key, value in main.meta.items() if value and isinstance(value, str)}
    interface = Interface(main.name, {}, [], meta, complete=is_sound)
    scope = CallBindings(interface, main, main.name, {}, is_open=True)
    if isinstance(main, WdlTask):
        line = _line(main, main.at)
        name = main.name
        interface.calls.append(CallSummary(f"{name}.{name}", line, line, *scope.runtime(), key=name, task=name))
    elif is_sound:
        scope.add_calls(conditional=False, are_open=True)
    interface.outputs = {f"{main.name}.{each.name}": each.type for each in main.outputs}
    return interface


class CallBindings:
    """One use of a task or workflow: what its inputs are bound to, and what its names stand for."""

    def __init__(
        self, interface: Interface, body: WdlTask | Workflow, prefix: str, bound: dict[str, Formula], is_open: bool
    ) -> None:
        """An inputs file may set the inputs that are not bound: all if it `is_open`, and else the required ones."""
        self._interface, self.body, self._prefix = interface, body, prefix
        self._bound = bound
        self._formulas = dict(bound)
        self._depth = 0
        self.callees: list[Self] = []
        nodes = body.declarations if isinstance(body, WdlTask) else [node for node, _ in nested(body.body)]
        declarations = [node for node in nodes if isinstance(node, Declaration)]
        times = Counter(each.name for each in declarations)  # only the run shows which clause of an `if` gives a value
        self._declarations = {each.name: each for each in declarations if times[each.name] == 1 or each.is_input}
        unbound = {name: each for name, each in body.inputs.items() if name not in bound}
        self._open = {name: each for name, each in unbound.items() if is_open or each.is_required}
        for name, declaration in sorted(self._open.items(), key=lambda item: item[1].at):
            entry = body.parameter_meta.get(name)
            interface.inputs[f"{prefix}.{name}"] = Input(
                declaration.type,
                required=declaration.is_required,
                default=self._formula(declaration.expression) if declaration.expression else None,
                default_text=str(declaration.expression or ""),
                help=parameter_meta.help_in(entry),
                choices=parameter_meta.choices_in(entry),
                default_in_words=parameter_meta.default_in(entry),
                of_call="." in prefix,
            )

    def add_calls(self, conditional: bool, are_open: bool) -> None:
        workflow = self.body
        assert isinstance(workflow, Workflow)
        are_open = (are_open and workflow.allows_nested_inputs) or not workflow.source.dialect.follows_spec
        steps = [(node, around) for node, around in nested(workflow.body) if not isinstance(node, Section)]
        needs = {node: [name for each in (node, *around) for name in each.needs] for node, around in steps}
        of_declarations: dict[str, list[str]] = defaultdict(list)
        for node in needs:
            if isinstance(node, Declaration):
                of_declarations[node.name] += needs[node]
        for node, around in steps:
            if not isinstance(node, program.Call) or node.callee is None:
                continue
            bound = {name: self._formula(each) for name, each in node.inputs.items()}
            key = f"{self._prefix}.{node.name}"
            callee = self._of_callee(node.callee, key, bound, are_open)
            call = CallSummary(
                f"{workflow.name}.{node.name}",
                _line(workflow, node.at),
                _line(node.callee, node.callee.at),
                *callee.runtime(),
                is_workflow=isinstance(node.callee, Workflow),
                conditional=conditional or any(not section.variable for section in around),
                needs=[f"{workflow.name}.{name}" for name in _upstream_calls(needs[node], of_declarations)],
                key=key,
                task=node.callee.name,
                scatters=[ScatterSummary(each.at, self._formula(each.expression)) for each in around if each.variable],
            )
            self._interface.calls.append(call)
            if call.is_workflow:
                callee.add_calls(call.conditional, are_open)

    def _of_callee(self, body: WdlTask | Workflow, prefix: str, bound: dict[str, Formula], is_open: bool) -> Self:
        self.callees.append(type(self)(self._interface, body, prefix, bound, is_open))
        return self.callees[-1]

    def runtime(self) -> tuple[dict[str, Formula], dict[str, DocumentLine]]:
        runtime = self.body.runtime if isinstance(self.body, WdlTask) else {}
        formulas = {name: self._formula(expression) for name, expression in runtime.items()}
        lines = {name: _line(self.body, expression.at) for name, expression in runtime.items()}
        return formulas, lines

    def _formula(self, expression: Expression) -> Formula:
        self._depth += 1
        formula = self._translate(expression) if self._depth < _DEEPEST_FORMULA else Formula("unknown")
        self._depth -= 1
        # Names that are used twice at each step would make the tree grow exponentially.
        return formula if _size(formula) <= _LARGEST_FORMULA else _unknown([formula])

    def _translate(self, expression: Expression) -> Formula:
        match expression:
            case Name(_, name) if name in self._declarations:
                return self._named(self._declarations[name])
            case Placeholder(_, inner, options) if not options:
                return self._formula(inner)
            case Member(_, owner, name, ""):
                return _member(self._formula(owner), name)
            case _ if (constant := _constant(expression)) is not UNKNOWN:
                return Formula("constant", constant)
            case Text(_, parts):
                pieces = (Formula("constant", p) if isinstance(p, str) else self._formula(p) for p in parts)
                return Formula("join", parts=tuple(pieces))
            case Apply(_, "select_first", [Operation(_, "array", items)]):
                return Formula("first", parts=tuple(map(self._formula, items)))
            case StructLiteral(_, _, values):
                return Formula("object", list(values), tuple(map(self._formula, values.values())))
            case Operation(_, "map", items) if all(isinstance(_constant(key), str) for key in items[::2]):
                return Formula("object", list(map(_constant, items[::2])), tuple(map(self._formula, items[1::2])))
        return _unknown(map(self._formula, expression.children))

    def _named(self, declaration: Declaration) -> Formula:
        name = declaration.name
        if name not in self._formulas:
            self._formulas[name] = Formula("unknown")  # in case it needs itself
            formula = self._formula(declaration.expression) if declaration.expression else None
            if name in self._open or not formula:
                formula = Formula("input", f"{self._prefix}.{name}", (formula,) if formula else ())
            self._formulas[name] = formula
        return self._formulas[name]


def _constant(expression: Expression) -> Any:
    """As JSON, or UNKNOWN."""
    match expression:
        case Literal(_, value):
            return value
        case Text(_, parts) if not expression.children:
            return "".join(map(str, parts))
        case Operation(_, "array" | "pair" | "map" as kind, operands):
            values = [_constant(operand) for operand in operands]
            if UNKNOWN in values:
                return UNKNOWN
            if kind == "array":
                return values
            keys, items = (["left", "right"], values) if kind == "pair" else (values[::2], values[1::2])
            return dict(zip(map(str, keys), items, strict=True))
    return UNKNOWN


def _member(container: Formula, name: str) -> Formula:
    if container.step == "object" and name in container.value:
        return container.parts[list(container.value).index(name)]
    return Formula("member", name, (container,))


def _unknown(operands: Iterable[Formula]) -> Formula:
    keys = dict.fromkeys(feeding.value for operand in operands for feeding in operand.inputs())
    return Formula("unknown", parts=tuple(Formula("input", key) for key in keys))


def _size(formula: Formula) -> int:
    size = 0
    pending = [formula]
    while pending:
        size += 1
        pending += pending.pop().parts
    return size


def _upstream_calls(needs: list[str], of_declarations: dict[str, list[str]]) -> list[str]:
    seen: set[str] = set()
    pending = list(needs)
    while pending:
        name = pending.pop()
        if name not in seen:
            seen.add(name)
            pending += of_declarations.get(name, ())
    return sorted({name.partition(".")[0] for name in seen if "." in name})


def _line(owner: WdlTask | Workflow, at: int) -> DocumentLine:
    return DocumentLine(owner.source.name, owner.source.position(at)[0])
