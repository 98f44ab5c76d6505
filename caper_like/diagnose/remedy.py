"""Turning advice into arguments that are ready to paste."""

import math
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from caper_like.base.lazy import lazy_pattern
from caper_like.base.quantities import format_duration, format_size_setting, parse_duration, parse_megabytes
from caper_like.diagnose.causes import CauseMatch
from caper_like.diagnose.evidence import Evidence
from caper_like.diagnose.subject import Subject
from caper_like.diagnose.usage import Usage, usage_of
from caper_like.jobs.record import Verdict
from caper_like.jobs.resources import from_attributes
from caper_like.runs import submitted
from caper_like.settings.catalogue import DISPATCHED
from caper_like.wdl.interface import Formula, Interface

OTHER_ENGINE = "--engine=embedded"
_WORDS_IN_NAME = {"memory": ("mem", "ram", "gb", "mb"), "time": ("time", "hr", "hour", "min")}
_WITHOUT_A_MEASURE = {"memory": 8 * 1024, "time": 24 * 60}
_REFUSED_SIZE = lazy_pattern(r"(?:allocate vector of size|Unable to allocate) (\d+(?:\.\d*)?) ([MGT])i?[Bb]")
_MEGABYTES = {"M": 1, "G": 2**10, "T": 2**20}


class Remedy(NamedTuple):
    advice: str
    arguments: list[str]
    """What to add to the command line."""


def other_engine(match: CauseMatch, subject: Subject) -> Remedy | None:
    """The way out of a fault that only Cromwell has."""
    run = subject.run
    if not match.cause.on_embedded or not run:
        return None
    if run.record.engine != "cromwell" or run.record.backend not in DISPATCHED or not subject.interface:
        return None
    advice = f"{match.cause.on_embedded}: use --engine embedded. To stay on Cromwell: {match.advice}"
    return Remedy(advice, [OTHER_ENGINE])


def enough_for_all(remedies: Iterable[list[str]]) -> list[str]:
    """The arguments of several remedies, with the largest value where they set the same thing."""
    by_key: dict[str, str] = {}
    for argument in chain.from_iterable(remedies):
        key = argument.rpartition("=")[0]
        by_key[key] = max(by_key.get(key, argument), argument, key=amount_in)
    return list(by_key.values())


def amount_in(argument: str) -> float:
    key, _, value = argument.rpartition("=")
    if not key.startswith("--"):
        return float(value)
    if key.endswith("memory"):
        return parse_megabytes(value)
    return parse_duration(value) if key.endswith("time") else 0


def needed(attribute: str, failure: Evidence) -> float:
    """The megabytes or minutes to ask for, after a task has run out of them."""
    return _needed(attribute, failure)[0]


def _needed(attribute: str, failure: Evidence) -> tuple[float, int]:
    """With how many times its first request that is."""
    first = failure
    if failure.shard:
        first = Evidence(failure.subject, failure.shard._replace(attempts=failure.shard.attempts[:1]), [])
    began_with = _amount(attribute, usage_of(first))
    had = _amount(attribute, usage_of(failure))
    if attribute == "memory":
        had = max(had, usage_of(failure).memory_used_mb or 0)
    # Retries have already tried more than it began with, so the new value must pass those as well.
    factor = max(2, math.ceil(1.25 * had / began_with)) if began_with else 2
    amount = (began_with or had) * factor or _WITHOUT_A_MEASURE[attribute]
    if attribute == "memory":
        refused = _REFUSED_SIZE.search(failure.log_text)
        if refused:
            amount = max(amount, 1.25 * (had + float(refused[1]) * _MEGABYTES[refused[2]]))
        elif not began_with and failure.verdict is Verdict.EXITED:
            # What it had used says nothing of what it was refused.
            amount = max(amount, _WITHOUT_A_MEASURE[attribute])
        if began_with:
            factor = max(factor, math.ceil(amount / began_with))
    if failure.job:  # a cap may have kept it from getting what it asked for
        wanted = from_attributes(failure.job.task.attributes, failure.job.scheduler)
        amount = max(amount, (wanted.memory_mb if attribute == "memory" else wanted.minutes) or 0)
    return amount, factor


def more_of(attribute: str, failure: Evidence) -> Remedy | None:
    """`attribute` is memory or time."""
    subject, shard = failure.subject, failure.shard
    if not shard:
        return None
    amount, factor = _needed(attribute, failure)
    value = format_size_setting(amount) if attribute == "memory" else format_duration(math.ceil(amount) * 60)
    arguments = [f"--override={subject.full_name_of(shard)}.{attribute}={value}"]
    cap = getattr(submitted.settings_of(subject.run), f"max_{attribute}") if subject.run else None
    if cap and amount > cap:
        arguments.append(f"--max-{attribute}={value}")
        return Remedy(f"Give it more {attribute}, and raise the cap on it: {' '.join(arguments)}", arguments)
    advice = f"Give it more {attribute}: {arguments[0]}"
    source = input_behind(attribute, failure)
    if source:
        key, value_now = source
        setting = f"{key}={value_now * factor:g}"
        # Whatever else ran it may know no overrides. And a tool's own limit, such as Java's heap, follows the input.
        if not subject.run or failure.verdict is Verdict.EXITED:
            return Remedy(f"Its {attribute} follows from the input {key}, now {value_now:g}. Try {setting}.", [setting])
        advice += f" (or set the input {setting}, which is now {value_now:g})"
    return Remedy(advice, arguments)


def input_behind(attribute: str, failure: Evidence) -> tuple[str, float] | None:
    """The input that the task's request follows from, with its value, unless an override has replaced the request."""
    subject, shard = failure.subject, failure.shard
    call = subject.call_of(shard) if shard else None
    if not (shard and call and subject.interface):
        return None
    if attribute in subject.overrides.of_call(subject.full_name_of(shard)):
        return None
    name = "time_minutes" if attribute == "time" and "time_minutes" in call.runtime else attribute
    return _numeric_input(call.runtime[name], attribute, subject.interface, failure) if name in call.runtime else None


def _amount(attribute: str, usage: Usage) -> float:
    """In megabytes or minutes, and zero if it is unknown."""
    if attribute == "memory":
        return usage.memory_requested_mb or 0
    return (usage.seconds_requested or usage.seconds_used or 0) / 60


def _numeric_input(
    formula: Formula, attribute: str, interface: Interface, failure: Evidence
) -> tuple[str, float] | None:
    """The numeric input that feeds a request, and its present value. One that is named for the resource wins."""
    keys = [key for key in dict.fromkeys(each.value for each in formula.inputs()) if key in interface.inputs]
    keys.sort(key=lambda key: not any(word in key.rpartition(".")[2].lower() for word in _WORDS_IN_NAME[attribute]))
    for key in keys:
        default = interface.inputs[key].default
        value = failure.subject.inputs.get(key, default.evaluate(failure.subject.inputs) if default else None)
        if isinstance(value, int | float) and not isinstance(value, bool) and value > 0:
            return key, value
    return None
