"""All that a run's results depend on. It tells whether they still hold, and whether they belong together."""

import functools
from collections.abc import Iterator, Mapping

import msgspec

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError
from caper_like.base.files import ABSENT, LineFollower, exists
from caper_like.base.writing import append, write_bytes
from caper_like.jobs.job_variables import tool_environment
from caper_like.jobs.record import Job
from caper_like.reuse.current_versions import CurrentVersions
from caper_like.reuse.dependencies import (
    FILE,
    INPUT,
    OUTPUT,
    WRITTEN,
    Dependencies,
    as_the_task_found,
    kind_of,
    subject_of,
)
from caper_like.reuse.input_stamps import spoil
from caper_like.reuse.versions import ABSENCE, Version
from caper_like.runs.record import Run
from caper_like.settings.catalogue import Settings

_JUST_ENDED = float("inf")


def current_versions_for(settings: Settings) -> CurrentVersions:
    return CurrentVersions(settings, functools.partial(tool_environment, settings))


def dependencies_of(job: Job, was_watched: bool) -> Dependencies | None:
    """Of a job that has ended. Unless that was just now, what has changed since is not its own doing."""
    if job.task.dependencies is None or job.task.remote:  # that one reads the versions that were uploaded
        return job.task.dependencies
    ended = _JUST_ENDED if was_watched else job.last.ended or _JUST_ENDED
    return as_the_task_found(job.task.dependencies, job.last.started or job.last.submitted or 0, ended)


class RunDependencies:
    """A line for each version of each, in a file that only the run's engine writes."""

    def __init__(self, run: Run) -> None:
        self._run, self._file = run, f"{run.folder}/dependencies.jsonl"
        self._versions: dict[str, list[Version]] = {}
        self._unwritten = bytearray()

    @classmethod
    def of(cls, run: Run) -> "RunDependencies | None":
        """None for a run that has not begun, or is of format 1."""
        record = cls(run)
        if not exists(record._file):
            return None
        for line in LineFollower(record._file).lines():
            with ignoring(msgspec.DecodeError):  # a line that a crash cut short
                name, version = msgspec.json.decode(line, type=tuple[str, Version])
                record._versions.setdefault(name, []).append(version)
        return record

    def add(self, dependencies: Mapping[str, Version]) -> None:
        for name, version in dependencies.items():
            known = self._versions.setdefault(name, [])
            if not any(each.stamp == version.stamp for each in known):
                known.append(version)
                self._unwritten += msgspec.json.encode((name, version)) + b"\n"

    def save(self) -> None:
        if self._unwritten:
            append(self._file, bytes(self._unwritten))
            self._unwritten.clear()

    def replace_the_record(self) -> None:
        """For an engine that has gone through every call itself, whatever earlier owners did."""
        write_bytes(self._file, bytes(self._unwritten))

    def content_of(self, path: str) -> str:
        """What tells one version of an input from another. Empty if no task has read it."""
        found = self._versions.get(f"{INPUT} {path}")
        return found[-1].content or found[-1].outline if found else ""

    def changed(self, current_versions: CurrentVersions) -> Iterator[str]:
        """In a user's words."""
        for name, found in self._read_but_not_written():
            for version in found:
                yield from current_versions.changed({name: version}, with_inputs=True)

    def conflict(self) -> LauncherError | None:
        """Why the run is no success, though each of its tasks is."""
        return self._shared_output() or self._changed_file()

    def _shared_output(self) -> LauncherError | None:
        for name, found in self._versions.items():
            if kind_of(name) == OUTPUT and len(found) > 1:
                path = subject_of(name)
                for writer in found:
                    with ignoring(*ABSENT, PermissionError):
                        spoil(writer.stamp, path)
                return LauncherError(
                    f"{len(found)} tasks wrote their output to the same file, {path}, and so overwrote each other.",
                    "In the WDL, have each task write its output in its working folder, by a name without a path.",
                )
        return None

    def _changed_file(self) -> LauncherError | None:
        first_seen: dict[str, Version] = {}
        for name, found in self._read_but_not_written():
            path = subject_of(name)
            if kind_of(name) not in (INPUT, FILE):
                continue
            for version in found:
                if version != ABSENCE and not version.is_same_as(first_seen.setdefault(path, version)):
                    return LauncherError(
                        f"{path} was changed during the run, so some tasks read the old version and others the new.",
                        f"Run those again that read the old one: launcher rerun {self._run.handle}",
                    )
        return None

    def _read_but_not_written(self) -> Iterator[tuple[str, list[Version]]]:
        """What one of the run's own tasks changes is meant to change."""
        written = {subject_of(name) for name in self._versions if kind_of(name) == WRITTEN}
        folders = {path[:end] for path in written for end, letter in enumerate(path) if letter == "/"}
        own = written | folders
        return ((name, found) for name, found in self._versions.items() if subject_of(name) not in own)
