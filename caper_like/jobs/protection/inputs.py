"""Which files and folders a task was given, directly or through links and lists."""

import functools
import os
import stat
from collections.abc import Collection
from typing import NamedTuple

from caper_like.base.files import ABSENT, is_link, real_path
from caper_like.base.paths import is_within
from caper_like.base.task_paths import is_of_a_task
from caper_like.jobs.protection.links import links_of
from caper_like.jobs.record import Job
from caper_like.reuse import lists
from caper_like.reuse.folder_listing import Listing, listing_of

_MOST_WATCHED = 64
"""Of a folder's files, the largest. Every shard of a scatter may take the folder."""


class Original(NamedTuple):
    path: str
    """Its real one."""
    size: int
    entries: int = 1
    """The files and folders that a copy would take."""
    files: tuple[str, ...] = ()
    """Those to watch, where it has no copy."""
    leads_to: tuple[str, ...] = ()
    """For a folder, where each of its links that leave it lead at first."""
    can_be_copied: bool = True
    is_a_folder: bool = False


class ProtectedInputs:
    def __init__(self, job: Job, given: Collection[str]) -> None:
        """`given` are the run's own File inputs."""
        self._folder = real_path(job.task.folder)
        self._real_folder = functools.cache(real_path)
        self.originals: dict[str, Original] = {}
        self.linked: dict[str, str] = {}
        """By each link in `inputs`, the real path that it leads to."""
        self.listed: dict[str, str] = {}
        """The same, by each path in an input that is a list of files."""
        self.lists: dict[str, str] = {}
        """By its link, each such list. It may lie in the task's own folder."""
        self.indirect: list[str] = []
        """The paths that a container must see, though no link in `inputs` leads to them."""
        for link, target in links_of(job).items():
            self._add(target, link, self.linked)
            # A String in a written list may be the path of a file that the task is meant to change.
            is_written = lists.is_written(target)
            listed = lists.paths_in_a_list(target)
            if is_written or listed:
                self.lists[link] = target
                for path in listed:
                    if not is_written or path in given or is_of_a_task(path):
                        self._add(path, path, self.listed)
        self.indirect += self.listed

    def _add(self, path: str, name: str, names: dict[str, str]) -> None:
        real = self._real(path)
        self._find(real)
        if real in self.originals:
            names[name] = real

    def _real(self, path: str) -> str:
        """Thousands of files may lie in one folder, whose own path is followed once."""
        folder, name = os.path.split(path)
        if name in ("", ".", "..") or is_link(path):
            return real_path(path)
        return os.path.join(self._real_folder(folder), name)

    def _find(self, real: str) -> None:
        pending = [real]
        for path in pending:
            if path in self.originals or is_within(path, self._folder):
                continue
            original = _original_at(path)
            if original and is_within(self._folder, path):  # its files come and go, and a copy would hold itself
                original = original._replace(files=(), leads_to=(), can_be_copied=False)
            if original:
                self.originals[path] = original
                self.indirect += original.leads_to
                pending += map(self._real, original.leads_to)


def _original_at(path: str) -> Original | None:
    """A device or a pipe needs no protection."""
    try:
        status = os.stat(path)
    except (*ABSENT, PermissionError):
        return None
    if stat.S_ISDIR(status.st_mode):
        return _of_a_folder(listing_of(path))
    if stat.S_ISREG(status.st_mode) and not path.startswith(("/proc/", "/sys/")):
        return Original(path, status.st_size, files=(path,), can_be_copied=os.access(path, os.R_OK))
    return None


@functools.lru_cache(maxsize=64)
def _of_a_folder(listing: Listing) -> Original:
    folder = str(listing.folder)  # a WDL's Directory may have asked first, and a plan holds only plain text
    links = set(listing.links)
    linked_folders = tuple(f"{link}/" for link in links if link not in listing.files)
    own = [path for path in listing.paths if not path.startswith(linked_folders)]
    sizes = {path: listing.files[path].st_size for path in own if path in listing.files and path not in links}
    leaving = [path for path in own if path in links and not is_within(real_path(path), folder)]
    # One that is neither a file, a folder nor a link, or that cannot be read, would be missing from a copy.
    is_whole = all(path in links or path in sizes or os.path.isdir(path) for path in own)
    is_readable = len(own) > _MOST_WATCHED or all(os.access(path, os.R_OK) for path in own if path not in links)
    return Original(
        folder,
        sum(sizes.values()),
        1 + len(own),
        tuple(sorted(sizes, key=sizes.__getitem__)[-_MOST_WATCHED:]),
        tuple(os.path.join(os.path.dirname(link), os.readlink(link)) for link in leaving),
        is_whole and is_readable,
        is_a_folder=True,
    )
