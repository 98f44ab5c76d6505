"""What is allowed, but so often a mistake that the user is warned before the run."""

import itertools
import os
from collections.abc import Iterator

from caper_like.base.errors import Place, Problem
from caper_like.base.lazy import lazy_pattern
from caper_like.base.urls import is_remote, redact
from caper_like.checks.attributes import bare_memory
from caper_like.checks.commands import unquoted_files
from caper_like.checks.rules import IgnoreComments, Rule
from caper_like.inputs.file_names import SPLITS_A_WORD, indexes_apart
from caper_like.localize import sheets
from caper_like.planning.checked import Checked
from caper_like.planning.expected_tasks import expected_tasks
from caper_like.planning.wdl_checks import MOST_OF_A_KIND, reachable_parts
from caper_like.runs.labels import altered_label
from caper_like.wdl.interface import DocumentLine
from caper_like.wdl.reading.expressions import Name
from caper_like.wdl.typed_strings import texts_in

_FILES_NAME = lazy_pattern(r"/.*\.\w{1,8}")


def warnings_of(checked: Checked, *other_samples: Checked) -> list[Problem]:
    files = [_files_by_key(each) for each in (checked, *other_samples)]
    kinds = (
        filter(None, [altered_label(checked.request.str_label or "", Place("-s"))]),
        _bare_memory(checked),
        _template_words(checked),
        _split_names(checked, {path: key for each in files for path, key in each.items()}),
        (problem for each in files for problem in _indexes(each)),
    )
    of_inputs = [each for kind in kinds for each in itertools.islice(kind, MOST_OF_A_KIND)]
    return [*checked.warnings, *checked.objections, *of_inputs, *_gaps_in_sheets(checked)]


def _files_by_key(checked: Checked) -> dict[str, str]:
    """For each input file, the key that names it."""
    found: dict[str, str] = {}
    declared = checked.interface.inputs if checked.interface else {}
    for key, value in checked.inputs.items():
        if key in declared:
            found |= dict.fromkeys(texts_in(value, declared[key].type, ("File",)), key)
    return found


def _bare_memory(checked: Checked) -> Iterator[Problem]:
    for task in {each.call.task_at: each for each in expected_tasks(checked)}.values():
        found = bare_memory(task.call.name, task.attributes.get("memory", ""))
        line = task.call.runtime_at.get("memory")
        if found and not (line and _is_exempt(Rule.BARE_MEMORY, line, checked)):
            message, size = found
            flag = f"--override {task.call.task}.memory={size.replace(' ', '')[:-1]}"
            place = checked.bundle.place(line.document, line.number) if line else task.place
            yield Problem(message, f'If "{size}" is meant, write that, or use {flag}', place)


def _is_exempt(rule: Rule, line: DocumentLine, checked: Checked) -> bool:
    return IgnoreComments(checked.bundle.documents[line.document].parsed).covers_line(rule, line.number)


def _template_words(checked: Checked) -> Iterator[Problem]:
    for key, value in checked.inputs.items():
        if value in ("String", ["String"]):
            message = f'{key} is the word "String", as in Womtool\'s template.'
            yield Problem(message, "Fill it in, unless that is meant.")


def _split_names(checked: Checked, files: dict[str, str]) -> Iterator[Problem]:
    """Which placeholder a file reaches is not followed, so any for a File that lacks quotes is reason enough."""
    awkward = [path for path in files if not is_remote(path) and SPLITS_A_WORD.search(os.path.basename(path))]
    unquoted = list(_unquoted_files(checked)) if awkward else []
    if not unquoted:
        return
    for path in awkward:
        key = files[path]
        alike = (each for each in unquoted if key.endswith(f".{each[0]}"))
        name, place = next(alike, unquoted[0])
        message = f"The shell may split the name of {key}, {os.path.basename(path)!r}: here ~{{{name}}} has no quotes."
        yield Problem(message, f"Rename the file, or write '~{{{name}}}' in the command.", place)


def _unquoted_files(checked: Checked) -> Iterator[tuple[str, Place]]:
    for part in reachable_parts(checked.bundle):
        if not part.script:
            continue
        for placeholder, files in unquoted_files(part.script):
            if isinstance(files, Name):
                yield files.name, part.analysis.source.place(placeholder.at)


def _indexes(files: dict[str, str]) -> Iterator[Problem]:
    for data, index in indexes_apart(files):
        message = f"The index {redact(index)} is not in the same folder as its data, {redact(data)}."
        yield Problem(message, "Most tools look for it there. Put both in one folder, or make links to both in one.")


def _gaps_in_sheets(checked: Checked) -> Iterator[Problem]:
    """A path in a sheet may be one that a task is to write, or that exists only in its container."""
    for sheet, paths in checked.localizer.paths_in_sheets().items():
        missing = [path for path in paths if _FILES_NAME.fullmatch(path) and not os.path.exists(path)]
        if not missing:
            continue
        more = len(missing) - MOST_OF_A_KIND
        for path, row in sheets.rows_of(sheet, missing[:MOST_OF_A_KIND]).items():
            advice = "Correct it, if a task is to read it."
            if more > 0 and path == missing[0]:
                advice += f" The sheet has {more:,} more such paths."
            yield Problem(f"This row names a file that does not exist: {path}", advice, Place(sheet, row))
