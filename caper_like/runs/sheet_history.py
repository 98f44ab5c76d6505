"""What is stored of a study: for each command that ran a sheet of it, a file that is never changed."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from caper_like.base.debug_log import expecting
from caper_like.base.digests import digest
from caper_like.base.files import names_in
from caper_like.base.records import FORMAT, read_json, write_json
from caper_like.base.urls import is_remote
from caper_like.base.writing import in_new_folder
from caper_like.runs.pipeline import Pipeline
from caper_like.settings.catalogue import HIDDEN_FOLDER

_FOLDER = "studies"
_RESERVED_NAMES = "study-names"


class SheetRow(Struct, omit_defaults=True):
    """One sample, which may have several lines in the sheet."""

    name: str
    """As the sheet has it. The label also has the name of the study before it, if that was given with -s."""
    label: str
    own_inputs: list[str] = []
    """The keys of the inputs that are the sample's own. Its others are shared."""
    notes: dict[str, str] = {}
    """Its cells in the columns that are no inputs."""
    cells: str = ""
    """A digest of its inputs as they are typed. A run from other cells is no result of this row."""
    run: str | None = None
    """The run that the command made or found for it. None if the command left it out."""


class SheetFile(Struct):
    """What a sheet is known by after a move. Its text will not do: another plate's sheet may have the very same."""

    path: str
    """In full. It holds when the project is moved without the sheet."""
    stamp: str
    """Its inode and time. They hold when the sheet is moved."""


class Edition(Struct, kw_only=True):
    format: int = FORMAT
    study: str
    workflow: str
    sheet: str
    """A URL, or a path from the output folder, so that it holds when the project is moved."""
    rows: list[SheetRow]
    time: str = ""
    batch: str = ""
    replaces: list[str] = []
    """Earlier sheets of the study that this one has taken the place of."""
    pipeline: Pipeline | None = None
    file: SheetFile | None = None


def folder_of(edition: Edition, out_dir: Path | str) -> Path:
    """That of all its study's editions."""
    return Path(out_dir, HIDDEN_FOLDER, _FOLDER, f"{digest(edition.study)}-{digest(edition.workflow)}")


def save(edition: Edition, out_dir: Path | str) -> None:
    write_json(in_new_folder(folder_of(edition, out_dir) / f"{os.urandom(6).hex()}.json"), edition, sync=True)


def reserve_name(study: str, sheet: str, out_dir: Path) -> bool:
    """Returns whether the name is this sheet's. Of several commands that make a link at once, only one succeeds."""
    link = in_new_folder(out_dir / HIDDEN_FOLDER / _RESERVED_NAMES / digest(study))
    mark = link.with_name(f"{digest(sheet)}.sheet")
    mark.touch()  # a link to nothing would trip up a backup
    with expecting(FileExistsError):
        link.symlink_to(mark.name)
    return link.resolve().name == mark.name


def histories(out_dir: Path | str, study: str | None = None) -> Iterator[list[Edition]]:
    """Of each study, or each with this name: its editions, the oldest first. Raises Damaged."""
    top = Path(out_dir, HIDDEN_FOLDER, _FOLDER)
    prefix = digest(study) if study else ""
    for folder in (top / name for name in names_in(top) if name.startswith(prefix)):
        found = (read_json(folder / name, Edition) for name in names_in(folder) if name.endswith(".json"))
        history = sorted(filter(None, found), key=lambda edition: edition.time)
        if history:
            yield history


def files_in(out_dir: Path | str) -> set[str]:
    """The names of a project's editions. While they are the same, so is all that is stored of its studies."""
    top = Path(out_dir, HIDDEN_FOLDER, _FOLDER)
    return {name for folder in names_in(top) for name in names_in(top / folder)}


def has_its_file(sheet: str, out_dir: Path | str) -> bool:
    """Of a pipe or a URL that cannot be told, and it counts as there."""
    return not sheet or is_remote(sheet) or os.path.exists(Path(out_dir, sheet))


def sheets_in(history: list[Edition]) -> dict[str, list[SheetRow]]:
    """The sheets that now make up a study, each as it was last run, in the order in which they came."""
    sheets: dict[str, list[SheetRow]] = {}
    for edition in history:
        renamed = (edition.sheet if name in edition.replaces else name for name in sheets)
        sheets = {name: sheets.get(name, []) for name in renamed}
        sheets[edition.sheet] = edition.rows
    return sheets
