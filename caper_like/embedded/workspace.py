"""The files of one attempt at a task: where its command sees the inputs, and where its outputs are found."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from caper_like.base.lazy import lazy_module
from caper_like.base.paths import folders_above
from caper_like.base.urls import is_remote
from caper_like.embedded.files import Locator, WorkflowFiles, make_folders
from caper_like.jobs.record import Job
from caper_like.jobs.task import Remote
from caper_like.wdl.evaluation.values import Directory, File, Value
from caper_like.wdl.reading.program import Declaration, WdlTask
from caper_like.wdl.reading.source import Source
from caper_like.wdl.types import Type

if TYPE_CHECKING:
    from caper_like.embedded import named_paths
else:
    named_paths = lazy_module("caper_like.embedded.named_paths")


class Workspace(WorkflowFiles, ABC):
    """Each input gets a path of the task's own, its link, and those from one folder stay together."""

    further_attributes: tuple[str, ...] = ()
    """The runtime attributes that mean something only to a job with this kind of workspace."""

    def __init__(
        self, locator: Locator, root: str, call_folder: str, task: WdlTask, directories: Collection[str] = ()
    ) -> None:
        """`root` is the workflow's folder. An input that lies in one of the `directories` is reached through its link."""
        super().__init__(locator, f"{call_folder}/execution")
        self._root, self._call_folder = root, call_folder
        self._task, self._dialect = task, task.source.dialect
        self._inputs, self._work_dir = f"{call_folder}/inputs", self.folder
        """As the command sees them."""
        self.originals: dict[str, str] = {}
        """By link."""
        self._directories = directories
        self._linked_directories: set[str] = set()
        self.has_run = False
        self.sorts_by_locale = self.links_softly = False
        self.remote: Remote | None = None
        """For a job that shares no disk with us."""

    @abstractmethod
    def check_input(self, file: File) -> None:
        """Raises BadValue if there is no such file."""

    @abstractmethod
    def has(self, file: File) -> bool:
        """Whether a path or a URL leads to a file before the command has run."""

    @abstractmethod
    def _number_of(self, folder: str) -> int:
        """It names the folder that has the links to this folder's files."""

    @abstractmethod
    def lay_out(self, command: str, variables: Mapping[str, str], placed: Mapping[str, Value]) -> bool:
        """Writes the script. Returns whether it can be run bare."""

    @abstractmethod
    def turn_to_outputs(self, job: Job) -> bool:
        """Where the task has altered its copy of an input, its outputs mean that copy. Returns whether it has."""

    @abstractmethod
    def output(self, file: File, declared: Type) -> File | None:
        """By its whole path or URL. One that the command did not write is undefined, where that is allowed."""

    def may_leave_in_place(self, declaration: Declaration, overrides: Mapping[str, Value]) -> bool:
        """Whether the command may be given the URLs of this input."""
        return False

    def in_full(self, path: str, source: Source, is_optional: bool = False) -> str:
        return self.in_work_folder(path, source) if self.has_run else super().in_full(path, source, is_optional)

    def in_work_folder(self, path: str, source: Source) -> str:
        return path if not path or "://" in path else os.path.join(self._work_dir, path)

    def path_of(self, text: str, wanted: Type, source: Source) -> File | None:
        """Outputs are looked for as a whole, in every version."""
        return named_paths.as_path(text, wanted) if self.has_run else super().path_of(text, wanted, source)

    def _is_a_path(self, text: str) -> bool:
        """Also a String that was made from an input, so that no comparison depends on where that is linked."""
        return isinstance(text, File) or text.startswith(f"{self._inputs}/")

    def is_in_a_directory(self, path: str) -> bool:
        """Whether it leads through the link to a Directory."""
        return bool(outermost_around(path, self._linked_directories))

    def directories_with_strays(self) -> set[str]:
        """The originals of the Directories, if one of them holds an input that has a link of its own."""
        directories = {self.originals[link] for link in self._linked_directories}
        linked = (original for link, original in self.originals.items() if not self.is_in_a_directory(link))
        if directories and any(outermost_around(each, directories) for each in linked):
            return directories
        return set()

    def place(self, file: File, may_stay: bool = False) -> File:
        """Where the command will see a file. No link is made yet."""
        if file in self.originals:
            return file
        original = self.locate(file)
        original = original.rstrip("/") if is_remote(original) else os.path.normpath(original)
        directory = outermost_around(original, self._directories)
        if directory:
            link = self.place(Directory(directory)) + original.removeprefix(directory)
        else:
            folder, name = self._split(original)
            link = f"{self._inputs}/{self._number_of(folder)}/{name}"
        self.originals[link] = original
        if isinstance(file, Directory):
            self._linked_directories.add(link)
        return type(file)(link)

    def _split(self, original: str) -> tuple[str, str]:
        return os.path.split(original)

    def original(self, file: File) -> File:
        return type(file)(self.originals.get(file, file))

    def _through_a_directory(self, path: str) -> str:
        """The original of a path that leads through the link to a Directory. Any other stays as it is."""
        link = outermost_around(path, self._linked_directories)
        return self.originals[link] + path.removeprefix(link) if link else path

    def _make_folder(self) -> None:
        make_folders(self.folder, self._root)


def outermost_around(path: str, folders: Collection[str]) -> str | None:
    if not folders:
        return None
    return next((folder for folder in folders_above(path) if folder in folders), None)
