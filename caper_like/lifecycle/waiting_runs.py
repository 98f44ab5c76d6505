"""The runs that a host has, and does not conduct yet: those in line, and those that are due to be taken up."""

import itertools
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from caper_like.base.errors import LauncherError
from caper_like.base.files import exists
from caper_like.engine import ABORTED, Ending
from caper_like.lifecycle.run_source import RunSource
from caper_like.runs.record import ABORT, PAUSE, Run
from caper_like.settings.catalogue import Settings

_ARRIVAL_SECONDS = 1.0
_REQUEST_SECONDS = 2.0


class Line:
    """The runs that have arrived, and wait for their turn."""

    def __init__(self) -> None:
        self.runs: dict[str, Run] = {}
        self._paused: set[str] = set()
        """As found since the last look."""
        self._next_look = 0.0

    def join(self, arrivals: Iterable[Run]) -> None:
        for run in sorted(arrivals, key=lambda run: run.record.submission):
            self.runs[run.record.run] = run
            self._next_look = 0.0

    def whose_turn(self, room: float) -> list[Run]:
        """Also those that cannot wait: one that has begun must be reattached, and a request must be heeded.

        One that is paused keeps its place, and lets the others pass.
        """
        urgent = []
        if (room < len(self.runs) or self._paused) and time.monotonic() > self._next_look:
            self._paused.clear()
            urgent = [name for name, run in self.runs.items() if run.has_begun or run.requests() - {PAUSE}]
            self._next_look = time.monotonic() + _REQUEST_SECONDS
        taken = [self.runs.pop(name) for name in urgent]
        ready = itertools.filterfalse(self._is_paused, self.runs)
        wanted = max(min(room - len(taken), len(self.runs)), 0)
        names = list(itertools.islice(ready, int(wanted)))
        return taken + [self.runs.pop(name) for name in names]

    def _is_paused(self, name: str) -> bool:
        if name not in self._paused and exists(self.runs[name].pause_request):
            self._paused.add(name)
        return name in self._paused


class WaitingRuns:
    def __init__(
        self, source: RunSource, find_moved: Callable[[Path], Path | None], end: Callable[[Run, Ending], None]
    ) -> None:
        self._source, self._find_moved, self._end = source, find_moved, end
        self.line = Line()
        self.is_held = False
        """Whether those in line get no turn."""
        self.due: dict[str, tuple[Run, Settings | None]] = {}
        self._next_look = 0.0

    @property
    def runs(self) -> dict[str, Run]:
        """In the order of their turns."""
        return {name: run for name, (run, _) in self.due.items()} | self.line.runs

    @property
    def is_in_doubt(self) -> bool:
        return bool(self.due or self._source.in_doubt)

    def add(self, run: Run, settings: Settings | None = None) -> None:
        self.due[run.record.run] = run, settings

    def admit(self, conducted: Collection[str], take_up: Callable[[Run, Settings | None], None]) -> None:
        """Runs leave the line while there is room beside those in progress."""
        if not self.line.runs or time.monotonic() > self._next_look:  # a look costs as much as the line is long
            self.line.join(self._source.arrivals({*conducted, *self.due, *self.line.runs}))
            self._next_look = time.monotonic() + _ARRIVAL_SECONDS
        most = 0 if self.is_held else self._source.most_at_once
        for run in self.line.whose_turn(most - len(conducted) - len(self.due)):
            self.add(run)
        for name, (run, settings) in list(self.due.items()):
            try:
                take_up(run, settings)
            except (LauncherError, OSError) as error:
                self._source.put_off(name, error)
            del self.due[name]

    def end_the_aborted(self) -> None:
        """On a full disk no conductor is there to heed the request, and stopping jobs may be how the user makes room."""
        for name, (run, _) in list(self.due.items()):
            if ABORT in run.requests():
                try:
                    self._end(run, ABORTED)
                except LauncherError as error:
                    self._source.put_off(name, error)
                del self.due[name]

    def end_all(self, ending: Ending) -> None:
        for name, run in self.runs.items():
            try:
                found = self._where_it_is_now(run)
                if found:
                    self._end(found, ending)
            except (LauncherError, OSError) as error:
                self._source.put_off(name, error)

    def _where_it_is_now(self, run: Run) -> Run | None:
        """None if its folder was deleted."""
        if exists(run.folder):
            return run
        folder = self._find_moved(run.folder)
        return Run.open(folder) if folder else None
