"""Deleting a run's files as it goes, once no output and no later step needs them."""

import functools
import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from caper_like.base.files import is_folder, is_link, walk
from caper_like.base.lazy import lazy_pattern
from caper_like.base.task_paths import CALL_FOLDER
from caper_like.embedded.files import Locator
from caper_like.embedded.graph import Graph
from caper_like.embedded.steps import Scope, Step, WorkflowInstance
from caper_like.embedded.uses import Uses, Wanted, is_wanted
from caper_like.jobs.protection.plan import COPIES
from caper_like.reuse import needed_files
from caper_like.reuse.lists import is_written
from caper_like.reuse.store import Store
from caper_like.runs.intermediate_files import IntermediateFiles, OtherSamples
from caper_like.runs.metadata import texts_in
from caper_like.runs.record import Run
from caper_like.settings.catalogue import HIDDEN_FOLDER
from caper_like.wdl.evaluation.values import File, Value, as_json, files_in

_LOG = lazy_pattern(r"(stdout|stderr|script|rc|.*\.log)$")
_REST_FOR_EACH_LOOK = 20
"""The pause after a look for unwanted files, as a multiple of the time that the look took."""


class _Holder(NamedTuple):
    """A value of the workflow that has files of this run in it."""

    where: Scope | WorkflowInstance
    name: str
    files: frozenset[str]


class Intermediates(ABC):
    """Which files are still wanted. A subclass knows which files a task has, and deletes them."""

    def __init__(self, run: Run, root: WorkflowInstance, locator: Locator, store: Store) -> None:
        self._run, self._root, self._locator, self._deleted = run, root, locator, locator.deleted
        self._intermediate_files = IntermediateFiles(run, store)
        self._others = OtherSamples(run)
        self._uses = Uses()
        self._holders = list[_Holder]()
        self._files: set[str] = set()
        """Those that may be deleted, and are still there."""
        self._needs: dict[str, set[str]] = {}
        self._depths: dict[str, int] = {}
        """For each file, the longest chain of tasks that led to it."""
        self._is_due, self._next_look = False, 0.0

    def task_ended(self, call: Step, folder: str, outputs: dict[str, Value], depth: int, is_kept: bool) -> None:
        """Before its outputs are given to the graph. Of a task that was reused, the run has only links."""
        declared = [file for file in files_in(list(outputs.values())) if file not in self._deleted.files]
        own = self._files_of(folder, declared)
        for file, needs in self._needs_of_each(declared).items():
            indirect = (each for need in needs for each in self._needs.get(need, ()))
            self._needs[self._canonical(file)] = needs.union(indirect)
            self._depths.setdefault(file, depth + 1)
        # What a String names cannot be made again on demand, since nothing is known of it.
        texts = (text for text in texts_in(as_json(outputs)) if text not in declared)
        is_named = any(self._names_a_file_of(text, folder) for text in texts)
        if is_kept or is_named:
            self._holders.append(_Holder(self._root, "", frozenset(self._with_needs(own))))
        elif self._others.share(self._uses.inputs_behind(call)):
            self._intermediate_files.after_the_cohort(own)
        else:
            self._files |= own
        self._is_due = True

    def depth_after(self, inputs: Iterable[str]) -> int:
        return max((self._depths.get(path, 0) for path in inputs), default=0)

    def value_is_known(self, where: Scope | WorkflowInstance, name: str, value: Value, is_kept: bool) -> None:
        paths = (path for text in texts_in(as_json(value)) for path in self._paths_in(text))
        files = frozenset(self._with_needs(set(paths)))
        if files and is_kept:
            self._holders.append(_Holder(self._root, "", files))
        elif files:
            self._holders.append(_Holder(where, name, files))
        self._is_due = True

    def delete_what_is_done_with(self, graph: Graph, at_last: bool = False) -> None:
        """Each look costs as much as the run has unfinished steps, so a large run rests between them."""
        began = time.monotonic()
        if not at_last and not (self._is_due and began > self._next_look):
            return
        wanted = self._uses.still_wanted_by(graph.unfinished)
        self._holders = [holder for holder in self._holders if self._is_wanted(holder, wanted)]
        read = self._with_needs(set(map(self._canonical, self._deleted.read_files)))
        done_with = self._files.difference(read, *(holder.files for holder in self._holders))
        self._next_look = time.monotonic() + _REST_FOR_EACH_LOOK * (time.monotonic() - began)
        self._free(done_with, at_last)
        self._is_due = False

    def _is_wanted(self, holder: _Holder, wanted: Wanted) -> bool:
        where = holder.where
        if holder.name or isinstance(where, Scope):
            return is_wanted(where, holder.name, wanted)
        return not where.parent or where.id in where.parent.children  # an output, until its workflow has ended

    def _with_needs(self, paths: set[str]) -> set[str]:
        """Also the folders around each, since a Directory is deleted as a whole."""
        paths = {each for path in paths for each in self._with_parents(path)}
        needs = {need for path in paths for need in self._needs.get(path, ())}
        return paths.union(each for need in needs for each in self._with_parents(need))

    def _with_parents(self, path: str) -> Iterator[str]:
        while path.startswith(self._top):
            yield path
            path = os.path.dirname(path)

    def _forget(self, path: str) -> None:
        self._files.discard(path)
        self._needs.pop(path, None)

    @property
    @abstractmethod
    def _top(self) -> str:
        """How the name of every file that may be deleted begins."""

    @abstractmethod
    def _canonical(self, path: str) -> str:
        """The same for all the paths that lead to one file."""

    @abstractmethod
    def _files_of(self, folder: str, declared: list[File]) -> set[str]:
        """Those of the task in this folder that may be deleted."""

    @abstractmethod
    def _needs_of_each(self, declared: list[File]) -> dict[str, set[str]]:
        """The files that each cannot do without."""

    @abstractmethod
    def _names_a_file_of(self, text: str, folder: str) -> bool: ...

    @abstractmethod
    def _paths_in(self, text: str) -> Iterator[str]: ...

    @abstractmethod
    def _free(self, paths: set[str], at_last: bool) -> None:
        """And forget them."""


