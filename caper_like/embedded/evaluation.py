"""How the steps of a graph get their values."""

from collections.abc import Callable
from typing import Any

from caper_like.embedded.steps import Step
from caper_like.wdl.evaluation.evaluator import Evaluator
from caper_like.wdl.evaluation.file_library import Files
from caper_like.wdl.evaluation.values import Value, coerce
from caper_like.wdl.reading.program import Call, Section
from caper_like.wdl.types import ANY, Type

Given = Callable[[str], dict[str, Any]]
"""The inputs, by bare name, that the inputs file has for a workflow's or call's key."""
Count = Callable[[Value], list[Value]]
"""Gives the items of a scatter, if the run has room for them."""


class Evaluation:
    """As in a run. A walk that runs no task may change some of it."""

    def __init__(self, given: Given, files: Files) -> None:
        self.given, self._files = given, files

    def evaluator(self, step: Step) -> Evaluator:
        return Evaluator(step.scope.instance.workflow.source, step.scope.value_of, self._files)

    def items_of(self, step: Step, scatter: Section, count: Count) -> list[Value]:
        items: list[Value] = self.evaluator(step).evaluate(scatter.expression, f"a scatter of {step.title}", count)
        return items

    def holds(self, step: Step, clause: Section) -> Value:
        return self.evaluator(step).evaluate(clause.expression, f"a condition of {step.title}", Type("Boolean"))

    def outside(self, section: Step, value: Value, declared: Type | None = None) -> Value:
        """What a name of a scatter or a clause is to the steps around it. `declared` is its type there, if another."""
        return coerce(value, declared, section.scope.instance.workflow.source.dialect) if declared else value

    def inputs_of(self, step: Step) -> dict[str, Value]:
        """From the call and the inputs file. In Cromwell's dialects, an undefined value leaves the default in force."""
        call = step.node
        evaluator = self.evaluator(step)
        values = dict(self.given(step.key))
        assert isinstance(call, Call) and call.callee
        for name, expression in call.inputs.items():
            declared = call.callee.inputs.get(name)
            wanted = declared.type if declared else ANY
            values[name] = evaluator.passed(expression, f"the input {name} of {step.title}", wanted)
        dialect = call.callee.source.dialect
        for name, declared in call.callee.inputs.items():
            is_undefined = name in values and values[name] is None
            if is_undefined and declared.has_a_default_for_undefined(dialect):
                del values[name]
        return values
