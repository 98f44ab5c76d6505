"""What will go wrong in the tasks that a run can reach. Only what is sure to fail refuses the run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from caper_like.base.errors import Place, Problem, Unavailable
from caper_like.checks.choices import choices_of, objection
from caper_like.checks.rules import IgnoreComments, Rule
from caper_like.checks.script import Script
from caper_like.checks.static import likely_mistakes
from caper_like.checks.syntax_cache import new_syntax_mistakes
from caper_like.planning.engines import EMBEDDED
from caper_like.settings.catalogue import Settings
from caper_like.wdl import parser
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.interface import CallSummary, Interface
from caper_like.wdl.library_files import EMPTY_WORKFLOW
from caper_like.wdl.reading import program, tree
from caper_like.wdl.reading.analysis import Analysis
from caper_like.wdl.reading.describe import CallBindings
from caper_like.wdl.reading.lowering import lower
from caper_like.wdl.reading.placement_checks import ignored_options, reachable
from caper_like.wdl.reading.source import Diagnostic

MOST_OF_A_KIND = 5


class GivenInputs(Struct, frozen=True):
    """The inputs that all samples share, or those of one."""

    values: Mapping[str, Any]
    places: Mapping[str, Place]


class AnalysedDefinition(Struct, frozen=True):
    lowered: program.WdlTask | program.Workflow
    written: tree.TaskDefinition | tree.WorkflowDefinition
    analysis: Analysis
    script: Script | None


def reachable_parts(bundle: Bundle) -> Iterator[AnalysedDefinition]:
    """None of a WDL that has errors. Of a library, all its tasks."""
    reading = parser.read(bundle)
    if reading.problems or not reading.main:
        return
    main = reading.analyses[bundle.main]
    if bundle.workflow_name == EMPTY_WORKFLOW:
        lowered = [lower(main, task) for task in main.document.tasks]
    else:
        lowered = sorted(reachable(reading.main), key=lambda each: (each.source.origin, each.at))
    written = {
        (name, definition.at): definition
        for name, each in reading.analyses.items()
        for definition in (*each.document.tasks, each.document.workflow)
        if isinstance(definition, tree.TaskDefinition | tree.WorkflowDefinition)
    }
    for each in lowered:
        definition, analysis = written[each.source.name, each.at], reading.analyses[each.source.name]
        script = Script(definition, analysis) if isinstance(definition, tree.TaskDefinition) else None
        yield AnalysedDefinition(each, definition, analysis, script)


class WdlChecks:
    def __init__(self, bundle: Bundle, settings: Settings) -> None:
        self._reading = parser.read(bundle)
        self._settings = settings
        self._origin = bundle.documents[bundle.main].origin
        self._is_a_library = bundle.workflow_name == EMPTY_WORKFLOW
        self._parts = list(reachable_parts(bundle))
        self._exemptions = {each: IgnoreComments(each.document) for each in {part.analysis for part in self._parts}}

    def of_the_wdl(self, inputs: Mapping[str, Any], runs_all: bool) -> tuple[list[Problem], list[Problem]]:
        """Refusals and warnings. Unless it `runs_all`, as with --until, no task is sure to run."""
        refusals = list[Problem]()
        warnings = list[Problem]()
        times = Counter[str]()
        may_refuse = runs_all and not self._settings.backend_file  # which may name another shell
        for part, diagnostic in self._diagnostics():
            if diagnostic.severity == "error" and may_refuse and self._is_sure_to_run(part, inputs):
                refusals.append(part.analysis.source.problem_of(diagnostic))
            elif times[diagnostic.rule] < MOST_OF_A_KIND or diagnostic.rule == Rule.BASH_SYNTAX:
                times[diagnostic.rule] += 1
                warnings.append(part.analysis.source.problem_of(diagnostic))
        return refusals, warnings

    def of_values(self, given: Sequence[GivenInputs]) -> list[Problem]:
        """Those outside the choices of their own input, or of a task's input that they are passed to."""
        found: dict[tuple[str, str], Problem] = {}
        for key, choices in self._choices():
            for value, place in _values_of(key, given):
                said = objection(key, value, choices) if len(found) < MOST_OF_A_KIND else None
                if said:
                    found.setdefault((key, str(value)), Problem(*said, place))
        return list(found.values())

    def _diagnostics(self) -> Iterator[tuple[AnalysedDefinition, Diagnostic]]:
        scripts = [part.script for part in self._parts if part.script]
        is_checked = scripts and not self._settings.ignore_womtool
        wrong = new_syntax_mistakes(scripts, self._origin) if is_checked else {}
        for part in self._parts:
            found = [wrong[part.script]] if part.script in wrong else []
            found += [*likely_mistakes(part.written, part.analysis, part.script), *ignored_options(part.lowered)]
            for each in self._exemptions[part.analysis].rest_of(found):
                if each.rule != Rule.MISSPELT_ATTRIBUTE or not self._settings.backend_file:  # which may define it
                    yield part, each

    def _is_sure_to_run(self, part: AnalysedDefinition, inputs: Mapping[str, Any]) -> bool:
        """A library is not run, so each of its tasks counts."""
        calls = self._reading.interface.calls if self._reading.interface else []
        may_be_skipped = tuple(f"{call.key}." for call in calls if not _is_made(call, inputs))
        source = part.analysis.source
        place = (source.name, source.position(part.written.at)[0], part.written.name)
        own = (call for call in calls if (call.task_at.document, call.task_at.number, call.task) == place)
        return self._is_a_library or any(not f"{call.key}.".startswith(may_be_skipped) for call in own)

    def _choices(self) -> Iterator[tuple[str, Sequence[object]]]:
        """By the key of an input."""
        main = self._reading.main
        metas = (part.lowered.parameter_meta for part in self._parts)
        if not main or not any(choices_of(name, meta) for meta in metas for name in meta):
            return
        scopes = [_InputScope(Interface(main.name, {}), main, main.name, {}, is_open=True)]
        if isinstance(main, program.Workflow):
            scopes[0].add_calls(conditional=False, are_open=True)
        analyses = self._reading.analyses
        for scope in scopes:
            scopes += scope.callees
            exemptions = self._exemptions.get(analyses[scope.body.source.name])
            for key, declaration in scope.passed_on():
                if exemptions and not exemptions.covers(Rule.NOT_A_CHOICE, declaration.at):
                    yield key, choices_of(declaration.name, scope.body.parameter_meta)


