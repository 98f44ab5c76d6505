"""How the lower layers tell the user things without printing."""

import functools
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from msgspec import Struct

from caper_like.base.errors import Problem

NOT_YET_RUNNING = ("waiting", "pulling", "queued")
STATES = (*NOT_YET_RUNNING, "running", "done", "reused", "failed", "aborted")


class Row(Struct):
    """All the shards of one call."""

    name: str
    counts: dict[str, int]
    reason: str = ""
    """Why the shard that has waited longest is not running."""
    since: float | None = None
    follows_the_others: bool = False
    """For a total, whose news comes of the other rows' news."""

    @property
    def is_active(self) -> bool:
        return any(self.counts[state] for state in (*NOT_YET_RUNNING, "running"))


class Reporter:
    """Says nothing. The command line subclasses it. Methods may be called from any thread."""

    def note(self, message: str) -> None:
        """Something happened that the user would want to know."""

    def note_once(self, message: str) -> None:
        """Unless this reporter has had it before, so that five hundred shards make one message."""
        if self.is_new(message):
            self.note(message)

    def warn(self, problem: Problem) -> None:
        """Something is wrong, but the work goes on."""

    def warn_once(self, message: str, advice: str = "", topic: str = "") -> None:
        if self.is_new(topic or message):
            self.warn(Problem(message, advice))

    def is_new(self, topic: Hashable) -> bool:
        """True only the first time that this reporter is asked about the topic."""
        is_new = topic not in self._topics
        self._topics.add(topic)
        return is_new

    @functools.cached_property
    def _topics(self) -> set[Hashable]:
        return set()

    @contextmanager
    def transfer(self, label: str, size: int | None, verb: str = "Downloading") -> Iterator[Callable[[int], None]]:
        """Show a transfer while the block runs. Call the result with the bytes done so far."""
        yield lambda done: None

    def progress(self, rows: list[Row]) -> None:
        """Called several times a second while a workflow runs."""


class Relay(Reporter):
    """Passes on notes and warnings, but no progress. It counts repeats by itself, as for one run among several."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter

    def note(self, message: str) -> None:
        self._reporter.note(message)

    def warn(self, problem: Problem) -> None:
        self._reporter.warn(problem)
