"""launcher from Python. This module is public, and every other is private. docs/python.md describes it."""

import json
import logging
import os
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from caper_like.base.errors import LauncherError, Problem, Refused, Unavailable, nearest
from caper_like.base.reporter import Reporter
from caper_like.base.signals import interrupt, on_stop_signal
from caper_like.diagnose import report
from caper_like.lifecycle.foreground import run_here
from caper_like.lifecycle.resume import AlreadyResumed
from caper_like.manage.lookup import RunLookup
from caper_like.planning.prepare import Plan
from caper_like.planning.request import Request
from caper_like.planning.restored_variables import undone_afterwards
from caper_like.runs import index, record
from caper_like.runs.finder import Finder, NoSuchRun, Purpose
from caper_like.runs.metadata import outputs_of
from caper_like.runs.watch import watch
from caper_like.server import submitting
from caper_like.settings import loading
from caper_like.settings.catalogue import SETTINGS, Settings

__all__ = ["LauncherError", "Refused", "Run", "Unavailable", "diagnose", "find", "run", "submit"]

Location = str | os.PathLike[str]
Document = Location | Mapping[str, Any] | None

_log = logging.getLogger("launcher")


@dataclass(frozen=True)
class Run:
    """A run as it stood when this was made."""

    run: str | None
    """None on a server that is not launcher's."""
    id: str | None
    status: str
    outputs: dict[str, Any]
    metadata: str | None

    def wait(self) -> "Run":
        """The run once it has ended, or is lost."""
        if not self.run:
            raise Refused("Only launcher's own runs can be waited for.", "Ask that server for the workflow's status.")
        found = _finder(None, {}).one(self.run)
        watch([found], _Logged())
        return _described(found)


Names = str | Run | Sequence[str | Run]


def run(
    wdl: Location,
    inputs: Document = None,
    *,
    options: Document = None,
    labels: Document = None,
    str_label: str | None = None,
    force: str | Sequence[str] = (),
    until: str | Sequence[str] = (),
    from_runs: Names = (),
    only: str | Sequence[str] = (),
    partial: bool = False,
    conf: Location | None = None,
    **settings: object,
) -> Run:
    """Run a workflow to its end, as `launcher run` does. One that fails is returned, not raised."""
    with _request(wdl, str_label, force, until, inputs=inputs, options=options, labels=labels) as request:
        plan = Plan(_with_sources(request, from_runs, only, partial), _settings(conf, settings), _Logged())
    with on_stop_signal(interrupt), undone_afterwards():
        try:
            return _described(run_here(plan, _Logged()))
        except AlreadyResumed as taken:
            return _described(taken.run).wait()


def submit(
    wdl: Location,
    inputs: Document = None,
    *,
    options: Document = None,
    labels: Document = None,
    str_label: str | None = None,
    force: str | Sequence[str] = (),
    until: str | Sequence[str] = (),
    from_runs: Names = (),
    only: str | Sequence[str] = (),
    partial: bool = False,
    hold: bool = False,
    conf: Location | None = None,
    **settings: object,
) -> Run:
    """Give a workflow to a server, as `launcher submit` does."""
    with (
        _request(wdl, str_label, force, until, inputs=inputs, options=options, labels=labels) as request,
        on_stop_signal(interrupt),
    ):
        request = _with_sources(request, from_runs, only, partial)
        (submitted,) = submitting.submit([request], _settings(conf, settings), _Logged(), hold)
    return Run(*submitted, outputs={}, metadata=None)


def find(name: str | None = None, *, conf: Location | None = None, **settings: object) -> list[Run]:
    """All the runs that a RUN argument names, or those of every project, the newest first."""
    try:
        found = _finder(conf, settings).every(name) if name else index.all_runs()
    except NoSuchRun:
        return []
    return [_described(each) for each in found]


def diagnose(run: Run | Location, *, conf: Location | None = None, **settings: object) -> dict[str, Any]:
    """What `launcher troubleshoot --json` prints, for a run or any metadata.json. Of several runs, the newest."""
    name = (run.run or run.id or "") if isinstance(run, Run) else os.fspath(run)
    subject = RunLookup(_settings(conf, settings), _Logged()).subjects(name)[0]
    return dict(msgspec.to_builtins(report.diagnose(subject)))


class _Logged(Reporter):
    def note(self, message: str) -> None:
        _log.info("%s", message)

    def warn(self, problem: Problem) -> None:
        _log.warning("%s %s", problem, problem.advice)


def _described(found: record.Run) -> Run:
    return Run(found.record.run, found.record.id, found.status, outputs_of(found), found.record.metadata)


def _finder(conf: Location | None, settings: Mapping[str, object]) -> Finder:
    return Finder(lambda: _settings(conf, settings), Purpose.SHOW, _Logged())


def _settings(conf: Location | None, values: Mapping[str, object]) -> Settings:
    texts = {name.replace("_", "-"): str(value) for name, value in values.items() if value is not None}
    overrides = values.get("override")
    if isinstance(overrides, list | tuple):
        texts["override"] = shlex.join(overrides)
    for key in texts.keys() - SETTINGS.keys():
        meant = nearest(key, SETTINGS)
        advice = f"Did you mean {meant}?" if meant else "See: launcher config --all"
        raise Refused(f"There is no setting {key}.", advice)
    return loading.load(loading.configuration_file(os.fspath(conf) if conf else None), texts, _Logged())


def _with_sources(request: Request, runs: Names, only: str | Sequence[str], partial: bool) -> Request:
    every = [runs] if isinstance(runs, str | Run) else runs
    names = tuple((each.run or each.id or "") if isinstance(each, Run) else each for each in every)
    patterns = (only,) if isinstance(only, str) else tuple(only)
    return msgspec.structs.replace(request, sources=names, only=patterns, partial=partial)


@contextmanager
def _request(
    wdl: Location, str_label: str | None, force: str | Sequence[str], until: str | Sequence[str], **documents: Document
) -> Iterator[Request]:
    force, until = ((each,) if isinstance(each, str) else tuple(each) for each in (force, until))
    with tempfile.TemporaryDirectory(prefix="launcher-") as folder:
        files: dict[str, Any] = {}
        for name, document in documents.items():
            if isinstance(document, Mapping):
                Path(folder, name).write_text(json.dumps(document, indent=1, default=os.fspath))
                files[name] = f"{folder}/{name}"
            else:
                files[name] = document and os.fspath(document)
        yield Request(os.fspath(wdl), str_label=str_label, force=force, until=until, **files)
