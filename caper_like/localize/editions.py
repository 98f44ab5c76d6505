"""Keeping a download for the runs that use it, when the file at its URL has changed.

The new file then goes into a new edition of the folder, FOLDER-2, which has links to the rest. So an index stays beside
its data, and is still the file that finished tasks have had.
"""

import itertools
import os
from pathlib import Path

from caper_like.base.debug_log import ignoring, log_ignored
from caper_like.base.digests import digest
from caper_like.base.files import exists, names_in
from caper_like.base.writing import in_new_folder

TRANSFERS = ".transfers"


def scratch_of(download: Path) -> Path:
    """Where its receipt and its partial files are."""
    return download.parent / TRANSFERS / digest(download.name)


def latest(first: Path) -> Path:
    later = (first.with_name(f"{first.name}-{number}") for number in itertools.count(2))
    return [first, *itertools.takewhile(exists, later)][-1]


def is_later_edition(download: str) -> bool:
    return "-" in os.path.basename(os.path.dirname(download))


def note_use(folder: Path, user: Path) -> None:
    """`user` is a file that is there until its run has ended."""
    with ignoring(FileExistsError, PermissionError):  # the folder may be a colleague's
        has_other_users(folder, user)  # to drop the links of ended runs
        in_new_folder(folder / TRANSFERS / "users" / user.name).symlink_to(user)


def has_other_users(folder: Path, user: Path | None) -> bool:
    """Whether another unfinished run uses the folder. It deletes the links of those that have ended."""
    links = [folder / TRANSFERS / "users" / name for name in names_in(folder / TRANSFERS / "users")]
    is_used = False
    for link in links:
        try:
            if not exists(link):
                link.unlink(missing_ok=True)
            elif not user or link.name != user.name:
                is_used = True
        except PermissionError as error:  # a colleague's, who may need it
            log_ignored(error)
            is_used = True
    return is_used


def begin_next(folder: Path) -> None:
    import shutil
    import tempfile

    name, _, number = folder.name.partition("-")
    draft = Path(tempfile.mkdtemp(prefix=".", dir=folder.parent))
    try:
        shutil.copymode(folder, draft)
        for download in (folder / name for name in names_in(folder)):
            receipt = scratch_of(download) / "receipt.json"
            if exists(receipt):
                link = draft / download.name
                link.symlink_to(download.resolve())
                shutil.copyfile(receipt, in_new_folder(scratch_of(link) / receipt.name))
        following = folder.with_name(f"{name}-{int(number or 1) + 1}")
        if not exists(following):
            draft.rename(following)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
