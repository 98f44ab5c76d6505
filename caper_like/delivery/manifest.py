"""manifest.tsv and SHA256SUMS, which say what a folder of results holds."""

import csv
import hashlib
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from caper_like.base.errors import Place, Refused
from caper_like.base.files import decode_text, read_bytes
from caper_like.base.writing import write_bytes

MANIFEST, SUMS = "manifest.tsv", "SHA256SUMS"
TABLE, PROVENANCE, CRATE = "sample_table.tsv", "provenance.json", "ro-crate-metadata.json"
OWN_NAMES = (MANIFEST, SUMS, TABLE, PROVENANCE, CRATE, "workflow")
"""What launcher itself may put at the top of the folder."""
COMPLETE, PARTIAL, OUTDATED = "complete", "partial", "outdated"
EDITED = "edited"
"""Of a file that is no longer what its task made."""
OUT_OF_DATE = "Out of date."
"""Begins the remark on a run whose inputs came from others that have changed."""
_A_FORMULA = re.compile(r"'*[-+=@\t\r]|'")
_A_NUMBER = re.compile(r"-\d+(\.\d+)?(e[-+]?\d+)?")
_SUM = re.compile(r"(\\?)([0-9a-f]{64})  (.*)")


class ManifestEntry(NamedTuple):
    sample: str
    name: str
    value: str = ""
    path: str = ""
    """From the manifest's folder."""
    size: str = ""
    sha256: str = ""
    run: str = ""
    status: str = ""
    workflow: str = ""
    project: str = ""
    submitted: str = ""
    study: str = ""
    name_in_sheet: str = ""
    joint: str = ""
    """The label of a run that is no sample. Its `sample` is empty."""
    remark: str = ""
    notes: tuple[tuple[str, str], ...] = ()
    """The further columns, each with its title."""

    @property
    def label(self) -> str:
        return self.sample or self.joint

    @property
    def output(self) -> str:
        return self.name.partition("[")[0]

    @property
    def full_output(self) -> str:
        return f"{self.workflow}.{self.output}"

    @property
    def is_missing(self) -> bool:
        """Whether it stands for a sample without a result, and has that sample's status."""
        return self.status not in (COMPLETE, EDITED, PARTIAL, OUTDATED)

    @property
    def is_of_the_first_release(self) -> bool:
        return not (self.name_in_sheet or self.joint)


COLUMNS = ManifestEntry._fields[:-1]
_HEADERS = (COLUMNS, COLUMNS[: COLUMNS.index("study")], COLUMNS[: COLUMNS.index("project")])
"""The shorter ones are those of earlier releases."""


def read(folder: Path) -> tuple[list[ManifestEntry], dict[str, str]]:
    """What an earlier command wrote here: its entries, and each file's checksum."""
    for path in (folder / MANIFEST, folder / SUMS):
        if path.exists() and not path.is_file():
            raise _not_ours(path)
    path = folder / MANIFEST
    data = read_bytes(path) or b""
    text = decode_text(data, str(path))
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    table = [row for row in csv.reader(io.StringIO(text), delimiter="\t") if row]
    header, *rows = table or [list(COLUMNS)]
    sum_lines = (read_bytes(folder / SUMS) or b"").decode(errors="surrogateescape").split("\n")
    sums = _parse_sums(sum_lines)
    has_our_columns = tuple(header[: len(COLUMNS)]) in _HEADERS
    is_ragged = any(len(row) != len(header) for row in rows)
    has_only_sums = any(sum_lines) and not text
    if not has_our_columns or is_ragged or has_only_sums:
        raise _not_ours(path)
    titles = _as_typed(header[len(COLUMNS) :])
    if titles and sums.get(MANIFEST) != hashlib.sha256(data).hexdigest():  # a column that the user added would be lost
        raise _not_ours(path)
    return [_entry(_as_typed(row), titles) for row in rows], sums


def _parse_sums(lines: list[str]) -> dict[str, str]:
    sums = {}
    for found in filter(None, map(_SUM.fullmatch, lines)):
        is_escaped, checksum, path = found.groups()
        sums[_unescaped(path) if is_escaped else path] = checksum
    return sums


def _as_typed(cells: list[str]) -> list[str]:
    """Undoes `_as_text`."""
    return [cell.removeprefix("'") for cell in cells]


def _entry(cells: list[str], titles: list[str]) -> ManifestEntry:
    own: dict[str, Any] = dict(zip(COLUMNS, cells, strict=False))
    notes = zip(titles, cells[len(COLUMNS) :], strict=True)
    return ManifestEntry(**own, notes=tuple((title, text) for title, text in notes if text))


def _not_ours(path: Path) -> Refused:
    advice = f"Move {MANIFEST} and {SUMS} away, or gather the outputs in another folder."
    return Refused("This is not a list that launcher wrote, or it was edited since.", advice, Place(str(path)))


def write(folder: Path, entries: Sequence[ManifestEntry], sums: Mapping[str, str]) -> None:
    titles = dict.fromkeys((title for entry in entries for title, _ in entry.notes), "")
    rows = ([*entry[:-1], *(titles | dict(entry.notes)).values()] for entry in entries)
    data = as_a_table([[*COLUMNS, *titles], *rows])
    write_bytes(folder / MANIFEST, data)
    sums = {**sums, MANIFEST: hashlib.sha256(data).hexdigest()}
    lines = (_sum_line(path, sums[path]) for path in sorted(sums))
    write_bytes(folder / SUMS, "".join(lines).encode(errors="surrogateescape"))


def as_a_table(rows: Iterable[Iterable[str]]) -> bytes:
    table = io.StringIO()
    csv.writer(table, delimiter="\t", lineterminator="\n").writerows(map(_as_text, row) for row in rows)
    return table.getvalue().encode(errors="replace")


def _as_text(cell: str) -> str:
    """A spreadsheet would compute a cell that begins with = or the like, unless an apostrophe comes first."""
    cell = cell.replace("\r", "\\r")
    return f"'{cell}" if _A_FORMULA.match(cell) and not _A_NUMBER.fullmatch(cell) else cell


def _sum_line(path: str, checksum: str) -> str:
    escaped = path.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    return ("\\" if escaped != path else "") + f"{checksum}  {escaped}\n"


def _unescaped(path: str) -> str:
    return re.sub(r"\\(.)", lambda found: {"n": "\n", "r": "\r"}.get(found[1], found[1]), path)
