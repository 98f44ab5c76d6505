"""Sending notifications on the side, because one can take minutes, and no run or abort should wait for it.

The host waits for them only when it closes.
"""

import threading
import time
from collections import deque
from collections.abc import Callable

from caper_like.base.errors import Problem
from caper_like.base.quantities import count
from caper_like.base.reporter import Reporter
from caper_like.base.signals import on_stop_signal

_AT_A_TIME = 4
_WORTH_A_NOTE_SECONDS = 2.0
_LOOK_SECONDS = 0.02


class Notifier:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._waiting: deque[Callable[[], None]] = deque()
        self._lock = threading.Lock()
        self._workers = 0

    def __enter__(self) -> "Notifier":
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()

    def add(self, send: Callable[[], None]) -> None:
        """Take on the notifications of one run. Any thread may call this."""
        with self._lock:
            if self._workers < _AT_A_TIME:
                threading.Thread(target=self._work, daemon=True).start()  # a pool's threads would hold up the exit
                self._workers += 1
            self._waiting.append(send)

    def finish(self) -> None:
        """Wait until all are sent, or the user will wait no longer."""
        is_skipped = threading.Event()
        note_at = time.monotonic() + _WORTH_A_NOTE_SECONDS
        with on_stop_signal(is_skipped.set):
            while self._workers and not is_skipped.is_set():
                if time.monotonic() > note_at:
                    note_at = float("inf")
                    self._reporter.note(f"Waiting for the notifications of {self._left}. Ctrl-C skips them.")
                time.sleep(_LOOK_SECONDS)
        if self._workers:
            self._reporter.warn(Problem(f"The notifications of {self._left} were skipped.", "No result is affected."))
            with self._lock:
                self._waiting.clear()

    @property
    def _left(self) -> str:
        return count(self._workers + len(self._waiting), "run")

    def _work(self) -> None:
        while send := self._next():
            try:
                send()
            except Exception as error:  # the other runs' are still due
                self._reporter.warn(Problem(f"A notification failed: {error!r}", "The run's result is not affected."))

    def _next(self) -> Callable[[], None] | None:
        with self._lock:
            if self._waiting:
                return self._waiting.popleft()
            self._workers -= 1
            return None
