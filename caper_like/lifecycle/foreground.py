"""A host with one run, from its start to its ending. `launcher run` and leader jobs both come here."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, nullcontext

from caper_like.base import debug_log
from caper_like.base.backoff import Backoff
from caper_like.base.claims import Superseded
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError, Problem, Unavailable, as_launcher_error
from caper_like.base.heartbeat import heartbeat
from caper_like.base.reporter import Relay, Reporter, Row
from caper_like.base.signals import on_stop_signal, stop_when_file_appears
from caper_like.base.templates import keep_code_soon
from caper_like.engine import ABORTED, Ending, Engine
from caper_like.lifecycle import resume
from caper_like.lifecycle.ending import end
from caper_like.lifecycle.host import DOUBTS, Host, Stop
from caper_like.lifecycle.host_services import OnEnd
from caper_like.lifecycle.run_source import RunSource
from caper_like.planning.engines import engine_of
from caper_like.planning.prepare import Plan
from caper_like.runs import submitted
from caper_like.runs.record import ABORT, ENDED, LOST, Run

OnStart = Callable[[Run], None]
"""Told of a run once it is this process's, before anything is downloaded."""


def run_here(
    plan: Plan, reporter: Reporter, on_end: OnEnd = lambda run, rows: None, on_start: OnStart = lambda run: None
) -> Run:
    """Returns the run once it has ended, whatever the ending. Raises if it had to be left unfinished.

    If the same request was run before and lost, that run goes on. Raises AlreadyResumed if another process has it.
    """
    plan.engine.prepare()  # an engine that cannot be installed should leave no run behind
    run = resume.lost_run_of(plan, reporter, lambda lost: _collect_if_possible(lost, reporter))
    if run:
        reporter.note(f"Run {run.record.run} of this same command was lost. Taking it up, with its jobs.")
        return _host(run, plan.engine, plan, reporter, on_end, on_start)
    run = plan.create_run()
    reporter.note(f"Run {run.record.run}: {run.record.name} on {run.record.backend}.")
    return _host(run, plan.engine, plan, reporter, on_end, on_start)


def resume_here(
    run: Run,
    reporter: Reporter,
    plan: Plan | None = None,
    on_end: OnEnd = lambda run, rows: None,
    on_start: OnStart = lambda run: None,
) -> Run:
    """Like `run_here`, for a lost run. One that had not begun needs a plan, by which it is staged again."""
    engine = engine_of(run, submitted.settings_of(run), reporter)
    engine.prepare()
    resume.seize(run, reporter)
    return _host(run, engine, plan, reporter, on_end, on_start)


def collect(run: Run, reporter: Reporter) -> None:
    """Abort a run without a host by way of its engine, which alone can keep its last tasks for reuse."""
    run.ask(ABORT)
    resume_here(run, Relay(reporter))


def _collect_if_possible(run: Run, reporter: Reporter) -> None:
    with ignoring(OSError, LauncherError):  # its last tasks then run again
        collect(run, reporter)


def _host(run: Run, engine: Engine, plan: Plan | None, reporter: Reporter, on_end: OnEnd, on_start: OnStart) -> Run:
    to_stage = plan if run.record.status == "Preparing" else None
    stop = threading.Event()
    ended = [run]

    def on_signal() -> None:
        if stop.is_set():
            reporter.note("Still stopping. This takes a few seconds.")
        stop.set()

    def keep_ended(where_it_is_now: Run, rows: list[Row]) -> None:
        ended.append(where_it_is_now)
        on_end(where_it_is_now, rows)

    with ExitStack() as stack:
        try:
            if not to_stage:  # it may have jobs, so from here on only its host may end it
                stack.enter_context(on_stop_signal(on_signal))
            on_start(run)
            keep_code_soon(engine.settings.own_dir)  # downloads may take hours
            stack.enter_context(heartbeat(run.heartbeat))
            stack.enter_context(debug_log.kept_in(run.folder))
            if to_stage:
                with nullcontext() if to_stage.is_quick_to_stage else stop_when_file_appears(run.abort_request):
                    to_stage.stage(run)
                stack.enter_context(on_stop_signal(on_signal))
            host = Host(engine, run.staged, "run", RunSource(reporter), keep_ended, run.claim.check)
        except (Exception, KeyboardInterrupt) as error:
            if not to_stage and isinstance(error, Exception):
                raise give_up(run, error) from error
            stop.set()
            stack.enter_context(on_stop_signal(on_signal))
            ending = Ending.of(error)
            backoff = Backoff(engine.settings.file_error_wait, reporter)
            backoff.insist(lambda: end(run, ending, reporter, on_recorded=lambda: on_end(run, [])))
            if _is_our_fault(error):
                raise
        else:
            host.add(run, engine.settings)
            see_through(host, run, stop.is_set)
    return ended[-1]


def see_through(
    host: Host,
    run: Run,
    should_stop: Callable[[], bool],
    on_stop: Callable[[], Ending | None] = lambda: ABORTED,
    allocation_ends: bool = False,
) -> None:
    """Work until the host's one run has ended, or it should stop. If `on_stop` gives no ending, the run is left."""
    is_left = False

    def stop_when_due() -> Stop | None:
        nonlocal is_left
        if not host.is_idle and not should_stop():
            return None
        ending = None if host.is_idle else on_stop()
        is_left = ending is None
        return Stop(ending)

    try:
        host.run(stop_when_due, _end_with, allocation_ends)
    except DOUBTS as error:
        if is_left:  # it was handed over, and is its successor's now
            raise
        raise give_up(run, error, host.session.can_reattach) from error


def _end_with(error: BaseException) -> Stop:
    return Stop(Ending.of(error), error if _is_our_fault(error) else None)


def _is_our_fault(error: BaseException) -> bool:
    """Such an error is raised once the run has ended, so that --debug can show where it is."""
    return not isinstance(error, LauncherError | OSError | MemoryError | KeyboardInterrupt)


def give_up(run: Run, error: Exception, can_reattach: bool = True) -> LauncherError:
    """Leave the run lost, with the cause in its record if that can still be written. Returns the error to raise."""
    cause = as_launcher_error(error).problems[0]
    name = run.record.run
    if run.record.status in ENDED or isinstance(error, Superseded):
        return as_launcher_error(error)
    if run.record.server or can_reattach:
        go_on = f"Once that is mended, go on with `launcher resume {name}`, or end them with `launcher abort {name}`."
    else:
        go_on = (
            f"`launcher abort {name}` stops them. Then `launcher rerun {name}` goes on from the tasks that finished."
        )
    problem = Problem(cause.message, f"{cause.advice} The run's jobs were left as they are. {go_on}", cause.place)
    with ignoring(OSError, LauncherError):
        run.own()
        run.update(status=LOST, problems=[problem])
    return Unavailable(problem.message, problem.advice, problem.place)
