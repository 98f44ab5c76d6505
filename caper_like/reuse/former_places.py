"""Outputs that name files by where they were, before a folder was moved, copied or removed.

The paths in a list or a String are only text, and follow no move. Whoever needs such an output runs its task again.
"""

import itertools
import os
from collections.abc import Iterable, Set

from msgspec import Struct

from caper_like.base.files import files_under, is_folder, status_of
from caper_like.base.task_paths import is_of_a_task, workflow_folder_of
from caper_like.reuse import lists
from caper_like.reuse.dependencies import INPUT, Dependencies, kind_of, subject_of
from caper_like.reuse.store import name_of, project_of

IN_WORDS = "the place of the files that it names"
_MOST_FILES_READ = 1000
"""Of a Directory."""


class FormerPlaces(Struct, frozen=True):
    """Only what points to a move counts. A path may have been dead all along, and no further run would mend it."""

    task_folder: str
    """Where the task's files now are, which may be in a shared store."""
    old_project: str | None = None
    """The output folder in which it ran, if that was moved or copied."""
    gone_inputs: Set[str] = frozenset()

    def has(self, path: str) -> bool:
        """A copy may go on reading the user's own files in the original, but must not depend on its tasks."""
        if status_of(path):
            return is_of_a_task(path) and self._has_come_along(path)
        if self.gone_inputs and os.path.realpath(path) in self.gone_inputs:
            return True
        return self._has_come_along(path) or self._is_known_here(path)

    def _has_come_along(self, path: str) -> bool:
        below = path.removeprefix(f"{self.old_project}/") if self.old_project else path
        return below != path and os.path.lexists(f"{project_of(self.task_folder)}/{below}")

    def _is_known_here(self, path: str) -> bool:
        """Of a task's file that is gone. Its project may have another spelling, or have left it in a shared store."""
        name, then = name_of(path), workflow_folder_of(path)
        if not name or not then or " /" in then:  # several paths
            return False
        is_of_this_run = f"/{os.path.basename(then)}/" in self.task_folder
        is_here = status_of(f"{project_of(self.task_folder)}/{name}") is not None
        return is_here or (is_of_this_run and not is_folder(then))

    def are_named_in(self, texts: Iterable[str]) -> bool:
        return any(lists.files_in(os.fsencode(text), self.has) for text in texts if "/" in text and "\0" not in text)

    def listed_in(self, output: str) -> list[str]:
        """Of a File or a Directory."""
        files = itertools.islice(files_under(output), _MOST_FILES_READ) if is_folder(output) else [output]
        return [path for file in files for path in lists.paths_handed_on_by(file, self.has)]


def gone_inputs_among(dependencies: Dependencies | None) -> frozenset[str]:
    """Where inputs are compared by their content, a task is reused after they were moved."""
    inputs = (subject_of(name) for name in dependencies or () if kind_of(name) == INPUT)
    return frozenset(path for path in inputs if not status_of(path))
