"""Analysing a file: linking it to its imports, and finding its mistakes.

A definition with a syntax error is not analysed, and a task or type that may lie in unread text is not called unknown.
So one mistake gives one message.
"""

from collections.abc import Mapping

from caper_like.wdl.dialects import DIALECTS
from caper_like.wdl.reading.analysis import Analysis
from caper_like.wdl.reading.linker import Linker
from caper_like.wdl.reading.source import Diagnostic, Source
from caper_like.wdl.reading.task_checker import check_task
from caper_like.wdl.reading.tree import Document
from caper_like.wdl.reading.workflow_checker import WorkflowChecker


def analyse(
    document: Document, name: str, origin: str, imported: Mapping[str, Analysis], folder: str | None = None
) -> Analysis:
    """`imported` has the analysis of each import, by its target as written.

    A task or workflow with a syntax error is left out, and so is all that might only follow from that.
    """
    if document.version not in DIALECTS:
        document = _of_an_unknown_version(document)
    analysis = Analysis(Source(name, origin, document.text, document.dialect, folder), document)
    linker = Linker(analysis)
    linker.link(imported)
    for task in document.tasks:
        if task.is_whole:
            check_task(task, analysis, linker)
    if document.workflow and document.workflow.is_whole:
        WorkflowChecker(document.workflow, analysis, linker).check()
    analysis.diagnostics.sort(key=lambda each: each.span.start)
    return analysis


def _of_an_unknown_version(document: Document) -> Document:
    """Nothing in it can be judged."""
    line = document.version_line
    assert line
    advice = "The versions that work are draft-2 (with no version line), 1.0, 1.1, 1.2, 1.3 and development."
    error = Diagnostic("unknown-version", "error", line, f"launcher cannot run WDL {document.version}.", advice)
    return Document(document.text, document.version, line, document.dialect, errors=[error])
