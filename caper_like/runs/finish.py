"""Ending a run, whatever the ending: metadata.json first, then the record."""

import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

from caper_like.base.errors import Problem, as_launcher_error
from caper_like.base.files import replacing
from caper_like.base.quantities import timestamp
from caper_like.cromwell.session import discard_working_files
from caper_like.runs import metadata
from caper_like.runs.jobs import hours_of, jobs_of
from caper_like.runs.record import ABORTED_EXIT_CODE, Run

_EXIT_CODES = {"Succeeded": 0, "Failed": 1, "Aborted": ABORTED_EXIT_CODE}


def finish(run: Run, status: str, problems: Sequence[Problem] = (), exit_code: int | None = None) -> None:
    record = run.record
    record.id = record.id or str(uuid.uuid4())  # so that even a run that Cromwell never saw has its folder
    record.end, record.problems = timestamp(), list(problems)
    record.exit_code = _EXIT_CODES[status] if exit_code is None else exit_code
    if not record.server:
        discard_working_files(run.engine)  # first, because on a full disk this makes room for the rest
    root = record.workflow_root or ""
    path = Path(root if root.startswith("/") else Path(record.out_dir, record.name, record.id), "metadata.json")
    with replacing(path) as output:
        metadata.write(run, status, output)
    record.hours = hours_of(jobs_of(run))
    record.status, record.metadata, record.workflow_root = status, str(path), str(path.parent)
    run.save()
    for working_file in (run.events, run.heartbeat, *(run.folder / name for name in run.requests())):
        working_file.unlink(missing_ok=True)
    if record.metadata_copy:
        with path.open("rb") as original, replacing(Path(record.metadata_copy)) as copy:
            shutil.copyfileobj(original, copy)


def conclude(run: Run, ending: str | BaseException) -> None:
    """End a run with a status, or with the exception that stopped it."""
    if isinstance(ending, str | KeyboardInterrupt):
        finish(run, ending if isinstance(ending, str) else "Aborted")
    else:
        known = as_launcher_error(ending)
        finish(run, "Failed", known.problems, known.exit_code)
