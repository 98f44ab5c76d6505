"""Ending a run from another process, on any host."""

import time
from collections.abc import Callable
from pathlib import Path

from caper_like.base.errors import Unavailable
from caper_like.jobs.cancel import cancel_jobs
from caper_like.jobs.clouds import cloud_for
from caper_like.jobs.schedulers import scheduler_for
from caper_like.jobs.schedulers.base import NoAnswer
from caper_like.lifecycle.cloud_jobs import cancel_cloud_jobs, open_cloud_jobs
from caper_like.lifecycle.ending import finish
from caper_like.runs import hosts, submitted
from caper_like.runs.events import WorkflowState
from caper_like.runs.jobs import open_jobs
from caper_like.runs.record import ABORT, ENDED, Run


def abort(*runs: Run) -> list[int]:
    """Stop runs, all at once, and any job that they left behind. Returns how many such jobs each had."""
    for run in runs:
        if run.record.status not in ENDED:
            run.ask(ABORT)
    return [_see_to_the_end(run) for run in runs]


def _see_to_the_end(run: Run) -> int:
    await_host(run, lambda: False)
    leader = hosts.read(Path(run.record.server)) if run.record.server else None
    if run.record.status not in ENDED and leader and leader.run:
        cancel_hosts_job(Path(run.record.server or ""))
    on_cloud = _cancel_cloud_jobs(run)
    leftovers = open_jobs(run)
    in_allocation = bool(leader and leader.job)
    if leftovers and (problem := cancel_jobs(leftovers, scheduler_for(submitted.settings_of(run)), in_allocation)):
        Unavailable.raise_any([problem])
    if run.record.status not in ENDED:
        finish(run, "Aborted")
    return on_cloud + sum(bool(job.last.job_id) for job in leftovers)


def _cancel_cloud_jobs(run: Run) -> int:
    if not (cloud := cloud_for(submitted.settings_of(run))):
        return 0
    workflow = WorkflowState.from_file(run.events)
    left = len({*run.record.cloud_jobs_left, *open_cloud_jobs(workflow)})
    if problem := cancel_cloud_jobs(run, workflow, cloud):
        Unavailable.raise_any([problem])
    if left:
        run.record.warnings = []
        run.save()
    return left


def await_host(run: Run, done: Callable[[], bool]) -> None:
    """Wait until `done`, or the run has ended, or no process is there to act on what was asked."""
    deadline = time.monotonic() + hosts.LOST_AFTER_SECONDS + 30
    while run.record.status not in ENDED and run.host_state() in ("starting", "ready") and not done():
        if time.monotonic() > deadline:
            owner = run.record.owner
            who = f"process {owner.pid} on {owner.host}" if owner else "its server"
            raise Unavailable(f"Run {run.record.run} does not respond.", f"Kill {who}, then run this command again.")
        time.sleep(0.1)
        run.refresh()
    run.refresh()


def cancel_hosts_job(folder: Path) -> None:
    """Take a leader, or a server that runs as a job, out of the queue."""
    if (record := hosts.read(folder)) and record.job:
        scheduler, ticket = hosts.job_of(folder, record)
        try:
            scheduler.cancel([ticket] if ticket.job_id else [])
        except NoAnswer as silence:
            raise Unavailable(f"{scheduler.title} does not answer: {silence}", "Try again once it does.") from None
        if record.state == "queued":
            record.state = "stopped"
            record.save(folder)
