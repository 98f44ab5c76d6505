"""The files that a workflow's expressions see. A task's see those of its workspace."""

import errno
import functools
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from caper_like.base.errors import LauncherError
from caper_like.base.files import exists, real_path
from caper_like.base.lazy import lazy_module
from caper_like.base.task_paths import is_of_a_task
from caper_like.base.urls import is_remote, redact
from caper_like.base.writing import BUFFER_BYTES, write_bytes
from caper_like.embedded.background import Background, side_by_side
from caper_like.embedded.deleted import DeletedFiles
from caper_like.localize.cache import Cache
from caper_like.reuse.folder_listing import listing_of
from caper_like.wdl.evaluation.paths import MakePath
from caper_like.wdl.evaluation.values import BadValue, File
from caper_like.wdl.reading.program import Declaration, WdlTask
from caper_like.wdl.reading.source import Source
from caper_like.wdl.source_folder import folder_of
from caper_like.wdl.types import Type

if TYPE_CHECKING:
    from caper_like.embedded import named_paths
else:
    named_paths = lazy_module("caper_like.embedded.named_paths")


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
        if error.errno == errno.ENOENT:
            raise BadValue(f"{path} does not exist") from None
        raise BadValue(f"{path}: {error.strerror}") from None


class Locator:
    """Finds the file that a File value means."""

    def __init__(self, cwd: str, cache: Cache, background: Background, deleted: DeletedFiles) -> None:
        self.cwd, self.cache, self.background, self.deleted = cwd, cache, background, deleted
        self.real_path = functools.lru_cache(maxsize=2**16)(real_path)

    def locate(self, path: str, beside: str | None = None) -> str:
        if is_remote(path):
            try:
                return str(self.background.result(path, lambda: self.cache.fetch(path)))
            except LauncherError as error:
                raise BadValue(str(error).rstrip(".")) from None
        if not path or "\0" in path:
            raise BadValue(f"{redact(path)!r} is not the name of a file")
        self.deleted.need_the_folder_of(path)
        return os.path.join(beside or self.cwd, path.removeprefix("file://"))

    def read(self, path: str) -> bytes:
        """This and `size` take what `locate` gives."""
        with using(path), open(path, "rb", BUFFER_BYTES) as stream:
            size = os.fstat(stream.fileno()).st_size
            if size > LARGEST_READ:
                raise too_large_to_read(path)
            if size > _SLOW_TO_READ:
                name = os.path.basename(path)
                self.background.tell(f"Reading {name} into a value of the WDL. It is large, so this takes a while.")
            content = stream.read(size or LARGEST_READ + 1)  # a pipe tells no size
        if len(content) > LARGEST_READ:
            raise too_large_to_read(path)
        return content

    def size(self, path: str) -> int:
        with using(path):
            status = os.stat(path)
        return listing_of(path).size if stat.S_ISDIR(status.st_mode) else status.st_size

    def lost_among(self, outputs: Sequence[str], workflow_folder: str) -> str | None:
        """One that a task of this run has made, and that is gone."""
        own = (file for file in outputs if file.startswith(f"{workflow_folder}/") and "/execution/" in file)
        return next((file for file in own if not exists(file)), None)

    def copy_here(self, url: str, target: str) -> None:
        """For an output of the workflow. On a shared disk, a URL among those is not the run's own, and is left out."""


def too_large_to_read(path: str) -> BadValue:
    return BadValue(f"{path} is larger than 256 MiB, the most that a WDL may read. Pass it on as a File")


class WorkflowFiles:
    def __init__(self, locator: Locator, folder: str) -> None:
        """`folder` is where the write_ functions put their files."""
        self._locator, self.folder = locator, folder
        self.consulted: list[str] = []
        """The files that expressions have read or measured."""
        self.written: list[str] = []
        self.has_missed_an_own_file = False
        """Whether an optional path outside the inputs of a 1.2 task has become undefined."""

    def locate(self, path: str) -> str:
        return self._locator.locate(path)

    def in_full(self, path: str, source: Source, is_optional: bool = False) -> str:
        if is_remote(path) or not path or "\0" in path:
            return path
        return named_paths.in_full(path.removeprefix("file://"), source, self._locator.cwd, is_optional)

    def in_work_folder(self, path: str, source: Source) -> str:
        return self.in_full(path, source)

    def path_of(self, text: str, wanted: Type, source: Source) -> File | None:
        """A remote file is not looked for until it is needed."""
        if not text and wanted.optional:
            return None
        path = self.in_full(text, source, wanted.optional)
        found_at = path if is_remote(path) else self.locate(path)
        if is_remote(found_at) or found_at in self._locator.deleted.files:
            return named_paths.as_path(path, wanted)
        with using(found_at):
            return named_paths.checked(path, found_at, wanted)

    def path_maker_for(self, declaration: Declaration, task: WdlTask) -> MakePath | None:
        """Where a declaration of a task has a rule of its own."""
        if declaration.is_input or task.source.dialect.version != "1.2":
            return None

        def look_for(text: str, wanted: Type) -> File | None:
            found = self.path_of(text, wanted, task.source)
            if not found:
                self.has_missed_an_own_file = True
            return found

        return functools.partial(
            named_paths.of_a_private_declaration, look_for=look_for, declaration=declaration, task=task
        )

    def is_same(self, one: str, other: str, source: Source) -> bool:
        are_paths = self._is_a_path(one) or self._is_a_path(other)
        if not (are_paths and one and other) or is_remote(one) or is_remote(other):
            return one == other
        return self._real(one, source) == self._real(other, source)

    def _is_a_path(self, text: str) -> bool:
        return isinstance(text, File)

    def _real(self, path: str, source: Source) -> str:
        is_relative_text = not isinstance(path, File) and not path.startswith("/")
        if is_relative_text and folder_of(source):
            path = self.in_full(path, source)
        return self._locator.real_path(self.locate(path))

    def read(self, path: str) -> bytes:
        path = self.locate(path)
        deleted = self._locator.deleted
        if path in deleted.files:
            return deleted.text_of(path)
        deleted.need_to_read(path)
        content = self._locator.read(path)
        self.consulted.append(path)
        if is_of_a_task(path) and not path.startswith(f"{self.folder}/"):
            deleted.keep_text(path, content)
        return content

    def size(self, path: str) -> int:
        path = self.locate(path)
        known = self._locator.deleted.files.get(path)
        if known:
            return known.trace.size
        size = self._locator.size(path)
        self.consulted.append(path)
        return size

    def total_size(self, paths: Sequence[str]) -> int:
        with side_by_side(lambda: paths, self.size):
            return sum(map(self.size, paths))

    def write(self, name: str, content: bytes) -> File:
        path = f"{self.folder}/{name}"
        if not exists(path):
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


def make_folders(folder: str, below: str) -> None:
    """Never `below` itself, which may have been moved away on purpose."""
    try:
        os.mkdir(folder)
    except FileExistsError:
        return
    except FileNotFoundError:
        parent = os.path.dirname(folder)
        if not parent.startswith(f"{below}/"):
            raise
        make_folders(parent, below)
        os.mkdir(folder)