class _InputScope(CallBindings):
    def passed_on(self) -> Iterator[tuple[str, program.Declaration]]:
        """Its inputs that take the value of a key as it is. Under a condition, a workflow's value may never reach it."""
        is_conditional = any(call.conditional for call in self._interface.calls if call.key == self._prefix)
        for name, declaration in self.body.inputs.items():
            formula = self._named(declaration)
            if formula.step == "input" and (formula.value == f"{self._prefix}.{name}" or not is_conditional):
                yield formula.value, declaration


def _values_of(key: str, given: Sequence[GivenInputs]) -> Iterator[tuple[Any, Place | None]]:
    """Of an array, its items."""
    for each in given:
        if key in each.values:
            value = each.values[key]
            items = value if isinstance(value, list) else [value]
            yield from ((item, each.places.get(key)) for item in items)


def _is_made(call: CallSummary, inputs: Mapping[str, Any]) -> bool:
    """Whatever the tasks before it give. A scatter may be over nothing."""
    arrays = (scatter.over.evaluate(inputs) for scatter in call.scatters)
    return not call.conditional and all(isinstance(each, list) and each for each in arrays)


def second_opinion(bundle: Bundle, settings: Settings, engine: str) -> tuple[list[Problem], list[Problem]]:
    """With `strict`, where Womtool was not asked: what miniwdl refuses, and why it could not be asked."""
    if not settings.strict or engine != EMBEDDED:
        return [], []
    from caper_like.checks.miniwdl import miniwdls_objections

    try:
        return miniwdls_objections(bundle), []
    except Unavailable as error:
        return [], error.problems
