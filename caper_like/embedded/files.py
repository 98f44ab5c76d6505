"""The files that expressions see: in a workflow, in a task before it runs, and in its outputs."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from caper_like.base.errors import LauncherError
from caper_like.base.files import BUFFER_BYTES, exists, write_bytes
from caper_like.base.urls import is_remote, redact
from caper_like.embedded import globbing
from caper_like.embedded.background import Background
from caper_like.embedded.deleted import DeletedFiles
from caper_like.localize.cache import Cache
from caper_like.reuse.listing import listing_of
from caper_like.wdl.evaluation.values import BadValue, File

LARGEST_READ = 256 * 2**20
_SLOW_TO_READ = 32 * 2**20
_LASTING = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EACCES, errno.ENAMETOOLONG, errno.ELOOP)


@contextmanager
def using(path: str) -> Iterator[None]:
    """An error that says something about the file becomes a BadValue. One that may pass is raised as it is."""
    try:
        yield
    except OSError as error:
        if error.errno not in _LASTING:
            raise
        raise BadValue(
            f"{path} does not exist" if error.errno == errno.ENOENT else f"{path}: {error.strerror}"
        ) from None


class Locator:
    """Finds the file that a File value means."""

    def __init__(self, cwd: str, cache: Cache, background: Background, deleted: DeletedFiles) -> None:
        self._cwd, self._cache, self._background, self.deleted = cwd, cache, background, deleted
        self.tell = background.tell

    def locate(self, path: str, beside: str | None = None) -> str:
        if is_remote(path):
            try:
                return str(self._background.result(path, lambda: self._cache.fetch(path)))
            except LauncherError as error:
                raise BadValue(str(error).rstrip(".")) from None
        if not path or "\0" in path:
            raise BadValue(f"{redact(path)!r} is not the name of a file")
        self.deleted.need_the_folder_of(path)
        return os.path.join(beside or self._cwd, path.removeprefix("file://"))


class WorkflowFiles:
    def __init__(self, locator: Locator, folder: str) -> None:
        """`folder` is where the write_ functions put their files."""
        self._locator, self.folder = locator, folder
        self.consulted: list[str] = []
        """The files that expressions have read or measured."""
        self.written: list[str] = []

    def locate(self, path: str) -> str:
        return self._locator.locate(path)

    def read(self, path: str) -> bytes:
        path, deleted = self.locate(path), self._locator.deleted
        if path in deleted.files:
            return deleted.text_of(path)
        with using(path), open(path, "rb", BUFFER_BYTES) as stream:
            size = os.fstat(stream.fileno()).st_size
            if _SLOW_TO_READ < size <= LARGEST_READ:
                self._locator.tell(
                    f"Reading {os.path.basename(path)} into a value of the WDL. It is large, so this takes a while."
                )
            content = b"" if size > LARGEST_READ else stream.read(size or LARGEST_READ + 1)  # a pipe tells no size
        if max(size, len(content)) > LARGEST_READ:
            raise BadValue(f"{path} is larger than 256 MiB, the most that a WDL may read. Pass it on as a File")
        self.consulted.append(path)
        if "/call-" in path and not path.startswith(f"{self.folder}/"):
            deleted.keep_text(path, content)
        return content

    def size(self, path: str) -> int:
        path = self.locate(path)
        if known := self._locator.deleted.files.get(path):
            return known.trace.size
        with using(path):
            status = os.stat(path)
        self.consulted.append(path)
        return listing_of(path).size if stat.S_ISDIR(status.st_mode) else status.st_size

    def write(self, name: str, content: bytes) -> File:
        if not exists(path := f"{self.folder}/{name}"):
            self._make_folder()
            write_bytes(path, content)
        self.written.append(path)
        return File(path)

    def glob(self, pattern: str) -> list[File]:
        raise BadValue("glob works only in the outputs of a task")

    def stream(self, name: str) -> File:
        raise BadValue(f"{name} works only in the outputs of a task")

    def _make_folder(self) -> None:
        make_folders(self.folder, os.path.dirname(self.folder))


class TaskFiles(WorkflowFiles):
    """A task's inputs are linked into its folder, and those from one folder stay together."""

    def __init__(self, locator: Locator, root: str, call_folder: str) -> None:
        """`root` is the workflow's folder."""
        super().__init__(locator, f"{call_folder}/execution")
        self._root, self._inputs = root, f"{call_folder}/inputs"
        self.originals: dict[str, str] = {}
        """By link."""
        self._folders: dict[int, str] = {}
        self.has_run = False
        self.sorts_by_locale = self.follows_spec = self.links_softly = False

    def locate(self, path: str) -> str:
        return self.originals.get(path) or self._locator.locate(path, self.folder if self.has_run else None)

    def place(self, file: File) -> File:
        """Where the command will see a file. No link is made yet."""
        if file in self.originals:
            return file
        folder, name = os.path.split(original := os.path.normpath(self.locate(file)))
        number = _java_hash(folder)
        while self._folders.setdefault(number, folder) != folder:
            number += 1
        self.originals[link := f"{self._inputs}/{number}/{name}"] = original
        return type(file)(link)

    def original(self, file: File) -> File:
        return type(file)(self.originals.get(file, file))

    def make_links(self) -> None:
        self._make_folder()
        for number in self._folders:
            make_folders(f"{self._inputs}/{number}", self._root)
        for link, original in self.originals.items():
            make_link(original, link)

    def glob(self, pattern: str) -> list[File]:
        if not self.has_run:
            return super().glob(pattern)
        return globbing.gather(self.folder, pattern, self.follows_spec, self.sorts_by_locale, self.links_softly)

    def stream(self, name: str) -> File:
        return File(f"{self.folder}/{name}") if self.has_run else super().stream(name)

    def _make_folder(self) -> None:
        make_folders(self.folder, self._root)


def make_folders(folder: str, below: str) -> None:
    """Never `below` itself, which may have been moved away on purpose."""
    try:
        os.mkdir(folder)
    except FileExistsError:
        pass
    except FileNotFoundError:
        if not (parent := os.path.dirname(folder)).startswith(f"{below}/"):
            raise
        make_folders(parent, below)
        os.mkdir(folder)


def make_link(target: str, link: str) -> None:
    try:
        os.symlink(target, link)
    except FileExistsError:
        if os.readlink(link) != target:  # left by an earlier owner of the run
            os.unlink(link)
            os.symlink(target, link)


def _java_hash(text: str) -> int:
    """Cromwell names the folders under inputs/ by it."""
    number = 0
    for character in text:
        number = (31 * number + ord(character)) & 0xFFFFFFFF
    return number - (number >> 31 << 32)
