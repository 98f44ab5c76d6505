"""Mistakes that Womtool passes, and that show only when their turn has come."""

from collections.abc import Iterable, Iterator

from caper_like.base.errors import Problem
from caper_like.wdl.reading.expressions import Apply, Expression, Placeholder
from caper_like.wdl.reading.program import Call, WdlTask, Workflow, nested
from caper_like.wdl.reading.source import Diagnostic

_ONLY_IN_OUTPUTS = ("stdout", "stderr")


def reachable(main: WdlTask | Workflow) -> list[WdlTask | Workflow]:
    found: dict[WdlTask | Workflow, None] = {}
    pending = [main]
    while pending:
        each = pending.pop()
        if each not in found:
            found[each] = None
            body = nested(each.body) if isinstance(each, Workflow) else ()
            pending += (node.callee for node, _ in body if isinstance(node, Call) and node.callee)
    return list(found)


def misplaced_functions(main: WdlTask | Workflow) -> Iterator[Problem]:
    return (owner.source.problem_of(each) for owner in reachable(main) for each in misplaced_streams(owner))


def misplaced_streams(owner: WdlTask | Workflow) -> Iterator[Diagnostic]:
    for part in _parts_of(_before_any_output(owner)):
        if isinstance(part, Apply) and part.function in _ONLY_IN_OUTPUTS:
            message = f"{part.function}() has a meaning only in the output section of a task."
            advice = f"Give the task an output such as `File log = {part.function}()`, and use that."
            yield Diagnostic("misplaced-function", "error", part.span, message, advice)


def ignored_options(owner: WdlTask | Workflow) -> Iterator[Diagnostic]:
    if owner.source.dialect.follows_spec:
        return
    in_command = set(owner.command.children if isinstance(owner, WdlTask) else ())
    outputs = (each.expression for each in owner.outputs if isinstance(owner, WdlTask) and each.expression)
    for part in _parts_of([*_before_any_output(owner), *outputs]):
        if isinstance(part, Placeholder) and part.options and part not in in_command:
            message = f"In this version of WDL, `{next(iter(part.options))}=` is ignored outside a command."
            advice = "Move this placeholder into the command, or change the file to version 1.1."
            yield Diagnostic("ignored-option", "warning", part.span, message, advice)


def _parts_of(expressions: Iterable[Expression]) -> Iterator[Expression]:
    for expression in expressions:
        yield from expression.walk()


def _before_any_output(owner: WdlTask | Workflow) -> Iterator[Expression]:
    if isinstance(owner, WdlTask):
        yield from (owner.command, *owner.runtime.values())
        yield from (each.expression for each in owner.declarations if each.expression)
        return
    for node in [*(node for node, _ in nested(owner.body)), *owner.outputs]:
        if isinstance(node, Call):
            yield from node.inputs.values()
        elif node.expression:
            yield node.expression
