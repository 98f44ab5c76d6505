"""Ending a run, whatever the ending: metadata.json first, then the record."""

import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

from caper_like.base.errors import LauncherError, Problem, as_launcher_error
from caper_like.base.files import replacing
from caper_like.base.quantities import timestamp
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote
from caper_like.cromwell.session import discard_working_files
from caper_like.localize.cache import Cache
from caper_like.localize.shipping import Shipper
from caper_like.runs import metadata, submitted
from caper_like.runs.jobs import hours_of, jobs_of
from caper_like.runs.record import ABORTED_EXIT_CODE, Run

_EXIT_CODES = {"Succeeded": 0, "Failed": 1, "Aborted": ABORTED_EXIT_CODE}


def finish(run: Run, status: str, problems: Sequence[Problem] = (), exit_code: int | None = None) -> None:
    record = run.record
    record.id = record.id or str(uuid.uuid4())  # so that even a run that Cromwell never saw has its folder
    record.end, record.problems = timestamp(), list(problems)
    record.exit_code = _EXIT_CODES[status] if exit_code is None else exit_code
    if not record.server:
        discard_working_files(run.staged)  # first, because on a full disk this makes room for the rest
    root = record.workflow_root or ""
    path = Path(root if root.startswith("/") else Path(record.out_dir, record.name, record.id), "metadata.json")
    with replacing(path) as output:
        metadata.write(run, status, output)
    record.hours = hours_of(jobs_of(run))
    record.workflow_root = root.rstrip("/") if is_remote(root) else str(path.parent)
    copies = filter(None, (f"{record.workflow_root}/metadata.json" if is_remote(root) else "", record.metadata_copy))
    record.warnings += filter(None, (_copy(run, path, destination) for destination in copies))
    record.status, record.metadata = status, str(path)
    run.save()
    for working_file in (run.events, run.heartbeat, *(run.folder / name for name in run.requests())):
        working_file.unlink(missing_ok=True)


def _copy(run: Run, metadata_file: Path, destination: str) -> Problem | None:
    """A copy that cannot be made does not change the run's result."""
    try:
        if is_remote(destination):
            settings = submitted.settings_of(run)
            Shipper(destination, Cache(settings, Reporter()), settings, Reporter()).ship(
                str(metadata_file), destination
            )
        else:
            with metadata_file.open("rb") as original, replacing(Path(destination)) as copy:
                shutil.copyfileobj(original, copy)
    except (LauncherError, OSError) as error:
        return Problem(str(as_launcher_error(error)), f"Copy it there from {metadata_file}.")
    return None


def conclude(run: Run, ending: str | BaseException) -> None:
    """End a run with a status, or with the exception that stopped it."""
    if isinstance(ending, str | KeyboardInterrupt):
        finish(run, ending if isinstance(ending, str) else "Aborted")
    else:
        known = as_launcher_error(ending)
        finish(run, "Failed", known.problems, known.exit_code)
