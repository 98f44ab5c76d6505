"""What the dispatcher needs of anything that runs jobs: this machine, a cluster or a service."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from caper_like.base.errors import Problem
from caper_like.base.reporter import Reporter
from caper_like.jobs.command_log import CommandLog
from caper_like.jobs.record import Job
from caper_like.settings.catalogue import Settings

if TYPE_CHECKING:
    from caper_like.jobs.queues import Queue


class Change(Struct, frozen=True):
    job: Job
    kind: Literal["noted", "ended", "returned"]
    """Its record has news, its last try has a verdict, or it has not begun and must wait again."""
    problem: Problem | None = None
    """Why it can never start, and what to do about that."""


class Remaining(Struct, frozen=True):
    """The jobs that are still there after a cancel."""

    jobs: Sequence[Job] = ()
    reason: str = ""
    """Follows "because"."""


class Executor(ABC):
    """One serves one run. Only one thread at a time calls it, and any call may be repeated after an OSError.

    It changes the jobs in memory. The caller saves them, except that no job may be out of reach without a record.
    """

    runs_here = False
    """Whether its jobs are processes of this machine, and so end with it."""

    def __init__(self, settings: Settings, log: CommandLog, reporter: Reporter) -> None:
        self.settings, self.log, self.reporter = settings, log, reporter
        self.stop = threading.Event()
        """While it is set, calls return at once."""
        self.wake: Callable[[], None] = lambda: None
        """To be called, from any thread, when another round is worth taking at once."""

    @abstractmethod
    def submit(self, queues: Sequence["Queue"]) -> None:
        """Take what can go from the front of the queues, and tell the rest why they wait. It is called in every round.

        A job that is in doubt comes again, and must not run twice.
        """

    @abstractmethod
    def adopt(self, job: Job) -> None:
        """Follow a job that an earlier owner submitted, and whose id is known."""

    @abstractmethod
    def changes(self) -> Iterator[Change]:
        """Since the last call. A job that has been withdrawn has none."""

    @abstractmethod
    def cancel(self, jobs: Sequence[Job]) -> Remaining:
        """Stop submitted jobs, which need not have been adopted, and make sure that they are gone."""

    @abstractmethod
    def has_any(self, jobs: Sequence[Job]) -> bool:
        """Whether one of these submitted jobs is, or may be, still there."""

    def hold(self, jobs: Sequence[Job], is_paused: bool) -> bool:
        """Keep its queued jobs from starting, or let them go again. Returns whether that is done."""
        return True

    def write_log(self) -> None:
        """The entries that it has held back."""
        return

    def close(self) -> None:
        """No more jobs will be submitted. Those that it has go on."""
        return
