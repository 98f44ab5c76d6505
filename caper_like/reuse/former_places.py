"""Outputs that name files by where they were, before a folder was moved, copied or removed.

The paths in a list or a String are only text, and follow no move. Whoever needs such an output runs its task again.
"""

import itertools
import os
from collections.abc import Iterable, Set

from msgspec import Struct

from caper_like.base.files import exists, files_under, is_folder
from caper_like.base.task_paths import is_of_a_task, workflow_folder_of
from caper_like.reuse import lists
from caper_like.reuse.dependencies import INPUT, Dependencies, kind_of, subject_of

IN_WORDS = "the place of the files that it names"
_MOST_FILES_READ = 1000
"""Of a Directory."""


class FormerPlaces(Struct, frozen=True):
    old_folder: str = ""
    """The output folder in which the task ran, if its files have come along to another."""
    new_folder: str = ""
    gone_inputs: Set[str] = frozenset()

    def has(self, path: str) -> bool:
        return path in self.gone_inputs or self._has_come_along(path) or _is_of_a_run_that_is_gone(path)

    def _has_come_along(self, path: str) -> bool:
        """A copy must not depend on the original's tasks. It may well go on reading the user's own files there."""
        if self.old_folder == self.new_folder or not path.startswith(f"{self.old_folder}/"):
            return False
        is_here = os.path.lexists(self.new_folder + path.removeprefix(self.old_folder))
        return is_here and (is_of_a_task(path) or not exists(path))

    def are_named_in(self, texts: Iterable[str]) -> bool:
        return any(lists.files_in(os.fsencode(text), self.has) for text in texts if "/" in text and "\0" not in text)

    def listed_in(self, output: str) -> list[str]:
        """Of a File or a Directory."""
        files = itertools.islice(files_under(output), _MOST_FILES_READ) if is_folder(output) else [output]
        return [path for file in files for path in lists.paths_handed_on_by(file, self.has)]


def gone_inputs_among(dependencies: Dependencies | None) -> frozenset[str]:
    """Where inputs are compared by their content, a task is reused after they were moved."""
    inputs = (subject_of(name) for name in dependencies or () if kind_of(name) == INPUT)
    return frozenset(path for path in inputs if not exists(path))


def _is_of_a_run_that_is_gone(path: str) -> bool:
    folder = workflow_folder_of(path)
    is_one_path = folder is not None and " /" not in folder
    return is_one_path and not is_folder(folder or "")
