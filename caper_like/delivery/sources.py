"""The files that an output consists of, and whether a gathered folder may share each by a hard link."""

import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from caper_like.base.files import is_file, is_folder, names_in
from caper_like.base.paths import is_within
from caper_like.base.quantities import seconds_of
from caper_like.base.task_paths import CALL_FOLDER
from caper_like.diagnose.subject import Subject
from caper_like.manage.outputs import leaves
from caper_like.runs import submitted
from caper_like.runs.document import decoded
from caper_like.runs.projects import Projects
from caper_like.runs.record import Run
from caper_like.settings.catalogue import HIDDEN_FOLDER

_IN_A_WORKFLOW = re.compile(r"(.*)/[^/]+/([0-9a-f-]{36})")
_AN_INPUTS_COPY = re.compile(rf".*{CALL_FOLDER}[^/]+(?:/(?:shard|attempt)-\d+)*/inputs/-?\d+/([^/]+)(.*)", re.DOTALL)
COPIED_BYTES = 16 * 2**20
"""Of each output. People edit tables and reports, and an edit through a hard link would reach the run's own file."""


class SourceFile(NamedTuple):
    path: str
    may_link: bool


class OutputSource(NamedTuple):
    """Its keys and folders are paths below the output, which itself is the empty one."""

    files: dict[str, SourceFile]
    folders: list[str]
    left_out: list[str]
    """Links that lead out of what tasks have made."""

    @property
    def size(self) -> int:
        return sum(os.path.getsize(file.path) for file in self.files.values())


class SourceFinder:
    """Of one run."""

    def __init__(self, run: Run, projects: Projects) -> None:
        self._run, self._projects = run, projects
        self._workflow_of = functools.cache(workflow_of)
        self._began = functools.cache(self._start_of)

    def of(self, path: str, is_downloaded: bool) -> OutputSource | None:
        """None for what is neither file nor folder, such as a named pipe, which would never come to an end."""
        source = self._found_at(self._real(path), is_downloaded)
        if source:
            _copy_the_smallest(source.files)
        return source

    def _found_at(self, real: str, is_downloaded: bool) -> OutputSource | None:
        if is_file(real):
            return OutputSource({"": SourceFile(real, is_downloaded or self._may_link(real))}, [], [])
        if not is_folder(real):
            return None
        source = OutputSource({}, [], [])
        self._add_folder(source, "", [real])
        if is_downloaded:
            source.files.update({below: file._replace(may_link=True) for below, file in source.files.items()})
        return source

    def _add_folder(self, source: OutputSource, below: str, ancestors: list[str]) -> None:
        """`ancestors` are the real folders from the output down to this one."""
        source.folders.append(below)
        for name in sorted(names_in(ancestors[-1])):
            inner = f"{below}/{name}"
            real = self._real(f"{ancestors[-1]}/{name}")
            leads_back = any(is_within(folder, real) for folder in ancestors)
            if leads_back or not (is_file(real) or is_folder(real)):
                continue
            if not is_within(real, ancestors[0]) and not self._is_made_by_a_task(real):
                source.left_out.append(inner)
            elif is_folder(real):
                self._add_folder(source, inner, [*ancestors, real])
            else:
                source.files[inner] = SourceFile(real, self._may_link(real))

    def _real(self, path: str) -> str:
        """The links of a run that was moved still name its old place."""
        chain = list(self._run.moved.link_chain(path)) if self._run.moved else [path]
        return os.path.realpath(chain[-1])

    def _is_made_by_a_task(self, real: str) -> bool:
        """Whether a task made it. Cromwell copies a Directory into the task's inputs/, where it is as its original."""
        copy = _AN_INPUTS_COPY.fullmatch(real)
        if not copy:
            return self._is_in_a_run(real)
        originals = [self._real(path + copy[2]) for path in self._tasks_inputs.get(copy[1], ())]
        if not originals:
            return False
        return all(self._is_in_a_run(path) and not _AN_INPUTS_COPY.fullmatch(path) for path in originals)

    def _is_in_a_run(self, real: str) -> bool:
        """And was not given to this run as an input."""
        if not self._workflow_of(os.path.dirname(real)):
            return False
        return not any(folder in self._given for folder in _upwards(real))

    def _may_link(self, real: str) -> bool:
        """A file with a second name that is older than its run may be a user's, which a task has linked to."""
        workflow = self._workflow_of(os.path.dirname(real))
        if not workflow or not self._is_made_by_a_task(real):
            return False
        status = os.stat(real)
        return status.st_nlink == 1 or status.st_mtime > self._began(*workflow)

    @functools.cached_property
    def _given(self) -> set[str]:
        """The inputs that earlier runs made. All others lie outside runs' folders."""
        paths = (os.path.realpath(leaf.value) for leaf in leaves(submitted.inputs_of(self._run)) if leaf.is_path)
        return {path for path in paths if self._workflow_of(os.path.dirname(path))}

    @functools.cached_property
    def _tasks_inputs(self) -> dict[str, set[str]]:
        """Their paths, by their names."""
        found: dict[str, set[str]] = {}
        for task in Subject.of_run(self._run, submitted.settings_of(self._run)).tasks:
            for leaf in leaves(decoded(task.last.inputs)):
                if leaf.is_path:
                    found.setdefault(Path(leaf.value).name, set()).add(leaf.value)
        return found

    def _start_of(self, out_dir: str, workflow_id: str) -> float:
        """The end of the millisecond in which its run was made."""
        runs = [self._run] if self._run.record.id == workflow_id else self._projects.runs_under(out_dir)
        submission = next((run.record.submission for run in runs if run.record.id == workflow_id), None)
        return (seconds_of(submission) or math.inf) + 0.001


def _copy_the_smallest(files: dict[str, SourceFile]) -> None:
    sizes = {below: os.path.getsize(file.path) for below, file in files.items()}
    total = 0
    for below in sorted(sizes, key=sizes.__getitem__):
        total += sizes[below]
        if total <= COPIED_BYTES:
            files[below] = files[below]._replace(may_link=False)


def workflow_of(folder: str) -> tuple[str, str] | None:
    """The output folder and the workflow's id, for a folder that is in one of our runs."""
    for above in _upwards(folder):
        found = _IN_A_WORKFLOW.fullmatch(above)
        if found and is_folder(f"{found[1]}/{HIDDEN_FOLDER}/runs"):
            return found[1], found[2]
    return None


def _upwards(path: str) -> Iterator[str]:
    yield path
    yield from map(str, Path(path).parents)
