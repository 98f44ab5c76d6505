"""max-concurrent-tasks, for all the runs of one host together."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class TaskLimit:
    def __init__(self, most: int) -> None:
        self._most, self._reserved = most, 0
        self._lock = threading.Lock()
        self._counters: set[Callable[[], int]] = set()

    @contextmanager
    def counting(self, jobs: Callable[[], int]) -> Iterator[None]:
        """`jobs` tells how many one run has with the scheduler."""
        with self._lock:
            self._counters.add(jobs)
        try:
            yield
        finally:
            with self._lock:
                self._counters.remove(jobs)

    @contextmanager
    def reserving(self, wanted: int) -> Iterator[int]:
        """Room for up to that many, while they are submitted. No lock is held meanwhile, since that may take a minute."""
        with self._lock:
            free = self._most - self._reserved - sum(jobs() for jobs in self._counters)
            granted = max(min(wanted, free), 0)
            self._reserved += granted
        try:
            yield granted
        finally:
            with self._lock:
                self._reserved -= granted
