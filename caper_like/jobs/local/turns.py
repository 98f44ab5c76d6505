"""Which waiting job has the next turn on this machine.

Within a run or a cohort, that is the one with the longest way to go, but now and then a large one that others have
passed. Runs that have nothing to do with each other take turns by how long they have waited.
"""

import itertools
import time
from collections import deque
from collections.abc import Collection, Iterable

from msgspec import Struct

from caper_like.jobs.local.ledger import Waiter
from caper_like.jobs.queues import Queue
from caper_like.jobs.record import Job
from caper_like.jobs.resources import Resources

_PASSES_FOR_EACH_CORE = 4
"""How many smaller jobs may pass a waiting one by their priority."""


def next_in_turn(waiters: Collection[Waiter]) -> Waiter:
    oldest = min(waiters, key=lambda each: each.since)
    return min((each for each in waiters if each.cohort == oldest.cohort), key=lambda each: (each.rank, each.since))


def waiter_of(queue: Queue, is_overdue: bool) -> Waiter:
    """Depth comes before all else, because it bounds the disk that a run takes."""
    job = queue.first
    rank = -job.task.depth, 0 if is_overdue else 1, -job.task.priority
    return Waiter(job.since, job.request, queue.cohort, rank)


class _Start(Struct, frozen=True):
    time: float
    priority: float
    request: Resources


class RecentStarts:
    """Of all the runs of this process, since an overdue job last had its turn. So they come one at a time."""

    def __init__(self) -> None:
        self._starts: deque[_Start] = deque()

    def add(self, job: Job, was_overdue: bool, cores: int) -> None:
        if was_overdue:
            self._starts.clear()
            return
        self._starts.append(_Start(time.time(), job.task.priority, job.request))
        if len(self._starts) > 4 * _PASSES_FOR_EACH_CORE * cores:
            self._starts.popleft()

    def overdue_among(self, queues: Iterable[Queue], cores: int) -> set[Queue]:
        """`queues` are in their order. Of those with one priority, only the first can be."""
        most = _PASSES_FOR_EACH_CORE * cores
        starts = self._starts.copy()
        if len(starts) < most:
            return set()
        firsts = (next(alike) for _, alike in itertools.groupby(queues, lambda queue: queue.first.task.priority))
        return {queue for queue in firsts if _passes(queue.first, starts) >= most}


def _passes(job: Job, starts: Iterable[_Start]) -> int:
    priority = job.task.priority
    passing = (start for start in starts if start.priority > priority and start.time > job.since)
    return sum(_is_smaller(start.request, job.request) for start in passing)


def _is_smaller(one: Resources, other: Resources) -> bool:
    """In anything, since that is what the other may never find enough of."""
    return one.cpu < other.cpu or (one.memory_mb or 0) < (other.memory_mb or 0) or one.gpus < other.gpus
