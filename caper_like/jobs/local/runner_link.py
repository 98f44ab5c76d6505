"""launcher's end of the pipes to the shared runner, of which a process has one at a time."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from caper_like.base.commands import spawn
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Unavailable
from caper_like.base.templates import of_this_release
from caper_like.jobs import epilogue
from caper_like.jobs.job_variables import without_secrets
from caper_like.jobs.local.machine import Lane, this_machine
from caper_like.jobs.node import messages
from caper_like.jobs.verdict_text import signal_name

if TYPE_CHECKING:
    from caper_like.jobs.node.shared_task import Request

Listener = Callable[[str, str, Any], None]
"""Gets a report, the job's name and a detail, in the link's own thread."""
LOST = "lost"
"""The report for each job that a runner had when it died. Its detail is how that died."""

_START = """import sys; sys.path.append(sys.argv[1])
from caper_like.jobs.node.shared_runner import SharedRunner; SharedRunner(sys.argv[2]).work()"""
_RUNNER = Path(__file__).parent.parent / "node/shared_runner.py"
_MOST_KILLS = 3
"""In a row, before any task was started. The next runner would fare no better."""
_LAST_LINES = 5
_EARLY_START = object()
"""Keeps a runner that was started early, until it has a real user."""


def runner_started_early() -> AbstractContextManager[None]:
    """So that its Python starts while the run is being made, and the first task need not wait for it."""
    return _runner_for(_EARLY_START)


def runner_kept() -> AbstractContextManager[None]:
    """For runs that follow each other. It would otherwise end, and start again, whenever none of them has a task."""
    return _runner_for(object())


@contextmanager
def _runner_for(user: object) -> Iterator[None]:
    machine = this_machine()
    link = None
    with ignoring(OSError), machine.admitting():  # the first task tries again
        link = RunnerLink.for_user(user)
    try:
        yield
    finally:
        if link:
            with machine.admitting():
                link.leave(user)


class RunnerLink:
    _current: ClassVar["RunnerLink | None"] = None
    _kills = 0

    @classmethod
    def for_user(cls, user: object) -> "RunnerLink":
        """Only under the machine's lock, as is all but listening."""
        if not cls._current or not cls._current.is_open:
            cls._current = RunnerLink()
        cls._current._users.discard(_EARLY_START)
        cls._current._users.add(user)
        return cls._current

    def __init__(self) -> None:
        top = of_this_release(_RUNNER).parents[3]
        self._process = spawn(
            [sys.executable, "-I", "-S", "-c", _START, top, os.urandom(8).hex()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=without_secrets(),
            cwd="/",
        )
        self.is_open = True
        self._users: set[object] = set()
        self._listeners: dict[str, Listener] = {}
        self._environment: dict[str, str] | None = None
        self._lock = threading.Lock()
        self._death = ""
        self._send([(messages.AWAIT_WRITERS, epilogue.await_writers())])
        threading.Thread(target=self._listen, daemon=True).start()

    def start(
        self, lane: Lane, requests: Sequence["Request"], environment: dict[str, str], listener: Listener, is_short: bool
    ) -> None:
        orders: list[Any] = [] if environment == self._environment else [(messages.ENVIRONMENT, environment)]
        orders += [(messages.START, lane.number, lane.width, request, is_short) for request in requests]
        with self._lock:
            self._environment = environment
            self._listeners |= {request[0]: listener for request in requests}
            death = self._death
        if death:
            self._report_all_as_lost()
        else:
            self._send(orders)

    def recall(self) -> None:
        """Have it return the tasks that wait in it."""
        self._send([(messages.RECALL,)])

    def leave(self, user: object) -> None:
        """After its last user, it goes on until its tasks have ended."""
        self._users.discard(user)
        if not self._users:
            assert self._process.stdin
            self.is_open = False
            with ignoring(OSError):
                self._process.stdin.close()

    def check_can_restart(self) -> None:
        """Once it has died without starting a task. Raises Unavailable if starting another would not help."""
        RunnerLink._kills += 1
        if self._process.returncode < 0 and RunnerLink._kills < _MOST_KILLS:
            return
        RunnerLink._kills = 0
        advice = (
            f"It runs on {sys.executable}. Install launcher with another Python, or report this. "
            "Until then, --job-setup true gives each task a process of its own."
        )
        raise Unavailable(f"No task can start, because {self._death}", advice)

    def _send(self, orders: list[Any]) -> None:
        assert self._process.stdin
        with ignoring(BrokenPipeError, ValueError):  # the listener learns that it has died
            messages.write(self._process.stdin.fileno(), orders)

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as reports:
            for message in iter(lambda: messages.read(reports.fileno()), None):
                for report, name, detail in message or ():
                    if report == messages.STARTED:
                        RunnerLink._kills = 0
                        self._listeners[name](report, name, detail)
                    else:
                        self._listeners.pop(name)(report, name, detail)
        self.is_open = False
        death = self._how_it_ended()
        with self._lock:
            self._death = death
        self._report_all_as_lost()

    def _report_all_as_lost(self) -> None:
        with self._lock:
            listeners, self._listeners = self._listeners, {}
        for name, listener in listeners.items():
            listener(LOST, name, self._death)

    def _how_it_ended(self) -> str:
        assert self._process.stderr
        with self._process.stderr as stderr:
            last_lines = stderr.read().decode(errors="replace").splitlines()[-_LAST_LINES:]
        code = self._process.wait()
        how = f"was killed by {signal_name(-code)}" if code < 0 else f"ended with exit code {code}"
        return "\n".join([f"the process that starts tasks {how}.", *last_lines])
