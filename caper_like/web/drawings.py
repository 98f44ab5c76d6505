"""Where things go in the timeline and the workflow's graph. The templates draw them as SVG."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from caper_like.manage.status import TaskStatus, worst
from caper_like.wdl.interface import Call

BOX_HEIGHT, _ROW, _GAP, _LETTER = 30, 42, 56, 7.4
_THINNEST_BAR = 0.3


class Bar(NamedTuple):
    """In percent of the run's span."""

    left: float
    width: float


class Timeline:
    def __init__(self, tasks: Sequence[TaskStatus]) -> None:
        self._now = time.time()
        timed = [(begin, task.ended or self._now) for task in tasks if (begin := task.submitted or task.started)]
        self._start = min((begin for begin, _ in timed), default=self._now)
        self.seconds = max((end for _, end in timed), default=self._now) - self._start

    def queued(self, task: TaskStatus) -> Bar | None:
        return self._bar(task.submitted, task.started or task.ended)

    def running(self, task: TaskStatus) -> Bar | None:
        return self._bar(task.started, task.ended)

    def _bar(self, begin: float | None, end: float | None) -> Bar | None:
        if not begin or not self.seconds:
            return None
        width = max(100 * ((end or self._now) - begin) / self.seconds, _THINNEST_BAR)
        return Bar(round(min(100 * (begin - self._start) / self.seconds, 100 - width), 2), round(width, 2))


class Box(NamedTuple):
    name: str
    label: str
    state: str
    x: int
    y: int
    width: int


class Graph:
    """The calls of the main workflow, in columns by how many steps precede them."""

    def __init__(self, workflow: str, calls: Sequence[Call], tasks: Sequence[TaskStatus]) -> None:
        needs = {call.name: call.needs for call in calls if call.name.partition(".")[0] == workflow}
        states: dict[str, Counter[str]] = defaultdict(Counter)
        for task in tasks:  # a subworkflow's call takes the state of the tasks inside it
            states[".".join(re.sub(r"\[\d+\]", "", task.task).split(".")[:2])][task.state] += 1
        before = _all_before(needs)
        depth: dict[str, int] = {}
        for name in sorted(needs, key=lambda name: len(before[name])):
            depth[name] = 1 + max((depth[other] for other in before[name]), default=-1)
        self.boxes: dict[str, Box] = {}
        x = 1
        for column in range(max(depth.values(), default=-1) + 1):
            names = [name for name in needs if depth[name] == column]
            labels = {
                name: name.partition(".")[2] + (f" \u00d7{total}" if (total := states[name].total()) > 1 else "")
                for name in names
            }
            width = round(_LETTER * max(map(len, labels.values()))) + 24
            for row, name in enumerate(names):
                self.boxes[name] = Box(name, labels[name], worst(states[name]) or "unstarted", x, 1 + row * _ROW, width)
            x += width + _GAP
        # An edge that a longer path already implies would only be clutter.
        self.edges = [
            (self.boxes[other], self.boxes[name])
            for name, direct in needs.items()
            for other in direct
            if other in needs and not any(other in before.get(third, ()) for third in direct)
        ]
        self.width = x - _GAP + 1
        self.height = max((box.y for box in self.boxes.values()), default=0) + BOX_HEIGHT + 1


def _all_before(needs: dict[str, list[str]]) -> dict[str, set[str]]:
    before: dict[str, set[str]] = {}

    def of(name: str) -> set[str]:
        if name not in before:
            before[name] = {each for other in needs[name] if other in needs for each in (other, *of(other))}
        return before[name]

    return {name: of(name) for name in needs}
