"""Which calls --until names."""

from collections.abc import Iterator, Sequence

from caper_like.base.errors import Place, Problem
from caper_like.jobs.overrides import advice_on, calls_matching, full_name
from caper_like.wdl.interface import Interface

UNTIL = Place("--until")


def last_calls(patterns: Sequence[str], interface: Interface | None) -> tuple[str, ...]:
    """The full names of the calls of tasks after which a run stops."""
    if not interface:
        return ()
    return tuple(dict.fromkeys(name for pattern in patterns for name in _named_by(pattern, interface)))


def unmatched(patterns: Sequence[str], interface: Interface) -> Iterator[Problem]:
    tasks = [call for call in interface.calls if not call.is_workflow]
    for pattern in dict.fromkeys(patterns):
        if not _named_by(pattern, interface):
            yield Problem(f"{pattern} matches no task.", advice_on(pattern, tasks), UNTIL)


def _named_by(pattern: str, interface: Interface) -> list[str]:
    """A pattern that matches no task, but a subworkflow, means all the tasks of that."""
    tasks = [call for call in interface.calls if not call.is_workflow]
    subworkflows = tuple(f"{call.key}." for call in calls_matching(pattern, interface.calls) if call.is_workflow)
    matched = calls_matching(pattern, tasks) or [call for call in tasks if call.key.startswith(subworkflows)]
    return list(map(full_name, matched))
