"""The workflow options and the labels of a request, and their mistakes."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from caper_like.base.errors import Place, Problem
from caper_like.inputs.values import InputDocument, with_guessed_types
from caper_like.planning.request import Request
from caper_like.planning.result_folders import local_folders

_OPTIONS_WITH_OBJECTS = ("default_runtime_attributes", "google_labels")
_LONGEST_LABEL = 248


def options_in(document: InputDocument | None) -> dict[str, Any]:
    given = with_guessed_types(document.values if document else {})
    options = {key: value for key, value in given.items() if value is not None}
    defaults = options.get("default_runtime_attributes")
    if isinstance(defaults, dict) and "container" in defaults:
        defaults["docker"] = defaults.pop("container")
    return options


def labels_in(document: InputDocument | None) -> dict[str, str]:
    labels = document.values if document else {}
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in labels.items()}


def option_problems(options: InputDocument | None, request: Request) -> Iterator[Problem]:
    if not options:
        return
    folders = local_folders(options.values, request)
    yield from options.problems
    for key, value in options.values.items():
        obstacle = _in_the_way_of(Path(folders[key])) if key in folders else None
        if isinstance(value, dict) != (key in _OPTIONS_WITH_OBJECTS) and value is not None:
            advice = f"Of Cromwell's options, {' and '.join(_OPTIONS_WITH_OBJECTS)} are objects, and no other."
            yield Problem(f"The option {key} has the wrong kind of value.", advice, options.place((key,)))
        elif obstacle:
            advice = "Choose a folder that you can write in."
            yield Problem(f"The folder for {key} cannot be written: {obstacle}.", advice, options.place((key,)))


def _in_the_way_of(path: Path) -> str | None:
    """Cromwell would find out only when all is done, and of its logs it would not even tell."""
    nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
    if not nearest.is_dir():
        return f"{nearest} is a file"
    return None if os.access(nearest, os.W_OK) else f"you may not write in {nearest}"


def label_problems(labels: InputDocument | None) -> Iterator[Problem]:
    if labels:
        yield from labels.problems
        for key, value in labels.values.items():
            if not 0 < len(key) <= _LONGEST_LABEL or re.search(r"[:\[]", key):
                advice = f"Use 1 to {_LONGEST_LABEL} characters, and no : or [."
                yield Problem(f"Cromwell cannot store the label {key[:60]!r}.", advice, labels.place((key,)))
            elif isinstance(value, dict | list) or len(str(value)) > _LONGEST_LABEL:
                advice = f"Give text of at most {_LONGEST_LABEL} characters."
                yield Problem(f"Cromwell cannot store the value of the label {key}.", advice, labels.place((key,)))


def str_label_problems(label: str | None, place: Place | None = None) -> Iterator[Problem]:
    odd = next((each for each in label or "" if not each.isprintable()), None)
    if odd:
        message = f"This label has the character U+{ord(odd):04X}, which cannot be shown."
        yield Problem(message, "Type it again, on one line and with plain spaces.", place or Place("-s"))
    elif label and len(label.encode()) > _LONGEST_LABEL:  # it becomes a folder's name, whose limit is in bytes
        advice = f"Use at most {_LONGEST_LABEL} characters. One such as é counts as two or more."
        yield Problem("This label is too long.", advice, place or Place("-s"))
