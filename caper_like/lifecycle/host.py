"""The process that owns some runs: `launcher run`, a leader, a server and a batch are each one of these.

A run leaves its host in one of two ways. It ends, or it is left with its jobs for the next owner.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from caper_like.base.backoff import Backoff
from caper_like.base.claims import Superseded
from caper_like.base.debug_log import ignoring
from caper_like.base.disk import Disk
from caper_like.base.errors import LauncherError
from caper_like.base.records import Damaged, NewerFormat
from caper_like.base.reporter import Reporter
from caper_like.base.templates import keep_code_soon
from caper_like.engine import ABORTED, Ending, Engine, Role
from caper_like.jobs.task_limit import TaskLimit
from caper_like.lifecycle.active_runs import ActiveRuns
from caper_like.lifecycle.conductor import Conductor
from caper_like.lifecycle.host_services import CLOSING_SECONDS, HostServices, OnEnd
from caper_like.lifecycle.notifier import Notifier
from caper_like.lifecycle.priorities import ProjectTimes
from caper_like.lifecycle.run_source import RunSource
from caper_like.lifecycle.sessions import Sessions
from caper_like.lifecycle.supervisor import Supervisor
from caper_like.lifecycle.waiting_runs import WaitingRuns
from caper_like.planning.engines import engine_of
from caper_like.runs.record import Run
from caper_like.runs.relocation import FolderTracker
from caper_like.settings.catalogue import Settings

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

    from caper_like.jobs.cluster.pool import Pool

DOUBTS = (OSError, Damaged, NewerFormat)
"""Errors that leave open what state the runs are in."""

# Short tasks need frequent polling, and a run that waits for days should cost nothing.
_BUSY_TICK, _IDLE_TICK = 0.025, 0.5
_SHARED_TICK = 0.2
_BUSY_SECONDS = 5.0
_BACKGROUND_THREADS = 4


class Stop(Struct, frozen=True):
    """What becomes of the runs that a host still has."""

    ending: Ending | None = None
    """Without one, they and their jobs are left to the next owner."""
    error: BaseException | None = None
    """To be raised once the host is closed."""


def backoff_for_starting(settings: Settings, reporter: Reporter) -> Backoff:
    """At the start, a path that is refused is a mistake in the settings, and waiting would not help."""
    return Backoff(settings.file_error_wait, reporter, refusal_seconds=0)


class Host:
    def __init__(
        self,
        engine: Engine,
        folder: Path,
        role: Role,
        source: RunSource,
        on_end: OnEnd,
        check_owner: Callable[[], None],
    ) -> None:
        """`folder` is the host's own, and `check_owner` raises once it is another's. `role` is for the engines."""
        settings, reporter = engine.settings, source.reporter
        self.settings, self._source = settings, source
        keep_code_soon(settings.own_dir)
        self._backoff = self._new_backoff(reporter)
        starting = backoff_for_starting(settings, reporter)
        self.session = Sessions(
            engine.name,
            starting.insist(lambda: engine.open(folder, role)),
            lambda run: engine_of(run, settings, reporter).open(folder, role),
        )
        self._threads: ThreadPoolExecutor | None = None
        self._wake = threading.Event()
        self._tracker = starting.insist(lambda: FolderTracker(settings.local_out_dir))
        self._services = HostServices(
            self.session,
            self._wake.set,
            self._in_background,
            source.is_shared,
            self._tracker.find,
            on_end,
            self._new_backoff,
            Disk(folder),
            TaskLimit(settings.max_concurrent_tasks),
            Notifier(reporter),
            self._new_job_pool(),
            source.cohort,
            ProjectTimes(),
        )
        self._waiting = WaitingRuns(source, self._tracker.find, self._end_unattended)
        self._active = ActiveRuns(source, self._services, self._end_unattended, self._on_room)
        self._supervisor = Supervisor(
            self._services, self._active, self._waiting, check_owner, settings.file_error_wait, reporter
        )
        self._last_news = self.idle_since = time.monotonic()

    @property
    def is_idle(self) -> bool:
        has_runs = self.conductors or self._waiting.line.runs or self._waiting.is_in_doubt
        may_have_arrivals = self._supervisor.awaits_room and self._source.is_shared
        return not (has_runs or may_have_arrivals)

    @property
    def conductors(self) -> Mapping[str, Conductor]:
        """Of the runs in progress, by their ids."""
        return self._active.conductors

    @property
    def waiting(self) -> dict[str, Run]:
        """The others, in the order of their turns."""
        return self._waiting.runs

    def add(self, run: Run, settings: Settings | None = None) -> None:
        """Without settings, it has those that were kept with it."""
        self._waiting.add(run, settings)

    def line_up(self, runs: Iterable[Run]) -> None:
        """Runs that this process has handed in itself, and so owns already."""
        self._waiting.line.join(runs)

    def hold_the_line(self, is_held: bool) -> None:
        """While it is held, no run that waits in line gets its turn."""
        self._waiting.is_held = is_held

    def run(
        self,
        should_stop: Callable[[], Stop | None],
        after_error: Callable[[BaseException], Stop],
        allocation_ends: bool = False,
    ) -> Stop:
        """Take steps, asking `should_stop` after each, and then close.

        Two kinds of error are raised with nothing written or cancelled: that the host has been replaced, and one of
        the DOUBTS, if a later owner could go on. Of any other, `after_error` says what becomes of the runs.
        """
        try:
            stop = self._work(should_stop)
        except BaseException as error:
            if isinstance(error, Superseded) or (isinstance(error, DOUBTS) and self._halt()):
                self.abandon()
                raise
            stop = after_error(error)
        self.close(stop.ending, allocation_ends)
        if stop.error:
            raise stop.error
        return stop

    def _work(self, should_stop: Callable[[], Stop | None]) -> Stop:
        while True:
            self.step()  # first, because a run that was taken up may have finished tasks to collect
            stop = should_stop()
            if stop:
                return stop
            self._rest()

    def step(self) -> None:
        """Do what is due. After an error, the host is only fit to be closed or abandoned.

        Raises Superseded, OSError for a lasting error, or LauncherError if the engine or the folder is beyond help.
        """
        if self._backoff.is_due:
            with self._backoff.trying():
                self._supervisor.step()
        self._step_conductors(self._can_write)
        if not self.is_idle:
            self.idle_since = time.monotonic()

    def wake(self) -> None:
        """Have the next step come at once."""
        self._wake.set()

    def close(self, ending: Ending | None = None, allocation_ends: bool = False) -> None:
        """End every run with `ending`, or without one, leave them and their jobs to the next owner."""
        try:
            self._close_the_job_pool()
            if ending:
                for conductor in self.conductors.values():
                    conductor.stop(ending)
            self._finish_endings()  # first, because these runs have jobs, and thousands may wait
            if ending:
                self._waiting.end_all(ending)
            self._services.project_times.save()
            self.session.close()
            if self.conductors and self.session.can_reattach:
                self._record_last_events()
            with ExitStack() as leaving:  # one run's error keeps no other from being left in good order
                for conductor in self.conductors.values():
                    leaving.callback(conductor.leave, allocation_ends)
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Stop at once: write nothing more, and cancel nothing."""
        self._close_the_job_pool()
        self.session.close(at_once=True)
        self._active.let_go()
        if self._threads:
            self._threads.shutdown()
        self._tracker.close()
        self._services.notifier.finish()

    def _rest(self) -> None:
        is_busy = time.monotonic() - self._last_news < _BUSY_SECONDS
        is_starting = not self.session.is_ready and not self._supervisor.awaits_room
        idle_tick = _SHARED_TICK if self._source.is_shared else _IDLE_TICK
        self._wake.wait(_BUSY_TICK if is_busy or is_starting else idle_tick)
        self._wake.clear()

    def _halt(self) -> bool:
        """Submit no more jobs. Returns whether there is work that a later owner could take up."""
        self._active.let_go()
        if not self._source.can_be_resumed:
            return False
        has_jobs = any(each.has_begun_a_job for each in self.conductors.values())
        has_begun = any(run.record.start for run, _ in self._waiting.due.values())
        return has_jobs or has_begun or (self._source.outlives_its_host and self.session.can_reattach)

    def _can_write(self, conductor: Conductor) -> bool:
        """On a full disk, any ending but an abort is written once there is room."""
        return not self._supervisor.awaits_room or conductor.ending == ABORTED

    def _step_conductors(self, is_due: Callable[[Conductor], bool]) -> None:
        if self._active.step(is_due):
            self._last_news = time.monotonic()

    def _on_room(self) -> None:
        self._last_news = time.monotonic()
        if self.is_idle:
            self._services.project_times.save()
        self._supervisor.look_at_once()
        self.wake()

    def _finish_endings(self) -> None:
        while self._active.ending:
            ending = self._active.ending
            if self._source.is_shared:
                for conductor in ending:
                    conductor.backoff.seconds = CLOSING_SECONDS
            with ignoring(OSError, LauncherError):
                if not self._source.is_shared and ending[0].ending == ABORTED:  # it may have finished tasks to collect
                    self.session.keep_up()
                self._supervisor.listen()
            self._step_conductors(lambda conductor: conductor.ending is not None)
            self._rest()

    def _record_last_events(self) -> None:
        """What cannot be written down now stays with the engine, for the next owner."""
        with ignoring(OSError):
            while self.session.listen():
                pass
            self._step_conductors(self._can_write)
            if self._active.is_written_down:
                self.session.recorded()
        self._finish_endings()

    def _new_job_pool(self) -> "Pool | None":
        if not self._source.arrays_folder:
            return None
        from caper_like.jobs.cluster.pool import Pool

        return Pool(self._source.arrays_folder, self._count_at_work)

    def _close_the_job_pool(self) -> None:
        """Before any run is stopped, since a run waits for a submission that it has a part in."""
        if self._services.job_pool:
            self._services.job_pool.close()

    def _end_unattended(self, run: Run, ending: Ending, reporter: Reporter | None = None) -> None:
        from caper_like.lifecycle.unattended import end_unattended

        end_unattended(run, ending, reporter or self._source.reporter, self._services.notifier)
        self._services.on_end(run, [])

    def _count_at_work(self) -> int:
        return len(self.conductors) + len(self._waiting.due)

    def _new_backoff(self, reporter: Reporter) -> Backoff:
        wait = self.settings.file_error_wait
        return Backoff(math.inf if self._source.is_shared else wait, reporter, refusal_seconds=wait)

    def _in_background(self, work: Callable[[], None]) -> "Future[None]":
        from concurrent.futures import ThreadPoolExecutor

        self._threads = self._threads or ThreadPoolExecutor(_BACKGROUND_THREADS)
        future = self._threads.submit(work)
        future.add_done_callback(lambda _: self.wake())
        return future
