"""Progress on stderr where that is a file or a pipe: one line for each change."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from caper_like.base.errors import Problem
from caper_like.base.quantities import format_duration, format_megabytes
from caper_like.base.reporter import Reporter, Row
from caper_like.cli.output import as_text, problem_text, say

_QUIET_SECONDS = 600
"""After this long without a change, say that the run is still there."""
_TRANSFER_SECONDS = 30
_ROW_SECONDS = 1.0


class LineReporter(Reporter):
    def __init__(self) -> None:
        self.began = time.monotonic()
        self._warned: set[Problem] = set()
        self._noted: set[str] = set()
        self._shown: dict[str, tuple[str, float]] = {}
        self._rows: list[Row] = []

    def say(self, text: str) -> None:
        say(text)

    def write_lines_only(self) -> None:
        """The terminal is gone. This may be called from a signal's handler."""

    def note(self, message: str) -> None:
        self.say(as_text(message))

    def note_once(self, message: str) -> None:
        if message not in self._noted:
            self._noted.add(message)
            self.note(message)

    def warn(self, problem: Problem) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            self.say(problem_text(problem, "warning"))

    @contextmanager
    def transfer(self, label: str, size: int | None, verb: str = "Downloading") -> Iterator[Callable[[int], None]]:
        total = f" of {format_megabytes(size / 2**20)}" if size else ""
        self.note(f"{verb} {label}{f' ({format_megabytes(size / 2**20)})' if size and size > 2**20 else ''}.")
        last_line = time.monotonic()

        def show(done: int) -> None:
            nonlocal last_line
            if time.monotonic() - last_line > _TRANSFER_SECONDS:
                last_line = time.monotonic()
                self.note(f"{label}: {format_megabytes(done / 2**20)}{total}")

        yield show

    def progress(self, rows: list[Row]) -> None:
        self._rows = rows
        self._print_changes(_ROW_SECONDS)

    def close(self) -> None:
        """Progress is over, and what follows is plain output."""
        self._print_changes(0)
        self._rows = []

    def _print_changes(self, least_gap: float) -> None:
        now = time.monotonic()
        for row in self._rows:
            counts = ", ".join(f"{number} {state}" for state, number in row.counts.items() if number)
            shown, at = self._shown.get(row.name, ("", -least_gap))
            overdue = now - at > _QUIET_SECONDS and row.is_active
            if overdue or (counts + row.reason != shown and now - at >= least_gap):
                self._shown[row.name] = counts + row.reason, now
                why = f" ({waited(row)})" if row.reason else ""
                self.note(f"[{format_duration(now - self.began):>6}] {row.name}: {counts}{why}")


def waited(row: Row) -> str:
    return f"{row.reason}, {format_duration(max(time.time() - row.since, 0))}" if row.since else row.reason
