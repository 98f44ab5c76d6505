"""Recording the finished calls of a run on Cromwell, and what they depend on, so that later runs can reuse them."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError
from caper_like.base.files import exists
from caper_like.base.records import FORMAT, Damaged
from caper_like.base.task_paths import is_of_a_task
from caper_like.cromwell import origins, shared_store
from caper_like.cromwell.call_cache import CallCache, FinishedCall
from caper_like.cromwell.command_digests import commands_in
from caper_like.cromwell.file_reads import FileReads
from caper_like.cromwell.origins import CallOrigin
from caper_like.cromwell.reuse_check import ReuseCheck
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Job, Verdict, read_job, record_in
from caper_like.jobs.task import Task
from caper_like.reuse.dependencies import WRITTEN, kind_of, outside_outputs
from caper_like.reuse.folder_listing import forget_listings
from caper_like.reuse.input_stamps import is_spoilt
from caper_like.reuse.store import Store
from caper_like.runs import submitted
from caper_like.runs.dependencies import RunDependencies, current_versions_for, dependencies_of
from caper_like.runs.events import Event, WorkflowState, accepts
from caper_like.runs.record import Run
from caper_like.settings.catalogue import Settings

_COPIER = ThreadPoolExecutor(1)


class ReuseRecorder:
    def __init__(
        self, run: Run, settings: Settings, workflow: WorkflowState, environments: Environments, root: str
    ) -> None:
        self._environments, self._root = environments, root
        self._overrides = submitted.overrides_of(run, settings)
        self._store = Store.of(settings)
        inputs = submitted.localized_inputs(run)
        commands = commands_in(run.submitted / "wdl")
        self._call_cache = CallCache.for_settings(settings, run.record.run, inputs, commands)
        self._current_versions = current_versions_for(settings)
        self._file_reads = FileReads(run)
        self.check = ReuseCheck(run, self._current_versions, self._file_reads, environments, self._store.is_shared)
        self.dependencies = RunDependencies.of(run) or RunDependencies(run)
        self._handed_over: set[str] = set()
        self._copying: deque[Future[FinishedCall]] = deque()
        forget_listings()
        if not workflow.root:
            self.dependencies.add(self._file_reads.of_the_wdl())
        for call in workflow.calls.values():
            if call.reused and call.folder:
                self.check.note_reused(call.folder)

    def reusable_calls(self) -> Iterator[FinishedCall]:
        return self._call_cache.reusable(self._environments.stamp) if self._call_cache else iter(())

    def own_calls(self) -> Iterator[FinishedCall]:
        return self._call_cache.own_calls(self._root) if self._call_cache else iter(())

    @property
    def is_copying(self) -> bool:
        return bool(self._copying)

    def add_event(self, event: Event) -> None:
        self.dependencies.add(self._file_reads.add_event(event))

    def note_dependencies(self, task: Task) -> None:
        if task.folder in self._handed_over or exists(record_in(task.folder)):
            return
        self._overrides.apply_to(task)
        with ignoring(LauncherError):  # the dispatcher will refuse it
            facts = self._file_reads.of_task(task.folder, self._environments.choose(task.attributes).kind)
            task.dependencies = self._current_versions.of_task(facts)
            self.dependencies.add({name: each for name, each in task.dependencies.items() if kind_of(name) == WRITTEN})
        task.changed = self.check.changed.pop(task.folder, [])
        self._handed_over.add(task.folder)

    def note_origin(self, job: Job, accepted_codes: str | None) -> None:
        """Before Cromwell learns of the job's end, and offers it to other calls."""
        folder = job.task.folder
        if job.verdict is Verdict.EXITED and accepts(accepted_codes or "0", job.last.exit_code or 0):
            dependencies = dependencies_of(job, was_watched=folder in self._handed_over)
            submitted_at = job.last.submitted or 0.0
            origin = CallOrigin(FORMAT, folder, submitted_at, dependencies, job.environment, job.image_stamp)
            origins.save(origin, folder)
            self.dependencies.add(dependencies or {})

    def remember(self, call: FinishedCall) -> None:
        is_local = call.folder.startswith("/")
        if is_local and is_spoilt(call.folder):
            return
        if is_local:
            origins.note_finished(call)
            self._note_outside_outputs(call)
        with ignoring(Damaged):  # without its image, it could be reused wrongly
            job = read_job(call.folder) if is_local else None
            if job:
                call.environment, call.image_stamp = job.environment, job.image_stamp
            if self._call_cache and not (is_local and self._store.is_shared):
                self._call_cache.add(call)
            elif self._call_cache and job:  # one that was reused is in the store already
                self._copying.append(_COPIER.submit(self._as_stored, call))

    def save(self) -> None:
        while self.check.accepted:
            self.dependencies.add(self.check.accepted.popleft())
        self.dependencies.save()
        while self._call_cache and self._copying and self._copying[0].done():
            with ignoring(PermissionError):  # this user may only read the store
                self._call_cache.add(self._copying[0].result())
            self._copying.popleft()

    def _as_stored(self, call: FinishedCall) -> FinishedCall:
        """A call whose files the store cannot take is reused from its own folder."""
        with ignoring(OSError):
            if self._store.takes_files_of(call.folder):
                return shared_store.add_to_store(call, self._root, self._store)
        return call

    def _note_outside_outputs(self, call: FinishedCall) -> None:
        outside = [file for file in origins.output_files(call) if not is_of_a_task(file)]
        origin = origins.origin_of(call.folder) if outside else None
        if origin:
            self.dependencies.add(outside_outputs(outside, origin.folder, origin.time))
