"""Giving a run that goes on, or is repeated, the environment variables that it had and that this shell lacks.

What is set now wins, since the user may have changed it on purpose.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from caper_like.base.errors import Problem, Refused
from caper_like.base.lazy import lazy_pattern
from caper_like.base.quantities import some_of
from caper_like.base.reporter import Reporter
from caper_like.planning.prepare import Plan
from caper_like.runs import batches, index, submitted, variables
from caper_like.runs.record import Run
from caper_like.settings.catalogue import DISPATCHED, Settings
from caper_like.wdl import parser
from caper_like.wdl.bundle import Bundle, gather
from caper_like.wdl.reading.placement_checks import reachable
from caper_like.wdl.reading.program import WdlTask

_MOST_NAMED = 8
_WORD = lazy_pattern(r"\w+")
_EXPANDED = lazy_pattern(r"\$\{?(\w+)")


def restore_variables(run: Run, reporter: Reporter) -> None:
    """Set them in this process, for a run that is to go on. Raises Refused."""
    tell_what_is_lacking(run, reporter)
    os.environ.update(_lacking(run))


@contextmanager
def variables_of(run: Run) -> Iterator[None]:
    with undone_afterwards():
        os.environ.update(_lacking(run))
        yield


def tell_what_is_lacking(run: Run, reporter: Reporter, repeat: Plan | None = None) -> None:
    """Raises Refused for a secret that a task reads, in the run or else in the plan that repeats it."""
    secrets = [name for name, value in variables.kept_with(run).items() if value is None and name not in os.environ]
    restored = _lacking(run)
    if not secrets and not restored:
        return
    settings = repeat.settings if repeat else submitted.settings_of(run)
    read = _names_read(repeat.checked.bundle, repeat.checked.inputs, settings) if repeat else _names_read_by(run)
    if secrets and settings.backend in DISPATCHED:  # a cloud's tasks get no variables
        Refused.raise_any(_needed(name) for name in secrets if name in read)
        listed = some_of(secrets, _MOST_NAMED)
        message = f"The run had {listed} set, and this shell does not. The values of secrets are not kept."
        reporter.warn(Problem(message, "If a task's program needs one, stop the run, export it, and go on."))
    if restored:
        names = sorted(restored, key=lambda name: (name not in read, name))
        reporter.note_once(f"Taking from the run what this shell lacks: {some_of(names, _MOST_NAMED)}.")


def had_the_same_variables(runs: Sequence[Run]) -> bool:
    """Of those that their tasks read. Only then can one process repeat them all."""
    one_of_each_host = list({run.record.server: run for run in runs}.values())
    if len(one_of_each_host) < 2:
        return True
    read = set[str]().union(*map(_names_read_by, one_of_each_host))
    had = {frozenset(each for each in variables.kept_with(run).items() if each[0] in read) for run in one_of_each_host}
    return len(had) == 1


def restore_for_a_lost_batch(plans: Iterable[Plan], reporter: Reporter) -> None:
    """If these very samples were started before, and the process that ran them is gone."""
    lost: list[Run] = []
    for plan in plans:
        for run in index.unfinished_with(plan.checked.inputs_digest, plan.settings.own_dir):
            is_same = batches.is_folder(run.record.server) and run.record.request_digest == plan.request_digest
            if is_same and run.host_state() in ("dead", "stopped") and not run.moved:
                plan.restore_files_of(run)
                lost.append(run)
    if lost:
        restore_variables(lost[0], reporter)


@contextmanager
def undone_afterwards() -> Iterator[None]:
    """So that one run's variables do not reach the next run, or a program that has called us."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        if "PATH" in before:
            os.environ["PATH"] = before["PATH"]


def _names_read(bundle: Bundle, inputs: Mapping[str, Any], settings: Settings) -> set[str]:
    """Every word of the commands and of job-setup, since each language has its own way to read a variable."""
    names = set(_WORD.findall(settings.job_setup or ""))
    names.update(_EXPANDED.findall(json.dumps(inputs)))  # an input may be a piece of a command
    reading = parser.read(bundle)
    if not reading.main or reading.problems:
        return names.union(*(_WORD.findall(each.text) for each in bundle.documents.values()))
    for owner in reachable(reading.main):
        names.update(_EXPANDED.findall(" ".join(str(each.expression) for each in owner.inputs.values())))
        if isinstance(owner, WdlTask):
            names.update(_EXPANDED.findall(" ".join(str(each.expression) for each in owner.declarations)))
            names.update(_WORD.findall(" ".join(map(str, owner.command.parts))))
    return names


def _names_read_by(run: Run) -> set[str]:
    workflow = submitted.workflow_of(run)
    main = run.submitted / "wdl" / submitted.main_of(run)
    bundle = gather(str(main), None, lambda path: Path(path).read_bytes(), workflow.task if workflow else None)
    return _names_read(bundle, submitted.inputs_of(run), submitted.settings_of(run))


def _lacking(run: Run) -> dict[str, str]:
    """PATH is always set, so there it is single folders that are lacking. They come last."""
    kept = variables.lasting(variables.kept_with(run))
    lacking = {name: value for name, value in kept.items() if name not in os.environ}
    if "PATH" in kept and "PATH" not in lacking:
        todays = os.environ["PATH"].split(os.pathsep)
        folders = [each for each in kept["PATH"].split(os.pathsep) if each not in todays and os.path.isabs(each)]
        if folders:
            lacking["PATH"] = os.pathsep.join([*todays, *dict.fromkeys(folders)])
    return lacking


def _needed(name: str) -> Problem:
    message = f"The run's tasks read {name}, which was set then and is not now. It is a secret, so it was not kept."
    advice = (
        f"Type `export {name}=...`, then the command again. For the page's buttons, export it before `launcher ui`."
    )
    return Problem(message, advice)
