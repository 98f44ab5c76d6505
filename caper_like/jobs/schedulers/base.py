"""What every scheduler offers, to tasks and leaders alike."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from caper_like.base.errors import Problem
from caper_like.jobs.command_log import CommandLog
from caper_like.jobs.record import Verdict
from caper_like.jobs.resources import Resources
from caper_like.settings.catalogue import Settings


class Plain(NamedTuple):
    """A task that needs neither a container nor a Conda environment."""

    prefix: str
    """Of the files that record its start and end."""
    work_dir: str
    script: str


class Submission(NamedTuple):
    name: str
    script: Path
    log: Path
    resources: Resources
    leader_arguments: Sequence[str] | None = None
    """For a leader, which takes these (if any) in place of its resources, and never the tasks' resource-param."""
    plain: Plain | None = None


class Ticket(NamedTuple):
    """A job that was submitted."""

    job_id: str
    submission: Submission
    stop_command: Sequence[str] = ()


class Waiter(NamedTuple):
    since: float
    resources: Resources


class State(NamedTuple):
    stage: Literal["queued", "running", "stuck", "ending", "ended"]
    """A stuck job is queued but can never start. One that is ending is already being taken off its node."""
    reason: str = ""

    @property
    def needs_no_cancel(self) -> bool:
        return self.stage in ("ending", "ended")


GONE = State("ended")
"""The state of a job that the scheduler has forgotten."""


class Ending(NamedTuple):
    verdict: Verdict
    detail: str
    host: str | None = None
    peak_memory_mb: float | None = None
    memory_limit_mb: int | None = None


class SchedulerError(Exception):
    """Carries the scheduler's own words."""


class Rejected(SchedulerError):
    """Asking again would not help."""


class Full(SchedulerError):
    """A limit on the number of jobs is reached. The job was not queued."""


class NoAnswer(SchedulerError):
    """The scheduler is busy or down. A job that was being submitted may or may not be queued."""


class Scheduler(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    job_id_variable: ClassVar[str]
    is_cluster: ClassVar[bool] = True
    warning_signals: ClassVar[tuple[int, ...]] = ()
    """What tells a leader that its time is nearly up. Any other signal to stop may be a cancel."""
    admitting: ClassVar[AbstractContextManager[object]] = nullcontext()
    """Held from `obstacle` to `submit`, where the runs of one server could each take the same room."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.stop = threading.Event()
        """While it is set, commands return at once."""
        self.log = CommandLog()
        self.wake: Callable[[], None] = lambda: None
        """Called, from any thread, by a scheduler that can tell at once that a job has ended."""

    @abstractmethod
    def command(self, submission: Submission) -> list[str]:
        """What `submit` would run."""

    @abstractmethod
    def submit(self, submission: Submission) -> str:
        """Queue a job and return its id."""

    @abstractmethod
    def rehearse(self, submission: Submission) -> None:
        """Raise what `submit` would, and run nothing."""

    @abstractmethod
    def find(self, name: str) -> str | None:
        """The id of the user's job with this name."""

    @abstractmethod
    def states(self, tickets: Sequence[Ticket]) -> dict[str, State]:
        """By job id, in one query. A job that the scheduler has forgotten is left out."""

    @abstractmethod
    def endings(self, tickets: Sequence[Ticket]) -> dict[str, Ending]:
        """Why jobs ended. One that accounting does not know yet is left out."""

    @abstractmethod
    def cancel(self, tickets: Sequence[Ticket]) -> str:
        """Returns the scheduler's complaint, if it has one. That may only be about a job that had already ended."""

    @abstractmethod
    def hold(self, tickets: Sequence[Ticket]) -> str: ...

    @abstractmethod
    def release(self, tickets: Sequence[Ticket]) -> str: ...

    def needs_job_script(self, submission: Submission) -> bool:
        return True

    def close(self) -> None:
        """No more jobs will be submitted."""
        return

    def seconds_left(self, ticket: Ticket) -> float | None:
        """Of the time limit of a job that has just started."""
        return None

    def was_displaced(self, ticket: Ticket) -> bool:
        """Whether a job that is being ended is so for preemption or its time limit, not by a cancel."""
        return False

    def job_name(self, task: str, unique: str) -> str:
        return f"{task[:60]}_{unique}"

    def obstacle(self, waiter: Waiter) -> str | None:
        """Why a job cannot be submitted just now."""
        return None

    def keep_room_for(self, waiter: Waiter | None) -> None:
        """Name the run's oldest job that has an obstacle, so that later ones do not starve it. A cluster sees to that."""
        return

    def adopt(self, ticket: Ticket) -> None:
        """Count a job that an earlier process submitted. A cluster knows its own."""
        return

    def warning(self, resources: Resources) -> str | None:
        """What a user should know about a request that is accepted all the same."""
        return None

    def limits(self, resources: Resources) -> str:
        """The limits of the queue that a request goes to."""
        return ""

    def explain(self, words: str, resources: Resources) -> Problem:
        """A rejection, with the setting to blame and its valid values, or else the limits."""
        return Problem(words)
