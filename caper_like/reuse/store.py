"""The folder that remembers finished tasks. With file-db, several projects and users share it, and it owns their files.

A run holds a file by a link in `holds/` that leads to the run's own path for it. So a hold ends by itself when that path
is deleted, with its run or its whole project.

Whoever reuses a file first holds it, and then checks that it is there. Whoever deletes one first sets it aside, and
then checks for holds again. So neither needs a lock.
"""

import errno
import functools
import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from caper_like.base.debug_log import expecting, ignoring, log_ignored
from caper_like.base.digests import digest
from caper_like.base.files import ABSENT, NO_HARD_LINK, exists, is_folder, is_link, names_in, real_path, status_of, walk
from caper_like.base.task_paths import from_the_workflow_name
from caper_like.base.writing import write_bytes
from caper_like.settings.catalogue import HIDDEN_FOLDER, Settings

REMAINS = "remains"
"""Has a file for each run that `cleanup` has removed, though later runs have built on it."""
PRIVATE_RUNS = "private"
"""In an output folder, it has a link for each workflow whose files hold a secret."""
NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS)


def name_of(path: str) -> str | None:
    """Of a task's file or folder. It is the same in the store, and wherever the output folder is moved."""
    return from_the_workflow_name(path)


def project_of(path: str) -> str | None:
    """The output folder, or the part of a store, in which a task's file or folder lies."""
    name = name_of(path)
    return path.removesuffix(f"/{name}") if name else None


def is_private(path: str) -> bool:
    """Whether a task's file or folder belongs to a run with secrets. What is remembered of it is for its owner alone."""
    name = name_of(path)
    return name is not None and is_link(f"{project_of(path)}/{HIDDEN_FOLDER}/{PRIVATE_RUNS}/{name.split('/')[1]}")


