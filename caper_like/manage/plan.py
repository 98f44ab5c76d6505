"""What a run would reuse, what it would compute and why, and what that would cost."""

import math
from collections import Counter, defaultdict
from statistics import mean
from typing import TypeVar

from msgspec import Struct

from caper_like.base.errors import Problem, Refused
from caper_like.base.reporter import Reporter
from caper_like.diagnose.reuse import compare
from caper_like.diagnose.secrets import Secrets
from caper_like.diagnose.shard_ranges import path_ranges
from caper_like.diagnose.task_history import TaskHistory, runs_before
from caper_like.engine import Foreseen
from caper_like.jobs.environments.chooser import Environments
from caper_like.localize.preview_cache import PreviewCache
from caper_like.planning import engines, preflight
from caper_like.planning.check import check_all
from caper_like.planning.checked import Checked
from caper_like.planning.forecast import prospect_of
from caper_like.planning.request import Request
from caper_like.runs.jobs import hours_of
from caper_like.runs.record import LOST, PARTIAL, Run
from caper_like.settings.catalogue import Settings

T = TypeVar("T")
_JOBS_MEASURED, _RUNS_MEASURED = 200, 2
_SHARDS_COMPARED = 200
"""Of one call, to find the reason that most of them have."""


class PlannedCall(Struct, kw_only=True):
    """The shards of one call that would fare alike."""

    name: str
    action: str
    reason: str
    shards: list[str]
    count: int | None
    """None where it depends on a task that has yet to run."""
    core_hours: float | None
    """None where no earlier run has measured the call."""
    samples: list[str] = []


class Forecast(Struct, kw_only=True):
    workflow: str
    calls: list[PlannedCall]
    core_hours: float | None
    """Of the calls that have an estimate."""


def forecast(request: Request, settings: Settings, reporter: Reporter) -> Forecast:
    """Of a sheet, the samples that would fare alike in a call share a line."""
    downloads = PreviewCache(settings, reporter)
    every_run = check_all(request, settings, downloads, reporter)
    first = every_run[0]
    if first.engine.name != engines.EMBEDDED:
        message = f"plan needs the embedded engine, and this run would have Cromwell, because {first.choice.reason}."
        advice = "To plan a run on the embedded engine, add --engine embedded. Each engine reuses only its own tasks."
        raise Refused(message, advice)
    preflight.tell_of_overrides(every_run, settings, reporter, is_dispatched=True)
    environments = Environments(settings, first.interface.meta if first.interface else {}, reporter)
    runs = runs_before(str(settings.local_out_dir))
    workflow = first.bundle.workflow_name
    calls: list[PlannedCall] = []
    by_label: dict[str | None, list[Run]] = defaultdict(list)
    for run in runs:
        by_label[run.record.str_label].append(run)
    finished = [run for run in runs if run.record.status in ("Succeeded", PARTIAL) and run.record.name == workflow]
    finished = finished[:_RUNS_MEASURED]
    for checked in every_run:
        label = checked.request.str_label
        groups: dict[tuple[str, str], list[Foreseen]] = {}
        for each in prospect_of(checked, environments, downloads, reporter).calls:
            groups.setdefault((each.name, each.action), []).append(each)
        own = by_label[label] if request.samples else runs
        _mention_lost_runs(own, checked, reporter)
        history = TaskHistory(own, workflow, label, checked.inputs, settings)
        measured = history if own else TaskHistory(finished, workflow, None, {}, settings)
        sample = label if request.samples else None
        planned = [_planned_call(shards, history, measured, sample) for shards in groups.values()]
        if checked.drawn and checked.drawn.secrets:  # the input's own name need not give one away
            for call in planned:
                call.reason = Secrets(checked.drawn.secrets).hide_known(call.reason)
        calls += planned
    calls = _over_samples(calls) if request.samples else calls
    known = [call.core_hours for call in calls if call.core_hours is not None and call.action != "reuse"]
    is_free = all(call.action == "reuse" for call in calls)
    return Forecast(workflow=workflow, calls=calls, core_hours=sum(known) if known or is_free else None)


def _over_samples(calls: list[PlannedCall]) -> list[PlannedCall]:
    merged: dict[tuple[str, ...], PlannedCall] = {}
    for call in calls:
        if call.action == "reuse":
            call.reason = "they finished in earlier runs"
        total = merged.setdefault((call.name, call.action, call.reason), call)
        if total is not call:
            total.samples += call.samples
            if total.shards != call.shards:
                total.shards = [call.name]
            total.count = total.count + call.count if total.count and call.count else None
            hours = [each for each in (total.core_hours, call.core_hours) if each is not None]
            total.core_hours = sum(hours) if hours else None
    return list(merged.values())


def _mention_lost_runs(runs: list[Run], checked: Checked, reporter: Reporter) -> None:
    for run in runs:
        if run.record.inputs_digest == checked.inputs_digest and run.status == LOST:
            message = (
                f"Run {run.record.run} had these inputs and was lost. Its jobs may have finished more than this shows."
            )
            reporter.warn(Problem(message, f"See them with: launcher status {run.record.run}"))


def _planned_call(
    shards: list[Foreseen], history: TaskHistory, measured: TaskHistory, sample: str | None
) -> PlannedCall:
    first = shards[0]
    number = len(shards) if all(each.is_one for each in shards) else None
    compared = _spread(shards, _SHARDS_COMPARED)
    reasons = Counter(each.reason or _why_it_runs(each, history) for each in compared)
    (reason, _), *others = reasons.most_common()
    if others and first.action == "reuse":
        reason = "they finished in earlier runs"
    elif others:
        reason += "; other shards differ"
    return PlannedCall(
        name=first.name,
        action=first.action,
        reason=reason,
        shards=path_ranges(each.path for each in shards),
        count=number,
        core_hours=0.0 if first.action == "reuse" else _core_hours(first.name, number, measured),
        samples=[sample] if sample else [],
    )


def _why_it_runs(shard: Foreseen, history: TaskHistory) -> str:
    earlier = history.nearest(shard.name, shard.path, shard.inputs)
    if not earlier:
        return "it has not run before"
    return compare(earlier, engines.EMBEDDED, shard.hashes, shard.inputs, history).reason


def _core_hours(name: str, number: int | None, history: TaskHistory) -> float | None:
    """By the nearest run in which the call really ran. That also tells how wide its scatter may be."""
    for shards in history.shards_of(name):
        number = number or len(shards)
        jobs = (each.subject.job_of(each.shard.last) for each in _spread(shards, _JOBS_MEASURED))
        used = (hours_of([job]) for job in jobs if job and job.has_succeeded)
        measured = [hours.cpu for hours in used if hours]
        if measured:
            return mean(measured) * number
    return None


def _spread(items: list[T], most: int) -> list[T]:
    """At even steps from the first."""
    return items[:: math.ceil(len(items) / most)]
