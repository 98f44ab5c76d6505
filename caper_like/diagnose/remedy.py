"""Turning "give it more" into an input or setting, and a value to try."""

import math
from typing import NamedTuple

from caper_like.base.quantities import format_duration, format_megabytes
from caper_like.diagnose.evidence import Case
from caper_like.runs import submitted
from caper_like.wdl.interface import Formula, Interface

_WORDS_IN_NAME = {"memory": ("mem", "ram", "gb", "mb"), "time": ("time", "hr", "hour", "min")}


class Remedy(NamedTuple):
    advice: str
    arguments: list[str]
    """What to add to the command line."""


def more_of(attribute: str, case: Case) -> Remedy | None:
    """`attribute` is memory or time."""
    subject, job = case.subject, case.job
    had = job and (job.request.memory_mb or job.last.memory_limit_mb if attribute == "memory" else job.request.minutes)
    if subject.run and had and (cap := getattr(submitted.settings_of(subject.run), f"max_{attribute}")) and had >= cap:
        value = f"{2 * cap}{'M' if attribute == 'memory' else 'm'}"
        return Remedy(
            f"max-{attribute} caps its request. Try --max-{attribute}={value}.", [f"--max-{attribute}={value}"]
        )
    call, code = subject.call_of(case.shard) if case.shard else None, subject.source_code
    if not call or not code or not code.interface:
        return None
    name = "time_minutes" if attribute == "time" and "time_minutes" in call.runtime else attribute
    first = subject.job_of(case.shard.attempts[0]) if case.shard else None
    began_with = first and (first.request.memory_mb if attribute == "memory" else first.request.minutes)
    needed = max(had or 0, (job and attribute == "memory" and job.last.peak_memory_mb) or 0)
    # Retries have already tried more than the input gives, so the new value must pass those as well.
    factor = max(2, math.ceil(1.25 * needed / began_with)) if began_with else 2
    if name in call.runtime and (knob := _knob(call.runtime[name], attribute, code.interface, case)):
        key, value_now = knob
        setting = f"{key}={value_now * factor:g}"
        return Remedy(f"Its {attribute} follows from the input {key}, now {value_now:g}. Try {setting}.", [setting])
    amount = (began_with or needed) * factor
    to_try = (
        f", to {format_megabytes(amount) if attribute == 'memory' else format_duration(amount * 60)} say"
        if amount
        else ""
    )
    if name in call.runtime:
        return Remedy(f"Raise {name} at {code.place(call.runtime_at[name])}{to_try}.", [])
    return Remedy(f"It sets no {attribute}. Add that to its runtime section at {code.place(call.task_at)}{to_try}.", [])


def _knob(formula: Formula, attribute: str, interface: Interface, case: Case) -> tuple[str, float] | None:
    """The numeric input that feeds a request, and its present value. One that is named for the resource wins."""
    keys = [key for key in dict.fromkeys(each.value for each in formula.inputs()) if key in interface.inputs]
    keys.sort(key=lambda key: not any(word in key.rpartition(".")[2].lower() for word in _WORDS_IN_NAME[attribute]))
    for key in keys:
        default = interface.inputs[key].default
        value = case.subject.inputs.get(key, default.evaluate(case.subject.inputs) if default else None)
        if isinstance(value, int | float) and not isinstance(value, bool) and value > 0:
            return key, value
    return None
