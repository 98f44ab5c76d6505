"""Reading a bundle: the analysis of each file, the program, its interface and its mistakes."""

import functools

from msgspec import Struct

from caper_like.base.errors import Problem, nearest
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.interface import Interface
from caper_like.wdl.reading import program, tree
from caper_like.wdl.reading.analysis import LATER_FUNCTION, Analysis
from caper_like.wdl.reading.checker import analyse
from caper_like.wdl.reading.describe import describe
from caper_like.wdl.reading.lowering import lower


class ParsedWdl(Struct, frozen=True):
    main: program.Workflow | program.WdlTask | None
    """What is to be run."""
    interface: Interface | None
    """As much as could be made out."""
    problems: list[Problem]
    analyses: dict[str, Analysis]
    """By flat name."""
    bundle: Bundle
    """The one whose trees they are of. Equal bundles share a reading."""

    @property
    def later_functions(self) -> list[Problem]:
        """The uses of functions that their file's version lacks, and that only the embedded engine has there."""
        found = ((each.source, use) for each in self.analyses.values() for use in each.diagnostics)
        return [source.problem_of(use) for source, use in found if use.rule == LATER_FUNCTION]


class _BundleKey(Struct, frozen=True):
    """Lets a bundle be the key of a cache."""

    bundle: Bundle

    def __hash__(self) -> int:
        return hash(self.bundle.main)


def read(bundle: Bundle) -> ParsedWdl:
    """The result is shared, and must not be changed."""
    return _read(_BundleKey(bundle))


@functools.lru_cache(maxsize=8)
def _read(key: _BundleKey) -> ParsedWdl:
    bundle = key.bundle
    analyses: dict[str, Analysis] = {}
    for name, document in bundle.documents.items():
        parsed, flat_names = document.original.parsed, document.original.flat_names
        targets = (each.target for each in parsed.imports)
        imported = {target: analyses[flat_names.get(target, target)] for target in targets}
        analyses[name] = analyse(parsed, name, document.origin, imported, document.folder)
    problems = [problem for each in analyses.values() for problem in each.problems]
    analysis = analyses[bundle.main]
    chosen = _chosen_in(analysis.document, bundle)
    if not chosen and not analysis.document.errors:
        problems.append(_nothing_to_run(analysis.document, bundle))
    main = lower(analysis, chosen) if chosen and chosen.is_whole else None
    interface = describe(main, is_sound=not problems) if main else None
    return ParsedWdl(main, interface, problems, analyses, bundle)


def _chosen_in(document: tree.Document, bundle: Bundle) -> tree.TaskDefinition | tree.WorkflowDefinition | None:
    if not bundle.task:
        return document.workflow
    return {task.name: task for task in document.tasks}.get(bundle.task)


def _nothing_to_run(document: tree.Document, bundle: Bundle) -> Problem:
    tasks = [task.name for task in document.tasks]
    advice = f"Its tasks are {', '.join(tasks[:30])}." if tasks else "Name the WDL file that has one."
    if not bundle.task:
        message = "This file has no workflow."
        advice = f"Choose a task with --task. {advice}" if tasks else advice
    else:
        meant = nearest(bundle.task, tasks)
        message = f"This file has no task {bundle.task}."
        advice = f"Did you mean {meant}?" if meant else advice
    return Problem(message, advice, bundle.place(bundle.main))
