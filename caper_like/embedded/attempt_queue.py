"""The order in which the attempts at ready calls begin."""

import os
from collections import Counter, deque

from caper_like.embedded.attempt import PendingAttempt
from caper_like.embedded.steps import Step
from caper_like.settings.catalogue import CLUSTERS, Settings


class AttemptQueue:
    """A call has only a window of its shards laid out on disk at a time, so a wide scatter costs little memory."""

    def __init__(self, settings: Settings) -> None:
        self._waiting: dict[int, deque[PendingAttempt]] = {}
        """By the id of the call's node, as are the next two."""
        self._open = Counter[int]()
        """How many attempts of each call have begun and not ended."""
        self._filling: dict[int, None] = {}
        """The calls that may have room in their windows, in the order of their turns."""
        self._to_take_again: deque[PendingAttempt] = deque()
        most = settings.max_concurrent_tasks + 1
        enough_for_one_machine = max(96, 4 * (os.cpu_count() or 1))
        self._window = most if settings.backend in CLUSTERS else min(most, enough_for_one_machine)
        # On a cluster the window is the user's cap on jobs, which should stay filled.
        self._refilled_at = self._window if self._window == most else self._window // 2

    def __bool__(self) -> bool:
        return bool(self._filling or self._to_take_again)

    def add(self, pending: PendingAttempt, is_urgent: bool = False) -> None:
        call = id(pending.call.node)
        waiting = self._waiting.setdefault(call, deque())
        if is_urgent:
            waiting.appendleft(pending)
        else:
            waiting.append(pending)
        if self._open[call] < self._window:
            self._filling[call] = None

    def take_again(self, queue: list[PendingAttempt]) -> None:
        """Those that have begun, and had to wait."""
        self._to_take_again += queue

    def next(self) -> PendingAttempt | None:
        """The caller must see that it is taken and closed. Calls take turns."""
        if self._to_take_again:
            return self._to_take_again.popleft()
        while self._filling:
            call = next(iter(self._filling))
            del self._filling[call]
            if self._waiting[call] and self._open[call] < self._window:
                self._filling[call] = None
                self._open[call] += 1
                return self._waiting[call].popleft()
        return None

    def close(self, step: Step) -> None:
        call = id(step.node)
        self._open[call] -= 1
        if self._waiting[call] and self._open[call] <= self._refilled_at:
            self._filling[call] = None
