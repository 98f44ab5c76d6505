"""What a run took from other runs with --from, as it is kept with that run."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from caper_like.base.records import FORMAT, read_json, write_json
from caper_like.base.urls import is_remote, redacted
from caper_like.reuse.needed_files import indexes_beside
from caper_like.reuse.output_stamps import Stamp
from caper_like.runs import start_folder
from caper_like.runs.record import Run

_FILE = "sources.json"


class Origin(Struct, frozen=True, omit_defaults=True):
    """The runs of one workflow that a name after --from means. They can be looked up again from any folder."""

    name: str
    kind: Literal["study", "batch", "pattern", "label", "run"]
    project: str
    workflow: str
    is_of_own_workflow: bool = False
    """If so, the name may come to match the very runs that draw on it."""

    @property
    def is_one_run(self) -> bool:
        return self.kind in ("label", "run")


class Output(Struct, omit_defaults=True):
    digest: str
    """Of its value, with only the names of its files."""
    files: list[str] = []
    stamps: list[Stamp | None] = []
    """One for each file. An object in a bucket has none."""


class SourceRun(Struct):
    """One run that was drawn on."""

    origin: int
    """Its place among the origins."""
    sample: str
    label: str
    run: str
    outputs: dict[str, Output]
    """Those that were taken, by their names. Their files may be those of an earlier run that had the very same."""


class Drawing(Struct, kw_only=True):
    format: int = FORMAT
    origins: list[Origin]
    sources: list[SourceRun]
    inputs: dict[str, Any]
    """Those that have an @OUTPUT in them, before it was replaced."""
    only: list[str] = []
    partial: bool = False
    left_out: list[str] = []
    """The names of the samples that these two have left out."""
    row: str | None = None
    """Of a run that is a sample itself, its name in the sheet."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(origin.name for origin in self.origins))

    @property
    def files(self) -> list[str]:
        return [file for source in self.sources for output in source.outputs.values() for file in output.files]


def keep(run: Run, drawing: Drawing) -> None:
    write_json(run.submitted / _FILE, redacted(drawing), sync=True)


def drawing_of(run: Run) -> Drawing | None:
    """With its paths as they are now. None for a run without --from. Raises Damaged."""
    drawing = read_json(run.submitted / _FILE, Drawing) if run.record.drawn_from else None
    moved = start_folder.project_move(run) if drawing else None
    return msgspec.json.decode(moved.of_json(msgspec.json.encode(drawing)), type=Drawing) if moved else drawing


def files_held_by(run: Run) -> list[str]:
    """For as long as the run exists. A task may reach an index by the name of its data alone."""
    drawing = drawing_of(run)
    files = drawing.files if drawing else []
    indexes = indexes_beside(file for file in files if not is_remote(file))
    return [*files, *(index for found in indexes.values() for index in found)]