class Store:
    def __init__(self, folder: Path, is_shared: bool) -> None:
        self.folder = str(folder)
        self.is_shared = is_shared
        self.files = f"{folder}/files"

    @classmethod
    def of(cls, settings: Settings) -> "Store":
        return cls(settings.calls_dir, is_shared=settings.file_db is not None)

    # Writing in it.

    def make_folder(self, folder: str) -> None:
        """That of a project is never made again with the output folder, which may have been moved on purpose."""
        if not folder.startswith(self.folder):
            if self.is_shared:
                os.makedirs(folder, exist_ok=True)
            return
        if not is_folder(folder):
            self.make_folder(os.path.dirname(folder))
            with expecting(FileExistsError):
                os.mkdir(folder)
                self.share(folder)

    def write(self, file: str, data: bytes, about: str = "") -> None:
        """`about` is the task's file or folder that the data comes from."""
        is_for_its_owner = is_private(about)
        mode = 0o600 if is_for_its_owner else 0o666
        try:
            write_bytes(file, data, mode)
        except FileNotFoundError:
            self.make_folder(os.path.dirname(file))
            write_bytes(file, data, mode)
        if not is_for_its_owner:
            self.share(file)

    def link(self, target: str, link: str) -> None:
        """Raises FileExistsError."""
        try:
            os.symlink(target, link)
        except FileNotFoundError:
            self.make_folder(os.path.dirname(link))
            os.symlink(target, link)

    def share(self, path: str) -> None:
        """Whoever may read or write a shared store's folder may do so below it, whatever this user's umask is."""
        above = os.path.dirname(path) if path == self.folder else self.folder
        model = os.stat(above) if self.is_shared else None
        if not model or (path == self.folder and not _is_of_a_group(model)):
            return
        own = os.stat(path)
        if stat.S_ISDIR(own.st_mode):
            mode = stat.S_IMODE(model.st_mode) & ~stat.S_ISVTX | stat.S_IRWXU
        else:
            mode = stat.S_IMODE(own.st_mode) | model.st_mode & (0o055 if own.st_mode & stat.S_IXUSR else 0o044)
        with ignoring(PermissionError):  # this user is not in its group
            if own.st_gid != model.st_gid:
                os.chown(path, -1, model.st_gid)
        with ignoring(PermissionError):  # a colleague's, or a file system without modes
            if mode != stat.S_IMODE(own.st_mode):
                os.chmod(path, mode)

    # The files that a shared store owns.

    def takes_files_of(self, call_folder: str) -> bool:
        """Copies of every task's files would fill a home, which is small on a cluster."""
        if not self.is_shared or is_private(call_folder):
            return False
        return not (self.copies_files_of(call_folder) and Path(self.folder).is_relative_to(Path.home()))

    def copies_files_of(self, call_folder: str) -> bool:
        self.make_folder(self.folder)
        return os.stat(call_folder).st_dev != os.stat(self.folder).st_dev

    def place_of(self, path: str) -> str:
        name = name_of(path)
        return f"{self.files}/{name}" if name else path

    def take(self, paths: Iterable[str]) -> None:
        """Files and folders of a finished task, by hard link or copy. The task's run holds them."""
        for path in filter(name_of, paths):
            self.hold(path, by=path)
            self._take(path)

    def _take(self, path: str) -> None:
        place = self.place_of(path)
        self.make_folder(os.path.dirname(place))
        with expecting(FileExistsError):
            if is_link(path):
                target = real_path(path)
                if name_of(target) and exists(target):
                    self.hold(target, by=path)
                    self._take(target)
                os.symlink(self.place_of(target), place)
            elif is_folder(path):
                self.make_folder(place)
                for name in names_in(path):
                    self._take(f"{path}/{name}")
            elif os.path.isfile(path) and not os.path.lexists(place):
                link_or_copy(path, place)
                self.share(place)

    # Holds.

    def hold(self, file: str, by: str) -> None:
        """Make the path `by` first, and look afterwards whether the file is still there."""
        for name in filter(None, {name_of(file), name_of(real_path(file))}):
            try:
                self.link(by, f"{self._holds_on(name)}/{digest(by)}")
            except OSError as error:
                if error.errno not in (errno.EEXIST, *NOT_ALLOWED):
                    raise

    def release(self, file: str) -> None:
        """Its own run is done with it, so the last run that holds it may delete it."""
        with ignoring(FileExistsError, PermissionError):
            self.link(f"{os.devnull}/nobody", self._mark_of_release(file))

    def is_released(self, file: str) -> bool:
        return is_link(self._mark_of_release(file))

    def claim_for_deleting(self, url: str) -> bool:
        """An object cannot be set aside, so it is marked. A run holds it and then looks, so either sees the other."""
        mark = self._mark_of_deleting(url)
        try:
            self.link(f"{os.devnull}/nobody", mark)
        except (FileExistsError, PermissionError):
            return False
        is_held = self.is_held(url)
        if is_held:
            os.unlink(mark)
        return not is_held

    def is_being_deleted(self, url: str) -> bool:
        """Or has been."""
        return is_link(self._mark_of_deleting(url))

    def _mark_of_deleting(self, url: str) -> str:
        return f"{self._holds_on(name_of(url) or '')}/deleting"

    def _mark_of_release(self, file: str) -> str:
        return f"{self._holds_on(name_of(file) or '')}/released"

    def is_held(self, file: str, going: frozenset[str] = frozenset()) -> bool:
        """`going` has real paths that are about to be deleted."""
        name = name_of(file) or ""
        if f"/{HIDDEN_FOLDER}/" in name:  # what is known of a task stays with its log
            name = f"{name.partition(f'/{HIDDEN_FOLDER}/')[0]}/execution/stdout"
        while "/execution/" in name or "/inputs/" in name or "/cacheCopy/" in name:
            folder = self._holds_on(name)
            if any(_is_there(_target_of(f"{folder}/{each}"), going) for each in names_in(folder)):
                return True
            name = os.path.dirname(name)  # a folder is held as a whole
        return False

    def unheld_files(self, going: frozenset[str] = frozenset()) -> Iterator[str]:
        """A file with further hard links belongs to a project too, even one that has been moved."""
        for folder, folders, names in walk(self.files, skipping=(*ABSENT, PermissionError)):
            links = [name for name in folders if is_link(f"{folder}/{name}")]
            for path in (f"{folder}/{name}" for name in (*names, *links)):
                if name_of(path) and not self.is_held(path, going) and not self._is_in_a_project(path, going):
                    yield path

    def drop_ended_holds(self) -> None:
        """Only this user may be able to see that they have ended."""
        for folder, _, _ in walk(f"{self.folder}/holds", skipping=(*ABSENT, PermissionError)):
            with ignoring(OSError):
                for link in (f"{folder}/{name}" for name in names_in(folder)):
                    if is_link(link) and not _is_there(_target_of(link), frozenset()):
                        os.unlink(link)
                if not names_in(folder) and folder.count("/") == self.folder.count("/") + 3:
                    os.rmdir(folder)

    def _is_in_a_project(self, path: str, going: frozenset[str]) -> bool:
        status = os.lstat(path)
        return status.st_nlink - _links_among(going).get((status.st_dev, status.st_ino), 0) > 1

    def _holds_on(self, name: str) -> str:
        key = digest(name, length=24)
        return f"{self.folder}/holds/{key[:2]}/{key}"


def _is_of_a_group(folder: os.stat_result) -> bool:
    """Neither a home nor /tmp is, so a new store there is as private as the umask makes it."""
    return bool(folder.st_mode & stat.S_IWGRP) and not folder.st_mode & stat.S_ISVTX


def link_or_copy(file: str, target: str) -> None:
    """With the file's time, by which it is recognised. It appears whole or not at all."""
    import shutil

    partial = f"{os.path.dirname(target)}/.{os.urandom(6).hex()}.part"
    try:
        try:
            os.link(file, partial)
        except OSError as error:
            if error.errno not in NO_HARD_LINK:
                raise
            shutil.copy2(file, partial)
        os.replace(partial, target)
    finally:
        with expecting(FileNotFoundError):
            os.unlink(partial)


@functools.lru_cache(maxsize=1)
def _links_among(paths: frozenset[str]) -> dict[tuple[int, int], int]:
    statuses = (status_of(path) for path in paths if not is_link(path))
    return Counter((status.st_dev, status.st_ino) for status in statuses if status)


def _target_of(link: str) -> str:
    with expecting(FileNotFoundError):
        return os.readlink(link)
    return ""


def _is_there(path: str, going: frozenset[str]) -> bool:
    """One that this user may not look at may be."""
    try:
        status = os.lstat(path)
    except ABSENT:
        return False
    except PermissionError as error:
        log_ignored(error)
        return True
    located = os.path.join(real_path(os.path.dirname(path)), os.path.basename(path))
    if stat.S_ISDIR(status.st_mode) and going:
        inside = (f"{folder}/{name}" for folder, _, names in walk(located) for name in names)
        return not all(file in going for file in inside)
    return located not in going
