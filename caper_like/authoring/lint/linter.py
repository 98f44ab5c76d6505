"""Applying every rule to some files."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from caper_like.authoring.lint import shellcheck, tasks
from caper_like.authoring.lint.files import FileAnalyses, wdl_files
from caper_like.authoring.lint.unused import unused
from caper_like.base.errors import Place, Problem, Unavailable
from caper_like.base.quantities import count
from caper_like.checks.rules import IgnoreComments, Rule
from caper_like.checks.script import Script, scripts_of
from caper_like.checks.static import likely_mistakes
from caper_like.checks.syntax import mistakes_among, parse_errors_in
from caper_like.wdl.reading import tree
from caper_like.wdl.reading.analysis import Analysis
from caper_like.wdl.reading.lowering import lower
from caper_like.wdl.reading.placement_checks import ignored_options, misplaced_streams
from caper_like.wdl.reading.source import Diagnostic, Severity, Span


class LintFinding(Struct, frozen=True):
    rule: str
    severity: Severity
    message: str
    advice: str
    place: Place
    excerpt: str


class LintReport(NamedTuple):
    files: list[str]
    findings: list[LintFinding]
    not_checked: list[Problem]


def lint(paths: Sequence[str], ignored: Collection[str] = ()) -> LintReport:
    """Of a file that is only imported, only the errors are reported. Raises Refused for a path with no WDL."""
    library = FileAnalyses()
    not_checked: list[Problem] = []
    named = [library.analysis_of(path) for path in wdl_files(paths)]
    found = {each: [one for one in each.diagnostics if one.severity == "error"] for each in library.analyses.values()}
    scripts = {script.task: script for each in named for script in scripts_of(each)}
    for analysis in named:
        found[analysis] += _of_file(analysis, scripts)
    try:
        for script, diagnostic in _of_commands(list(scripts.values()), ignored):
            found[script.analysis].append(diagnostic)
    except Unavailable as error:
        not_checked += error.problems
    if library.urls:
        message = f"What is imported by URL was not checked, and nor were the calls to it: {count(len(library.urls), 'file')}."
        not_checked.append(Problem(message, "`launcher validate` downloads them, and checks those calls."))
    in_order = sorted(found, key=lambda each: each.source.origin)
    every_finding = (each for analysis in in_order for each in _findings(analysis, found[analysis]))
    findings = [each for each in every_finding if each.rule not in ignored]
    return LintReport([each.source.origin for each in named], findings, not_checked)


def _whole(analysis: Analysis) -> list[tree.TaskDefinition | tree.WorkflowDefinition]:
    return [each for each in (*analysis.document.tasks, analysis.document.workflow) if each and each.is_whole]


def _of_file(analysis: Analysis, scripts: dict[tree.TaskDefinition, Script]) -> Iterator[Diagnostic]:
    yield from (each for each in analysis.diagnostics if each.severity == "warning")
    document = analysis.document
    yield from IgnoreComments(document).unknown_rules()
    is_sound = all(each.severity == "warning" for each in analysis.diagnostics)
    if is_sound:
        yield from unused(analysis)
    if is_sound and not (document.imports or document.types or document.tasks or document.workflow):
        message = "This file has no workflow, task or struct."
        yield Diagnostic(Rule.INVALID_WDL.value, "error", Span(0, 0), message, "Check that it was saved.")
    for definition in _whole(analysis):
        script = scripts.get(definition) if isinstance(definition, tree.TaskDefinition) else None
        yield from likely_mistakes(definition, analysis, script)
        yield from tasks.unpinned_images(definition, analysis)
        if is_sound:
            lowered = lower(analysis, definition)
            yield from (*misplaced_streams(lowered), *ignored_options(lowered))
        if script:
            yield from (*tasks.files_without_quotes(script), *tasks.pipes_without_pipefail(script))
            yield from tasks.memory_in_bytes(script.task, analysis)


def _of_commands(scripts: list[Script], ignored: Collection[str]) -> Iterator[tuple[Script, Diagnostic]]:
    complaints = parse_errors_in(scripts)
    yield from mistakes_among(complaints).items()
    if Rule.SHELLCHECK not in ignored:
        yield from shellcheck.findings([each for each in scripts if each not in complaints])


def _findings(analysis: Analysis, diagnostics: list[Diagnostic]) -> Iterator[LintFinding]:
    """Whatever keeps a file from being read as WDL goes by one rule."""
    exemptions = IgnoreComments(analysis.document)
    source = analysis.source
    unset = {each.span.start for each in diagnostics if each.rule == Rule.UNSET_VARIABLE}
    for each in sorted(dict.fromkeys(diagnostics), key=lambda each: each.span.start):
        rule = Rule.INVALID_WDL.value if each.severity == "error" and each.rule != Rule.BASH_SYNTAX else each.rule
        is_a_repeat = rule == Rule.SHELLCHECK and each.span.start in unset
        if not is_a_repeat and not exemptions.covers(rule, each.span.start):
            problem = source.problem_of(each)
            place = source.place(each.span.start)
            yield LintFinding(rule, each.severity, each.message, each.advice, place, problem.excerpt)
