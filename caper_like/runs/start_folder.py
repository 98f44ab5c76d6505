"""The folder in which a run was first started. The relative paths of its WDL and its options start there."""

import os
from pathlib import Path

from caper_like.base.files import is_folder
from caper_like.base.records import read_json
from caper_like.runs import hosts
from caper_like.runs.record import Run, RunRecord
from caper_like.runs.relocation import Relocation


def of_run(run: Run) -> str | None:
    """Where it is now. None if it is gone."""
    moved = project_move(run)
    folder = moved.of_path(run.record.cwd) if moved else run.record.cwd
    return folder if is_folder(folder) else None


def project_move(run: Run) -> Relocation | None:
    """How the output folder has moved, or the whole project, if the folder that the run started in went along."""
    if not run.moved or is_folder(run.record.cwd):
        return run.moved
    project = os.path.commonpath([run.record.cwd, run.moved.old])
    below = run.moved.old.removeprefix(project)
    if project == "/" or not run.moved.new.endswith(below):
        return run.moved
    return Relocation(project, run.moved.new.removesuffix(below))


def of_engine(folder: Path) -> Path:
    """For the engine that keeps its files in `folder`, which is a run's or a host's, or lies in one."""
    folder = folder.resolve()
    record = read_json(folder.parent / "run.json", RunRecord) or hosts.read(folder) or hosts.read(folder.parent)
    # If it is gone, a relative path must find nothing, and not some other file.
    return Path(record.cwd) if record and is_folder(record.cwd) else folder
