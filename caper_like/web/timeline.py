"""Where a task's bars go in the timeline of its run."""

import time
from typing import NamedTuple

from caper_like.base.quantities import seconds_of
from caper_like.manage.status import TaskStatus
from caper_like.runs.record import RunRecord

_THINNEST_BAR = 0.3


class Bar(NamedTuple):
    """In percent of the run's span."""

    left: float
    width: float


class Timeline:
    def __init__(self, run: RunRecord) -> None:
        self._start, self._end = seconds_of(run.start or run.submission) or 0, seconds_of(run.end) or time.time()
        self.seconds = max(self._end - self._start, 0)

    def queued(self, task: TaskStatus) -> Bar | None:
        return self._bar(task.ready, task.started or task.ended)

    def running(self, task: TaskStatus) -> Bar | None:
        return self._bar(task.started, task.ended)

    def _bar(self, begin: float | None, end: float | None) -> Bar | None:
        if not begin or not self.seconds:
            return None
        begin = max(begin, self._start)
        width = min(max(100 * ((end or self._end) - begin) / self.seconds, _THINNEST_BAR), 100)
        return Bar(round(min(100 * (begin - self._start) / self.seconds, 100 - width), 2), round(width, 2))
