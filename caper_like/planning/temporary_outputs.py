"""Outputs at a fixed path in a temporary folder that all tasks share."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from caper_like.base.errors import Problem
from caper_like.base.lazy import lazy_pattern
from caper_like.wdl.interface import UNKNOWN
from caper_like.wdl.reading.paths import NamedPaths

_SHARED = lazy_pattern(r"((/private)?(/var)?/tmp|/usr/tmp|/dev/shm)(/|$)")
_WILDCARD = lazy_pattern(r"[*?\[{]")
_WRITING = r"(>\|?|\b(tee|touch|mkdir)( +-\S+)*\s|\s(-[oO]|--out[\w-]*)[ =]?|\b(O|OUTPUT|of|out)=)\s*"
_END_OF_A_COMMAND = r"\s*($|[;&|)])"


def temporary_outputs(named: NamedPaths, inputs: Mapping[str, Any]) -> Iterator[Problem]:
    for of_task in named.outputs:
        for output in of_task.paths:
            if any(each.value in inputs for each in output.formula.inputs()):
                continue  # the user has chosen it, for this run
            for path in filter(_SHARED.match, map(os.path.normpath, output.paths(inputs))):
                parts = (part.evaluate(inputs) for part in of_task.command)
                command = "".join("X" if part is UNKNOWN else str(part) for part in parts)
                if _is_made_by(command, path, output.type.optional):
                    message = (
                        f"The output {output.name} of {of_task.task.name} is {path}, in a folder that all tasks share, "
                        "where other tasks overwrite it."
                    )
                    name = os.path.basename(path)
                    advice = f'Have the command write it in the working folder, and name it without a folder: "{name}"'
                    yield output.source.problem(output.at, message, advice)


def _is_made_by(command: str, path: str, is_optional: bool) -> bool:
    """Reference data may lie there too. That exists already, and no command writes it."""
    stem = _WILDCARD.split(path)[0]
    is_pattern = stem != path
    rest = r"[^\s;&|)]*" if is_pattern else ""
    word = rf"""["']?{re.escape(stem)}{rest}["']?(?![\w./-])"""
    if re.search(rf"{_WRITING}{word}|\b(cp|mv|ln)\s.*\s{word}{_END_OF_A_COMMAND}", command, re.MULTILINE):
        return True
    if is_pattern:
        folder = os.path.dirname(stem)
        return bool(_SHARED.fullmatch(folder)) or not os.path.isdir(folder)
    # An optional file that nothing makes is how some WDLs write None.
    return not os.path.exists(path) and (not is_optional or os.path.basename(path) in command)
