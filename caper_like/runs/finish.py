"""Ending a run, whatever the ending: metadata.json first, then the record."""

import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from caper_like.base.errors import Problem
from caper_like.base.files import replacing
from caper_like.base.quantities import timestamp
from caper_like.cromwell.session import discard_working_files
from caper_like.runs import metadata
from caper_like.runs.record import ABORTED_EXIT_CODE, Run

_EXIT_CODES = {"Succeeded": 0, "Failed": 1, "Aborted": ABORTED_EXIT_CODE}


def finish(run: Run, status: str, problems: Sequence[Problem] = (), exit_code: int | None = None) -> dict[str, Any]:
    """Returns the workflow's outputs."""
    record = run.record
    record.id = record.id or str(uuid.uuid4())  # so that even a run that Cromwell never saw has its folder
    record.end, record.problems = timestamp(), list(problems)
    record.exit_code = _EXIT_CODES[status] if exit_code is None else exit_code
    discard_working_files(run.engine)  # first, because on a full disk this makes room for the rest
    root = record.workflow_root or ""
    path = Path(root if root.startswith("/") else Path(record.out_dir, record.name, record.id), "metadata.json")
    with replacing(path) as output:
        head = metadata.write(run, status, output)
    record.status, record.metadata, record.workflow_root = status, str(path), str(path.parent)
    run.save()
    for working_file in (run.events, run.heartbeat, run.abort_request):
        working_file.unlink(missing_ok=True)
    if record.metadata_copy:
        with path.open("rb") as original, replacing(Path(record.metadata_copy)) as copy:
            shutil.copyfileobj(original, copy)
    return dict(head["outputs"])
