"""One run in the embedded engine. It works in time slices, and between them its host's thread has it alone.

It keeps no files of its own. A later owner evaluates the workflow again, and finds earlier attempts in the run's events.
"""

import functools
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from caper_like.base.errors import LauncherError
from caper_like.base.files import real_path
from caper_like.base.reporter import Reporter
from caper_like.base.task_paths import is_of_a_task
from caper_like.base.urls import is_remote
from caper_like.base.worker import announce
from caper_like.embedded.background import NotYet
from caper_like.embedded.backlog import Backlog
from caper_like.embedded.calls import Calls
from caper_like.embedded.evaluation import Evaluation
from caper_like.embedded.files import make_folders
from caper_like.embedded.final_outputs import copy_results, missing_output
from caper_like.embedded.graph import Graph
from caper_like.embedded.past import Past
from caper_like.embedded.run_parts import RunParts
from caper_like.embedded.steps import Scope, Step, WorkflowInstance
from caper_like.embedded.time_slices import TimeSlices
from caper_like.engine import AtRest, Ending, News
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Job
from caper_like.reuse import versions
from caper_like.reuse.dependencies import INPUT
from caper_like.reuse.folder_listing import forget_listings
from caper_like.reuse.lists import is_written
from caper_like.reuse.store import Store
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
        parts = self._parts = RunParts(run, settings, state, environments, reporter)
        self._events, self._deleted = parts.events, parts.deleted
        self._unreached = set(parts.until)
        resumption = self._resumption_from(Past(run.events)) if state.root else None
        self._calls = self._calls_for_a_pass(resumption)
        self._last_event: Event | None = None
        self._next_pass = 0.0
        self._verdicts_heard = 0
        self._verdicts_answered = -1  # its first tasks follow from no verdict
        self._graph: Graph | None = None
        self._backlog = Backlog()
        self._ending: Ending | None = None
        self.is_held = run.record.hold and state.status in ("", "On Hold")
        self.is_stopped = self._is_let_go = False
        self._slices = TimeSlices()
        self._slice_seconds = _FIRST_SLICE_SECONDS
        self._events.of_workflow(parts.root, parts.as_submitted, status="On Hold" if self.is_held else "Submitted")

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
        context = self._parts.context
        self._backlog.ready.append(lambda: make_folders(context.workflow_folder, context.output_folder))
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
        if self._ending or self.is_stopped or self._parts.log.is_due:
            self._parts.log.write()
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
            self._events.of_workflow(self._parts.root, status="Submitted")

    def abort(self) -> None:
        self.is_stopped = True
        self._parts.downloads.stop.set()
        self._parts.background.drop_what_waits()

    def close(self) -> None:
        self.let_go()
        self._parts.reuse.claims.release_all()

    # What its graph tells.

    def instance_began(self, instance: WorkflowInstance) -> None:
        self._events.instance_began(instance)

    def input_is_known(self, instance: WorkflowInstance, name: str, value: Value) -> None:
        self._events.input_is_known(instance, name, value)

    def value_is_known(self, where: Scope | WorkflowInstance, name: str, value: Value) -> None:
        if self._intermediates:
            key = where.key if isinstance(where, WorkflowInstance) else where.instance.key
            self._intermediates.value_is_known(where, name, value, name in self._parts.pruning.for_later.get(key, ()))

    def may_have_begun(self, step: Step) -> bool:
        return self._calls.may_have_begun(step)

    def task_is_ready(self, call: Step) -> None:
        self._unreached.discard(call.key)
        self._calls.add(call)

    def instance_ended(self, instance: WorkflowInstance, status: str) -> None:
        if instance is self._parts.root:
            self._backlog.ready.append(lambda: self._end(status))
        else:
            self._events.instance_ended(instance, self._shown_status(instance, status))

    def _shown_status(self, instance: WorkflowInstance, status: str) -> str:
        is_shortened = instance.key in self._parts.pruning.shortened and not instance.is_hidden
        return PARTIAL if status == "Succeeded" and is_shortened else status

    # A pass through the workflow. A further one begins when a task needs a file that has been deleted.

    def _resumption_from(self, past: Past, handed_over: set[str] | None = None) -> "Resumption":
        from caper_like.embedded.resuming import Resumption

        return Resumption(past, self._parts.reuse, self._parts.context.output_folder, handed_over)

    def _calls_for_a_pass(self, resumption: "Resumption | None") -> Calls:
        parts = self._parts
        self._intermediates: Intermediates | None = None
        if parts.reuse.writer.deletes_intermediates:
            self._intermediates = parts.site.intermediates(parts.run, parts.root, Store.of(parts.settings))
        dependencies = RunDependencies(parts.run)
        return Calls(
            parts.settings, parts.context, parts.reuse, parts.events, resumption, self._intermediates, dependencies
        )

    def _begin_a_pass(self) -> None:
        parts = self._parts
        evaluation = Evaluation(parts.context.given, parts.files)
        self._graph = Graph(parts.root, evaluation, self, parts.options.goes_on_after_failure)
        self._calls.graph = self._graph

    def _start_over(self) -> None:
        began = time.monotonic()
        past = Past(self._parts.run.events)
        earlier = self._calls
        if past.last_event != self._last_event:  # they have yet to be written
            return
        self._parts.start_over()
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
            self._parts.background.tell_of_slow_work()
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
        consulted = self._parts.files.consulted
        if consulted:
            given = {path for path in consulted if not (is_of_a_task(path) or is_written(path) or is_remote(path))}
            self._calls.dependencies.add({f"{INPUT} {real_path(path)}": versions.of_path(path) for path in given})
            consulted.clear()

    def _end(self, status: str) -> None:
        announce(lambda: "checking the workflow's outputs")
        if self._parts.options.wants_copies and self._events.news:  # the copies follow from the run's events
            raise NotYet.until_the_next_slice()
        self._note_what_the_workflow_read()
        if status == "Succeeded":
            self._deleted.need_as_outputs(self._parts.root.outputs)
        self._calls.tell_of_deleted_results()
        self._calls.dependencies.replace_the_record()
        error = (self._calls.dependencies.conflict() or missing_output(self._parts)) if status == "Succeeded" else None
        if error:
            self._ending = Ending.of(error)
            return
        self._delete_intermediates(at_last=True)
        ending = Ending(self._shown_status(self._parts.root, status))
        if self._parts.options.wants_copies:
            try:
                copy_results(self._parts, has_succeeded=status == "Succeeded")
            except (LauncherError, OSError) as error:
                ending = Ending.of(error)
        if not ending.error:
            self._events.instance_ended(self._parts.root, ending.status)
        if ending.status == PARTIAL and self._unreached:
            self._events.calls_were_skipped(sorted(self._unreached))
        self._ending = ending
