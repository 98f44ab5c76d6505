"""Giving a call the outputs of a finished task, as links in its own folder, and knowing each file by its new path."""

import os
from collections.abc import Container, Iterable

from caper_like.base.debug_log import expecting
from caper_like.base.digests import digest
from caper_like.base.files import exists, is_folder
from caper_like.base.paths import is_below
from caper_like.base.task_paths import is_of_a_task
from caper_like.embedded.attempt import Attempt, RunContext, files_of, typed_outputs
from caper_like.embedded.files import make_folders
from caper_like.embedded.results import Result, StoredResults
from caper_like.reuse.deleted_outputs import Known
from caper_like.reuse.output_stamps import Stamp, is_withheld
from caper_like.reuse.store import Store
from caper_like.settings.catalogue import Settings
from caper_like.wdl.evaluation.values import BadValue, File, Value, files_in, map_files


class OutputLinker:
    def __init__(self, settings: Settings, context: RunContext, results: StoredResults, is_foreseen: bool) -> None:
        """A run that `is_foreseen` holds no file."""
        self._results, self._deleted, self._workflow_folder = results, context.locator.deleted, context.workflow_folder
        self._is_foreseen = is_foreseen
        # So that a link's path leads to the original's.
        self._links_softly = settings.local_hash_strat.startswith("path") or is_foreseen

    def outputs_of(self, result: Result, attempt: Attempt) -> dict[str, Value] | None:
        here = self._results.relocation(result).of_path

        def relocated(file: File) -> File:
            return type(file)(here(file))

        try:
            return dict(map_files(typed_outputs(attempt.task, result.outputs), relocated))
        except BadValue:
            return None

    def link(self, result: Result, deleted: list[str], attempt: Attempt) -> dict[str, Value] | None:
        outputs = self.outputs_of(result, attempt)
        store = self._results.store
        if outputs is None:
            return None
        source = self.folder_of(result)
        gone = set(map(self._results.relocation(result).of_path, deleted))
        must_hold = result.is_perishable or store.is_shared
        files = [*files_of(outputs), *self._files_of(result)]
        links = _links_for(files, source, attempt.folder, with_passed_on=must_hold)
        holding_in = store if must_hold and not self._is_foreseen else None
        _make_links(links, gone, self._workflow_folder, self._links_softly, holding_in)
        present = [links.get(file, file) for file in files_of(outputs) if file not in gone]
        if present and (is_withheld(source) or not all(map(exists, present))):  # a deletion has got there first
            import shutil

            shutil.rmtree(f"{attempt.folder}/cacheCopy", ignore_errors=True)
            return None
        self.note(self._known(result, links))
        self.note_unread(result, present)

        def link_to(file: File) -> File:
            return type(file)(links.get(file, file))

        return dict(map_files(outputs, link_to))

    def folder_of(self, result: Result) -> str:
        return self._results.relocation(result).of_path(result.folder)

    def known_as_taken(
        self, result: Result, originals: dict[str, Value], outputs: dict[str, Value]
    ) -> dict[str, Known] | None:
        """Of a result that this run has had as `outputs`. None if one of those is gone without a trace."""
        paths = dict(zip(files_in(list(originals.values())), files_in(list(outputs.values())), strict=True))
        by_original = {str(original): str(path) for original, path in paths.items()}
        known = self._known(result, self._with_indexes(result, by_original))
        deleted = [path for path in paths.values() if not exists(path)]
        return known if all(path in known for path in deleted) else None

    def note(self, known: dict[str, Known]) -> None:
        for path, each in known.items():
            self._deleted.add(path, each)

    def note_unread(self, result: Result, files: Iterable[str]) -> None:
        """`files` are its outputs, by this run's paths."""
        places = self._results.former_places_of(result)
        if places:
            self._deleted.unread |= dict.fromkeys(filter(is_of_a_task, files), (places, result.folder))

    def note_own(self, result: Result) -> None:
        self.note(self._known(result, {path: path for path in result.stamps}))

    def _known(self, result: Result, paths: dict[str, str]) -> dict[str, Known]:
        """`paths` has this run's path for each output, by the one that it has now."""
        here = self._results.relocation(result).of_path
        known = {}
        for recorded, stamp in result.stamps.items():
            path = paths.get(here(recorded), here(recorded))
            trace = self._results.trace_of(result, recorded)
            is_deleted = not exists(path)
            if trace and (is_deleted or trace.is_inherited):
                known[path] = Known(trace, stamp, is_deleted, here(recorded), result.folder)
        for path, trace in result.listed.items():
            if path not in known and not exists(path):
                known[path] = Known(trace, Stamp(trace.size, 0), True, path, result.folder)
        return known

    def _with_indexes(self, result: Result, paths: dict[str, str]) -> dict[str, str]:
        """Each of those lies in the same folder as an output."""
        folders = {os.path.dirname(original): os.path.dirname(path) for original, path in paths.items()}
        beside = {}
        for file in self._files_of(result):
            folder, name = os.path.split(file)
            if folder in folders:
                beside[f"{folder}/{name}"] = f"{folders[folder]}/{name}"
        return beside | paths

    def _files_of(self, result: Result) -> list[str]:
        return list(map(self._results.relocation(result).of_path, result.stamps))


def _links_for(files: Iterable[str], source: str, call_folder: str, with_passed_on: bool) -> dict[str, str]:
    """By each file's own path. `source` is the finished task's folder, and an output outside it may be its input."""
    links = {}
    for file in files:
        if file.startswith(f"{source}/"):
            links[file] = f"{call_folder}/cacheCopy{file.removeprefix(source)}"
        elif with_passed_on and is_of_a_task(file):
            folder, name = os.path.split(file)
            links[file] = f"{call_folder}/cacheCopy/passed-on/{digest(folder)}/{name}"
    return links


def _make_links(
    links: dict[str, str], deleted: Container[str], workflow_folder: str, softly: bool, holding_in: Store | None
) -> None:
    from caper_like.embedded.globbing import link_file

    folders = {file for file in links if file not in deleted and is_folder(file)}
    for file, link in links.items():
        if folders and is_below(file, folders):  # that one is there already
            continue
        _remove_stale_link(link, file)
        if file in deleted:
            continue
        make_folders(os.path.dirname(link), workflow_folder)
        link_file(file, link, softly or file in folders)
        if holding_in:
            holding_in.hold(file, by=link)


def _remove_stale_link(link: str, file: str) -> None:
    """An earlier pass through the workflow may have taken another result of the same task."""
    if not os.path.lexists(link):
        return
    if not (exists(link) and exists(file) and os.path.samefile(link, file)):
        with expecting(IsADirectoryError):
            os.unlink(link)
