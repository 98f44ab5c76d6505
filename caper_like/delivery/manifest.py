"""manifest.tsv and SHA256SUMS, which say what a folder of results holds."""

import csv
import hashlib
import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from caper_like.base.errors import Place, Refused
from caper_like.base.files import decode_text, read_bytes, write_bytes

MANIFEST, SUMS = "manifest.tsv", "SHA256SUMS"
PARTIAL = "partial"
_A_FORMULA = re.compile(r"'*[-+=@\t\r]|'")
_A_NUMBER = re.compile(r"-\d+(\.\d+)?(e[-+]?\d+)?")
_SUM = re.compile(r"(\\?)([0-9a-f]{64})  (.*)")


class Entry(NamedTuple):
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


_HEADERS = (Entry._fields, Entry._fields[: Entry._fields.index("project")])
"""The second is that of the first release."""


def read(folder: Path) -> tuple[list[Entry], dict[str, str]]:
    """What an earlier command wrote here: its entries, and each file's checksum."""
    for path in (folder / MANIFEST, folder / SUMS):
        if path.exists() and not path.is_file():
            raise _not_ours(path)
    text = decode_text(read_bytes(path := folder / MANIFEST) or b"", str(path))
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    header, *rows = list(filter(None, csv.reader(io.StringIO(text), delimiter="\t"))) or [list(Entry._fields)]
    lines = (read_bytes(folder / SUMS) or b"").decode(errors="surrogateescape").split("\n")
    sums = {_unescaped(found[3]) if found[1] else found[3]: found[2] for found in map(_SUM.fullmatch, lines) if found}
    if tuple(header) not in _HEADERS or any(len(row) != len(header) for row in rows) or (any(lines) and not text):
        raise _not_ours(path)
    return [Entry(*(cell.removeprefix("'") for cell in row)) for row in rows], sums


def _not_ours(path: Path) -> Refused:
    advice = f"Move {MANIFEST} and {SUMS} away, or gather the outputs in another folder."
    return Refused("This is not a list that launcher wrote, or it was edited since.", advice, Place(str(path)))


def write(folder: Path, entries: Iterable[Entry], sums: Mapping[str, str]) -> None:
    writer = csv.writer(table := io.StringIO(), delimiter="\t", lineterminator="\n")
    writer.writerows([Entry._fields, *(map(_as_text, entry) for entry in entries)])
    write_bytes(folder / MANIFEST, data := table.getvalue().encode(errors="replace"))
    lines = (_sum_line(*each) for each in sorted({**sums, MANIFEST: hashlib.sha256(data).hexdigest()}.items()))
    write_bytes(folder / SUMS, "".join(lines).encode(errors="surrogateescape"))


def _as_text(cell: str) -> str:
    """A spreadsheet would compute a cell that begins with = or the like, unless an apostrophe comes first."""
    cell = cell.replace("\r", "\\r")
    return f"'{cell}" if _A_FORMULA.match(cell) and not _A_NUMBER.fullmatch(cell) else cell


def _sum_line(path: str, checksum: str) -> str:
    escaped = path.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    return ("\\" if escaped != path else "") + f"{checksum}  {escaped}\n"


def _unescaped(path: str) -> str:
    return re.sub(r"\\(.)", lambda found: {"n": "\n", "r": "\r"}.get(found[1], found[1]), path)
