"""From the tree and its analysis to what an engine runs. Only what a run can reach is lowered.

It merges hints, renames attributes, dedents commands and sorts declarations. A choice of an enum becomes its name, and
`value` a look-up in a literal of the values. An `if` becomes a chain of sections, each a step of the graph.

Reuse keys hash the text of lowered expressions and their types, so neither may change for a file that has not.
"""

import graphlib
from collections.abc import Sequence

from msgspec.structs import replace

from caper_like.base.debug_log import expecting
from caper_like.wdl.reading import program, text_literals, tree
from caper_like.wdl.reading.analysis import Analysis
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
from caper_like.wdl.reading.task_checker import in_order
from caper_like.wdl.types import Type

_Lowered = dict[tree.Definition, program.WdlTask | program.Workflow]
_HINTS_NAMED_LIKE_REQUIREMENTS = ("gpu", "fpga", "disks")


def lower(
    analysis: Analysis, definition: tree.TaskDefinition | tree.WorkflowDefinition
) -> program.WdlTask | program.Workflow:
    """Of one that has no syntax error. With other mistakes, the result can be looked at but not run."""
    return _Lowering(analysis, {}).definition(definition)


class _Lowering:
    def __init__(self, analysis: Analysis, lowered: _Lowered) -> None:
        self._analysis, self._lowered, self._dialect = analysis, lowered, analysis.source.dialect

    def definition(self, written: tree.TaskDefinition | tree.WorkflowDefinition) -> program.WdlTask | program.Workflow:
        if written not in self._lowered:
            if isinstance(written, tree.TaskDefinition):
                self._lowered[written] = self._task(written)
            else:
                self._lowered[written] = self._workflow(written)
        return self._lowered[written]

    def _task(self, task: tree.TaskDefinition) -> program.WdlTask:
        written = task.commands[-1].text if task.commands else Text(task.at, [])
        command = self._text(replace(written, parts=text_literals.command(written.parts, self._dialect)))
        declarations = self._in_order(task.declarations)
        outputs = self._in_order(task.outputs)
        meta = task.meta("meta"), task.meta("parameter_meta")
        source = self._analysis.source
        return program.WdlTask(task.at, source, task.name, declarations, command, self._runtime(task), outputs, *meta)

    def _in_order(self, declarations: Sequence[tree.DeclarationStatement]) -> list[program.Declaration]:
        with expecting(graphlib.CycleError):  # which has been reported
            declarations = in_order(declarations, self._analysis)
        return list(map(self._declaration, declarations))

    def _runtime(self, task: tree.TaskDefinition) -> dict[str, Expression]:
        """`requirements` has no room for a time or a partition, so from 1.2 those are hints."""
        hints = tree.last_of_each(task.attributes("hints"))
        attributes = {name: each for name, each in hints.items() if name not in _HINTS_NAMED_LIKE_REQUIREMENTS}
        attributes |= tree.last_of_each(task.attributes("runtime", "requirements"))
        for synonym in [name for name in attributes if self._dialect.attribute(name) != name]:
            attributes[self._dialect.attribute(synonym)] = attributes.pop(synonym)
        return self._expressions(attributes)

    def _workflow(self, workflow: tree.WorkflowDefinition) -> program.Workflow:
        analysis, names = self._analysis, self._analysis.names[workflow]
        body = self._body(workflow.body)
        outputs = list(map(self._declaration, workflow.outputs))
        outputs += (program.output_of_a_call(by.at, name, name, names[name]) for by, name in analysis.implied_outputs)
        meta = workflow.meta("meta", "hints"), workflow.meta("parameter_meta")
        return program.Workflow(workflow.at, analysis.source, workflow.name, body, outputs, *meta, names)

    def _body(self, body: Sequence[tree.Statement]) -> list[program.Node]:
        lowered: list[program.Node] = []
        for node in body:
            if isinstance(node, tree.DeclarationStatement):
                lowered.append(self._declaration(node))
            elif isinstance(node, tree.CallStatement):
                lowered.append(self._call(node))
            elif isinstance(node, tree.Scatter):  # Cromwell names an inner scatter after the position of its variable
                lowered.append(self._section(node, node.variable.at, node.variable.name, node.expression))
            else:
                lowered.append(self._clauses(node))
        return lowered

    def _declaration(self, each: tree.DeclarationStatement) -> program.Declaration:
        declared, needs = self._analysis.types[each], self._analysis.needs[each]
        expression = self._expression(each.expression) if each.expression else None
        return program.Declaration(each.at, declared, each.name, expression, each.is_input, each.is_env, needs)

    def _call(self, call: tree.CallStatement) -> program.Call:
        found = self._analysis.callees.get(call)
        callee = _Lowering(found.analysis, self._lowered).definition(found.definition) if found else None
        inputs = self._expressions(tree.last_of_each(call.inputs))
        return program.Call(call.at, call.target.name, call.name, inputs, callee, self._analysis.needs[call])

    def _section(
        self, node: tree.Scatter | tree.Clause, at: int, variable: str | None, expression: Expression
    ) -> program.Section:
        needs, names = self._analysis.needs[node], self._analysis.names[node]
        return program.Section(at, variable, self._expression(expression), self._body(node.body), needs, names)

    def _clauses(self, conditional: tree.Conditional) -> program.Section:
        outside = self._analysis.names[conditional]
        later = None
        for clause in reversed(conditional.clauses):
            section = self._section(clause, clause.at, None, clause.condition or Literal(clause.at, True))
            section.otherwise = later
            section.all_names = section.names | (later.all_names if later else {})
            later = section
            for name, inside in section.names.items():
                if replace(inside, optional=outside[name].optional) != outside[name]:
                    section.converted[name] = outside[name]
        return section

    # Expressions.

    def _expressions(self, written: dict[str, Expression]) -> dict[str, Expression]:
        return {name: self._expression(each) for name, each in written.items()}

    def _expression(self, written: Expression) -> Expression:
        if isinstance(written, Name | Literal):
            return written
        analysis = self._analysis
        match written:
            case Text():
                return self._text(written)
            case Member() if written in analysis.call_outputs:
                return replace(written, call_output=analysis.call_outputs[written])
            case Member(at, _, name) if written in analysis.choices:
                return Text(at, [name])
            case Member(_, owner):
                return replace(written, owner=self._expression(owner))
            case Apply(_, "value", [choice]) if analysis.types[choice].choices:
                return self._value_of(choice)
            case Apply(_, _, arguments):
                return replace(written, arguments=list(map(self._expression, arguments)))
            case StructLiteral(_, _, values):
                return replace(written, type=analysis.types[written], values=self._expressions(values))
        assert isinstance(written, Operation)
        is_float = self._dialect.follows_spec and analysis.types[written].kind == "Float"
        return replace(written, operands=list(map(self._expression, written.operands)), is_float=is_float)

    def _text(self, text: Text) -> Text:
        return replace(text, parts=[part if isinstance(part, str) else self._placeholder(part) for part in text.parts])

    def _placeholder(self, written: Placeholder) -> Placeholder:
        return replace(written, inner=self._expression(written.inner), options=self._expressions(written.options))

    def _value_of(self, choice: Expression) -> Expression:
        """A look-up in a table of the values. They are then part of the text that a task is reused by."""
        at, enum = choice.at, self._analysis.types[choice]
        assert enum.value_type
        members = dict.fromkeys(enum.choices, enum.value_type)
        table = Type("Struct", members=members, struct_name=f"{enum.struct_name}[{enum.value_type}]")
        values: dict[str, Expression] = {name: Literal(at, value) for name, value in enum.choices.items()}
        return Operation(at, "index", [StructLiteral(at, table, values), self._expression(choice)])
