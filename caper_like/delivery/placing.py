"""Putting an output, which may be a folder, in another place: as hard links or copies, and never in part."""

import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from caper_like.base import removing
from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.disk import is_full
from caper_like.base.errors import Unavailable
from caper_like.base.files import ABSENT
from caper_like.base.quantities import format_megabytes
from caper_like.base.reporter import Reporter
from caper_like.delivery.sources import OutputSource, SourceFile

_WORTH_A_NOTE = 2**30


def is_the_same(target: Path, source: OutputSource) -> bool:
    """By content. It may still be a link that must be replaced."""
    if source.folders and not target.is_dir():
        return False
    try:
        return all(_has_the_content(f"{target}{below}", file) for below, file in source.files.items())
    except ABSENT:
        return False


def place(source: OutputSource, target: Path, copy: bool, reporter: Reporter) -> None:
    with _replacing(target) as unfinished:
        for below in source.folders:
            os.mkdir(unfinished + below)
        for below, file in source.files.items():
            _link_or_copy(file, unfinished + below, copy, reporter)


def detach(source: OutputSource, target: Path, copy: bool, reporter: Reporter) -> None:
    """Replace the links that a target with the right content may not have. What the user has added to it stays."""
    if target.is_symlink():
        place(source, target, copy, reporter)
        return
    for below, file in source.files.items():
        path = Path(f"{target}{below}")
        is_shared = path.stat().st_nlink > 1
        if is_shared and (copy or not (file.may_link and path.samefile(file.path))):
            place(OutputSource({"": file}, [], []), path, copy, reporter)


def remove(path: Path, top: Path) -> None:
    """With the folders below `top` that this leaves empty."""
    if path.parent.resolve().is_relative_to(top.resolve()):  # else it lies behind a link, in a run's own folder
        removing.remove(str(path))
        with ignoring(OSError):
            for parent in (parent for parent in path.parents if parent != top and parent.is_relative_to(top)):
                parent.rmdir()


def _has_the_content(path: str, file: SourceFile) -> bool:
    return os.path.samefile(path, file.path) or filecmp.cmp(path, file.path)


@contextmanager
def _replacing(target: Path) -> Iterator[str]:
    unfinished = str(target.with_name(f".{digest(target.name)}.part"))  # so that the next try finds what a kill left
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        removing.remove(unfinished)
        yield unfinished
        if target.is_dir() or os.path.isdir(unfinished):
            removing.remove(str(target))
        os.replace(unfinished, target)
    except OSError as error:
        if not is_full(error):
            raise
        advice = "Free some space there, or give --to a folder on another disk. Then run the command again."
        raise Unavailable(f"There is no room for {target}: {error.strerror}.", advice) from None
    finally:
        removing.remove(unfinished)


def _link_or_copy(file: SourceFile, target: str, copy: bool, reporter: Reporter) -> None:
    if file.may_link and not copy:
        with ignoring(OSError):  # as on another disk
            os.link(file.path, target)
            return
    size = os.path.getsize(file.path)
    if size > _WORTH_A_NOTE:
        reporter.note(f"Copying {os.path.basename(file.path)} ({format_megabytes(size / 2**20)}).")
    shutil.copy2(file.path, target)
