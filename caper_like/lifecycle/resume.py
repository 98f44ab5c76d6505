"""Becoming the owner of a run whose process has died, to go on with it under the same id."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from caper_like.base.errors import Problem, Refused
from caper_like.base.hostname import this_host
from caper_like.base.processes import Process
from caper_like.base.quantities import timestamp
from caper_like.base.reporter import Reporter
from caper_like.jobs.node_records import note_own_records
from caper_like.planning import engines
from caper_like.planning.prepare import Plan
from caper_like.runs import index, submitted
from caper_like.runs.jobs import open_jobs, uncollected_jobs
from caper_like.runs.record import ABORT, ENDED, LOST, Run
from caper_like.settings.backends import can_be_taken_up


class AlreadyResumed(Refused):
    def __init__(self, run: Run) -> None:
        name = run.record.run
        super().__init__(f"Another command has taken up run {name}.", f"To follow it: launcher watch {name}")
        self.run = run


@contextmanager
def alone_with(run: Run, reporter: Reporter) -> Iterator[None]:
    """Of several commands that find a run without a host, one at a time looks again and gives it one."""

    from caper_like.base import locks

    def on_wait(holder: str) -> None:
        reporter.note(f"Waiting for {holder}, which began to take up run {run.record.run}.")

    with locks.holding(Path(run.record.server or run.folder, "resuming"), on_wait):
        run.refresh()
        if run.record.status in ENDED or run.host_state() not in ("dead", "stopped"):
            raise AlreadyResumed(run)
        yield


def seize(run: Run, reporter: Reporter) -> None:
    """Raises Refused if it cannot go on here, or AlreadyResumed."""
    _insist_that_it_can_go_on(run, reporter)
    with alone_with(run, reporter):
        run.own()
        run.heartbeat.touch()
        run.pause_request.unlink(missing_ok=True)
        status = "Running" if run.has_begun else "Preparing"
        run.update(status=status, owner=Process.current(), problems=[], resumed=[*run.record.resumed, timestamp()])


def is_idle(run: Run) -> bool:
    """Whether every job of a run without a host has ended."""
    jobs = open_jobs(run)
    for job in jobs:
        note_own_records(job)
    return run.has_begun and not run.moved and not any(job.is_submitted for job in jobs)


def lost_run_of(plan: Plan, reporter: Reporter, collect: Callable[[Run], None]) -> Run | None:
    """The lost run of the very same request, which is then this process's. Raises AlreadyResumed.

    `collect` ends one that the request replaces, where only that lets its last tasks be reused.
    """
    for run in index.unfinished_with(plan.checked.inputs_digest, plan.settings.own_dir):
        record, status = run.record, run.status
        is_same = record.request_digest == plan.request_digest and not record.server
        is_wanted = record.status != "Aborting" and ABORT not in run.requests()
        is_to_go_on = is_same and is_wanted
        if is_to_go_on and record.resumed and status not in (LOST, *ENDED):
            raise AlreadyResumed(run)
        if status != LOST or run.moved:
            continue
        if is_to_go_on:
            from caper_like.planning.restored_variables import restore_variables

            plan.restore_files_of(run)
            restore_variables(run, reporter)
            engine = engines.engine_of(run, plan.settings, reporter)
            if can_be_taken_up(plan.settings, engine.name) and engine.can_resume(run):
                seize(run, reporter)
                return run
        if record.engine == plan.engine.name == engines.CROMWELL and is_idle(run) and uncollected_jobs(run):
            collect(run)
            continue
        why = "" if is_same else " Its WDL, settings or input files were not the same."
        if set(record.until) != set(plan.checked.request.until):
            why = f" It had --until {', '.join(record.until)}." if record.until else " It had no --until."
        message = f"Run {record.run} had these inputs and was lost, so its jobs may still be running.{why}"
        reporter.warn(Problem(message, f"This is a new run. End that one with: launcher abort {record.run}"))
    return None


def insist_that_it_has_not_moved(run: Run) -> None:
    if run.moved:
        raise Refused(f"This run began in {run.moved.old}, and cannot go on in another folder.", _start_over(run))


def _insist_that_it_can_go_on(run: Run, reporter: Reporter) -> None:
    insist_that_it_has_not_moved(run)
    settings = submitted.settings_of(run)
    if not can_be_taken_up(settings, run.record.engine):
        where = f"on {settings.backend}" if settings.db in ("file", "in-memory") else f"with db={settings.db}"
        raise Refused(f"A run that `launcher run` started {where} cannot be taken up again.", _start_over(run))
    if settings.backend != "local":
        return
    for job in open_jobs(run, reporter.warn):
        note_own_records(job)
        if job.is_submitted and job.last.host not in (None, this_host()):
            host = job.last.host
            raise Refused(f"This run's tasks are processes on {host}.", f"Run the same command on {host}.")


def _start_over(run: Run) -> str:
    return f"Use `launcher abort {run.handle}`, then `launcher rerun {run.handle}`, which reuses what finished."
