"""One run in the embedded engine. It works in time slices, and between them its host's thread has it alone.

It keeps no files of its own. A later owner evaluates the workflow again, and finds earlier attempts in the run's events.
"""

import functools
import time
import uuid
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from caper_like.base.errors import LauncherError, Unavailable
from caper_like.base.files import real_path
from caper_like.base.records import read_json
from caper_like.base.reporter import Reporter
from caper_like.base.task_paths import is_of_a_task
from caper_like.base.urls import is_remote
from caper_like.base.worker import announce
from caper_like.embedded.attempt import RunContext, files_of
from caper_like.embedded.background import Background, NotYet
from caper_like.embedded.backlog import Backlog
from caper_like.embedded.calls import Calls
from caper_like.embedded.deleted import DeletedFiles
from caper_like.embedded.evaluation import Evaluation
from caper_like.embedded.events import EventWriter
from caper_like.embedded.file_site import file_site_for
from caper_like.embedded.files import Locator, WorkflowFiles, make_folders
from caper_like.embedded.graph import Graph
from caper_like.embedded.log import EngineLog
from caper_like.embedded.options import Options
from caper_like.embedded.past import Past
from caper_like.embedded.program import given_by, sample_of, workflow_of
from caper_like.embedded.pruning import Pruning
from caper_like.embedded.reuse import Requester
from caper_like.embedded.staged import Staged
from caper_like.embedded.steps import Scope, Step, WorkflowInstance
from caper_like.embedded.time_slices import TimeSlices
from caper_like.engine import AtRest, Ending, News
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Job
from caper_like.localize.cache import Cache
from caper_like.reuse import versions
from caper_like.reuse.dependencies import INPUT
from caper_like.reuse.folder_listing import forget_listings
from caper_like.reuse.lists import is_written
from caper_like.reuse.store import Store
from caper_like.runs import submitted
from caper_like.runs.dependencies import RunDependencies
from caper_like.runs.engine_activity import Occupation
from caper_like.runs.events import Event, WorkflowState
from caper_like.runs.record import PARTIAL, Run
from caper_like.settings.catalogue import Settings
from caper_like.wdl.evaluation.values import Value

if TYPE_CHECKING:
    from caper_like.embedded.intermediates import Intermediates
    from caper_like.embedded.resuming import Resumption

_FIRST_SLICE_SECONDS, _SLICE_SECONDS = 0.005, 0.05
"""Slices grow, so that the first tasks run while the next are prepared."""
_SLICE_SECONDS_AFTER_AN_ABORT = 5.0
_REST_FOR_EACH_PASS = 20


