"""What a user asks to have run."""

import os
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct, field

from caper_like.base.quantities import timestamp
from caper_like.inputs.values import InputDocument
from caper_like.runs.pipeline import Pipeline
from caper_like.runs.relocation import Relocation
from caper_like.settings.catalogue import Settings

if TYPE_CHECKING:
    from caper_like.runs.sources import Drawing

Destination = Literal["here", "server", "leader", "foreign server", "stub"]


class Request(Struct, frozen=True):
    """Each file is a path or a URL. The WDL and the inputs may also be named in a git repository."""

    wdl: str
    inputs: str | None = None
    assignments: tuple[str, ...] = ()
    options: str | None = None
    labels: str | None = None
    imports: str | None = None
    task: str | None = None
    """The one task to run, in place of a workflow."""
    str_label: str | None = None
    metadata_output: str | None = None
    command: tuple[str, ...] = ()
    """The command line that repeats it, without secrets."""
    rerun_of: str | None = None
    had_engine: str | None = None
    destination: Destination = "here"
    origins: dict[str, str] = {}
    """For a rerun: where the user had each of the kept WDL files."""
    pipeline: Pipeline | None = None
    """For a rerun: the repository that those are from."""
    paths: dict[str, str] = {}
    """For a rerun: where they are in that repository."""
    latest: bool = False
    """Take the newest commit of the pipeline's branch or tag, and not the one that a study or a run is on."""
    samples: str | None = None
    """A sheet, each row of which is a run of its own."""
    only: tuple[str, ...] = ()
    """Patterns of the names of the samples that are taken."""
    sources: tuple[str, ...] = ()
    """The names of the runs whose outputs it takes."""
    partial: bool = False
    """Those among them that have not succeeded are left out."""
    client_settings: Settings | None = None
    """For a server: those of the command, in whose project these names are looked up."""
    study: str | None = None
    """For a sample, the name of its study."""
    is_sample: bool = False
    """It is one of a cohort's runs, or repeats one."""
    folder: str = field(default_factory=os.getcwd)
    """Where the relative paths of the WDL and the options start. For a rerun, that is where the first run started."""
    has_kept_inputs: bool = False
    """If so, their relative paths start there too."""
    own_inputs: tuple[str, ...] = ()
    """The keys of those that a sheet's row gives, or once gave."""
    moved: Relocation | None = None
    """For a rerun: how the project has moved since, with the kept inputs that lay in it."""
    force: tuple[str, ...] = ()
    """Patterns of the tasks that are to run again."""
    until: tuple[str, ...] = ()
    """Patterns of the tasks after which it stops."""
    asked_at: str = field(default_factory=timestamp)
    had_forced: dict[str, str] = {}
    """For a rerun: the calls that the earlier run forced, with their times."""
    drawing: "Drawing | None" = None
    """For a rerun: what the earlier run took from others, which is taken anew."""
    had_inputs: dict[str, Any] = {}
    """For such a rerun with another inputs file: those of the earlier run."""
    is_a_test: bool = False
    """It is of `launcher test`, or repeats such a run."""
    test_inputs: InputDocument | None = None
    """In place of an inputs file."""
    fixtures: tuple[str, ...] = ()
    """The folders in which their relative paths are sought."""

    @property
    def draws(self) -> bool:
        """Whether a value such as @gvcf is an output of other runs."""
        return bool(self.sources or self.drawing)
