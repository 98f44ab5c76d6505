"""Whether one run may reuse a finished call that Cromwell has found, by the rule that the embedded engine follows."""

import glob
import re
import threading
from collections import deque
from pathlib import Path

from caper_like.base.quantities import seconds_of
from caper_like.base.task_paths import WORKFLOW_ID
from caper_like.cromwell import origins
from caper_like.cromwell.file_reads import FileReads
from caper_like.cromwell.handoff import call_in
from caper_like.cromwell.origins import CallOrigin
from caper_like.jobs.environments.chooser import Environments
from caper_like.reuse import former_places
from caper_like.reuse.current_versions import CurrentVersions
from caper_like.reuse.dependencies import Dependencies, have_changed
from caper_like.runs.images import Images
from caper_like.runs.record import Run

_PAST_THE_CALL = re.compile(r"(/attempt-\d+)?(/cacheCopy)?$")


class ReuseCheck:
    """The advisor's threads share it."""

    def __init__(
        self,
        run: Run,
        current_versions: CurrentVersions,
        file_reads: FileReads,
        environments: Environments,
        is_shared: bool,
    ) -> None:
        """`is_shared` is of the store."""
        self._is_shared = is_shared
        self._run, self._current_versions, self._file_reads = run, current_versions, file_reads
        self._images = Images(environments)
        self._taken: dict[str, str] = {}
        """For each result that a call of this run has, that call's folder."""
        self._lock = threading.Lock()
        self.changed: dict[str, list[str]] = {}
        """By a call's folder, what kept a finished one from being reused."""
        self.accepted: deque[Dependencies] = deque()

    def is_for(self, links: str) -> bool:
        return f"/{self._run.record.id}/" in links

    def reason_not_to_reuse(self, source: str, links: str) -> str | None:
        """About the call in the folder `source`, whose outputs and logs have just been linked into `links`."""
        call_folder = _call_folder_of(links)
        origin = origins.origin_of(source)
        if not origin:
            return "That task's files are gone."
        objection = (
            self._replicate_objection(origin, source, call_folder)
            or self._result_objection(origin, source, call_folder)
            or origins.why_unusable(source, links)
        )
        if objection:
            return objection
        with self._lock:
            if self._taken.setdefault(_portable_path(origin.folder), call_folder) != call_folder:
                return "Another call of this run has that result."
        if origin.dependencies is None:  # from now on it is like any other
            origin.dependencies = self._dependencies_now(origin)
            origins.save(origin, origin.folder)
        origins.save(origin, links)
        origins.link_indexes(source, links)
        self.accepted.append(origin.dependencies)
        self.changed.pop(call_folder, None)
        return None

    def note_reused(self, links: str) -> None:
        """For a call that was reused under an earlier owner of the run."""
        origin = origins.origin_of(links)
        if origin:
            self._taken[_portable_path(origin.folder)] = _call_folder_of(links)

    def _replicate_objection(self, origin: CallOrigin, source: str, call_folder: str) -> str | None:
        """Identical calls of one run each have a result of their own, and that of the same call if there is one."""
        if _workflow_id_in(call_folder) in (_workflow_id_in(origin.folder), _workflow_id_in(source)):
            return "It is a replicate, which runs by itself."
        if self._taken.get(_portable_path(origin.folder), call_folder) != call_folder:
            return "Another call of this run has that result."
        if origin.hashes and _call_pattern(source) != _call_pattern(call_folder):
            for folder in _attempts_at(_call_pattern(call_folder), beside=source):
                own = origins.origin_of(folder)
                if not own or own.hashes != origin.hashes:
                    continue
                # A forced call replaces its own result, and not those of the others.
                if self._could_be_reused(own, folder, call_folder) or self._is_forced_since(own, call_folder):
                    return "That run has a result of this very call."
        return None

    def _could_be_reused(self, origin: CallOrigin, source: str, call_folder: str) -> bool:
        is_free = _portable_path(origin.folder) not in self._taken
        return is_free and not self._result_objection(origin, source, call_folder) and not origins.why_unusable(source)

    def _result_objection(self, origin: CallOrigin, source: str, call_folder: str) -> str | None:
        if self._is_forced_since(origin, call_folder):
            origins.note_successor(origin, call_folder)
            return "This call is forced to run again."
        if origins.is_replaced(origin):
            return "That result has been replaced."
        if origin.dependencies is None:
            changed = self._current_versions.newer_than(self._dependencies_now(origin), origin.time)
        else:
            changed = self._current_versions.changed(origin.dependencies)
        if not changed and not self._images.is_unchanged(origin.environment, origin.image_stamp):
            changed = ["its image"]
        if not changed and origins.has_an_outdated_list(source, origin, self._is_shared):
            changed = [former_places.IN_WORDS]
        if changed:
            self.changed.setdefault(call_folder, changed)
        return f"Since then, {have_changed(changed)}." if changed else None

    def _is_forced_since(self, origin: CallOrigin, call_folder: str) -> bool:
        forced_at = seconds_of(self._run.record.forced.get(self._call_name(call_folder)))
        return origin.time < (forced_at or 0)

    def _call_name(self, call_folder: str) -> str:
        return call_in(self._run.record.name, _portable_path(call_folder)).name

    def _dependencies_now(self, origin: CallOrigin) -> Dependencies:
        return self._current_versions.of_task(self._file_reads.of_task(origin.folder, origin.environment.kind))


def _call_folder_of(folder: str) -> str:
    return _PAST_THE_CALL.sub("", folder, count=1)


def _workflow_id_in(folder: str) -> str:
    workflow_id = WORKFLOW_ID.search(folder)
    return workflow_id[0] if workflow_id else folder


def _portable_path(folder: str) -> str:
    """The same wherever its output folder has been moved."""
    return folder[folder.index(_workflow_id_in(folder)) :]


def _call_pattern(folder: str) -> str:
    """The calls and shards that lead to it, as a pattern."""
    return WORKFLOW_ID.sub("*", _call_folder_of(folder).partition(_workflow_id_in(folder))[2])


def _attempts_at(place: str, beside: str) -> list[str]:
    """In the same run as another call."""
    root = glob.escape(beside.partition(_workflow_id_in(beside))[0] + _workflow_id_in(beside))
    records = (glob.glob(f"{root}{place}{below}/.launcher/origin.json") for below in ("", "/cacheCopy", "/attempt-*"))
    return [str(Path(file).parents[1]) for found in records for file in found]
