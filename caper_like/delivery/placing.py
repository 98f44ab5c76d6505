"""Putting an output, which may be a folder, in another place: by link or by copy, and never in part."""

import filecmp
import os
import shutil
from contextlib import suppress
from pathlib import Path

from caper_like.base.files import digest, walk
from caper_like.base.quantities import format_megabytes
from caper_like.base.reporter import Reporter

_WORTH_A_NOTE = 2**30


def files_in(source: str) -> list[str]:
    """Those that a copy would have."""
    if not os.path.isdir(source):
        return [source]
    found: list[str] = []
    for parent, folders, names in walk(source, follows_links=True):
        left_out = _not_to_copy(parent, [*folders, *names])
        folders[:] = (name for name in folders if name not in left_out)
        found += (f"{parent}/{name}" for name in names if name not in left_out)
    return sorted(found)


def is_the_same(target: Path, source: str) -> bool:
    with suppress(FileNotFoundError, NotADirectoryError):
        pairs = ((f"{target}{path.removeprefix(source)}", path) for path in files_in(source))
        return target.samefile(source) or all(filecmp.cmp(*pair) for pair in pairs)
    return False


def place(source: Path, target: Path, copy: bool, reporter: Reporter) -> None:
    """A hard link is used where one can be made, because it outlives the run's folder."""
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_name(f".{digest(target.name)}.part")  # so that the next try finds what a kill left
    try:
        _delete(unfinished)
        if copy and source.is_dir():
            shutil.copytree(source, unfinished, ignore=_not_to_copy)
        elif copy:
            if source.stat().st_size > _WORTH_A_NOTE:
                reporter.note(f"Copying {target.name} ({format_megabytes(source.stat().st_size / 2**20)}).")
            shutil.copy2(source, unfinished)
        else:
            try:
                os.link(source, unfinished)
            except OSError:
                unfinished.symlink_to(source)
        if target.is_dir() or source.is_dir():
            _delete(target)
        unfinished.replace(target)
    finally:
        _delete(unfinished)


def remove(path: Path, top: Path) -> None:
    """With the folders below `top` that this leaves empty."""
    if path.parent.resolve().is_relative_to(top.resolve()):  # else it lies behind a link, in a run's own folder
        _delete(path)
        with suppress(OSError):
            for parent in (parent for parent in path.parents if parent != top and parent.is_relative_to(top)):
                parent.rmdir()


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def _not_to_copy(parent: str, names: list[str]) -> set[str]:
    """Pipes, and links that lead nowhere or in a circle."""

    def is_worth_copying(path: Path) -> bool:
        leads_back = path.is_symlink() and any(each.resolve().is_relative_to(path.resolve()) for each in path.parents)
        return path.is_file() or (path.is_dir() and not leads_back)

    return {
        name for name in names if not os.path.exists(f"{parent}/{name}") or not is_worth_copying(Path(parent, name))
    }
