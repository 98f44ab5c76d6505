"""From a job that has succeeded to its result in the store."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import msgspec

from caper_like.base.disk import is_full
from caper_like.base.errors import Problem
from caper_like.base.files import exists
from caper_like.base.records import FORMAT
from caper_like.base.reporter import Reporter
from caper_like.base.task_paths import WORKFLOW_ID, is_of_a_task
from caper_like.embedded.attempt import Attempt, files_of
from caper_like.embedded.background import Background
from caper_like.embedded.results import Result, StoredResults
from caper_like.jobs.record import Job
from caper_like.reuse import lists, needed_files
from caper_like.reuse.current_versions import CurrentVersions
from caper_like.reuse.deleted_outputs import Trace, trace_of
from caper_like.reuse.dependencies import Dependencies, outside_outputs
from caper_like.reuse.identity import Identities
from caper_like.reuse.named_files import TaskFacts
from caper_like.reuse.output_stamps import Stamp, stamps_of
from caper_like.reuse.store import NOT_ALLOWED
from caper_like.runs.dependencies import dependencies_of
from caper_like.wdl.evaluation.values import File, Value, as_json, map_files

_READING = "Reading a task's outputs, to recognise them after they are deleted."
_COPYING = "Copying a task's outputs to the shared store, which is on another disk."


class ResultWriter:
    def __init__(
        self,
        run: str,
        results: StoredResults,
        current_versions: CurrentVersions,
        identities: Identities,
        background: Background,
        reporter: Reporter,
    ) -> None:
        self._run, self._results, self._current_versions = run, results, current_versions
        self._identities, self._background, self._reporter = identities, background, reporter
        self._has_warned = False
        self.deletes_intermediates = False

    def result_of(self, attempt: Attempt, job: Job, outputs: Mapping[str, Value], was_watched: bool) -> Result:
        """Raises NotYet."""
        workflow_ids = WORKFLOW_ID.findall(attempt.folder)
        workflow_id = workflow_ids[-1] if workflow_ids else ""
        result = Result(
            FORMAT,
            self._run,
            self._results.output_folder,
            f"{workflow_id}:{attempt.call.name}:{attempt.call.scope.shard}",
            attempt.folder,
            as_json(dict(outputs)),
            return_code=job.last.exit_code or 0,
            environment=job.environment,
            image_stamp=job.image_stamp,
            time=job.last.submitted or job.last.started or 0.0,
            strategy=self._identities.strategy,
            is_perishable=self.deletes_intermediates,
        )
        self._describe_files(result, attempt, job, outputs, was_watched)
        return result

    def _describe_files(
        self, result: Result, attempt: Attempt, job: Job, outputs: Mapping[str, Value], was_watched: bool
    ) -> None:
        """Gives the result its stamps, traces and dependencies."""
        files = files_of(outputs)
        own = [file for file in files if file.startswith(f"{attempt.folder}/execution/")]
        indexes = [index for found in needed_files.indexes_beside(own).values() for index in found]
        result.stamps = stamps_of([*files, *indexes])
        result.dependencies = self._dependencies_of(attempt, job, files, was_watched)
        if not files:
            return
        goes_by_path = self._identities.strategy.startswith("path")
        has_a_folder = any(each.is_of_a_folder for each in result.stamps.values())
        if goes_by_path and not has_a_folder:
            result.traces = self._traces_of(result.stamps)
        elif goes_by_path or self.deletes_intermediates:  # else it is not worth reading
            work = functools.partial(self._traces_of, result.stamps)
            result.traces = self._background.result(("traces", attempt.folder), work, _READING)
        listed = {path for file in own for path in lists.paths_in_a_list(file) if is_of_a_task(path)}
        if listed and result.traces:
            work = functools.partial(self._traces_of, stamps_of(listed))
            result.listed = self._background.result(("listed", attempt.folder), work, _READING)

    def inherit_identities(self, result: Result, earlier: list[Result]) -> None:
        """From results whose files were deleted. What was made from those holds for new files with the same content."""
        for path, trace in result.traces.items():
            name = path.removeprefix(result.folder)
            for each in earlier:
                old_path = each.folder + name
                old = self._results.trace_of(each, old_path) if old_path in each.stamps else None
                if old and old.content and (old.size, old.content) == (trace.size, trace.content):
                    result.traces[path] = Trace(old.identity, trace.size, trace.content, is_inherited=True)
                    break

    def keep(self, key: str, result: Result, outputs: Mapping[str, Value], attempt: Attempt) -> None:
        """Raises NotYet."""

        def holds(rival: Result) -> bool:
            if self._results.has_an_outdated_string(rival, attempt.task) or self._results.has_an_outdated_list(rival):
                return False
            is_comparable = rival.dependencies is not None and rival.image_stamp == result.image_stamp
            return is_comparable and not self._current_versions.changed(rival.dependencies or {})

        with self.if_allowed(attempt):
            self._results.add(key, self._as_stored(result, outputs), holds)

    def forget(self, attempt: Attempt) -> None:
        for item in ("traces", "listed", "copies"):
            self._background.forget((item, attempt.folder))

    @contextmanager
    def if_allowed(self, attempt: Attempt) -> Iterator[None]:
        """A task that succeeded does not fail because it may not be kept for reuse."""
        try:
            yield
        except OSError as error:
            if error.errno not in NOT_ALLOWED and not (is_full(error) and self._results.store.is_shared):
                raise
            if not self._has_warned:
                message = f"{attempt.call.title} cannot be kept for reuse: {error.filename}: {error.strerror}."
                advice = "The run goes on. Check that folder's permissions and room before the next one."
                self._reporter.warn(Problem(message, advice))
            self._has_warned = True

    def _dependencies_of(self, attempt: Attempt, job: Job, files: list[File], was_watched: bool) -> Dependencies | None:
        dependencies = dependencies_of(job, was_watched)
        if dependencies is None:
            return None
        read_files = [file for file in attempt.read_files if not file.startswith(f"{attempt.folder}/")]
        if read_files:  # its outputs may have read more
            reading = TaskFacts("", attempt.folder, job.environment.kind, read_files=read_files)
            dependencies = self._current_versions.of_task(reading) | dependencies
        made = set(files) - set(attempt.files.originals.values())
        return dependencies | outside_outputs(made, attempt.folder, job.last.started or job.last.submitted or 0.0)

    def _traces_of(self, stamps: dict[str, Stamp]) -> dict[str, Trace]:
        own = {path: stamp for path, stamp in stamps.items() if is_of_a_task(path)}
        return {path: trace_of(path, self._identities.of_output(path), stamp) for path, stamp in own.items()}

    def _as_stored(self, result: Result, outputs: Mapping[str, Value]) -> Result:
        store = self._results.store
        if not store.takes_files_of(result.folder):
            return result
        logs = filter(exists, (f"{result.folder}/execution/{name}" for name in ("stdout", "stderr")))
        take = functools.partial(store.take, [*result.stamps, *logs])
        if store.copies_files_of(result.folder):
            self._background.result(("copies", result.folder), take, _COPYING)
        else:
            take()

        def in_the_store(file: File) -> File:
            return type(file)(store.place_of(file))

        return msgspec.structs.replace(
            result,
            output_folder=store.folder,
            folder=store.place_of(result.folder),
            outputs=as_json(map_files(dict(outputs), in_the_store)),
            stamps={store.place_of(path): stamp for path, stamp in result.stamps.items()},
            traces={store.place_of(path): trace for path, trace in result.traces.items()},
        )
