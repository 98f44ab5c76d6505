"""The table of a run's tasks: filtered, sorted and paged. Only a search or a sort by time reads every job's record."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from caper_like.manage.status import STATES_BY_URGENCY, Overview, TaskStatus
from caper_like.web.paging import Page
from caper_like.web.searching import folded

TASKS_PER_PAGE = 100
_URGENCY = {state: rank for rank, state in enumerate(STATES_BY_URGENCY)}


class Row(NamedTuple):
    task: TaskStatus
    sample: str


class TaskTable:
    def __init__(self, overview: Overview, query: Mapping[str, str], is_whole: bool = False) -> None:
        self._overview = overview
        self.asked = {key: query.get(key, "") for key in ("q", "state", "call", "sort")}
        numbers = [number for number in range(len(overview.shards)) if self._is_wanted(number)]
        if words := folded(self.asked["q"]).split():
            numbers = [number for number in numbers if all(map(self._searchable(number).__contains__, words))]
        self._sort(numbers)
        self.page = Page(numbers, query, len(numbers) + 1 if is_whole else TASKS_PER_PAGE)
        self.rows = [Row(overview.task(number), self._sample(number)) for number in self.page.items]

    @functools.cached_property
    def calls(self) -> list[str]:
        """The full name of each task's call."""
        return [self._overview.subject.full_name_of(shard) for shard in self._overview.shards]

    def counts_by_call(self) -> dict[str, Counter[str]]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for (call, state), number in Counter(zip(self.calls, self._overview.states, strict=True)).items():
            counts[call][state] = number
        return counts

    def _is_wanted(self, number: int) -> bool:
        state, call = self.asked["state"], self.asked["call"]
        return state in ("", self._overview.states[number]) and (not call or self.calls[number] == call)

    def _sample(self, number: int) -> str:
        return self._overview.subject.sample_names.of_shard(self._overview.shards[number])

    def _searchable(self, number: int) -> str:
        task = self._overview.task(number)
        return folded(f"{task.task} {self._sample(number)} {task.job_id or ''} {task.host or ''}")

    def _sort(self, numbers: list[int]) -> None:
        """By default in the order in which they began. When they do not fit on a page, what needs attention is first."""
        overview, asked = self._overview, self.asked["sort"]
        keys: dict[str, Callable[[int], Any]] = {
            "task": lambda number: overview.shards[number].path,
            "state": lambda number: _URGENCY[overview.states[number]],
            "host": lambda number: overview.task(number).host or "",
            "queued": lambda number: overview.task(number).queued_seconds or 0,
            "running": lambda number: overview.task(number).running_seconds or 0,
            "start": lambda number: overview.shards[number].attempts[0].start or "~",
        }
        numbers.sort(key=keys["start"])
        if key := keys.get(asked.removeprefix("-")) or (keys["state"] if len(numbers) > TASKS_PER_PAGE else None):
            numbers.sort(key=key, reverse=asked.startswith("-"))