class EmbeddedExecution:
    def __init__(
        self, run: Run, settings: Settings, state: WorkflowState, environments: Environments, reporter: Reporter
    ) -> None:
        staged = read_json(f"{run.staged}/{submitted.EMBEDDED_WORK}", Staged)
        inputs = read_json(f"{run.staged}/inputs.json", dict[str, Any])
        if not staged or inputs is None:
            raise Unavailable(f"The files that were kept with run {run.record.run} are gone.", "Run it again.")
        self._run, self._state = run, state
        self._pruning = Pruning(workflow_of(staged.bundle), staged.until)
        self._unreached = set(staged.until)
        record, workflow = run.record, self._pruning.workflow
        id = record.id or state.id or str(uuid.uuid4())
        self._root = WorkflowInstance(workflow, id, f"{record.plain_out_dir}/{workflow.name}/{id}", workflow.name)
        self._log = EngineLog(run.engine_log)
        self._events = EventWriter(self._root, record.backend, reporter, self._log)
        self._options = Options(staged.options, record.cwd)
        self._background = Background(settings.file_error_wait, reporter)
        self._downloads = Cache(settings, reporter)
        self._downloads.user = run.unfinished_mark
        self._deleted = DeletedFiles(settings, keeps_texts=self._options.writes_cache)
        on_disk = Locator(record.cwd, self._downloads, self._background, self._deleted)
        site = file_site_for(on_disk, settings, record.run, reporter)
        self._site = site
        locator = site.locator
        self._files = WorkflowFiles(locator, f"{record.plain_out_dir}/{run.staged.relative_to(record.out_dir)}/written")
        self._given_to = given_by(inputs, staged.bundle)
        defaults = {"maxRetries": settings.max_retries, **self._options.default_attributes}
        self._settings = settings
        context = RunContext(
            output_folder=record.plain_out_dir,
            workflow_folder=self._root.folder,
            locator=locator,
            given=self._given_to,
            default_attributes=defaults,
            links_softly=settings.soft_glob_output,
            overridden=submitted.overrides_of(run, settings).attributes,
            workspace=site.workspace,
        )
        self._context = context
        requester = Requester(record.run, str(run.folder), sample_of(inputs), record.forced)
        self._reuse = site.reuse(settings, context, self._options, requester, environments, self._background, reporter)
        resumption = self._resumption_from(Past(run.events)) if state.root else None
        self._reuse.writer.deletes_intermediates = settings.delete_intermediates or self._options.deletes_intermediates
        self._calls = self._calls_for_a_pass(resumption)
        self._last_event: Event | None = None
        self._next_pass = 0.0
        self._verdicts_heard = 0
        self._verdicts_answered = -1  # its first tasks follow from no verdict
        self._graph: Graph | None = None
        self._backlog = Backlog()
        self._ending: Ending | None = None
        self.is_held = record.hold and state.status in ("", "On Hold")
        self.is_stopped = self._is_let_go = False
        self._slices = TimeSlices()
        self._slice_seconds = _FIRST_SLICE_SECONDS
        self._events.of_workflow(
            self._root, staged.as_submitted(inputs, id), status="On Hold" if self.is_held else "Submitted"
        )

    # What its session asks.

    @property
    def has_begun(self) -> bool:
        return self._graph is not None

    @property
    def has_work(self) -> bool:
        return bool(self._events.news) or (not self._slices.is_under_way and not self.is_stopped and self._has_a_step)

    @property
    def _has_a_step(self) -> bool:
        if not self._graph:
            return False
        may_go_on = not self.is_stopped and (self._graph.ready or self._calls.has_work)
        return bool(self._backlog.ready or self._calls.verdicts or may_go_on)

    @property
    def _is_at_rest(self) -> bool:
        return self.has_begun and not (self.has_work or self._backlog.parked or self.is_stopped)

    def let_go(self) -> None:
        self.abort()
        self._is_let_go = True
        self._slices.stop()

    def begin(self) -> None:
        forget_listings()
        self._backlog.ready.append(lambda: make_folders(self._root.folder, self._run.record.plain_out_dir))
        self._begin_a_pass()

    # What its conductor asks.

    def news(self) -> Iterator[News]:
        self._stop_an_unwanted_slice()
        if not self._slices.is_under_way:
            self._prepare_a_slice()
            yield from self._drain_news()
            if self._has_a_step:
                self._slices.begin(self._take_steps)
                self._stop_an_unwanted_slice()
        try:
            if not self._slices.is_over():
                return
        finally:
            yield from self._drain_news()
        if self._verdicts_heard > self._verdicts_answered and not self._has_a_step:
            self._verdicts_answered = self._verdicts_heard
            yield AtRest(self._verdicts_answered)
        is_settled = self._is_at_rest and not self._deleted.is_outdated
        self._calls.withdraw_unwanted_jobs(is_settled)
        if is_settled:
            self._calls.tell_of_deleted_results()
        if self._ending or self.is_stopped or self._log.is_due:
            self._log.write()
        if self._ending:
            yield self._ending

    def job_ended(self, job: Job, may_retry: bool) -> None:
        self._calls.verdicts.append((job, may_retry))
        self._verdicts_heard += 1

    def occupation(self) -> Occupation | None:
        return self._slices.occupation

    def release(self) -> None:
        if self.is_held:
            self.is_held = False
            self._events.of_workflow(self._root, status="Submitted")

    def abort(self) -> None:
        self.is_stopped = True
        self._downloads.stop.set()
        self._background.drop_what_waits()

    def close(self) -> None:
        self.let_go()
        self._reuse.claims.release_all()

    # What its graph tells.

    def instance_began(self, instance: WorkflowInstance) -> None:
        self._events.instance_began(instance)

    def input_is_known(self, instance: WorkflowInstance, name: str, value: Value) -> None:
        self._events.input_is_known(instance, name, value)

    def value_is_known(self, where: Scope | WorkflowInstance, name: str, value: Value) -> None:
        if self._intermediates:
            key = where.key if isinstance(where, WorkflowInstance) else where.instance.key
            self._intermediates.value_is_known(where, name, value, name in self._pruning.for_later.get(key, ()))

    def may_have_begun(self, step: Step) -> bool:
        return self._calls.may_have_begun(step)

    def task_is_ready(self, call: Step) -> None:
        self._unreached.discard(call.key)
        self._calls.add(call)

    def instance_ended(self, instance: WorkflowInstance, status: str) -> None:
        if instance is self._root:
            self._backlog.ready.append(lambda: self._end(status))
        else:
            self._events.instance_ended(instance, self._shown_status(instance, status))

    def _shown_status(self, instance: WorkflowInstance, status: str) -> str:
        is_shortened = instance.key in self._pruning.shortened and not instance.is_hidden
        return PARTIAL if status == "Succeeded" and is_shortened else status

    # A pass through the workflow. A further one begins when a task needs a file that has been deleted.

    def _resumption_from(self, past: Past, handed_over: set[str] | None = None) -> "Resumption":
        from caper_like.embedded.resuming import Resumption

        return Resumption(past, self._reuse, self._context.output_folder, handed_over)

    def _calls_for_a_pass(self, resumption: "Resumption | None") -> Calls:
        self._intermediates: Intermediates | None = None
        if self._reuse.writer.deletes_intermediates:
            store = Store.of(self._settings)
            self._intermediates = self._site.intermediates(self._run, self._root, store)
        dependencies = RunDependencies(self._run)
        return Calls(
            self._settings, self._context, self._reuse, self._events, resumption, self._intermediates, dependencies
        )

    def _begin_a_pass(self) -> None:
        goes_on = self._options.goes_on_after_failure
        self._graph = Graph(self._root, Evaluation(self._given_to, self._files), self, goes_on)
        self._calls.graph = self._graph

    def _start_over(self) -> None:
        began = time.monotonic()
        past = Past(self._run.events)
        earlier = self._calls
        if past.last_event != self._last_event:  # they have yet to be written
            return
        self._reuse.start_over()
        self._root = WorkflowInstance(self._root.workflow, self._root.id, self._root.folder, self._root.key)
        self._calls = self._calls_for_a_pass(self._resumption_from(past, earlier.handed_over))
        self._calls.take_verdicts_from(earlier)
        self._begin_a_pass()
        self._next_pass = time.monotonic() + _REST_FOR_EACH_PASS * (time.monotonic() - began)

    def _delete_intermediates(self, at_last: bool = False) -> None:
        if self._intermediates and self._graph and not self._deleted.is_outdated and not self.is_stopped:
            self._intermediates.delete_what_is_done_with(self._graph, at_last)

    # A time slice.

    def _prepare_a_slice(self) -> None:
        self._delete_intermediates()  # first, because the last time slice's events are on disk by now
        if self._deleted.is_outdated and self._is_at_rest and time.monotonic() > self._next_pass:
            self._start_over()
        self._calls.look_at_other_runs()
        if self._backlog.parked:
            self._background.tell_of_slow_work()
            self._backlog.unpark()

    def _stop_an_unwanted_slice(self) -> None:
        """After an abort, a long step must make way for the tasks that have finished."""
        most = 0 if self._is_let_go else _SLICE_SECONDS_AFTER_AN_ABORT
        if self.is_stopped and not self._slices.is_over() and self._slices.seconds > most:
            self._slices.stop()

    def _drain_news(self) -> Iterator[News]:
        news = self._events.news
        for _ in range(len(news)):  # a long slice may be adding more
            if isinstance(news[0], Event):
                self._last_event = news[0]
            yield news.popleft()

    def _take_steps(self) -> None:
        until = time.monotonic() + self._slice_seconds
        self._slice_seconds = min(2 * self._slice_seconds, _SLICE_SECONDS)
        while self._backlog.do_one_thing(self._next_work) and time.monotonic() < until:
            pass
        self._note_what_the_workflow_read()

    def _next_work(self) -> Callable[[], None] | None:
        """After an abort, only tasks that have finished are seen to, so that they can be reused."""
        calls, graph = self._calls, self._graph
        if graph and calls.verdicts:
            return functools.partial(calls.judge, *calls.verdicts.popleft())
        if not graph or self.is_stopped:
            return None
        pending = calls.queue.next()
        if pending:
            return functools.partial(calls.take, pending)
        return functools.partial(graph.take, graph.ready.popleft()) if graph.ready else None

    def _note_what_the_workflow_read(self) -> None:
        consulted = self._files.consulted
        if consulted:
            given = {path for path in consulted if not (is_of_a_task(path) or is_written(path) or is_remote(path))}
            self._calls.dependencies.add({f"{INPUT} {real_path(path)}": versions.of_path(path) for path in given})
            consulted.clear()

    def _end(self, status: str) -> None:
        announce(lambda: "checking the workflow's outputs")
        if self._options.wants_copies and self._events.news:  # the copies follow from the run's events
            raise NotYet.until_the_next_slice()
        self._note_what_the_workflow_read()
        if status == "Succeeded":
            self._deleted.need_as_outputs(self._root.outputs)
        self._calls.tell_of_deleted_results()
        self._calls.dependencies.replace_the_record()
        error = (self._calls.dependencies.conflict() or self._missing_output()) if status == "Succeeded" else None
        if error:
            self._ending = Ending.of(error)
            return
        self._delete_intermediates(at_last=True)
        ending = Ending(self._shown_status(self._root, status))
        if self._options.wants_copies:
            try:
                self._copy_results(status)
            except (LauncherError, OSError) as error:
                ending = Ending.of(error)
        if not ending.error:
            self._events.instance_ended(self._root, ending.status)
        if ending.status == PARTIAL and self._unreached:
            self._events.calls_were_skipped(sorted(self._unreached))
        self._ending = ending

    def _copy_results(self, status: str) -> None:
        """Raises NotYet until they are copied."""
        self._log.write()
        copy = functools.partial(
            self._options.copy_results,
            output_folder=self._run.record.plain_out_dir,
            outputs=files_of(self._root.outputs) if status == "Succeeded" else [],
            call_folders=list(self._state.by_folder),
            log=self._log.file,
            id=self._root.id,
            download=self._site.locator.copy_here,
        )
        self._background.result("copies", copy, "Copying the results to the folders that the options name.")

    def _missing_output(self) -> LauncherError | None:
        lost = self._site.locator.lost_among(files_of(self._root.outputs), self._root.folder)
        if not lost:
            return None
        advice = f"Make it again with: launcher rerun {self._run.handle}"
        return LauncherError(f"The output {lost} was deleted before the run had ended.", advice)
