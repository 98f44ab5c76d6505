"""The files that a stub run's expressions see. Those that a task would have made have only a name."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from caper_like.base.errors import LauncherError
from caper_like.base.lazy import lazy_pattern
from caper_like.base.paths import folders_above
from caper_like.base.urls import is_remote, without_credentials
from caper_like.embedded import named_paths
from caper_like.embedded.files import Locator, WorkflowFiles, using
from caper_like.localize.stub_cache import StubCache
from caper_like.wdl.evaluation.stub_values import WORD, NotMade
from caper_like.wdl.evaluation.values import BadValue, Directory, File
from caper_like.wdl.reading.source import Source
from caper_like.wdl.types import Type

_LOCATION = lazy_pattern(r"""(?:\w+:/)?/[^\s"'`;|&<>()]+""")
_WILDCARDS = lazy_pattern(r"(\*|\?|\[[^]]*\])+")


class StubFiles(WorkflowFiles):
    def __init__(self, locator: Locator, root: str, remote: StubCache) -> None:
        """The tasks' folders would be in `root`."""
        super().__init__(locator, f"{root}/_written")
        self._root, self._remote = root, remote
        self._outputs: dict[str, str] = {}
        """By a path, the output that has it."""
        self._mentions: dict[str, str] = {}
        """By a path, the call whose command names it."""

    def note_output(self, path: str, output: str) -> None:
        """A String counts too, as a task may write to a folder of the user's and pass the path on as text."""
        if path.startswith("/") or is_remote(path):
            self._outputs.setdefault(path.rstrip("/"), output)

    def note_command(self, command: str, call: str) -> None:
        for path in _LOCATION.findall(command):
            self._mentions.setdefault(path, f"a file that {call} may write")

    def read(self, path: str) -> bytes:
        with self._unless_made(path) as location:
            copy = self._remote.copy_of(location) if is_remote(location) else location
            if copy is None:
                raise NotMade(without_credentials(location))
            return super().read(str(copy))

    def size(self, path: str) -> int:
        with self._unless_made(path) as location:
            size = self._remote.size_of(location) if is_remote(location) else super().size(location)
            if size is None:
                raise NotMade(without_credentials(location))
            return size

    def path_of(self, text: str, wanted: Type, source: Source) -> File | None:
        is_yet_to_be_made = self._is_in_a_task_folder(text) or (self._maker_of(text) and not os.path.exists(text))
        if text in self._remote.urls or is_yet_to_be_made:
            return named_paths.as_path(text, wanted)
        return super().path_of(text, wanted, source)

    def input_at(self, file: File) -> File:
        """By its whole path. Raises BadValue if it is missing, and no task could have made it."""
        try:
            with self._unless_made(file) as location:
                if not is_remote(location):
                    path = self.locate(location)
                    with using(path):
                        os.stat(path)
                    return type(file)(path)
                if not isinstance(file, Directory):
                    self._remote.size_of(location)
                return file
        except NotMade:
            return file

    @contextmanager
    def _unless_made(self, path: str) -> Iterator[str]:
        """Gives the file's path or URL. Raises NotMade if it is a task's, or is missing and may be one."""
        if self._is_in_a_task_folder(path):
            raise NotMade(self._maker_of(path) or os.path.basename(path))
        try:
            yield self._remote.urls.get(path, path)
        except (BadValue, LauncherError) as error:
            maker = self._maker_of(path)
            if maker:
                raise NotMade(maker) from None
            raise BadValue(str(error).rstrip(".")) from None

    def _is_in_a_task_folder(self, path: str) -> bool:
        return path.startswith(f"{self._root}/") and not path.startswith(f"{self.folder}/")

    def _maker_of(self, path: str) -> str | None:
        folders = reversed([folder for folder in folders_above(path) if folder])
        outputs = (self._outputs[each] for each in (path, *folders) if each in self._outputs)
        return next(outputs, None) or self._mentions.get(path)


class OutputFiles:
    """Those of a task's output section. Only what the task was given can be read."""

    def __init__(self, files: StubFiles, folder: str, inputs: Collection[str]) -> None:
        self._files, self._folder, self._inputs = files, folder, inputs
        self.write, self.is_same = files.write, files.is_same

    def is_real(self, path: str) -> bool:
        return path in self._inputs or path.startswith(f"{self._files.folder}/")

    def whole(self, path: str) -> str:
        return path if not path or "://" in path else os.path.normpath(os.path.join(self._folder, path))

    def read(self, path: str) -> bytes:
        return self._files.read(self._real(path))

    def total_size(self, paths: Sequence[str]) -> int:
        return sum(self._files.size(self._real(path)) for path in paths)

    def _real(self, path: str) -> str:
        if not self.is_real(path):
            raise NotMade(path)
        return path

    def glob(self, pattern: str) -> list[File]:
        return [File(self.whole(_WILDCARDS.sub(WORD, pattern)))]

    def stream(self, name: str) -> File:
        return File(self.whole(name))

    def in_full(self, path: str, source: Source) -> str:
        return self.whole(path)

    in_work_folder = in_full

    def path_of(self, text: str, wanted: Type, source: Source) -> File:
        return named_paths.as_path(text, wanted)
