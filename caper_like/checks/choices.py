"""Values outside the `choices` that `parameter_meta` lists for an input."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from caper_like.base.errors import nearest
from caper_like.checks.constants import constants_in
from caper_like.checks.rules import Rule, warning
from caper_like.wdl.reading import tree
from caper_like.wdl.reading.analysis import Analysis
from caper_like.wdl.reading.expressions import Expression
from caper_like.wdl.reading.source import Diagnostic


def choices_of(name: str, parameter_meta: Mapping[str, Any]) -> Sequence[object]:
    """Only a list counts. Pipelines use an object to explain kinds of values, or words that can be combined."""
    match parameter_meta.get(name):
        case {"choices": list(choices)} if all(isinstance(each, str | int | float | None) for each in choices):
            return choices
    return ()


def objection(subject: str, value: object, choices: Sequence[object]) -> tuple[str, str] | None:
    """A message and advice. A number may be listed as text. An empty value means that nothing is chosen."""
    texts = list(map(_as_text, choices))
    if not choices or not isinstance(value, str | int | float):
        return None
    if value in (*choices, "") or _as_text(value) in texts:
        return None
    meant = nearest(_as_text(value)[:100], texts)
    listed = f"Its choices are {', '.join(map(_shown, choices[:30]))}."
    advice = f"Did you mean {_shown(choices[texts.index(meant)])}? {listed}" if meant else listed
    return f"{subject} is {_shown(value)}, which is not one of its choices.", advice


def written_values(
    definition: tree.TaskDefinition | tree.WorkflowDefinition, analysis: Analysis
) -> Iterator[Diagnostic]:
    """Of its defaults, and of the inputs of its calls."""
    own = definition.meta("parameter_meta")
    for each in definition.declarations:
        if each.expression and each.is_input:
            yield from _objections(f"The default of {each.name}", each.expression, choices_of(each.name, own))
    for call in tree.statements_in(definition.body):
        if isinstance(call, tree.CallStatement) and call in analysis.callees:
            theirs = analysis.callees[call].definition.meta("parameter_meta")
            for name, value in tree.last_of_each(call.inputs).items():
                yield from _objections(f"{call.name}.{name}", value, choices_of(name, theirs))


def _objections(subject: str, expression: Expression, choices: Sequence[object]) -> Iterator[Diagnostic]:
    if not choices:
        return
    for node, value in constants_in(expression):
        found = objection(subject, value, choices)
        if found:
            yield warning(Rule.NOT_A_CHOICE, node.span, *found)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)[:100]
