"""A Cromwell server that only we can talk to, and that is started again when it dies."""

import socket
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import log_ignored
from caper_like.base.errors import LauncherError, Problem, Unavailable
from caper_like.base.reporter import Reporter
from caper_like.cromwell import rest
from caper_like.cromwell.database import Database
from caper_like.cromwell.installation import Installation
from caper_like.cromwell.instance import CromwellInstance, InstanceNews
from caper_like.cromwell.log import Listening
from caper_like.cromwell.slots import HttpAnswer, HttpRequest, Overdue, SlotLost, Slots, bound_sockets
from caper_like.cromwell.warm_up import has_a_gate

MOST_RESTARTS, WITHIN_SECONDS = 5, 600
_START_SECONDS = 600
_SHUTDOWN_SECONDS = 3.0
_UNGUARDED = Problem(
    "With this Java and Cromwell, launcher cannot keep other users of this machine out while Cromwell starts. "
    "One who connects first can have it read your files, for up to 15 seconds.",
    "On a shared machine, remove the java and cromwell settings, or use --engine embedded.",
)


class GuardedServer:
    def __init__(self, installation: Installation, root: Path, folder: Path, heap_mb: int, reporter: Reporter) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.settings = installation.settings
        self._cromwell = CromwellInstance(installation, root, folder)
        self._heap_mb, self._reporter = heap_mb, reporter
        self._cromwell.database.load_position()
        self.runs = self._cromwell.runs
        if not retrying(lambda: has_a_gate(installation.prepared)):
            reporter.warn(_UNGUARDED)
        self._sockets: list[socket.socket] = []
        self._slots: Slots | None = None
        self._started = 0.0
        self._may_recover = False
        """A Cromwell that ends by itself before it was ever ready would only do so again."""
        self._restarts: deque[float] = deque(maxlen=MOST_RESTARTS)
        self.generation = 0
        """Counts the processes that have come up."""
        self.aborted: set[str] = set()
        self._to_abort: list[str] = []
        self._is_read = self._has_listened = False

    @property
    def is_running(self) -> bool:
        return self._cromwell.jvm is not None

    @property
    def is_ready(self) -> bool:
        return self._slots is not None and not self._slots.lost

    @property
    def has_more_news(self) -> bool:
        return not self._is_starting and not self._cromwell.database.is_read

    @property
    def may_start(self) -> bool:
        """Starting empties the journal, so all that the last process wrote must have been read."""
        return not self.is_running and self._is_read

    @property
    def _is_starting(self) -> bool:
        return self.is_running and not self._slots

    def start(self, prepare: Callable[[Database], None]) -> None:
        self._is_read = self._has_listened = False
        prepare(self._cromwell.database)
        self._sockets = self._sockets or bound_sockets()
        self._cromwell.serve(self._heap_mb, self._sockets)
        self._started = time.monotonic()

    def news(self) -> Iterator[InstanceNews]:
        if self._is_starting:
            for news in self._cromwell.starting_news():
                if isinstance(news, Listening):
                    self._connect(news.port)
        else:
            yield from self._cromwell.news()
            self._is_read = not self.is_running and self._cromwell.database.is_read

    def discard_database(self) -> None:
        self._cromwell.database.discard()

    def save_position(self) -> None:
        """All the news so far is safely in the runs' own files."""
        self._cromwell.database.save_position()

    def abort(self, workflow_id: str) -> None:
        """Now, or as soon as Cromwell answers."""
        self.aborted.add(workflow_id)
        self._to_abort.append(workflow_id)
        self._send_aborts()

    def _send_aborts(self) -> None:
        while self._to_abort and self.request("POST", f"{rest.API}/{self._to_abort[-1]}/abort"):
            self._to_abort.pop()

    def check(self, find_culprit: Callable[[str, LauncherError], bool]) -> None:
        """Stop a Cromwell that is dead or unguarded, so that `start` is due. Raises if that keeps happening.

        `find_culprit` gets the Java error of a crash, and returns whether the next Cromwell will be spared its cause.
        """
        if not self.is_running:
            return
        failure = self._cromwell.death()
        java_error = self._cromwell.fatal_error
        if failure and self._slots and java_error and find_culprit(java_error, failure):
            self.stop(at_once=True)
            self._reporter.warn(Problem(f"{failure} Restarting it (at {time.strftime('%X')}). The other runs go on."))
            return
        if failure and self._cromwell.was_killed():
            self._may_recover = True
        try:
            if self._slots:
                self._slots.check()
        except SlotLost as error:
            log_ignored(error)
            failure = failure or Unavailable("A connection to Cromwell was lost.")
        if not self._slots and time.monotonic() - self._started > _START_SECONDS:
            failure = Unavailable("Cromwell did not come up.", "See cromwell.log in the server's folder.")
        if failure:
            self.stop(at_once=True)
            self._count_restart(failure)
        self._send_aborts()

    def _count_restart(self, failure: LauncherError) -> None:
        if not self._may_recover:
            raise failure
        if len(self._restarts) == MOST_RESTARTS and time.monotonic() - self._restarts[0] < WITHIN_SECONDS:
            first = failure.problems[0]
            message = f"Cromwell was restarted {MOST_RESTARTS} times in ten minutes. {first.message}"
            raise Unavailable(message, first.advice)
        self._restarts.append(time.monotonic())
        self._reporter.warn(Problem(f"{failure} Restarting it (at {time.strftime('%X')}). Jobs go on."))

    def request(
        self, method: str, path: str, body: bytes | None = None, headers: Mapping[str, str] = {}
    ) -> HttpAnswer | None:
        """One of our own. None while Cromwell is not up, or does not answer in time."""
        try:
            return self._ask(HttpRequest(method, path, body, headers), is_own=True)
        except Overdue:
            advice = "launcher keeps asking, and jobs go on. If this lasts, raise java-heap-server and start it again."
            self._reporter.warn(Problem("Cromwell is slow to answer.", advice))
            return None

    def forward(self, request: HttpRequest) -> HttpAnswer | None:
        """A client's, from any thread. None while Cromwell is not up. Raises Overdue."""
        return self._ask(request, is_own=False)

    def _ask(self, request: HttpRequest, is_own: bool) -> HttpAnswer | None:
        slots = self._slots  # another thread may take them away
        if not slots or slots.lost:
            return None
        try:
            return slots.request(request, is_own)
        except SlotLost as error:
            log_ignored(error)
            return None

    def stop(self, at_once: bool = False) -> None:
        self._cromwell.stop(0 if at_once else _SHUTDOWN_SECONDS)
        self._cromwell.jvm = None
        if self._slots:
            self._slots.close()
        self._slots = None
        while self._sockets:
            self._sockets.pop().close()

    def roll_back(self) -> None:
        """Once it is stopped, have the next Cromwell begin from the last position that was noted."""
        self._is_read = False
        if self._has_listened:  # otherwise the journal is still the last one's, and is needed whole
            self._cromwell.database.roll_back()
        else:
            self._cromwell.database.load_position()

    def _connect(self, port: int) -> None:
        jvm = self._cromwell.jvm
        assert jvm
        try:
            self._slots = Slots(self._sockets, port, on_loss=jvm.kill)
        except SlotLost as error:
            log_ignored(error)
            self._may_recover = True
            return
        self._may_recover = self._has_listened = True
        self.generation += 1
