"""Finding the mistakes of a workflow, and what each of its steps needs."""

import graphlib
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from caper_like.wdl.reading import type_rules
from caper_like.wdl.reading.analysis import Analysis, Binding
from caper_like.wdl.reading.expression_checker import MISMATCH, Names
from caper_like.wdl.reading.expressions import SyntaxNode
from caper_like.wdl.reading.linker import Linker
from caper_like.wdl.reading.task_checker import check_declaration
from caper_like.wdl.reading.tree import (
    CallStatement,
    Conditional,
    DeclarationStatement,
    Scatter,
    Statement,
    WorkflowDefinition,
    allows_nested_inputs,
    last_of_each,
)
from caper_like.wdl.types import ANY, Type

Declared = dict[str, Binding]
"""A call gives `call.output` for each output, and `call.` for its end."""


class WorkflowChecker:
    def __init__(self, workflow: WorkflowDefinition, analysis: Analysis, linker: Linker) -> None:
        self._workflow, self._analysis, self._linker = workflow, analysis, linker
        self._expressions = linker.expressions
        self._dialect = analysis.source.dialect
        self._allows_nested_inputs = allows_nested_inputs(workflow.meta("meta", "hints"))
        self._inside: dict[SyntaxNode, Declared] = {}
        self._waits_for: dict[SyntaxNode, list[SyntaxNode]] = {}

    def check(self) -> None:
        workflow, analysis = self._workflow, self._analysis
        names = self._declared_in(workflow, workflow.body)
        self._check_body(workflow.body, ChainMap(names), around=None)
        seen_by_outputs = ChainMap(names, self._linker.declare(workflow.outputs))
        for output in workflow.outputs:
            self._note_needs(output, check_declaration(output, seen_by_outputs, analysis, self._linker), around=None)
        analysis.implied_outputs = list(self._implied_outputs(names))
        try:
            graphlib.TopologicalSorter(self._waits_for).prepare()
        except graphlib.CycleError as error:
            analysis.report_cycle(error.args[1])

    # The names that it declares.

    def _declared_in(self, owner: SyntaxNode, body: Sequence[Statement]) -> Declared:
        names: Declared = {}
        for node in body:
            added = self._declared_by(node)
            for name in filter(names.__contains__, added):
                first, again = names[name].definitions[0], added[name].definitions[0]
                are_declarations = isinstance(first, DeclarationStatement) and isinstance(again, DeclarationStatement)
                if name.endswith(".") or are_declarations:
                    self._analysis.report_repeated_name(name.rstrip("."), first, again)
            names |= added
        self._inside[owner] = names
        self._analysis.names[owner] = _types_of(names)
        return names

    def _declared_by(self, node: Statement) -> Declared:
        if isinstance(node, DeclarationStatement):
            return self._linker.declare([node])
        if isinstance(node, Scatter):
            inner = self._declared_in(node, node.body)
            return {name: _gathered(name, each) for name, each in inner.items()}
        if isinstance(node, Conditional):
            return self._declared_by_clauses(node)
        names = {f"{node.name}.": Binding(ANY, (node,))}
        callee = self._linker.callee(node)
        if not callee:
            return names | {node.name: Binding(ANY, (node,))}  # so that its uses are no further mistakes
        self._analysis.callees[node] = callee
        outputs = callee.definition.outputs  # a subworkflow passes on only those that it declares
        return names | {f"{node.name}.{each.name}": Binding(callee.analysis.types[each], (node,)) for each in outputs}

    def _declared_by_clauses(self, conditional: Conditional) -> Declared:
        """A name is optional, unless there is an `else` and every clause has it."""
        clauses = [self._declared_in(clause, clause.body) for clause in conditional.clauses]
        names: Declared = {}
        for clause in clauses:
            for name, binding in clause.items():
                names[name] = self._joined(name, names[name], binding) if name in names else binding
        has_else = not conditional.clauses[-1].condition
        for name, binding in names.items():
            if not (has_else and all(name in clause for clause in clauses)):
                names[name] = Binding(replace(binding.type, optional=True), binding.definitions)
        self._analysis.names[conditional] = _types_of(names)
        return names

    def _joined(self, name: str, first: Binding, later: Binding) -> Binding:
        joined = type_rules.joined(first.type, later.type)
        if not joined:
            line, _ = self._analysis.source.position(first.definitions[0].at)
            message = f"{name} is {later.type} in this clause, but {first.type} on line {line}."
            advice = "Give both one type, or rename one."
            joined = self._analysis.report(MISMATCH, later.definitions[0], message, advice)
        return Binding(joined, first.definitions + later.definitions)

    # Its steps.

    def _check_body(self, body: Sequence[Statement], names: ChainMap[str, Binding], around: SyntaxNode | None) -> None:
        for node in body:
            if isinstance(node, DeclarationStatement):
                self._note_needs(node, check_declaration(node, names, self._analysis, self._linker), around)
            elif isinstance(node, CallStatement):
                self._note_needs(node, self._check_call(node, names), around)
            elif isinstance(node, Scatter):
                self._check_scatter(node, names, around)
            else:
                self._check_clauses(node, names, around)

    def _note_needs(self, node: SyntaxNode, used: Names, around: SyntaxNode | None) -> None:
        """The variable of a scatter is always there, so nothing waits for it."""
        needs = {name: each for name, each in used.items() if not isinstance(each.definitions[0], Scatter)}
        self._analysis.needs[node] = tuple(needs)
        self._waits_for[node] = [maker for each in needs.values() for maker in each.definitions]
        if around:
            self._waits_for[node].append(around)

    def _check_scatter(self, scatter: Scatter, names: ChainMap[str, Binding], around: SyntaxNode | None) -> None:
        self._note_needs(scatter, self._expressions.check(scatter.expression, names), around)
        self._expressions.expect(scatter.expression, "What a scatter goes over", Type("Array", (type_rules.NONE,)))
        variable = scatter.variable
        inside = self._inside[scatter]
        over = self._analysis.types[scatter.expression]
        if variable.name in inside:
            message = f"{variable} is declared again inside its scatter."
            self._analysis.report("repeated-name", variable, message, "Rename one.")
        item = ANY
        if over.kind == "Array":
            item = over.parameters[0]
        elif over.kind == "Map":
            item = Type("Pair", over.parameters)
        self._check_body(scatter.body, names.new_child({variable.name: Binding(item, (scatter,))} | inside), scatter)

    def _check_clauses(
        self, conditional: Conditional, names: ChainMap[str, Binding], around: SyntaxNode | None
    ) -> None:
        for clause in conditional.clauses:
            used: Names = {}
            if clause.condition:
                used = self._expressions.check(clause.condition, names)
                self._expressions.expect(clause.condition, "A condition", type_rules.BOOLEAN)
            self._note_needs(clause, used, around)
            self._check_body(clause.body, names.new_child(self._inside[clause]), clause)
            around = clause

    def _check_call(self, call: CallStatement, names: Names) -> Names:
        """Returns the names that it uses."""
        analysis = self._analysis
        used: dict[str, Binding] = {}
        analysis.report_repeated_keys(call.inputs, is_refused=self._dialect.follows_spec)
        for expression in last_of_each(call.inputs).values():
            used |= self._expressions.check(expression, names)
        for earlier in call.after:
            end = f"{earlier}."
            if end in names:
                used[end] = names[end]
                analysis.definitions[earlier] = names[end].definitions
            else:
                calls = (name[:-1] for name in names if name.endswith("."))
                analysis.report_unknown("unknown-call", earlier, f"There is no call {earlier}.", earlier.name, calls)
        if call in analysis.callees:
            self._check_inputs(call)
        return used

    def _check_inputs(self, call: CallStatement) -> None:
        analysis = self._analysis
        given = {each.key.name: each for each in call.inputs}
        callee = analysis.callees[call]
        inputs = {each.name: each for each in callee.definition.declarations if each.is_input}
        for name, assignment in given.items():
            if name not in inputs:
                message = f"{call.target} has no input {name}."
                analysis.report_unknown("unknown-input", assignment.key, message, name, inputs)
                continue
            wanted = callee.analysis.types[inputs[name]]
            if inputs[name].expression and analysis.types[assignment.value].optional:
                wanted = replace(wanted, optional=True)
            self._expressions.expect(assignment.value, f"The input {name}", wanted)
        if self._dialect.follows_spec and not self._allows_nested_inputs:
            for name, each in inputs.items():
                if name not in given and not each.expression and not each.type.optional:
                    message = f"The call {call.name} lacks its required input {name}."
                    advice = "Add it. This workflow forbids nested inputs, so an inputs file cannot give it."
                    analysis.report("missing-input", call, message, advice)

    def _implied_outputs(self, names: Names) -> Iterator[tuple[SyntaxNode, str]]:
        """Those that draft-2 lists, or in Cromwell's dialects, every call's if there is no output section."""
        workflow = self._workflow
        of_calls = [name for name in names if "." in name.rstrip(".")]
        listed = [each for section in workflow.output_sections for each in section.listed]
        has_section = bool(listed or workflow.outputs if self._dialect.is_draft else workflow.output_sections)
        if not has_section and not self._dialect.follows_spec:
            yield from ((workflow, name) for name in of_calls)
        for entry in listed:
            wanted = ".".join(entry.name.split(".")[-2:])
            call, _, output = wanted.partition(".")
            is_all = output in ("", "*")
            found = [name for name in of_calls if name == wanted or (is_all and name.startswith(f"{call}."))]
            is_of_an_unknown_task = call in names and _is_an_unknown_call(call, names[call])
            if not (found or is_of_an_unknown_task or (is_all and f"{call}." in names)):
                message = f"No call has the output {entry}."
                self._analysis.report_unknown("unknown-output", entry, message, wanted, of_calls)
            yield from ((entry, name) for name in found)


def _gathered(name: str, inner: Binding) -> Binding:
    return inner if _is_an_unknown_call(name, inner) else Binding(Type("Array", (inner.type,)), inner.definitions)


def _is_an_unknown_call(name: str, binding: Binding) -> bool:
    return "." not in name and isinstance(binding.definitions[0], CallStatement)


def _types_of(names: Mapping[str, Binding]) -> dict[str, Type]:
    return {name: each.type for name, each in names.items()}
