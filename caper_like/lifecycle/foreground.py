"""A host with one run, from its start to its ending. `launcher run` and leader jobs both come here."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress

from caper_like.base.claims import Superseded
from caper_like.base.errors import LauncherError, Problem, Unavailable, as_launcher_error
from caper_like.base.files import Damaged, NewerFormat
from caper_like.base.heartbeat import heartbeat
from caper_like.base.patience import Patience
from caper_like.base.reporter import Reporter, Row
from caper_like.base.signals import heeding, on_stop_signal
from caper_like.engine import ABORTED, Ending
from caper_like.lifecycle.conductor import OnEnd
from caper_like.lifecycle.ending import end
from caper_like.lifecycle.host import Host
from caper_like.planning.prepare import Plan
from caper_like.runs.record import ENDED, LOST, Run


def run_here(plan: Plan, reporter: Reporter, on_end: OnEnd = lambda run, rows: None) -> Run:
    """Returns the run once it has ended, whatever the ending. Raises if it had to be left unfinished."""
    plan.engine.install()  # an engine that cannot be installed should leave no run behind
    run = plan.create_run()
    reporter.note(f"Run {run.record.run}: {run.record.name} on {run.record.backend}.")
    stop, ended = threading.Event(), [run]

    def on_signal() -> None:
        if stop.is_set():
            reporter.note("Still stopping. This takes a few seconds.")
        stop.set()

    def keep_ended(where_it_is_now: Run, rows: list[Row]) -> None:
        ended.append(where_it_is_now)
        on_end(where_it_is_now, rows)

    with ExitStack() as stack:
        try:
            stack.enter_context(heartbeat(run.heartbeat))
            with heeding(run.abort_request):
                plan.stage(run)
            stack.enter_context(on_stop_signal(on_signal))
            host = Host(plan.engine, run.staged, "run", reporter, keep_ended, run.claim.check)
        except (Exception, KeyboardInterrupt) as error:
            stop.set()
            stack.enter_context(on_stop_signal(on_signal))
            ending, patience = Ending.of(error), Patience(plan.settings.file_error_wait, reporter)
            patience.insist(lambda: end(run, ending, reporter, on_recorded=lambda: on_end(run, [])))
            _raise_if_ours(ending)
        else:
            host.add(run, plan.settings)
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
    try:
        while not host.is_idle and not should_stop():
            host.step()
            host.rest()
        ending = None if host.is_idle else on_stop()
    except Superseded:
        host.abandon()
        raise
    except Exception as error:
        is_in_doubt = isinstance(error, OSError | Damaged | NewerFormat)
        if is_in_doubt and host.halt():
            host.abandon()
            raise give_up(run, error) from error
        ending = Ending.of(error)
    try:
        host.close(ending, allocation_ends)
    except OSError as error:
        if not ending:  # it was handed over, and is its successor's now
            raise
        raise give_up(run, error) from error
    if ending:
        _raise_if_ours(ending)


def give_up(run: Run, error: Exception) -> LauncherError:
    """Leave the run lost, with the cause in its record if that can still be written. Returns the error to raise."""
    cause, name = as_launcher_error(error).problems[0], run.record.run
    if run.record.status in ENDED:
        return as_launcher_error(error)
    if run.record.server:
        go_on = f"Once that is mended, go on with: launcher resume {name}"
    else:
        go_on = (
            f"`launcher abort {name}` stops them. Then `launcher rerun {name}` goes on from the tasks that finished."
        )
    problem = Problem(cause.message, f"{cause.advice} The run's jobs were left as they are. {go_on}", cause.place)
    with suppress(OSError, LauncherError):
        run.own()
        run.update(status=LOST, problems=[problem])
    return Unavailable(problem.message, problem.advice, problem.place)


def _raise_if_ours(ending: Ending) -> None:
    """A fault in launcher itself is raised too, so that --debug can show where it is."""
    if ending.error and not isinstance(ending.error, LauncherError | OSError):
        raise ending.error
