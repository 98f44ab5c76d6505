"""What a call should ask for next time, from what its jobs used and what they ran out of."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from caper_like.base.quantities import format_size_setting, parse_megabytes
from caper_like.diagnose import remedy
from caper_like.diagnose.evidence import Evidence
from caper_like.diagnose.identify import identify
from caper_like.diagnose.usage import usage_of
from caper_like.jobs.record import Job, Verdict
from caper_like.jobs.resources import Resources
from caper_like.manage.status import Overview

_MEMORY_MARGIN = 1.3
_MEMORY_STEP_MB = 256
_TIME_MARGIN = 2
_TIME_STEP_MINUTES = 10
_TOO_SHORT_TO_JUDGE = 1.0
_ALIKE_JUDGED = 20


class MeasuredTry(NamedTuple):
    job: Job
    seconds: float
    cpu_seconds: float | None
    """None if it is unknown, or the try was too short to judge by."""

    @property
    def cores(self) -> float | None:
        return None if self.cpu_seconds is None else self.cpu_seconds / self.seconds


def measured_tries(jobs: Iterable[Job]) -> Iterator[MeasuredTry]:
    for job in jobs:
        for each in job.tries:
            if each.started and each.ended:
                seconds = each.ended - each.started
                yield MeasuredTry(job, seconds, each.cpu_seconds if seconds >= _TOO_SHORT_TO_JUDGE else None)


def peak_memory_of(jobs: Iterable[Job]) -> float | None:
    return largest(each.peak_memory_mb for job in jobs for each in job.tries)


@dataclass
class Shortfall:
    """The largest request that a call ran out of. 0 if it ran out of an amount that is not known."""

    memory_mb: float | None = None
    minutes: float | None = None
    advised: dict[str, float] = field(default_factory=dict)
    """What the report says to ask for, by attribute, where a task has failed for good."""


def shortfalls_of(overview: Overview) -> dict[str, Shortfall]:
    """By call. Of attempts that asked for the same and ended alike, only the first few logs are read."""
    found: dict[str, Shortfall] = defaultdict(Shortfall)
    judged: Counter[tuple[object, ...]] = Counter()
    for shard in overview.shards:
        for attempt in (each for each in shard.attempts if each.execution_status != "Done" and each.job_id):
            failure = Evidence.of_shard(overview.subject, shard._replace(attempts=[attempt]))
            name = overview.subject.full_name_of(shard)
            used = usage_of(failure)
            kind = (name, used.verdict, used.exit_code, used.memory_requested_mb, used.seconds_requested)
            judged[kind] += 1
            if judged[kind] > _ALIKE_JUDGED or (failure.job and failure.verdict in (None, Verdict.ABORTED)):
                continue
            cause = identify(failure).cause
            of_call = found[name]
            if cause.resource and attempt is shard.last:
                needed = remedy.needed(cause.resource, Evidence.of_shard(overview.subject, shard))
                of_call.advised[cause.resource] = max(of_call.advised.get(cause.resource, 0), needed)
            # Where no scheduler says why, a kill is most often the kernel's, for memory.
            if cause.resource == "memory" or cause.verdict is Verdict.KILLED:
                of_call.memory_mb = max(of_call.memory_mb or 0, used.memory_requested_mb or 0)
            elif cause.resource == "time":
                of_call.minutes = max(of_call.minutes or 0, (used.seconds_requested or used.seconds_used or 0) / 60)
    return found


def suggest(requested: Resources, jobs: list[Job], shortfall: Shortfall) -> Resources | None:
    """For one call. None if its jobs failed early, which says nothing about what is enough."""
    succeeded = [job for job in jobs if job.has_succeeded]
    tries = list(measured_tries(jobs))
    if not tries or not (succeeded or shortfall != Shortfall()):
        return None
    cores = largest(each.cores for each in tries if each.job.has_succeeded)
    memory = largest([peak_memory_of(jobs), shortfall.memory_mb])
    longest = largest(each.seconds for each in tries) or 0
    minutes = max(longest / 60, shortfall.minutes or 0)
    suggested = Resources(
        cpu=requested.cpu if cores is None else max(1, math.ceil(cores - 0.1)),
        memory_mb=_rounded_up(memory * _MEMORY_MARGIN, _MEMORY_STEP_MB) if memory else None,
        minutes=_rounded_up(minutes * _TIME_MARGIN, _TIME_STEP_MINUTES),
    )
    if not succeeded:
        suggested = _at_least(requested, suggested, shortfall)
    if shortfall.memory_mb == 0:
        suggested = replace(suggested, memory_mb=None)
    return _as_advised(suggested, shortfall.advised, succeeded)


def _as_advised(suggested: Resources, advised: dict[str, float], succeeded: list[Job]) -> Resources:
    """The report's figure, unless a job that succeeded came too near it."""
    if "memory" in advised:
        peak = largest(job.last.peak_memory_mb for job in succeeded) or 0
        memory = parse_megabytes(format_size_setting(max(advised["memory"], peak * _MEMORY_MARGIN)))
        suggested = replace(suggested, memory_mb=memory)
    if "time" in advised:
        longest = largest(job.last.ended - job.last.started for job in succeeded if job.last.ended and job.last.started)
        suggested = replace(suggested, minutes=math.ceil(max(advised["time"], (longest or 0) / 60 * _TIME_MARGIN)))
    return suggested


def _at_least(requested: Resources, suggested: Resources, shortfall: Shortfall) -> Resources:
    """For a call that never finished: more of what it ran out of, and the rest as it was."""
    return Resources(
        cpu=requested.cpu,
        memory_mb=requested.memory_mb if shortfall.memory_mb is None else suggested.memory_mb,
        minutes=requested.minutes if shortfall.minutes is None else suggested.minutes,
    )


def largest(values: Iterable[float | None]) -> float | None:
    return max((max(value, 0) for value in values if value is not None), default=None)


def _rounded_up(value: float, step: int) -> int:
    return max(1, math.ceil(value / step)) * step
