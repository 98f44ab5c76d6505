"""A Cromwell server that only we can talk to, and that is started again when it dies."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from caper_like.base.errors import LauncherError, Problem, Unavailable
from caper_like.base.reporter import Reporter
from caper_like.cromwell.call_cache import FinishedCall
from caper_like.cromwell.installation import Installation
from caper_like.cromwell.log import Listening
from caper_like.cromwell.session import News, Session
from caper_like.cromwell.slots import Answer, SlotLost, Slots

MOST_RESTARTS, WITHIN_SECONDS = 5, 600
_START_SECONDS = 600
_SHUTDOWN_SECONDS = 3.0


class GuardedEngine:
    def __init__(self, engine: Installation, root: Path, folder: Path, heap_mb: int, reporter: Reporter) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.settings = engine.settings
        self._session, self._heap_mb, self._reporter = Session(engine, root, folder), heap_mb, reporter
        self._session.database.recall_position()
        self._slots: Slots | None = None
        self._started = 0.0
        self._may_recover = False
        """An engine that ends by itself before it was ever ready would only do so again."""
        self._restarts: deque[float] = deque(maxlen=MOST_RESTARTS)
        self.generation = 0
        """Counts the engines that have come up."""

    @property
    def is_running(self) -> bool:
        return self._session.jvm is not None

    @property
    def is_ready(self) -> bool:
        return self._slots is not None and not self._slots.lost

    def start(self, unfinished: list[str], finished: Callable[[], Iterable[FinishedCall]]) -> None:
        """With nothing to pick up, the database starts afresh, which keeps it small. All news must have been read."""
        database = self._session.database
        if unfinished and database.exists():
            database.reopen(unfinished)
        else:
            database.create(call for call in finished() if call.workflow not in unfinished)
        self._session.serve(self._heap_mb)
        self._started = time.monotonic()

    def news(self) -> Iterator[News]:
        if self.is_running and not self._slots:
            for news in self._session.starting_news():
                if isinstance(news, Listening):
                    self._claim(news.port)
        else:
            yield from self._session.news()

    def note_position(self) -> None:
        """All the news so far is safely in the runs' own files."""
        self._session.database.note_position()

    def check(self) -> None:
        """Stop an engine that is dead or unguarded, so that `start` is due. Raises if that keeps happening."""
        if not self.is_running:
            return
        trouble = self._session.death()
        self._may_recover |= bool(trouble and self._session.was_killed())
        try:
            if self._slots:
                self._slots.check()
        except SlotLost:
            trouble = trouble or Unavailable("A connection to Cromwell was lost.")
        if not self._slots and time.monotonic() - self._started > _START_SECONDS:
            trouble = Unavailable("Cromwell did not come up.", "See cromwell.log in the server's folder.")
        if trouble:
            self.stop(grace=0)
            self._count_restart(trouble)

    def _count_restart(self, trouble: LauncherError) -> None:
        if not self._may_recover:
            raise trouble
        if len(self._restarts) == MOST_RESTARTS and time.monotonic() - self._restarts[0] < WITHIN_SECONDS:
            first = trouble.problems[0]
            raise Unavailable(
                f"Cromwell was restarted {MOST_RESTARTS} times in ten minutes. {first.message}", first.advice
            )
        self._restarts.append(time.monotonic())
        self._reporter.warn(Problem(f"{trouble} Restarting it (at {time.strftime('%X')}). Jobs go on."))

    def request(
        self, method: str, path: str, body: bytes | None = None, headers: Mapping[str, str] = {}
    ) -> Answer | None:
        """None while there is no engine. Any thread may ask."""
        try:
            return slots.request(method, path, body, headers) if (slots := self._slots) and not slots.lost else None
        except SlotLost:
            return None

    def stop(self, grace: float = _SHUTDOWN_SECONDS) -> None:
        self._session.stop(grace)
        self._session.jvm = None
        if self._slots:
            self._slots.close()
        self._slots = None

    def roll_back(self) -> None:
        """Stop at once, and have the next engine begin from the last position that was noted."""
        had_begun = self.is_ready
        self.stop(grace=0)
        if had_begun:
            self._session.database.roll_back()

    def _claim(self, port: int) -> None:
        jvm = self._session.jvm
        assert jvm
        try:
            self._slots = Slots(port, on_loss=jvm.kill)
        except SlotLost:
            self._may_recover = True
            return
        self._may_recover, self.generation = True, self.generation + 1
