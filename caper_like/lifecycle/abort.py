"""Ending a run from outside: by asking its host, or where it has none, in its place."""

import time
from collections.abc import Callable
from pathlib import Path

from caper_like.base.claims import Superseded
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError, Problem, Unavailable, as_launcher_error
from caper_like.base.heartbeat import LOST_AFTER_SECONDS
from caper_like.base.reporter import Reporter
from caper_like.engine import ABORTED
from caper_like.jobs.node_records import note_success
from caper_like.jobs.schedulers.base import SchedulerUnavailable
from caper_like.jobs.schedulers.cancel import cancel_tickets
from caper_like.lifecycle import foreground, resume
from caper_like.lifecycle.notifier import Notifier
from caper_like.lifecycle.unattended import end_unattended
from caper_like.runs import hosts, submitted
from caper_like.runs.jobs import open_jobs, uncollected_jobs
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
    with Notifier(reporter) as notifier:
        return [_finish_aborting(run, reporter, notifier) for run in runs]


def end_if_idle(run: Run, reporter: Reporter) -> bool:
    """End a run without a host whose jobs have all ended, so that the run that replaces it can reuse them."""
    if not resume.is_idle(run):
        return False
    abort([run], reporter)
    return True


def _finish_aborting(run: Run, reporter: Reporter, notifier: Notifier) -> int:
    await_host(run, lambda: False)
    if run.record.status not in ENDED and run.has_a_leader and not run.is_copy:
        cancel_hosts_job(run.staged)
    try:
        return _keep_what_finished(run, reporter) or end_unattended(run, ABORTED, reporter, notifier)
    except (Superseded, resume.AlreadyResumed):  # by a host that has just come up, which will find the request
        await_host(run, lambda: False)
        return 0


def _keep_what_finished(run: Run, reporter: Reporter) -> int:
    """Only its engine can put a lost run's finished tasks in the call cache. Returns how many jobs it cancelled."""
    try:
        is_lost = run.host_state() in ("dead", "stopped") and run.record.status not in ENDED
        if is_lost and ABORT in run.requests() and _may_have_finished_tasks(run):
            running = [job for job in open_jobs(run) if job.last.job_id and not note_success(job)]
            foreground.collect(run, reporter)
            return 0 if open_jobs(run) else sum(not note_success(job) for job in running)
    except (Superseded, resume.AlreadyResumed):
        raise
    except (OSError, LauncherError) as error:  # its jobs must be stopped all the same
        cause = as_launcher_error(error).problems[0].message
        reporter.warn(Problem(f"The tasks that finished after the run was lost cannot be kept for reuse. {cause}"))
    return 0


def _may_have_finished_tasks(run: Run) -> bool:
    """Only its bucket could tell of a remote job."""
    return bool(uncollected_jobs(run)) or any(job.task.remote and job.is_submitted for job in open_jobs(run))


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
    record = hosts.read(folder)
    if not record or not record.job:
        return
    scheduler, ticket = hosts.job_of(folder, record, logged=True)
    try:
        left, reason = cancel_tickets([ticket] if ticket.job_id else [], scheduler)
    except SchedulerUnavailable as silence:
        raise Unavailable(f"{scheduler.title} does not answer: {silence}", "Try again once it does.") from None
    if left:
        raise Unavailable(f"Job {ticket.job_id} could not be cancelled, because {reason}", "Mend that, and try again.")
    if record.state == "queued":
        record.state = "stopped"
        with ignoring(OSError):  # a job that is no longer queued counts as dead anyway
            record.save(folder)
    if not record.run and hosts.state_of(folder) in ("stopped", "dead"):
        submitted.delete_secrets(folder)
