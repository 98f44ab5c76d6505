"""Running one workflow in Cromwell's single-run mode, from a checked plan to its ending."""

import threading
import time
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from caper_like.base.errors import LauncherError, Problem, from_os_error
from caper_like.base.lease import heartbeat
from caper_like.base.reporter import Reporter, Row
from caper_like.cromwell.events import FINAL
from caper_like.cromwell.log import Stall
from caper_like.cromwell.session import Session
from caper_like.runs.conductor import Conductor
from caper_like.runs.finish import finish
from caper_like.runs.interruption import heeding, on_stop_signal
from caper_like.runs.prepare import Plan
from caper_like.runs.progress import rows_of
from caper_like.runs.record import Run

_BUSY_TICK, _IDLE_TICK = 0.01, 0.2
_BUSY_SECONDS = 5.0
_SLOW_START_SECONDS = 90.0
_LAST_WORDS_SECONDS = 0.15
"""One more flush of the metadata, for the keys that come just after the final status."""
_CACHE_SECONDS = 5.0
"""How long after an abort the engine may go on, to put tasks that have just finished in the call cache."""
_SHUTDOWN_SECONDS = 2.0


class Outcome(NamedTuple):
    run: Run
    outputs: dict[str, Any]
    rows: list[Row]


def execute(plan: Plan, reporter: Reporter) -> Outcome:
    """Whatever happens, no job is left running and the run's record says how it ended."""
    _ = plan.engine.prepared  # an engine that cannot be installed should leave no run behind
    run = plan.create_run()
    reporter.note(f"Run {run.record.run}: {run.record.name} on {run.record.backend}.")
    execution = _Execution(plan, run, reporter)
    stop = threading.Event()
    error: BaseException | None = None
    with heartbeat(run.heartbeat), heeding(run.abort_request):
        try:
            plan.stage(run)
            with on_stop_signal(stop.set):
                status = execution.follow(stop)
        except KeyboardInterrupt:
            status = "Aborted"
        except Exception as raised:
            status, error = "Failed", from_os_error(raised) if isinstance(raised, OSError) else raised
        with on_stop_signal(lambda: reporter.note("Still stopping. This takes a few seconds.")):
            rows = execution.wind_down(status)
            if isinstance(error, LauncherError):
                return Outcome(run, finish(run, status, error.problems, error.exit_code), rows)
            if error:
                finish(run, status, [Problem(f"launcher itself failed: {error!r}", "Please report this.")], exit_code=3)
                raise error
            return Outcome(run, finish(run, status), rows)


class _Execution:
    def __init__(self, plan: Plan, run: Run, reporter: Reporter) -> None:
        self._plan, self._run, self._reporter = plan, run, reporter
        self._folder = plan.root / run.engine.relative_to(run.record.out_dir)
        self._session = Session(plan.engine, plan.root, self._folder)
        self._conductor: Conductor | None = None

    def follow(self, stop: threading.Event) -> str:
        """Start the engine, and return the status that the run ends in."""
        plan, run = self._plan, self._run
        conductor = self._conductor = Conductor(run, plan.scheduler, plan.environments, self._reporter)
        if plan.settings.cromwell_stdout:
            (self._folder / "cromwell.log").symlink_to(_unused(plan.settings.cromwell_stdout))
        self._session.run(self._folder / "wdl" / plan.checked.bundle.main, conductor.reusable_calls())
        conductor.dispatcher.start()
        run.record.status = "Submitted"
        run.save()
        last_news, slow_after = time.monotonic(), time.monotonic() + _SLOW_START_SECONDS
        while not stop.is_set():
            death = self._session.death()  # asked first, so that all it said before dying is read below
            if self._listen(conductor):
                last_news = time.monotonic()
            if conductor.workflow.status in FINAL:
                time.sleep(_LAST_WORDS_SECONDS)
                self._listen(conductor)
                return conductor.workflow.status
            if failure := conductor.dispatcher.failure or death:
                raise failure
            if not conductor.workflow.root and time.monotonic() > slow_after:
                slow_after = float("inf")
                advice = f"A busy machine, a slow disk or a locked database can do that. Its log is {run.engine}/cromwell.log."
                self._reporter.warn(Problem("Cromwell is slow to start the workflow.", advice))
            time.sleep(_BUSY_TICK if time.monotonic() - last_news < _BUSY_SECONDS else _IDLE_TICK)
        return "Aborted"

    def _listen(self, conductor: Conductor) -> bool:
        heard = False
        try:
            for news in self._session.news():
                heard = True
                if isinstance(news, Stall):
                    raise LauncherError(news.problem.message, news.problem.advice)
                conductor.hear(news)
        finally:
            conductor.flush()
        return heard

    def wind_down(self, status: str) -> list[Row]:
        if not (conductor := self._conductor):
            return []
        try:
            if status == "Aborted":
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
        conductor.show_progress()
        return rows_of(conductor.workflow, conductor.dispatcher.jobs)


def _unused(path: Path) -> Path:
    """As in Caper, a log that exists is kept and the new one gets a number."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return next(each for n in count() if not (each := path.with_name(f"{path.name}.{n}") if n else path).exists())
