"""Which of a workflow's calls wait for which, and how long the way from each to the workflow's end is."""

import graphlib
from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct

from caper_like.wdl.interface import CallSummary


class TimeToEnd(Struct, frozen=True):
    """In seconds, along the longest chain of tasks."""

    from_its_start: float
    from_its_end: float


def awaited_by(calls: Sequence[CallSummary]) -> dict[str, set[str]]:
    """By each call's key, the calls of the same workflow that it waits for.

    Calls of one name in the clauses of an `if` count as one. Where their orders differ, an edge is left out.
    """
    awaited: dict[str, set[str]] = defaultdict(set)
    for call in calls:
        key = call.key or call.name
        awaited[key].update(f"{_parent_of(key)}.{each.rpartition('.')[2]}" for each in call.needs)
    while True:
        try:
            graphlib.TopologicalSorter(awaited).prepare()
            return awaited
        except graphlib.CycleError as circle:
            needed, waiting, *_ = circle.args[1]
            awaited[waiting].remove(needed)


def times_to_end(calls: Sequence[CallSummary], seconds_of: Callable[[str], float]) -> dict[str, TimeToEnd]:
    """By each call's key. Whatever waits for a subworkflow waits for all its tasks."""
    awaited = awaited_by(calls)
    last_first = list(graphlib.TopologicalSorter(awaited).static_order())[::-1]
    innermost_first = sorted(last_first, key=lambda key: -key.count("."))
    lengths: dict[str, float] = {}  # of each task, and of the longest chain in each subworkflow
    after: dict[str, float] = defaultdict(float)
    for key in innermost_first:  # the way to the end of its own workflow
        if key not in lengths:
            lengths[key] = seconds_of(key)
        way = lengths[key] + after[key]
        parent = _parent_of(key)
        lengths[parent] = max(lengths.get(parent, 0), way)
        for needed in awaited.get(key, ()):
            after[needed] = max(after[needed], way)
    for key in reversed(innermost_first):
        after[key] += after[_parent_of(key)]
    return {key: TimeToEnd(lengths[key] + after[key], after[key]) for key in innermost_first}


def _parent_of(key: str) -> str:
    return key.rpartition(".")[0]
