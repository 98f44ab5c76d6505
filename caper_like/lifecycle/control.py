"""Steering a live run from another process: release, pause, resume, and stopping one task."""

from collections.abc import Sequence
from pathlib import Path

from caper_like.base.digests import digest
from caper_like.base.errors import Problem, Refused, Unavailable
from caper_like.base.reporter import Reporter
from caper_like.jobs.record import Job, Phase, read_job
from caper_like.lifecycle.abort import await_host
from caper_like.runs import batches, index, submitted
from caper_like.runs.record import CANCEL_PREFIX, ENDED, LOST, PAUSE, RELEASE, Run
from caper_like.settings.backends import can_be_taken_up, is_dispatched


def release(run: Run) -> None:
    if run.status != "On Hold":
        message = f"Run {run.record.run} is not on hold: it is {run.status}."
        raise Refused(message, "Only `submit --hold` puts one on hold.")
    run.ask(RELEASE)
    await_host(run, lambda: run.record.status != "On Hold")


def after_release(run: Run) -> str:
    later = " It starts once its server is started again." if run.host_state() in ("stopped", "dead") else ""
    return f"Run {run.record.run} is released.{later}"


def pause(runs: Sequence[Run]) -> list[bool]:
    """All at once. False for one that was resumed at the same moment, or has ended."""
    for run in runs:
        insist_on_control(run, "paused")
    for run in runs:
        run.ask(PAUSE)
    return [_await_pause(run) for run in runs]


def _await_pause(run: Run) -> bool:
    await_host(run, lambda: run.status in ("Paused", "Preparing", "On Hold") or PAUSE not in run.requests())
    return PAUSE in run.requests() and run.record.status not in ENDED


def unpause(runs: Sequence[Run]) -> list[Run]:
    """All at once. Returns those that had been paused."""
    paused = [run for run in runs if run.status not in ENDED and PAUSE in run.requests()]
    for run in paused:
        run.pause_request.unlink(missing_ok=True)
    for run in paused:
        _await_going_on(run)
    return paused


def _await_going_on(run: Run) -> None:
    await_host(run, lambda: run.record.status != "Paused" or PAUSE in run.requests())


def paused_ahead_of(runs: Sequence[Run]) -> list[Run]:
    """A run that is paused after it has begun still counts towards max-concurrent-workflows."""
    servers = {run.record.server for run in runs if run.record.server and run.status == "Submitted"}
    others = (other for server in servers for other in index.runs_in(Path(server, "runs")))
    return [other for other in others if other.status == "Paused" and other.has_begun]


def can_resume(run: Run) -> bool:
    """Whether `resume` has anything to do. Only starting a server again goes on with that server's runs."""
    if run.status in ENDED or run.moved:
        return False
    if run.host_state() not in ("dead", "stopped"):
        return PAUSE in run.requests()
    if run.record.server:
        return batches.is_folder(run.record.server) or run.is_hosted_by_a_job
    return can_be_taken_up(submitted.settings_for_ending(run, Reporter()), run.record.engine)


def cancel_task(run: Run, *jobs: Job) -> None:
    for job in jobs:
        run.ask(f"{CANCEL_PREFIX}{digest(job.task.folder)}", job.task.folder)

    def still_open() -> list[Job]:
        current = (read_job(job.task.folder) or job for job in jobs)
        return [job for job in current if job.phase is not Phase.ENDED]

    await_host(run, lambda: all(job.withdrawn and job.reason for job in still_open()))
    refusals = dict.fromkeys(job.reason for job in still_open() if job.withdrawn and job.reason)
    Unavailable.raise_any(Problem(refusal, "The run keeps trying to cancel it.") for refusal in refusals)


def insist_on_control(run: Run, verb: str) -> None:
    if run.status in (*ENDED, LOST):
        message = f"Run {run.record.run} cannot be {verb}: it is {run.status}."
        raise Refused(message, "See your runs with: launcher list")
    if not is_dispatched(run.record.backend, run.record.engine):
        message = f"Run {run.record.run} cannot be {verb}: on {run.record.backend}, Cromwell submits the jobs itself."
        raise Refused(message, "Abort it, and later rerun it: finished tasks are reused.")
