"""Going on without the terminal: on purpose, or because it was closed."""

import os
import signal
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from caper_like.base.debug_log import ignoring, log_ignored
from caper_like.base.signals import on_stop_signal, outlive_hang_ups
from caper_like.cli.reporter import LineReporter

_STREAMS = (0, 1, 2)


class Terminal:
    def __init__(self, reporter: LineReporter) -> None:
        self._reporter = reporter
        self._log = Path(os.devnull)
        self._attached = [stream for stream in _STREAMS if os.isatty(stream)]
        self._given_up: list[int] = []

    def outlive(self) -> None:
        """Once the terminal closes, what would have gone there goes to the log. Files and pipes stay as they are."""
        outlive_hang_ups(lambda: self.leave(self._attached))

    def keep_log_in(self, log: Path) -> None:
        self._log = log
        self.leave(self._given_up)

    def leave(self, streams: Iterable[int] = _STREAMS) -> None:
        self._given_up = list(streams)
        for stream in self._given_up:
            try:
                file = os.open(self._log if stream else os.devnull, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
            except OSError as error:  # as on a full disk, which is no reason to stop
                log_ignored(error)
                file = os.open(os.devnull, os.O_RDWR)
            os.dup2(file, stream)
            os.close(file)
        if sys.stderr.fileno() in self._given_up:
            self._reporter.write_lines_only()


def in_background(work: Callable[[Callable[[], None]], int], terminal: Terminal) -> int:
    """Do `work` in a new process, which speaks on this terminal until it calls the function that it is given.

    Returns 0 at that moment, or the exit code of work that ends before. The process must have no threads yet.
    """
    detached, tell = os.pipe()
    child = os.fork()
    if child:
        os.close(tell)
        with open(detached, "rb") as pipe, on_stop_signal(lambda: os.kill(child, signal.SIGTERM)):
            if pipe.read(1):
                return 0
            _, status = os.waitpid(child, 0)
            return abs(os.waitstatus_to_exitcode(status))
    os.close(detached)

    def detach() -> None:
        os.setsid()
        terminal.outlive()
        sys.stdout.flush()
        terminal.leave()
        with ignoring(BrokenPipeError), open(tell, "wb") as pipe:
            pipe.write(b"!")

    raise SystemExit(work(detach))
