"""What launcher needs of a workflow engine. An engine decides what runs next, and the dispatcher runs it.

An engine keeps its own call cache and working files, and never writes a run's record.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from msgspec import Struct

from caper_like.base.errors import Place, Problem, Unavailable
from caper_like.inputs.coerce import InputRules
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.overrides import Overrides
from caper_like.jobs.record import Job
from caper_like.jobs.resources import Resources
from caper_like.jobs.task import Task
from caper_like.runs.engine_activity import Occupation
from caper_like.runs.events import Event, WorkflowState
from caper_like.runs.record import Run
from caper_like.settings.catalogue import Settings
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.interface import Interface

if TYPE_CHECKING:
    from caper_like.localize.uploader import Uploader
    from caper_like.runs.document import PathStep

Role = Literal["run", "leader", "server"]
"""What kind of process hosts the engine."""


class Withdrawal(Struct, frozen=True):
    """The engine no longer wants the task in this folder."""

    folder: str


class AtRest(Struct, frozen=True):
    """The engine has handed over every task that follows from the verdicts that it has heard."""

    verdicts: int


class Ending(Struct, frozen=True):
    status: str
    error: BaseException | None = None
    """What ended the run, where that was not its workflow."""
    halted: str | None = None
    """Why its batch goes no further, where that is what ended it."""

    @classmethod
    def of(cls, error: BaseException) -> "Ending":
        return ABORTED if isinstance(error, KeyboardInterrupt) else cls("Failed", error)


class EngineKilled(Unavailable):
    """The session can go on, once it is rolled back and its runs are attached again."""


ABORTED = Ending("Aborted")
News = Event | Task | Withdrawal | AtRest | Ending


class Work(Struct, frozen=True):
    """A checked request, with its inputs localized."""

    bundle: Bundle
    inputs: dict[str, Any]
    options: dict[str, Any]
    labels: dict[str, str]
    environments: Environments
    overrides: Overrides
    is_dispatched: bool
    """Whether its tasks will come to our dispatcher, and not go to a cloud or somebody else's backend."""
    uploader: "Uploader | None"
    """What uploads files for it, on a cloud."""
    until: tuple[str, ...] = ()
    """The full names of the calls after which it stops. Only the embedded engine is given any."""
    is_synced: bool = True
    """Whether what is staged must outlast a power cut."""


class Occasion(Struct, frozen=True):
    """What else of a request decides what would run."""

    folder: str
    """Where its relative paths start."""
    forced: Mapping[str, str]


class Foreseen(Struct):
    """What would become of one shard of a call, if the work were run now."""

    name: str
    path: "tuple[PathStep, ...]"
    action: Literal["reuse", "run", "wait"]
    reason: str
    """Empty where only a comparison with an earlier task can tell."""
    inputs: dict[str, Any] = {}
    hashes: dict[str, Any] = {}
    is_one: bool = True
    """If not, how many shards it stands for depends on a task that has yet to run."""


class Prospect(Struct, frozen=True):
    calls: list[Foreseen]
    outputs: dict[str, Any]
    """Those of the workflow that follow from finished tasks."""


MOST_INVENTED_SHARDS = 20
"""That a stub run walks, of a scatter whose width is invented."""


class StubCall(Struct, kw_only=True):
    """One shard of a call, as a stub run sees it."""

    name: str
    path: "tuple[PathStep, ...]"
    request: Resources
    disks: str | None
    """Only on a cloud."""
    image: str | None
    command: str
    """The file that has it."""
    invented: dict[str, list[str]]
    """The runtime attributes that follow from invented values, each with those."""
    decided_by: list[str]
    """The invented values without which it might not run, or not so often."""


class Decision(Struct, frozen=True, kw_only=True):
    """A condition or a scatter that an invented value has decided."""

    kind: Literal["condition", "scatter"]
    place: Place
    expression: str
    outcome: bool | int
    """Whether it held, or the number of shards."""
    decided_by: tuple[str, ...]
    calls: tuple[str, ...]
    """Those in its body."""


class Stubbed(Struct, frozen=True):
    calls: list[StubCall]
    decisions: list[Decision]
    mistakes: list[Problem]
    """They follow from real values alone."""
    warnings: list[Problem]
    secrets: set[str]
    """Those that its expressions have computed."""


class Execution(Protocol):
    """One run in an engine. No method waits for a task, and each may be called again after an OSError."""

    def news(self) -> Iterator[News]:
        """What has happened since the last call. A task may come twice, and its folder identifies it."""

    def job_ended(self, job: Job, may_retry: bool) -> None: ...

    def occupation(self) -> Occupation | None:
        """The one step that keeps it from going on, if it can tell."""

    def release(self) -> None:
        """From On Hold."""

    def abort(self) -> None:
        """The run is about to end. Tasks that have finished may still be put in the call cache."""

    def close(self) -> None:
        """Be done with the run for good."""


class Session(Protocol):
    """An engine at work for one host. Only the host's own thread calls it, or its executions."""

    @property
    def can_reattach(self) -> bool:
        """Whether a later session can go on with the runs that this one leaves."""

    @property
    def is_ready(self) -> bool: ...

    def attach(self, run: Run, settings: Settings, workflow: WorkflowState, environments: Environments) -> Execution:
        """Begin a staged run, or go on with it. The caller applies each event to `workflow` as it gets it."""

    def keep_up(self) -> None:
        """Start what should be running. Raises EngineKilled, or LauncherError if that is hopeless."""

    def listen(self) -> bool:
        """Gather news for the executions. Returns whether there is more to gather at once."""

    def recorded(self) -> None:
        """All that the executions have told is on disk."""

    def roll_back(self) -> None:
        """Drop every execution, as on a full disk, and go on from the last `recorded` when they are attached again."""

    def close(self, at_once: bool = False) -> None:
        """Stop, and leave unfinished runs fit to attach. `at_once` forbids any further write or cancel."""


class Engine(Protocol):
    name: str
    settings: Settings
    input_rules: InputRules

    def load(self, bundle: Bundle) -> tuple[Interface | None, list[Problem]]:
        """As much as can be made out, even of a WDL with problems. Raises Refused for settings that it cannot use."""

    def check_attributes(self, attributes: Mapping[str, str]) -> None:
        """Raises BadAttribute for what it would refuse only when the task's turn has come."""

    def check(self) -> None:
        """Raises LauncherError if it could not start here, as when its database is down."""

    def prepare(self) -> None:
        """Install what it needs, if that has not been done on this machine."""

    def preview(self, folder: Path, role: Role) -> None:
        """Write the configuration that it would start with, for a dry run."""

    def stage(self, work: Work, folder: Path) -> None:
        """Write all that it will read of a run, with the work's inputs as `inputs.json`."""

    def can_reattach(self, role: Role) -> bool: ...

    def can_resume(self, run: Run) -> bool:
        """Whether a lost run of its own is still worth resuming."""

    def open(self, folder: Path, role: Role) -> Session:
        """`folder` is for its working files and its log."""

    def cache_files(self, run: Run) -> Iterator[str]:
        """Those by which it remembers the run's finished tasks."""

    def sweep(self, folder: Path) -> None:
        """Remove the working files of a session that will never go on."""
