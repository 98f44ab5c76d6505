"""The table of a run's tasks: filtered, sorted and paged. Only a search or a sort by time reads every job's record."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from caper_like.manage.status import STATES_BY_URGENCY, Overview, TaskStatus
from caper_like.web.paging import Page
from caper_like.web.searching import distance, folded, is_in

TASKS_PER_PAGE = 100
_URGENCY = {state: rank for rank, state in enumerate(STATES_BY_URGENCY)}


class TaskRow(NamedTuple):
    task: TaskStatus
    sample: str


class TaskTable:
    def __init__(self, overview: Overview, query: Mapping[str, str], is_whole: bool = False) -> None:
        self._overview = overview
        self.asked = {key: query.get(key, "") for key in ("q", "state", "call", "sort")}
        state, call = self.asked["state"], self.asked["call"]
        numbers = [number for number, each in enumerate(overview.states) if not state or each == state]
        if call:
            numbers = [number for number in numbers if self.calls[number] == call]
        words = folded(self.asked["q"]).split()
        if words:
            numbers = [number for number in numbers if self._has_all(number, words)]
        self._sort(numbers)
        if words and not self.asked["sort"]:
            numbers.sort(key=lambda number: distance(words, self._sample(number)))
        self.page = Page(numbers, query, len(numbers) + 1 if is_whole else TASKS_PER_PAGE)
        self.rows = [TaskRow(overview.task(number), self._sample(number)) for number in self.page.items]

    @functools.cached_property
    def calls(self) -> list[str]:
        """The full name of each task's call."""
        return [self._overview.subject.full_name_of(shard) for shard in self._overview.shards]

    def _sample(self, number: int) -> str:
        return self._overview.subject.sample_names.of_shard(self._overview.shards[number])

    def _has_all(self, number: int, words: list[str]) -> bool:
        task = self._overview.task(number)
        text = folded(f"{task.task} {self._sample(number)} {task.job_id or ''} {task.host or ''}")
        return all(is_in(word, text) for word in words)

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
        default = keys["state"] if len(numbers) > TASKS_PER_PAGE else None
        key = keys.get(asked.removeprefix("-"), default)
        if key:
            numbers.sort(key=key, reverse=asked.startswith("-"))
