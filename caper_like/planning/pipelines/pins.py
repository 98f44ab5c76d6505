"""When a command keeps the commit of an earlier one, though its branch or tag has moved."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.errors import Refused
from caper_like.base.files import names_in
from caper_like.base.urls import redact
from caper_like.inputs.values import LARGEST
from caper_like.localize.repositories.names import RepositoryName, identity_of
from caper_like.localize.repositories.revisions import Revision
from caper_like.planning.request import Request
from caper_like.planning.study_names import study_of
from caper_like.runs import index
from caper_like.runs.pipeline import Pipeline
from caper_like.runs.projects import Projects
from caper_like.runs.record import ABORT, ENDED, Run
from caper_like.runs.studies import Study, studies_in
from caper_like.settings.catalogue import UNFINISHED_RUNS, Settings


class Pin(NamedTuple):
    who: str
    revision: Revision
    path: str
    way_on: str
    """What the user does to leave that commit."""


def command_digest(request: Request, name: RepositoryName) -> str:
    """An inputs file counts by its content, since the Python API writes a new one each time."""
    inputs: object = redact(request.inputs or "")
    if request.inputs and os.path.isfile(request.inputs):
        with ignoring(OSError), open(request.inputs, "rb") as stream:
            inputs = digest(stream.read(LARGEST), length=32)
    words = (request.str_label, request.task, redact(request.samples or ""), request.latest, request.folder)
    return digest(name.spelling, inputs, *map(redact, request.assignments), *words, length=16)


def pin_for(
    request: Request,
    settings: Settings,
    name: RepositoryName,
    command: str,
    newest: Revision | None,
    path_now: Callable[[], str],
) -> Pin | None:
    """`newest` is what the name means today, if that is known, and `path_now` gives its WDL there."""
    if newest and newest.kind == "commit":
        return None

    def is_meant(earlier: Pipeline) -> bool:
        if earlier.typed == name.spelling:
            return True
        if newest and identity_of(earlier.repository) == identity_of(name.repository):
            with ignoring(Refused):
                return earlier.revision.ref == newest.ref and earlier.path == path_now()
        return False

    of_studies = _of_studies(request, settings.local_out_dir, is_meant)
    of_lost_runs = _of_lost_runs(command, settings.own_dir)
    # A study may have been moved on since one of its runs was lost.
    return next(of_studies, None) or next(of_lost_runs, None)


def _of_lost_runs(command: str, own_dir: Path) -> Iterator[Pin]:
    """Also one that was taken up, so that the command typed twice does not start a second run."""
    for run in _unfinished_in(own_dir):
        record, pipeline = run.record, run.record.pipeline
        if pipeline and pipeline.command_digest == command and not run.moved:
            is_wanted = record.status not in (*ENDED, "Aborting") and ABORT not in run.requests()
            if is_wanted and (record.resumed or run.host_state() in ("dead", "stopped")):
                who = f"The unfinished run {record.run} of this command"
                way_on = f"type `launcher abort {record.run}`, and then this command again"
                yield Pin(who, pipeline.revision, pipeline.path, way_on)


def _unfinished_in(own_dir: Path) -> list[Run]:
    ids = (mark.partition("-")[2] for mark in names_in(own_dir / UNFINISHED_RUNS))
    runs = (index.open_run(f"{own_dir}/runs/{run}", lambda unreadable: None) for run in ids)
    return index.newest_first(filter(None, runs))


def _of_studies(request: Request, out_dir: Path, is_meant: Callable[[Pipeline], bool]) -> Iterator[Pin]:
    if not request.samples or request.latest:
        return
    name = study_of(request, out_dir)
    for study in studies_in(out_dir, Projects(), name):
        history = _pipelines_of(study) if study.name == (name or study.workflow) else []
        current = history[0] if history else None
        # A branch's name still holds after the user has put the study on one exact commit.
        named = next((each for each in history if not each or each.revision.kind != "commit"), None)
        if current and named and (named is current or _is_on_the_branch(current, named)) and is_meant(named):
            revision = Revision(named.revision.kind, named.revision.name, current.revision.commit)
            yield Pin(f"The study {study.title}", revision, current.path, "add --latest")


def _is_on_the_branch(exact: Pipeline, named: Pipeline) -> bool:
    is_the_same_file = (identity_of(exact.repository), exact.path) == (identity_of(named.repository), named.path)
    return named.revision.kind == "branch" and is_the_same_file


def _pipelines_of(study: Study) -> list[Pipeline | None]:
    """The newest first: of each command that ran its sheet, and each `rerun --latest`. None stands for a local WDL."""
    chosen = {each.pipeline.asked_at if each.pipeline else each.time: each.pipeline for each in study.history}
    of_runs = filter(None, (run.record.pipeline for run in study.every_run if run.record.rerun_of))
    chosen |= {each.asked_at: each for each in of_runs}
    return [chosen[time] for time in sorted(chosen, reverse=True)]
