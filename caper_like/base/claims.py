"""Being the one process that may write a folder, even if the last one is only frozen.

Each owner makes `owners/N`, one above the highest, and deletes the lower ones. It writes its records in there and
renames them into place, so the write of an owner that has been replaced fails. It does so in an inner folder with a
random name, because a slow rival may make the deleted `owners/N` again.
"""

import errno
import os
from pathlib import Path

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import expecting
from caper_like.base.errors import Unavailable
from caper_like.base.files import exists, names_in
from caper_like.base.records import write_json
from caper_like.base.writing import Sync


class Superseded(Unavailable):
    """Another process has taken the folder over. This one must write nothing more, and cancel nothing."""

    def __init__(self, folder: Path) -> None:
        advice = (
            "This process has stopped, and left the jobs to the other. See where the runs stand with: launcher list"
        )
        super().__init__(f"Another process has taken over {folder}.", advice)


class FolderGone(Unavailable):
    def __init__(self, folder: Path) -> None:
        advice = "Leave an output folder where it is until its runs have ended. Run the workflow again."
        super().__init__(f"{folder} was moved or deleted while it was in use.", advice)


class Claim:
    def __init__(self, folder: Path) -> None:
        """Take the folder from whoever had it. Raises Superseded if another does so at the same time, and wins."""
        self.folder = folder
        self._device = retrying(folder.stat).st_dev
        self._owners = f"{folder}/owners"
        with expecting(FileExistsError):
            retrying(lambda: os.mkdir(self._owners))
        self._number = max(self._numbers(), default=0) + 1
        self.scratch = f"{self._owners}/{self._number}/{os.urandom(4).hex()}"
        """Where this owner's files are while they are being written."""
        try:
            retrying(lambda: os.mkdir(os.path.dirname(self.scratch)))
            retrying(lambda: os.mkdir(self.scratch))
        except (FileExistsError, FileNotFoundError):
            raise Superseded(folder) from None
        numbers = self._numbers()
        if max(numbers, default=0) != self._number:
            raise Superseded(folder)
        for earlier in numbers - {self._number}:
            self._delete(Path(self._owners, str(earlier)))

    def scratch_for(self, path: Path) -> str | None:
        """None for a file on another file system, to which nothing can be renamed from here."""
        return self.scratch if path.parent.stat().st_dev == self._device else None

    def check(self) -> None:
        """Raises Superseded or FolderGone, or OSError if it cannot tell."""
        numbers = self._numbers()
        if numbers:
            if max(numbers) != self._number:
                raise Superseded(self.folder)
            return
        nearest = next(parent for parent in Path(self._owners).parents if exists(parent))
        if nearest.stat().st_dev == self._device:
            raise FolderGone(self.folder)
        raise OSError(errno.ENODEV, "its file system is not mounted", str(self.folder))

    def write_json(self, path: Path | str, value: object, mode: int = 0o666, sync: Sync = True) -> None:
        try:
            write_json(path, value, mode, sync=sync, via=self.scratch)
        except OSError:
            self.check()
            raise

    def _numbers(self) -> set[int]:
        return {int(name) for name in names_in(self._owners) if name.isdecimal()}

    @staticmethod
    def _delete(scratch: Path) -> None:
        """It is renamed first, because its owner may be adding a file to it."""
        import shutil

        with expecting(FileNotFoundError):
            renamed = retrying(lambda: scratch.rename(scratch.with_suffix(".replaced")))
            shutil.rmtree(renamed, ignore_errors=True)
