"""Ending a run from outside: by asking its host, or where it has none, in its place."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from caper_like.base.claims import Superseded
from caper_like.base.errors import Problem, Unavailable, as_launcher_error
from caper_like.base.heartbeat import LOST_AFTER_SECONDS
from caper_like.base.quantities import count
from caper_like.base.reporter import Reporter
from caper_like.engine import ABORTED, Ending
from caper_like.jobs.cancel import cancel_jobs, cancel_tickets
from caper_like.jobs.clouds import cloud_for
from caper_like.jobs.record import Job, Verdict
from caper_like.jobs.schedulers.base import NoAnswer
from caper_like.lifecycle.cloud_jobs import cancel_cloud_jobs, open_cloud_jobs
from caper_like.lifecycle.ending import end, scheduler_of, sweep
from caper_like.runs import hosts, submitted
from caper_like.runs.events import WorkflowState
from caper_like.runs.jobs import open_jobs, save_jobs
from caper_like.runs.record import ABORT, ENDED, Run


def abort(runs: list[Run], reporter: Reporter) -> list[int]:
    """Stop runs, all at once, and any job that they left behind. Returns how many such jobs each had."""
    for run in runs:
        if run.record.status not in ENDED:
            try:
                run.ask(ABORT)
            except OSError:
                if run.is_hosted:
                    raise
    return [_see_to_the_end(run, reporter) for run in runs]


def _see_to_the_end(run: Run, reporter: Reporter) -> int:
    await_host(run, lambda: False)
    if run.record.status not in ENDED and run.has_a_leader and not run.is_copy:
        cancel_hosts_job(run.staged)
    try:
        return end_unattended(run, ABORTED, reporter)
    except Superseded:  # by a server that has just come up, which will find the request
        await_host(run, lambda: False)
        return 0


def end_unattended(run: Run, ending: Ending, reporter: Reporter) -> int:
    """End a run that nobody conducts. Returns how many jobs it had left, and raises if any may still be there."""
    unwritable: OSError | None = None
    if run.record.status not in ENDED or run.record.cloud_jobs_left or open_jobs(run):
        try:
            run.own()
        except OSError as error:  # its jobs can be cancelled all the same
            unwritable = error
    jobs = open_jobs(run, reporter.warn)
    cancelled, refusals = stop_jobs(run, jobs, reporter)
    try:
        if unwritable:
            raise unwritable
        if run.has_a_leader and not run.is_hosted:
            sweep(run, reporter)
        save_jobs(run, jobs)
        Unavailable.raise_any(refusals)
        if cancelled:
            run.update(warnings=[each for each in run.record.warnings if "launcher abort" not in each.advice])
        if run.record.status not in ENDED or not run.is_hosted:
            end(run, ending, reporter)
    except OSError as error:
        cause = as_launcher_error(error).problems[0]
        done = "may not all be stopped" if refusals else f"are stopped ({count(cancelled, 'job')} cancelled)"
        message = f"The jobs of run {run.record.run} {done}, but that cannot be written down. {cause.message}"
        Unavailable.raise_any([Problem(message, cause.advice), *refusals])
    return cancelled


def stop_jobs(run: Run, jobs: list[Job], reporter: Reporter) -> tuple[int, list[Problem]]:
    """Cancel these jobs and those on a cloud, in memory. Returns how many there were, and why any are left."""
    if run.is_copy:  # they are the original's
        for job in jobs:
            job.close(Verdict.ABORTED)
        run.record.cloud_jobs_left = []
        return 0, []
    settings, on_cloud, refusals = submitted.settings_for_ending(run, reporter), 0, []
    if cloud := cloud_for(settings):
        workflow = WorkflowState() if run.record.status in ENDED else WorkflowState.from_file(run.events)
        on_cloud = len({*run.record.cloud_jobs_left, *open_cloud_jobs(workflow)})
        refusals.append(cancel_cloud_jobs(run, workflow, cloud))
    if jobs:
        refusals.append(cancel_jobs(jobs, scheduler_of(run, settings), run.is_hosted_by_a_job))
    return on_cloud + sum(bool(job.last.job_id) for job in jobs), list(filter(None, refusals))


def await_host(run: Run, done: Callable[[], bool]) -> None:
    """Wait until `done`, or the run has ended, or no process is there to act on what was asked."""
    deadline = time.monotonic() + LOST_AFTER_SECONDS + 30
    while run.record.status not in ENDED and run.is_hosted and not done():
        if time.monotonic() > deadline:
            owner = run.record.owner
            who = f"process {owner.pid} on {owner.host}" if owner else "its server"
            raise Unavailable(f"Run {run.record.run} does not respond.", f"Kill {who}, then run this command again.")
        time.sleep(0.1)
        run.refresh()
    run.refresh()


def cancel_hosts_job(folder: Path) -> None:
    """Take a leader, or a server that runs as a job, out of the queue."""
    if not (record := hosts.read(folder)) or not record.job:
        return
    scheduler, ticket = hosts.job_of(folder, record, logged=True)
    try:
        left, reason = cancel_tickets([ticket] if ticket.job_id else [], scheduler)
    except NoAnswer as silence:
        raise Unavailable(f"{scheduler.title} does not answer: {silence}", "Try again once it does.") from None
    if left:
        raise Unavailable(f"Job {ticket.job_id} could not be cancelled, because {reason}", "Mend that, and try again.")
    if record.state == "queued":
        record.state = "stopped"
        with suppress(OSError):  # a job that is no longer queued counts as dead anyway
            record.save(folder)
    if not record.run and hosts.state_of(folder) in ("stopped", "dead"):
        submitted.delete_secrets(folder)
