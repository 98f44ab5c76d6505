"""Which WDL and which parameters made some results, in a form that can be handed on."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Container, Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError
from caper_like.base.urls import redact
from caper_like.diagnose.redaction import Redactor
from caper_like.runs import submitted
from caper_like.runs.record import Run
from caper_like.wdl.interface import UNKNOWN


class RunProvenance(Struct, kw_only=True):
    label: str
    run: str
    ended: str | None
    images: list[str]
    inputs: dict[str, Any]
    """Those that are not among its method's parameters, or have another value there."""


class WorkflowProvenance(Struct, kw_only=True):
    """The runs that had one version of a WDL."""

    workflow: str
    study: str | None
    version: str | None
    """From the workflow's meta section."""
    wdl: str
    repository: str | None = None
    commit: str | None = None
    """Both only of a pipeline that was run by its name. `wdl` is then its path there."""
    wdl_sha256: str
    """Of the texts of the WDL and all that it imports. Empty if the run no longer has them."""
    parameters: dict[str, Any]
    """The values that most of the runs had, with the WDL's defaults."""
    runs: list[RunProvenance]


def provenance_of(run: Run, redactor: Redactor) -> WorkflowProvenance:
    record = run.record
    checksum = ""
    inputs: dict[str, Any] = {}
    with ignoring(LauncherError, OSError):
        texts = sorted(submitted.wdl_texts_of(run))
        checksum = hashlib.sha256("".join(texts).encode()).hexdigest() if texts else ""
        inputs = redactor.secrets.hide_in(_with_defaults(run))
    pipeline = record.pipeline
    file_name = os.path.basename(redact(record.wdl).partition("?")[0])
    images = sorted(map(redactor.redact_value, record.images))
    made = RunProvenance(
        label=record.str_label or record.run, run=record.run, ended=record.end, images=images, inputs={}
    )
    return WorkflowProvenance(
        workflow=record.name,
        study=record.study,
        version=redactor.redact_value(record.version) if record.version else None,
        wdl=pipeline.path if pipeline else redactor.redact_value(file_name),
        repository=pipeline.public_repository if pipeline else None,
        commit=pipeline.revision.commit if pipeline else None,
        wdl_sha256=checksum,
        parameters={key.partition(".")[2]: _without_paths(value, redactor) for key, value in sorted(inputs.items())},
        runs=[made],
    )


def merged(methods: Iterable[WorkflowProvenance], run_ids: Container[str] | None = None) -> list[WorkflowProvenance]:
    """With all their runs, or with these. Of two accounts of a run, the later counts."""
    by_run = {made.run: (method, made) for method in methods for made in method.runs}
    groups: dict[tuple[str | None, ...], tuple[WorkflowProvenance, list[RunProvenance]]] = {}
    for method, made in by_run.values():
        if run_ids is None or made.run in run_ids:
            version = (method.workflow, method.study, method.wdl_sha256, method.commit)
            _, runs = groups.setdefault(version, (method, []))
            runs.append(replace(made, inputs=method.parameters | made.inputs))
    return [_with_what_is_shared(method, runs) for method, runs in groups.values()]


def _with_what_is_shared(method: WorkflowProvenance, runs: list[RunProvenance]) -> WorkflowProvenance:
    keys = sorted({key for made in runs for key in made.inputs})
    shared = {}
    for key in keys:
        text, number = Counter(json.dumps(made.inputs.get(key)) for made in runs).most_common(1)[0]
        if 2 * number > len(runs):
            shared[key] = json.loads(text)

    def own(inputs: dict[str, Any]) -> dict[str, Any]:
        return {key: inputs.get(key) for key in keys if key not in shared or inputs.get(key) != shared[key]}

    return replace(method, parameters=shared, runs=[replace(made, inputs=own(made.inputs)) for made in runs])


def _with_defaults(run: Run) -> dict[str, Any]:
    """A default that only the run could compute is given as it is written."""
    given = submitted.inputs_of(run)
    workflow = submitted.workflow_of(run)
    declared = workflow.interface.inputs if workflow and workflow.interface else {}
    defaults = {}
    for key, each in declared.items():
        if key not in given and not each.of_call:
            value = each.default.evaluate(given) if each.default else None
            defaults[key] = each.default_text if value is UNKNOWN else value
    return defaults | given


def _without_paths(value: Any, redactor: Redactor) -> Any:
    """A file or folder of this site goes by its name alone."""
    if isinstance(value, dict):
        members: dict[str, Any] = {}
        for key, item in value.items():
            name = _without_paths(key, redactor)
            members[f"{name} ({len(members) + 1})" if name in members else name] = _without_paths(item, redactor)
        return members
    if isinstance(value, list):
        return [_without_paths(item, redactor) for item in value]
    if not isinstance(value, str):
        return value
    if value.startswith("/") and os.path.lexists(value):
        value = os.path.basename(value.rstrip("/")) or value
    return redactor.redact_log(value)
