"""Where a sample sheet's file is, and whether it is the one that was run before."""

import os
from pathlib import Path

from caper_like.base.files import if_reachable
from caper_like.base.streams import folder_beside
from caper_like.base.urls import is_remote
from caper_like.runs.projects import Projects
from caper_like.runs.sheet_history import Edition, SheetFile
from caper_like.runs.sheets import sheet_of


def as_kept(sheet: str, out_dir: Path) -> str:
    return sheet if is_remote(sheet) else os.path.relpath(_full_path(sheet), os.path.realpath(out_dir))


def file_of(sheet: str) -> SheetFile:
    path = _full_path(sheet)
    return SheetFile(path, _stamp_of(path))


def is_as_it_was_run(edition: Edition, out_dir: str) -> bool:
    """Whether its sheet is still there, unedited. Of a pipe or a URL that cannot be told, and it counts as so."""
    if not edition.file:
        return True
    stamp = _stamp_of(os.path.join(out_dir, edition.sheet)) or _stamp_of(edition.file.path)
    return stamp == edition.file.stamp


def was_moved_here(file: SheetFile, edition: Edition, out_dir: Path) -> bool:
    """A hard link has the same stamp, but leaves the sheet at its old place too."""
    is_the_same = edition.file is not None and edition.file.stamp == file.stamp
    return is_the_same and _stamp_of(str(out_dir / edition.sheet)) != file.stamp


def folder_of_its_files(sheet: str, out_dir: Path) -> str:
    """Where a local sheet's relative paths start. A link to that folder may later be pointed at the next plate."""
    typed = folder_beside(sheet)
    real = os.path.realpath(typed)
    if real == typed:
        return real
    # Cromwell knows a file by its path, so a cohort from before there were studies would be computed again.
    earlier = (sheet_of(run) for run in Projects().runs_under(out_dir) if not run.record.study)
    return typed if os.path.join(typed, os.path.basename(sheet)) in earlier else real


def _full_path(sheet: str) -> str:
    """A link to a folder may be pointed at the next plate. One to a sheet leads to that sheet's next version."""
    folder, name = os.path.split(os.path.abspath(os.path.expanduser(sheet)))
    return os.path.join(os.path.realpath(folder), name)


def _stamp_of(path: str) -> str:
    status = if_reachable(lambda: os.lstat(path), None)
    return f"{status.st_ino}:{status.st_mtime_ns}" if status else ""
