"""The engine's log for people to read, embedded.log."""

import time
from pathlib import Path

from caper_like.base.debug_log import ignoring
from caper_like.base.quantities import timestamp
from caper_like.base.writing import append

_LAG_SECONDS = 0.25


class EngineLog:
    def __init__(self, file: Path) -> None:
        self.file = file
        self._unwritten: list[str] = []
        self._due = time.monotonic() + _LAG_SECONDS

    def add(self, *lines: str) -> None:
        self._unwritten += (f"{timestamp()} {line}\n" for line in lines)

    @property
    def is_due(self) -> bool:
        return time.monotonic() > self._due

    def write(self) -> None:
        lines, self._unwritten = self._unwritten, []
        if lines:
            self._due = time.monotonic() + _LAG_SECONDS
            with ignoring(OSError):  # a run must never fail for the sake of its log
                append(self.file, "".join(lines).encode(errors="replace"))
