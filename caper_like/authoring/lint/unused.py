"""Inputs, declarations, calls and imports that nothing uses."""

import re
from collections.abc import Iterator

from caper_like.checks.rules import Rule, warning
from caper_like.reuse.shell_command import names_of
from caper_like.wdl.reading import tree
from caper_like.wdl.reading.analysis import Analysis
from caper_like.wdl.reading.expressions import SyntaxNode
from caper_like.wdl.reading.source import Diagnostic, Span

_COMPANIONS = names_of(
    "index indexes indices idx bai crai tbi pbi csi fai gzi dict dictionary amb ann bwt pac sa alt img bim fam pvar psam"
)
"""Files that are declared only so that a tool finds them beside their data."""
_SIGNALS = names_of("done ready wait dependency dependencies invalidate")
"""Inputs that only make a call wait for another, or run again."""
_ACTIONS = names_of("error exception raise fail assert check validate verify compare copy upload uploader notify")
"""Tasks that are called for what they do."""


def unused(analysis: Analysis) -> Iterator[Diagnostic]:
    """Of a file with no errors. Otherwise a misspelt use would be reported twice."""
    document = analysis.document
    used = {node for nodes in analysis.definitions.values() for node in nodes}
    for definition in filter(None, [*document.tasks, document.workflow]):
        yield from _declarations(definition, used, analysis)
    if document.workflow:
        yield from _calls(document.workflow, used, analysis)
    if not document.tasks and not document.workflow:
        return  # it gathers types for others
    for each in document.imports:
        home = analysis.namespaces[each.namespace][1]
        if each not in used and not home.has_gaps:
            message = f"Nothing from the import {each.namespace} is used."
            yield warning(Rule.UNUSED_IMPORT, each.span, message, "Remove it.")


def _declarations(definition: tree.Definition, used: set[SyntaxNode], analysis: Analysis) -> Iterator[Diagnostic]:
    for each in definition.declarations:
        if each in used or each.is_env or _serves_without_a_use(each, definition, analysis):
            continue
        if each.is_input:
            message = f"{definition.name} never uses its input {each.name}, so setting it changes nothing."
            yield warning(Rule.UNUSED_INPUT, each.span, message, "Use it, or remove it.")
        else:
            message = f"{definition.name} never uses {each.name}."
            yield warning(Rule.UNUSED_DECLARATION, each.span, message, "Use it, or remove it.")


def _serves_without_a_use(declaration: tree.DeclarationStatement, owner: tree.Definition, analysis: Analysis) -> bool:
    words = _words_of(declaration.name)
    if isinstance(owner, tree.TaskDefinition) and analysis.types[declaration].holds_paths and words & _COMPANIONS:
        return True
    return bool(words & _SIGNALS) if declaration.is_input else "version" in words  # which is there to be read


def _words_of(name: str) -> set[str]:
    words = re.findall(r"[Ii]ndex(?:es)?|[A-Z]?[a-z]+|[A-Z]+?(?=index|[A-Z][a-z]|[\d_]|$)", name)
    return {word.lower() for word in words}


def _calls(workflow: tree.WorkflowDefinition, used: set[SyntaxNode], analysis: Analysis) -> Iterator[Diagnostic]:
    """A call without outputs is there for what it does. So is every call of a workflow that has none."""
    implied = {name.partition(".")[0] for _, name in analysis.implied_outputs}
    if not workflow.outputs and not implied:
        return
    for call in tree.statements_in(workflow.body):
        if not isinstance(call, tree.CallStatement) or call in used or call.name in implied:
            continue
        callee = analysis.callees.get(call)
        if callee and callee.definition.outputs and not _words_of(callee.definition.name) & _ACTIONS:
            message = f"No output of the call {call.name} is used, or is among the workflow's outputs."
            advice = "Add those that you want to the output section, or remove the call."
            yield warning(Rule.UNUSED_CALL, Span(call.at, call.target.end), message, advice)