class DiskIntermediates(Intermediates):
    @functools.cached_property
    def _top(self) -> str:
        return f"{needed_files.located(self._root.folder)}/"

    @functools.cached_property
    def _named(self) -> re.Pattern[str]:
        return re.compile(rf"{re.escape(self._root.folder)}{CALL_FOLDER}[^\s\"',;:]+")

    def _canonical(self, path: str) -> str:
        return needed_files.located(path)

    def _files_of(self, folder: str, declared: list[File]) -> set[str]:
        located = set(map(needed_files.located, declared))
        return set(self._files_below(needed_files.located(folder), located))

    def _needs_of_each(self, declared: list[File]) -> dict[str, set[str]]:
        indexes = needed_files.indexes_beside(declared)
        return {
            file: needed_files.needed_by(file).union(map(needed_files.located, indexes.get(file, ())))
            for file in declared
        }

    def _names_a_file_of(self, text: str, folder: str) -> bool:
        return f"{folder}/" in text

    def _free(self, paths: set[str], at_last: bool) -> None:
        for path in paths:
            self._intermediate_files.free(path)
            self._forget(path)

    def _paths_in(self, text: str) -> Iterator[str]:
        if is_written(text):
            yield from needed_files.needed_by(text)
        named = [text] if text.startswith(f"{self._root.folder}/") else self._named.findall(text)
        for path in named:
            yield self._top + path.removeprefix(f"{self._root.folder}/")
            if "/inputs/" in path:  # it may lead through the link to a Directory
                yield needed_files.located(path)
        if named and named != [text]:  # a String that was made from a path may stand for any file beside it
            folders = tuple(f"{os.path.dirname(needed_files.located(path))}/" for path in named)
            yield from (file for file in self._files if file.startswith(folders))

    def _files_below(self, call_folder: str, declared: set[str]) -> Iterator[str]:
        """A declared folder counts as one. The links to its inputs take no room, and an output may lead through them."""
        if any(f"{call_folder}/{top}" in declared for top in ("execution", "cacheCopy/execution")):
            return  # that folder also has the task's logs
        for top in ("execution", "cacheCopy", "inputs", COPIES, HIDDEN_FOLDER):
            for folder, folders, names in walk(f"{call_folder}/{top}"):
                whole = [name for name in folders if f"{folder}/{name}" in declared or is_link(f"{folder}/{name}")]
                folders[:] = [name for name in folders if name not in whole]
                for path in (f"{folder}/{name}" for name in (*names, *whole)):
                    if not _stays(path, top, call_folder):
                        yield path


def is_a_log(path: str) -> bool:
    return bool(_LOG.match(os.path.basename(path)))


def _stays(path: str, top: str, call_folder: str) -> bool:
    if top == HIDDEN_FOLDER:
        return os.path.dirname(path) == f"{call_folder}/{top}" or is_link(path)
    if top == "inputs":
        return is_link(path)
    return (is_a_log(path) or is_written(path)) and not is_folder(path)
