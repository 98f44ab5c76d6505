"""Running one workflow in Cromwell's single-run mode, from a checked plan to its ending."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from caper_like.base.disk import Disk
from caper_like.base.errors import LauncherError, Problem
from caper_like.base.lease import heartbeat
from caper_like.base.reporter import Reporter, Row
from caper_like.base.signals import heeding, on_stop_signal
from caper_like.cromwell.installation import Installation
from caper_like.cromwell.log import Listening, Stall
from caper_like.cromwell.session import Session, log_to
from caper_like.jobs.plain_path import plain_path
from caper_like.lifecycle.conductor import Conductor
from caper_like.lifecycle.ending import conclude
from caper_like.planning.prepare import Plan
from caper_like.runs import submitted
from caper_like.runs.events import FINAL
from caper_like.runs.progress import rows_of
from caper_like.runs.record import ABORT, Run
from caper_like.settings.catalogue import CLOUDS

_BUSY_TICK, _IDLE_TICK = 0.025, 0.2
_BUSY_SECONDS = 5.0
_SLOW_START_SECONDS = 90.0
LAST_WORDS_SECONDS = 0.15
"""One more flush of the metadata, for the keys that come just after the final status."""
_CACHE_SECONDS = 5.0
"""How long after an abort the engine may go on, to put tasks that have just finished in the call cache."""
_SHUTDOWN_SECONDS = 2.0


class Outcome(NamedTuple):
    run: Run
    rows: list[Row]


def execute(plan: Plan, reporter: Reporter) -> Outcome:
    """Whatever happens, no job is left running and the run's record says how it ended."""
    _ = plan.engine.prepared  # an engine that cannot be installed should leave no run behind
    run = plan.create_run()
    reporter.note(f"Run {run.record.run}: {run.record.name} on {run.record.backend}.")
    execution, stop = Execution(run, plan.engine, reporter), threading.Event()
    ending: str | BaseException
    with heartbeat(run.heartbeat), heeding(run.abort_request):
        try:
            plan.stage(run)
            with on_stop_signal(stop.set):
                ending = execution.follow(stop.is_set)
        except (Exception, KeyboardInterrupt) as error:
            ending = error
        with on_stop_signal(lambda: reporter.note("Still stopping. This takes a few seconds.")):
            rows = execution.wind_down(aborting=ending == "Aborted")
            conclude(run, ending)
    if not isinstance(ending, str | LauncherError | OSError | KeyboardInterrupt):
        raise ending
    return Outcome(run, rows)


class Execution:
    """A staged run's time in a Cromwell of its own."""

    def __init__(self, run: Run, engine: Installation, reporter: Reporter) -> None:
        self._run, self._settings, self._reporter = run, engine.settings, reporter
        root = plain_path(Path(run.record.out_dir))
        self._folder = root / run.staged.relative_to(run.record.out_dir)
        if self._settings.cromwell_stdout:
            log_to(self._settings.cromwell_stdout, self._folder)
        self._session = Session(engine, root, self._folder)
        self._conductor: Conductor | None = None

    def follow(self, should_stop: Callable[[], bool]) -> str:
        """Start the engine, and return the status that the run ends in."""
        run, workflow = self._run, submitted.workflow_of(self._run)
        assert workflow
        conductor = self._conductor = Conductor(run, self._settings, self._reporter)
        self._session.run(self._folder / "wdl" / workflow.main, conductor.reusable_calls())
        run.record.status = "Submitted"
        run.save()
        disk = Disk(run.folder)
        last_news, slow_after = time.monotonic(), time.monotonic() + _SLOW_START_SECONDS
        while not should_stop() and ABORT not in conductor.heed():
            disk.check()
            death = self._session.death()  # asked first, so that all it said before dying is read below
            if self._listen(conductor):
                last_news = time.monotonic()
            if conductor.workflow.status in FINAL:
                time.sleep(LAST_WORDS_SECONDS)
                self._listen(conductor)
                return conductor.workflow.status
            if (failure := conductor.dispatcher.failure or death) and not should_stop():
                raise failure
            if not conductor.workflow.root and time.monotonic() > slow_after:
                slow_after = float("inf")
                advice = f"A busy machine, a slow disk or a locked database can do that. Its log is {run.staged}/cromwell.log."
                self._reporter.warn(Problem("Cromwell is slow to start the workflow.", advice))
            rest(last_news)
        return "Aborted"

    def _listen(self, conductor: Conductor) -> bool:
        heard = False
        try:
            for news in self._session.news():
                heard = True
                if isinstance(news, Stall):
                    raise LauncherError(news.problem.message, news.problem.advice)
                if not isinstance(news, Listening):
                    conductor.hear(news)
        finally:
            conductor.flush()
        return heard

    def wind_down(self, aborting: bool) -> list[Row]:
        if not (conductor := self._conductor):
            return []
        try:
            if aborting:
                deadline = time.monotonic() + _CACHE_SECONDS
                self._reporter.note("Aborting: stopping this run's tasks.")
                self._run.record.status = "Aborting"
                self._run.save()
                conductor.cancel_jobs()
                while conductor.has_unrecorded_work() and time.monotonic() < deadline and not self._session.death():
                    time.sleep(_IDLE_TICK)
                    self._listen(conductor)
        finally:
            conductor.cancel_jobs()
            self._session.stop(_SHUTDOWN_SECONDS)
            if self._settings.backend in CLOUDS:
                with suppress(LauncherError, OSError):
                    self._listen(conductor)  # for the ids of the last jobs that it submitted
                conductor.cancel_cloud_jobs()
        conductor.show_progress()
        return rows_of(conductor.workflow, conductor.dispatcher.jobs)


def rest(last_news: float) -> None:
    """Short tasks need a quick eye, and a run that waits for days should cost nothing."""
    time.sleep(_BUSY_TICK if time.monotonic() - last_news < _BUSY_SECONDS else _IDLE_TICK)
