"""From miniwdl's syntax tree to an Interface."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import WDL
from WDL import Expr, Tree

from caper_like.wdl.interface import Call, Formula, Input, Interface, Line
from caper_like.wdl.types import Type

_OLD_META = re.compile(r"^\s*#\s*CAPER\s+(docker|singularity)\s+['\"]?([^'\"\s]+)", re.MULTILINE)
_LARGEST_FORMULA = 64

Executable = Tree.Workflow | Tree.Task


def describe(document: WDL.Tree.Document, typechecked: bool) -> Interface | None:
    main = document.workflow or (document.tasks[0] if len(document.tasks) == 1 else None)
    if main is None:
        return None
    meta = {f"default_{kind}": image for kind, image in _OLD_META.findall(document.source_text)}
    meta |= {key: text for key, value in main.meta.items() if (text := _meta_text(value))}
    interface = Interface(main.name, {}, [], meta, complete=typechecked)
    scope = _Scope(interface, main, main.name, {})
    if isinstance(main, Tree.Task):
        interface.calls.append(Call(main.name, _line(main), _line(main), *scope.runtime()))
    elif typechecked:
        scope.add_calls(conditional=False)
    return interface


class _Scope:
    """One use of a task or workflow: what its inputs are bound to, and what its names stand for."""

    def __init__(self, interface: Interface, body: Executable, prefix: str, bound: dict[str, Formula]) -> None:
        self._interface, self._body, self._prefix = interface, body, prefix
        self._formulas = dict(bound)
        self._open = {decl.name: decl for decl in _input_declarations(body) if decl.name not in bound}
        for name, decl in self._open.items():
            help = body.parameter_meta.get(name)
            interface.inputs[f"{prefix}.{name}"] = Input(
                _type(decl.type),
                required=decl.expr is None and not decl.type.optional,
                default=self._formula(decl.expr) if decl.expr else None,
                default_text=str(decl.expr or ""),
                help=_meta_text(help.get("description") or help.get("help") if isinstance(help, dict) else help),
                of_call="." in prefix,
            )

    def add_calls(self, conditional: bool) -> None:
        assert isinstance(self._body, Tree.Workflow)
        nodes = {node.workflow_node_id: (node, sections) for node, sections in _nodes(self._body.body)}
        for node, sections in nodes.values():
            if not isinstance(node, Tree.Call) or node.callee is None:
                continue
            bound = {name: self._formula(expression) for name, expression in node.inputs.items()}
            callee = _Scope(self._interface, node.callee, f"{self._prefix}.{node.name}", bound)
            call = Call(
                f"{self._body.name}.{node.name}",
                _line(node),
                _line(node.callee),
                *callee.runtime(),
                is_workflow=isinstance(node.callee, Tree.Workflow),
                conditional=conditional or any(isinstance(section, Tree.Conditional) for section in sections),
                needs=[f"{self._body.name}.{name}" for name in _upstream_calls(node, nodes)],
            )
            self._interface.calls.append(call)
            if call.is_workflow:
                callee.add_calls(call.conditional)

    def runtime(self) -> tuple[dict[str, Formula], dict[str, Line]]:
        runtime = self._body.runtime if isinstance(self._body, Tree.Task) else {}
        return {k: self._formula(e) for k, e in runtime.items()}, {k: _line(e) for k, e in runtime.items()}

    def _formula(self, expression: Expr.Base) -> Formula:
        formula = self._translate(expression)
        # Names that are used twice at each step would make the tree grow exponentially.
        return formula if _size(formula) <= _LARGEST_FORMULA else _unknown([formula])

    def _translate(self, expression: Expr.Base) -> Formula:
        match expression:
            case Expr.Ident(referee=Tree.Decl() as decl):
                return self._named(decl)
            case Expr.Placeholder() if not expression.options:
                return self._formula(expression.expr)
            case Expr.Get(member=None):
                return self._formula(expression.expr)
            case Expr.Get(member=str(member)):
                return _member(self._formula(expression.expr), member)
            case _ if (literal := expression.literal) is not None:
                return Formula("constant", literal.json)
            case Expr.String():
                parts = expression.parts[1:-1]
                return Formula(
                    "join",
                    parts=tuple(Formula("constant", p) if isinstance(p, str) else self._formula(p) for p in parts),
                )
            case Expr.Apply(function_name="select_first", arguments=[Expr.Array(items=items)]):
                return Formula("first", parts=tuple(map(self._formula, items)))
            case Expr.Struct():
                return Formula(
                    "object", list(expression.members), tuple(map(self._formula, expression.members.values()))
                )
            case Expr.Map() if all(key.literal for key, _ in expression.items):
                keys = [key.literal.json for key, _ in expression.items if key.literal]
                return Formula("object", keys, tuple(self._formula(value) for _, value in expression.items))
        return _unknown(self._formula(child) for child in expression.children if isinstance(child, Expr.Base))

    def _named(self, decl: Tree.Decl) -> Formula:
        if decl.name not in self._formulas:
            formula = self._formula(decl.expr) if decl.expr else None
            if decl.name in self._open or not formula:
                formula = Formula("input", f"{self._prefix}.{decl.name}", (formula,) if formula else ())
            self._formulas[decl.name] = formula
        return self._formulas[decl.name]


def _member(container: Formula, name: str) -> Formula:
    if container.step == "object" and name in container.value:
        return container.parts[list(container.value).index(name)]
    return Formula("member", name, (container,))


def _unknown(operands: Iterable[Formula]) -> Formula:
    keys = dict.fromkeys(feeding.value for operand in operands for feeding in operand.inputs())
    return Formula("unknown", parts=tuple(Formula("input", key) for key in keys))


def _size(formula: Formula) -> int:
    return 1 + sum(map(_size, formula.parts))


def _input_declarations(body: Executable) -> list[Tree.Decl]:
    if body.inputs is not None or body.effective_wdl_version != "draft-2":
        return body.inputs or []
    declared = body.postinputs if isinstance(body, Tree.Task) else body.body
    return [node for node in declared if isinstance(node, Tree.Decl)]


Nested = tuple[Tree.WorkflowNode, tuple[Tree.WorkflowSection, ...]]


def _nodes(body: list[Tree.WorkflowNode], sections: tuple[Tree.WorkflowSection, ...] = ()) -> Iterator[Nested]:
    """Every node, with the scatters and conditionals around it."""
    for node in body:
        yield node, sections
        if isinstance(node, Tree.WorkflowSection):
            yield from _nodes(node.body, (*sections, node))
            yield from ((gather, ()) for gather in node.gathers.values())


def _upstream_calls(call: Tree.Call, nodes: dict[str, Nested]) -> list[str]:
    seen, found, pending = set(), [], [call.workflow_node_id]
    while pending:
        if (node_id := pending.pop()) in seen or node_id not in nodes:
            continue
        seen.add(node_id)
        node, sections = nodes[node_id]
        if isinstance(node, Tree.Call) and node is not call:
            found.append(node.name)
        else:
            pending += [*node.workflow_node_dependencies, *(section.workflow_node_id for section in sections)]
    return sorted(found)


def _type(wdl_type: WDL.Type.Base) -> Type:
    optional = wdl_type.optional
    if isinstance(wdl_type, WDL.Type.StructInstance):
        members = {name: _type(member) for name, member in (wdl_type.members or {}).items()}
        return Type(
            "Struct" if members else "Object", members=members, optional=optional, struct_name=wdl_type.type_name
        )
    parameters = tuple(map(_type, wdl_type.parameters))
    return Type(type(wdl_type).__name__, parameters, optional=optional, nonempty=getattr(wdl_type, "nonempty", False))


def _line(node: WDL.SourceNode) -> Line:
    return Line(node.pos.uri, node.pos.line)


def _meta_text(value: Any) -> str:
    return value if isinstance(value, str) else ""
