"""What a box of the graph says of its call. No engine records a task that an `if` has skipped, so those are counted."""

import functools
import math
from collections import Counter, defaultdict
from typing import NamedTuple

from caper_like.manage.status import Overview, most_urgent_state
from caper_like.runs import submitted
from caper_like.runs.document import Shard
from caper_like.wdl.interface import CallSummary, Formula

Scatters = dict[tuple[str, int], Formula]
"""Those around a call, from the outermost: each by its workflow's full name and its place, with its array."""


class CallCount(NamedTuple):
    state: str
    words: str
    counts: Counter[str]


class CallCounts:
    def __init__(self, overview: Overview) -> None:
        subject = self._subject = overview.subject
        self._calls = {call.key or call.name: call for call in subject.interface.calls} if subject.interface else {}
        self._states: dict[str, list[str]] = defaultdict(list)
        self._shards: dict[str, list[Shard]] = defaultdict(list)
        for shard, state in zip(overview.shards, overview.states, strict=True):
            name = subject.full_name_of(shard)
            self._states[name].append(state)
            self._shards[name].append(shard)
        self._scatters = {name: self._scatters_around(name) for name in self._calls}
        self._widths: dict[tuple[tuple[str, int], ...], int] = {}

    def of(self, name: str) -> CallCount:
        counts = Counter(self._states[name])
        has_succeeded = self._subject.workflow.status == "Succeeded"
        state = most_urgent_state(counts)
        begun = counts.total()
        if not begun:
            return CallCount("", "skipped" if has_succeeded else "not started", counts)
        expected = max(self._width_of(self._scatters[name]), begun) if name in self._calls else begun
        if has_succeeded and expected > begun:
            return CallCount(state, f"{begun:,} {state}, {expected - begun:,} skipped", counts)
        if counts[state] < expected:
            return CallCount(state, f"{counts[state]:,} of {expected:,} {state}", counts)
        is_scattered = any(shard.indexes for shard in self._shards[name])
        return CallCount(state, f"{begun:,} {state}" if is_scattered else state, counts)

    def _scatters_around(self, name: str) -> Scatters:
        call: CallSummary | None = self._calls.get(name)
        if not call:
            return {}
        workflow = name.rpartition(".")[0]
        return self._scatters_around(workflow) | {(workflow, each.at): each.over for each in call.scatters}

    def _width_of(self, scatters: Scatters) -> int:
        """From the inputs where they tell, and else from the shards of every call in the same scatters."""
        places = tuple(scatters)
        if places not in self._widths:
            arrays = [formula.evaluate(self._inputs) for formula in scatters.values()]
            if all(isinstance(array, list) for array in arrays):
                self._widths[places] = math.prod(map(len, arrays))
            else:
                depth = len(places)
                inside = (name for name, around in self._scatters.items() if tuple(around)[:depth] == places)
                self._widths[places] = len({each.indexes[:depth] for name in inside for each in self._shards[name]})
        return self._widths[places]

    @functools.cached_property
    def _inputs(self) -> dict[str, object]:
        return submitted.inputs_of(self._subject.run) if self._subject.run else {}
