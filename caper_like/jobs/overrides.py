"""Which of the user's overrides count for each call of a workflow, and what they make of its runtime attributes.

A task is known by its CallId, so the conductor applies overrides in one way for both engines. An engine needs them
too, for what decides retries and reuse. The embedded one lays them over the runtime section, and Cromwell gets an
edited WDL (`cromwell/overriding.py`).
"""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from msgspec import Struct

from caper_like.base.errors import Problem, nearest
from caper_like.base.quantities import format_duration, format_megabytes, parse_megabytes, some_of
from caper_like.base.urls import redact
from caper_like.jobs.resources import EXTRA_PARAM, IMAGE, SCRATCH, WORK_DISK
from caper_like.jobs.task import Task
from caper_like.settings.catalogue import CLUSTERS, SERVICES, Settings
from caper_like.settings.overrides import Override
from caper_like.settings.parsers import minutes, node_folder
from caper_like.wdl.interface import CallSummary, Interface

_ONLY_ON_A_SHARED_DISK = ("partition", "extra-param", "scratch")
_WITH_SIZED_DISKS = ("kubernetes", "gcp")
_CALLS_NAMED = 4


class InEffect(Struct):
    """One override, with the calls for which no later one replaces it."""

    key: str
    value: str
    source: str
    calls: list[str]
    lowered_to: str | None = None
    """By max-cpu, max-memory or max-time."""

    def __str__(self) -> str:
        lowered = f", which max-{self.key} lowers to {self.lowered_to}" if self.lowered_to else ""
        return f"{self.key}={self.value} for {some_of(self.calls, _CALLS_NAMED)}, from {self.source}{lowered}"


class Overrides:
    def __init__(self, settings: Settings, interface: Interface | None) -> None:
        self._settings = settings
        calls = interface.calls if interface and settings.override else ()
        self._calls = {full_name(call): call for call in calls if not call.is_workflow}
        self._chosen = {
            name: {each.key: each for each in settings.override if _matches(each.pattern, call)}
            for name, call in self._calls.items()
        }

    def of_call(self, name: str) -> dict[str, Override]:
        """By key, for a call's full name."""
        return self._chosen.get(name, {})

    def attributes(self, name: str) -> dict[str, str]:
        """Those that take the place of the call's own."""
        backend = self._settings.backend
        return {key: text for each in self.of_call(name).values() for key, text in _attributes(each, backend).items()}

    def apply_to(self, task: Task) -> None:
        task.attributes |= self.attributes(task.call.name)
        scratch = task.attributes.get(SCRATCH)
        task.scratch = node_folder(scratch) if scratch else self._settings.scratch

    def in_effect(self, only: str | None = None) -> list[InEffect]:
        found = []
        for override in self._settings.override:
            names = [name for name, chosen in self._chosen.items() if chosen.get(override.key) == override]
            calls = [name for name in names if only in (None, name)]
            if calls:
                lowered = _cap_below(override, self._settings)
                found.append(InEffect(override.key, redact(override.text), str(override.place), calls, lowered))
        return found

    def mistyped_images(self) -> Iterator[Problem]:
        """The task that was meant would run in its old image. One in a file may be meant for another workflow."""
        calls = self._calls.values()
        typed = (each for each in self._settings.override if each.key == "image" and each.place.source == "--override")
        for each in typed:
            if calls and not calls_matching(each.pattern, calls):
                yield Problem(f"{each.pattern} matches no task.", advice_on(each.pattern, calls), each.place)

    def warnings(self, is_dispatched: bool) -> Iterator[Problem]:
        """Of those that will change nothing."""
        unmatched: set[str] = set()
        for each in self._settings.override:
            if not calls_matching(each.pattern, self._calls.values()):
                if each.pattern not in unmatched:
                    advice = advice_on(each.pattern, self._calls.values())
                    yield Problem(f"{each.pattern} matches no task.", advice, each.place)
                unmatched.add(each.pattern)
            elif each.key == "image" and self._settings.environment == "host":
                advice = "Remove one of them."
                yield Problem("The image has no effect, because environment is host.", advice, each.place)
            elif each.key == "time" and not is_dispatched:
                advice = "It works where launcher submits the jobs. On a cloud, use --engine embedded."
                yield Problem("A task's time cannot be changed on this backend.", advice, each.place)
            elif each.key == "disks" and not (is_dispatched and self._settings.backend in _WITH_SIZED_DISKS):
                advice = "It works on Kubernetes, and with the embedded engine on Google Batch."
                yield Problem("A task's disks cannot be changed on this backend.", advice, each.place)
            elif each.key in _ONLY_ON_A_SHARED_DISK and (self._settings.backend in SERVICES or not is_dispatched):
                advice = f"It works on this machine, {', '.join(CLUSTERS)}."
                yield Problem(f"A task's {each.key} cannot be changed on this backend.", advice, each.place)


def calls_matching(pattern: str, calls: Collection[CallSummary]) -> list[CallSummary]:
    return [call for call in calls if _matches(pattern, call)]


def advice_on(pattern: str, calls: Collection[CallSummary]) -> str:
    """For a pattern that matches none of the calls."""
    names = dict.fromkeys(name for call in calls for name in _names_for(pattern, call))
    meant = nearest(pattern, names)
    if meant:
        return f"Did you mean {meant}?"
    if not names:
        return "launcher knows of no task in this WDL. If it cannot read the WDL, edit the task itself."
    return f"The tasks are {', '.join(list(names)[:30])}."


def full_name(call: CallSummary) -> str:
    """The workflow's name, then each call on the way. A task that is run alone has a workflow of its own name."""
    return call.key if "." in call.key else call.name


def _names_for(pattern: str, call: CallSummary) -> tuple[str, ...]:
    """A pattern without a dot is compared with short names only, or `align*` would match all of `align_sub`."""
    if "." in pattern:
        return full_name(call), full_name(call).partition(".")[2], call.name
    return call.name.rpartition(".")[2], call.task


def _matches(pattern: str, call: CallSummary) -> bool:
    return any(fnmatchcase(name, pattern) for name in _names_for(pattern, call))


def _attributes(override: Override, backend: str) -> dict[str, str]:
    key, text = override.key, override.text
    match key:
        case "memory":
            return {"memory": f"{parse_megabytes(text)} MB"}
        case "time":
            return {"time": "", "time_minutes": str(minutes(text))}
        case "gpu":
            return {"gpu": text, "gpuCount": ""}
    names = {
        "partition": f"{backend}_partition",
        "max-retries": "maxRetries",
        "image": IMAGE,
        "extra-param": EXTRA_PARAM,
        "scratch": SCRATCH,
        "disks": WORK_DISK,
    }
    return {names.get(key, key): text}


def _cap_below(override: Override, settings: Settings) -> str | None:
    match override.key:
        case "cpu" if settings.max_cpu and int(override.text) > settings.max_cpu:
            return str(settings.max_cpu)
        case "memory" if settings.max_memory and parse_megabytes(override.text) > settings.max_memory:
            return format_megabytes(settings.max_memory)
        case "time" if settings.max_time and minutes(override.text) > settings.max_time:
            return format_duration(settings.max_time * 60)
    return None
