"""Progress on stderr where that is a file or a pipe: one line for each change."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct

from caper_like.base.errors import Problem
from caper_like.base.quantities import format_duration, format_megabytes
from caper_like.base.reporter import Reporter, Row
from caper_like.cli.output import as_text, problem_text, say

_QUIET_SECONDS = 600
"""After this long without a change, say that the run is still there."""
_TRANSFER_SECONDS = 30
_ROW_SECONDS = 1.0


class _StateLine(Struct):
    state: str
    line: str


class LineReporter(Reporter):
    def __init__(self) -> None:
        self.began = time.monotonic()
        self._shown: dict[str, tuple[str, float]] = {}
        self._unsaid: dict[str, _StateLine] = {}
        """By the row's name, in the order in which they happened."""
        self._in_order = threading.RLock()

    def say(self, text: str) -> None:
        say(text)

    def write_lines_only(self) -> None:
        """The terminal is gone. This may be called from a signal's handler."""

    def note(self, message: str) -> None:
        self._say_after_the_changes(as_text(message))

    def warn(self, problem: Problem) -> None:
        if self.is_new(problem):
            self._say_after_the_changes(problem_text(problem, "warning"))

    @contextmanager
    def transfer(self, label: str, size: int | None, verb: str = "Downloading") -> Iterator[Callable[[int], None]]:
        total = f" of {format_megabytes(size / 2**20)}" if size else ""
        in_brackets = f" ({format_megabytes(size / 2**20)})" if size and size > 2**20 else ""
        self.note(f"{verb} {label}{in_brackets}.")
        last_line = time.monotonic()

        def show(done: int) -> None:
            nonlocal last_line
            if time.monotonic() - last_line > _TRANSFER_SECONDS:
                last_line = time.monotonic()
                self.note(f"{label}: {format_megabytes(done / 2**20)}{total}")

        yield show

    def progress(self, rows: list[Row]) -> None:
        """A row that has just had its line waits for the next, but not behind anything that happened later."""
        now = time.monotonic()
        with self._in_order:
            for row in sorted(rows, key=lambda row: row.follows_the_others):
                self._notice(row, now)
            if any(name not in self._shown or now - self._shown[name][1] >= _ROW_SECONDS for name in self._unsaid):
                self._say_the_changes()

    def close(self) -> None:
        """Progress is over, and what follows is plain output."""
        with self._in_order:
            self._say_the_changes()

    def _notice(self, row: Row, now: float) -> None:
        counts = ", ".join(f"{number} {state}" for state, number in row.counts.items() if number)
        state = counts + row.reason
        if row.name in self._unsaid and self._unsaid[row.name].state == state:
            return
        self._unsaid.pop(row.name, None)
        shown, at = self._shown.get(row.name, ("", now))
        is_overdue = now - at > _QUIET_SECONDS and row.is_active
        if state != shown or is_overdue:
            why = f" ({waited(row)})" if row.reason else ""
            line = f"[{format_duration(now - self.began):>6}] {row.name}: {counts}{why}"
            self._unsaid[row.name] = _StateLine(state, as_text(line))

    def _say_the_changes(self) -> None:
        changes, self._unsaid = self._unsaid, {}
        for name, change in changes.items():
            self._shown[name] = change.state, time.monotonic()
            self.say(change.line)

    def _say_after_the_changes(self, text: str) -> None:
        with self._in_order:
            self._say_the_changes()
            self.say(text)


def waited(row: Row) -> str:
    return f"{row.reason}, {format_duration(max(time.time() - row.since, 0))}" if row.since else row.reason
