"""Finding every mistake in a request in one pass, before anything is downloaded or queued."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from caper_like.base.errors import Place, Problem, Refused, collecting
from caper_like.base.files import digest
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote, redact, redacted
from caper_like.engine import Engine
from caper_like.jobs.clouds import cloud_for
from caper_like.jobs.overrides import Overrides
from caper_like.localize.cache import Cache
from caper_like.localize.localizer import Localizer
from caper_like.localize.reading import read_bytes
from caper_like.planning import workflow
from caper_like.planning.engines import Choice, too_large_for
from caper_like.planning.request import Destination, Request
from caper_like.settings.catalogue import Settings
from caper_like.wdl import documents
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.inputs import Inputs, from_arguments
from caper_like.wdl.interface import Interface
from caper_like.wdl.values import LARGEST, Document, settle

_OPTIONS_WITH_OBJECTS = ("default_runtime_attributes", "google_labels")
_OPTIONS_WITH_FOLDERS = ("final_workflow_outputs_dir", "final_call_logs_dir", "final_workflow_log_dir")
_LONGEST_LABEL = 248


class Checked(NamedTuple):
    request: Request
    bundle: Bundle
    choice: Choice
    interface: Interface | None
    """None only when validation was skipped for a WDL that we cannot read."""
    inputs: dict[str, Any]
    options: dict[str, Any]
    labels: dict[str, str]
    localizer: Localizer
    overrides: Overrides

    @property
    def engine(self) -> Engine:
        return self.choice.engine

    @property
    def inputs_digest(self) -> str:
        inputs = json.dumps(redacted(self.inputs), sort_keys=True)
        return digest(self.bundle.workflow_name, inputs, self.request.str_label, length=16)


def check(
    request: Request, settings: Settings, cache: Cache, reporter: Reporter, inputs_needed: bool = True
) -> Checked:
    """Raises Refused with all that is wrong. Without `inputs_needed`, required inputs may be missing."""
    problems: list[Problem] = []

    def document(location: str | None) -> Document | None:
        with collecting(problems):
            return documents.parse(read_bytes(location, cache, LARGEST), redact(location)) if location else None
        return None

    options, labels = document(request.options), document(request.labels)
    chosen_options = {k: value for k, value in settle(options.values if options else {}).items() if value is not None}
    loaded = assigned = None
    with collecting(problems):
        loaded = workflow.load(request, chosen_options, settings, cache, reporter)
        problems += loaded.problems
    interface = loaded.interface if loaded else None
    given = document(request.inputs)
    with collecting(problems):
        assigned = from_arguments(request.assignments, interface)

    cloud = cloud_for(settings)
    localizer = Localizer(cache, settings, reporter, cloud.loc_dir if cloud and cloud.has_loc_dir else None)
    if loaded and interface:
        inputs = Inputs(interface, loaded.choice.engine.input_rules)
        folder = (
            os.path.dirname(os.path.abspath(request.inputs))
            if request.inputs and not is_remote(request.inputs)
            else None
        )
        for source, beside in ((given, folder), (assigned, None)):
            if source:
                inputs.add(source, beside)
        if inputs_needed and assigned and (given or not request.inputs):  # else every input would seem to be missing
            inputs.finish(given.place() if given else None)
        values = inputs.values
        if settings.ignore_womtool:
            values = inputs.unknown | values
        else:
            problems += [*inputs.problems, *localizer.unshippable(values, interface)]
            with collecting(problems):
                if not settings.no_deepcopy:
                    problems += cache.check({**localizer.urls_in_local_sheets(values, interface), **inputs.urls})
    else:
        values = {key: settle(value) for each in (given, assigned) if each for key, value in each.values.items()}
        problems += given.problems if given else ()

    problems += [
        *_option_problems(options, request.destination),
        *_label_problems(labels),
        *_str_label_problems(request.str_label),
    ]
    Refused.raise_any(_in_reading_order(problems))
    assert loaded
    if not settings.ignore_womtool:
        Refused.raise_any(too_large_for(loaded.choice.engine, loaded.bundle, values))
    return Checked(
        request,
        loaded.bundle,
        loaded.choice,
        interface,
        values,
        chosen_options,
        {
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in (labels.values if labels else {}).items()
        },
        localizer,
        Overrides(settings, interface),
    )


def _option_problems(options: Document | None, destination: Destination) -> Iterator[Problem]:
    if options:
        yield from options.problems
        for key, value in options.values.items():
            if isinstance(value, dict) != (key in _OPTIONS_WITH_OBJECTS) and value is not None:
                advice = f"Of Cromwell's options, {' and '.join(_OPTIONS_WITH_OBJECTS)} are objects, and no other."
                yield Problem(f"The option {key} has the wrong kind of value.", advice, options.place((key,)))
            elif (
                key in _OPTIONS_WITH_FOLDERS
                and value
                and destination != "foreign server"
                and (obstacle := _in_the_way_of(str(value)))
            ):
                advice = "Choose a folder that you can write in."
                yield Problem(f"The folder for {key} cannot be written: {obstacle}.", advice, options.place((key,)))


def _in_the_way_of(folder: str) -> str | None:
    """Cromwell would find out only when all is done, and of its logs it would not even tell."""
    if is_remote(folder):
        return None
    path = Path(folder).absolute()
    nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
    if not nearest.is_dir():
        return f"{nearest} is a file"
    return None if os.access(nearest, os.W_OK) else f"you may not write in {nearest}"


def _label_problems(labels: Document | None) -> Iterator[Problem]:
    if labels:
        yield from labels.problems
        for key, value in labels.values.items():
            if not 0 < len(key) <= _LONGEST_LABEL or re.search(r"[:\[]", key):
                advice = f"Use 1 to {_LONGEST_LABEL} characters, and no : or [."
                yield Problem(f"Cromwell cannot store the label {key[:60]!r}.", advice, labels.place((key,)))
            elif isinstance(value, dict | list) or len(str(value)) > _LONGEST_LABEL:
                advice = f"Give text of at most {_LONGEST_LABEL} characters."
                yield Problem(f"Cromwell cannot store the value of the label {key}.", advice, labels.place((key,)))


def _str_label_problems(label: str | None) -> Iterator[Problem]:
    if label and (len(label) > _LONGEST_LABEL or not label.isprintable()):
        yield Problem(
            "This label cannot be stored.", f"Use one line of at most {_LONGEST_LABEL} characters.", Place("-s")
        )


def _in_reading_order(problems: list[Problem]) -> list[Problem]:
    sources = list(dict.fromkeys(problem.place and problem.place.source for problem in problems))

    def position(problem: Problem) -> tuple[int, float]:
        return sources.index(problem.place and problem.place.source), (problem.place and problem.place.line) or float(
            "inf"
        )

    return sorted(dict.fromkeys(problems), key=position)
