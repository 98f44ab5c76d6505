"""sample_table.tsv and provenance.json, which describe all that a gathered folder holds, whichever command put it there."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from caper_like import __version__
from caper_like.base.errors import Problem
from caper_like.base.records import FORMAT, read_json
from caper_like.base.writing import write_bytes
from caper_like.delivery.manifest import COMPLETE, EDITED, PROVENANCE, TABLE, ManifestEntry, as_a_table
from caper_like.diagnose.redaction import Redactor
from caper_like.manage import provenance
from caper_like.manage.provenance import WorkflowProvenance
from caper_like.manage.sample_table import SampleRow, SampleTable
from caper_like.runs import index
from caper_like.runs.record import Run


class _Provenance(Struct, kw_only=True):
    format: int = FORMAT
    launcher: str
    workflows: list[WorkflowProvenance]


def in_the_way(folder: Path, sums: Mapping[str, str], has_a_table: bool) -> Iterator[Problem]:
    names = [PROVENANCE, TABLE] if has_a_table else [PROVENANCE]
    for name in names:
        path = folder / name
        if os.path.lexists(path) and not (path.is_file() and _checksum(path.read_bytes()) == sums.get(name)):
            reason = "was changed after launcher wrote it" if name in sums else "exists, and launcher did not write it"
            yield Problem(f"{path} {reason}. It is left as it is.", "Rename it or delete it, and run this again.")


def contents(
    folder: Path, entries: Sequence[ManifestEntry], runs: Sequence[Run], has_a_table: bool
) -> dict[str, bytes]:
    """By the files' names. `runs` are those that this command gathers."""
    earlier = read_json(folder / PROVENANCE, _Provenance)
    methods = earlier.workflows if earlier else []
    held = dict.fromkeys(entry.run for entry in entries if not entry.is_missing)
    described = {made.run for method in methods for made in method.runs}
    described.update(run.record.run for run in runs)
    runs = [*filter(None, (index.with_id(name) for name in held if name not in described)), *runs]
    redactor = Redactor(runs)
    methods = provenance.merged([*methods, *(provenance.provenance_of(run, redactor) for run in runs)], held)
    document = msgspec.to_builtins(_Provenance(launcher=__version__, workflows=methods))
    files = {PROVENANCE: f"{json.dumps(document, indent=2, ensure_ascii=False)}\n".encode(errors="replace")}
    if has_a_table:
        files[TABLE] = _table(entries, redactor)
    return files


def write(folder: Path, files: Mapping[str, bytes]) -> dict[str, str]:
    """Returns their checksums."""
    for name, content in files.items():
        write_bytes(folder / name, content)
    return {name: _checksum(content) for name, content in files.items()}


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _table(entries: Sequence[ManifestEntry], redactor: Redactor) -> bytes:
    by_sample: dict[tuple[str, str], list[ManifestEntry]] = {}
    for entry in entries:
        if not entry.joint:
            by_sample.setdefault((entry.workflow, entry.sample), []).append(entry)
    table = SampleTable([_row(of_sample, redactor) for of_sample in by_sample.values()])
    header = ["sample", "name", "workflow", "run", "status", *(column.title for column in table.columns), "remark"]
    lines = [header]
    for row in table.rows:
        cells = [cell.text for cell in table.cells_of(row)]
        lines.append([row.label, row.name, row.workflow, row.run, row.status, *cells, row.remark])
    return as_a_table(lines)


def _row(entries: list[ManifestEntry], redactor: Redactor) -> SampleRow:
    """Only a current result has figures, so that none is read off an outdated or a partial one."""
    first = next((entry for entry in entries if entry.is_missing), entries[0])
    is_current = first.status in (COMPLETE, EDITED)
    current = [entry for entry in entries if is_current and entry.status in (COMPLETE, EDITED)]
    values = (entry for entry in current if entry.name and not entry.path)
    is_edited = any(entry.status == EDITED for entry in current)
    return SampleRow(
        label=first.sample,
        name=first.name_in_sheet or first.sample,
        status=EDITED if is_edited else first.status,
        run=first.run,
        workflow=first.workflow,
        remark=first.remark,
        notes=dict(first.notes),
        outputs={redactor.redact_value(entry.name): redactor.redact_value(entry.value) for entry in values},
    )
