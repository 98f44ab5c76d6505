"""Progress on a terminal: a table and transfer bars, redrawn in place. rich is loaded once there is any."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from caper_like.base.debug_log import ignoring
from caper_like.base.quantities import format_duration
from caper_like.base.reporter import STATES, Row
from caper_like.cli.output import as_text
from caper_like.cli.reporter import LineReporter, waited

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live
    from rich.progress import Progress

_COLOURS = {"running": "blue", "done": "green", "reused": "cyan", "failed": "bold red"}
_ONLY_WHEN_USED = ("pulling", "queued", "aborted")
_GAP, _SHORTEST_NAME, _NARROWEST_REASON = 2, 8, 24


class LiveReporter(LineReporter):
    def __init__(self) -> None:
        super().__init__()
        self._live: Live | None = None
        self._bars: Progress | None = None
        self._table: list[Row] | None = None
        self._starting = threading.Lock()
        self._has_terminal = True

    def write_lines_only(self) -> None:
        self._has_terminal = False

    def say(self, text: str) -> None:
        if not self._live or not self._has_terminal:
            super().say(text)
            return
        from rich.text import Text

        with ignoring(OSError):
            self._live.console.print(Text.from_ansi(text), soft_wrap=True)

    @contextmanager
    def transfer(self, label: str, size: int | None, verb: str = "Downloading") -> Iterator[Callable[[int], None]]:
        if not self._has_terminal:
            with super().transfer(label, size, verb) as show:
                yield show
            return
        bars = self._start()
        bar = bars.add_task(f"{verb} {as_text(label)[-40:]}", total=size)
        try:
            yield lambda done: bars.update(bar, completed=done)
        finally:
            bars.remove_task(bar)

    def progress(self, rows: list[Row]) -> None:
        if self._has_terminal:
            self._table = rows
            self._start()
        else:
            self._stop()
            super().progress(rows)

    def close(self) -> None:
        self._stop()
        super().close()

    def _stop(self) -> None:
        live = self._live
        if live:
            self._live = None
            with ignoring(OSError):
                live.stop()
                if self._table and self._has_terminal:
                    live.console.print(task_table(self._table, live.console.width))
            self._table = None

    def _start(self) -> "Progress":
        from rich import progress
        from rich.console import Console
        from rich.live import Live

        with self._starting:
            if not self._live or not self._bars:
                console = Console(stderr=True, markup=False, highlight=False, emoji=False)
                columns = (
                    progress.BarColumn(),
                    progress.DownloadColumn(binary_units=True),
                    progress.TransferSpeedColumn(),
                )
                label = progress.TextColumn("{task.description}", markup=False)
                self._bars = progress.Progress(label, *columns, progress.TimeRemainingColumn(), console=console)
                self._live = Live(
                    console=console,
                    get_renderable=self._screen,
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                self._live.start()
            return self._bars

    def _screen(self) -> "RenderableType":
        from rich.console import Group
        from rich.text import Text

        parts: list[RenderableType] = [self._bars] if self._bars and self._bars.tasks else []
        rows = self._table
        if rows is not None:
            room = max((self._bars.console.height if self._bars else 24) - 6, 3)
            wanted = sorted(rows, key=lambda row: not (row.is_active or row.counts["failed"]))[:room]
            shown = [row for row in rows if row in wanted]
            hidden = f", {len(rows) - len(shown)} more tasks not shown" if len(shown) < len(rows) else ""
            if rows:
                width = self._bars.console.width if self._bars else 80
                parts.append(task_table(shown, width))
            stage = "" if rows else ", starting the engine"
            parts.append(Text(f"{format_duration(time.monotonic() - self.began)} elapsed{stage}{hidden}", style="dim"))
        return Group(*parts)


def task_table(rows: list[Row], width: int) -> "RenderableType":
    """Every count stays. A name loses its start, and a reason that has no room goes below the table."""
    from rich.console import Group
    from rich.table import Table
    from rich.text import Text

    states = [state for state in STATES if state not in _ONLY_WHEN_USED or any(row.counts[state] for row in rows)]
    widths = [max([len(state), *(len(str(row.counts[state])) for row in rows)]) for state in states]
    room = max(width - sum(widths) - _GAP * len(widths), _SHORTEST_NAME)
    names = [name if len(name) <= room else f"…{name[1 - room :]}" for name in (as_text(row.name) for row in rows)]
    has_room_for_reasons = room - max(map(len, names), default=0) >= _NARROWEST_REASON
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("task", no_wrap=True)
    for state in states:
        table.add_column(state, justify="right", no_wrap=True)
    if has_room_for_reasons:
        table.add_column("", style="dim")
    below = []
    for name, row in zip(names, rows, strict=True):
        counts = [Text(str(row.counts[s]), _COLOURS.get(s, "")) if row.counts[s] else Text("-", "dim") for s in states]
        table.add_row(name, *counts, *([as_text(waited(row))] if has_room_for_reasons else []))
        if row.reason and not has_room_for_reasons:
            below.append(Text(f"{name}: {as_text(waited(row))}", "dim"))
    return Group(table, *below)
