"""Stopping jobs from their records, whether or not the process that submitted them lives.

A job's record stays open until a query shows that the scheduler no longer has it.
"""

import functools
import time
from collections.abc import Sequence
from contextlib import suppress

from caper_like.base.errors import Problem
from caper_like.base.files import read_json_if_whole
from caper_like.base.host import this_host
from caper_like.base.patience import Patience
from caper_like.base.quantities import count
from caper_like.jobs.arrays import find_ids
from caper_like.jobs.record import Ended, Job, Phase, Verdict
from caper_like.jobs.retries import set_aside_leftovers
from caper_like.jobs.schedulers.base import GONE, NoAnswer, Scheduler, Ticket
from caper_like.jobs.watcher import note_start, note_success, ticket_of

_PAUSES = (0.05, 0.2, 1.0, 1.0, 2.0, 3.0, 3.0)
"""Before each further query. After a complaint, only the first three."""


def cancel_jobs(jobs: Sequence[Job], scheduler: Scheduler, in_allocation: bool = False) -> Problem | None:
    """End these jobs and no others, in memory: saving them is the caller's. Returns why any are still open.

    One that has just succeeded counts as that. Local jobs that ran `in_allocation` of a leader have ended with it, on
    whichever host.
    """
    _note_successes(jobs)
    submitted = [job for job in jobs if job.is_submitted]
    for job in submitted:
        with suppress(OSError):
            if not job.last.started and not note_start(job):
                job.file("started").touch(exist_ok=False)  # a job that slips through will not run the task
    if elsewhere := {job.last.host for job in submitted if not (scheduler.is_cluster or in_allocation)} - {
        this_host(),
        None,
    }:
        host = elsewhere.pop()
        return Problem(f"This run's tasks are processes on {host}.", f"Run the same command on {host}.")
    try:
        find_ids(submitted, scheduler)
        left, reason = cancel_tickets([ticket_of(job) for job in submitted if job.last.job_id], scheduler)
        still_open = [job for job in submitted if job.last.job_id in left]
    except NoAnswer as silence:
        still_open, reason = submitted, f"{scheduler.title} does not answer: {silence}"
    _note_successes(submitted)
    folders = {job.task.folder for job in still_open}
    for job in jobs:
        if job.phase is not Phase.ENDED and job.task.folder not in folders:
            job.close(job.withdrawn or Verdict.ABORTED)
    if not still_open:
        return None
    listed = ", ".join(job.last.job_id or job.last.name for job in still_open[:5]) + (", ..." * (len(still_open) > 5))
    message = f"{count(len(still_open), 'job')} ({listed}) could not be cancelled, because {reason}"
    return Problem(message, "Once that is mended, run `launcher abort` on this run.")


def _note_successes(jobs: Sequence[Job]) -> None:
    for job in jobs:
        with suppress(OSError):
            if not job.withdrawn:
                note_success(job)


def cancel_tickets(tickets: Sequence[Ticket], scheduler: Scheduler) -> tuple[set[str], str]:
    """Returns the ids of the jobs that are still there, and why. Raises NoAnswer."""
    complaint = scheduler.cancel(tickets) if tickets else ""
    for pause in (0, *(_PAUSES[:3] if complaint else _PAUSES)):
        if not tickets or scheduler.stop.wait(pause):
            break
        tickets = still_there(tickets, scheduler)
    reason = f"refuses: {complaint}" if complaint else "still runs them after it was told to stop."
    return {ticket.job_id for ticket in tickets}, f"{scheduler.title} {reason}"


def still_there(tickets: Sequence[Ticket], scheduler: Scheduler) -> list[Ticket]:
    states = scheduler.states(tickets) if tickets else {}
    return [ticket for ticket in tickets if not states.get(ticket.job_id, GONE).needs_no_cancel]


def displace(jobs: Sequence[Job], scheduler: Scheduler, patience: Patience) -> list[Job]:
    """Stop the running jobs, and leave them waiting for a rerun, as after preemption. Returns them."""

    def is_unfinished(job: Job) -> bool:
        ended = read_json_if_whole(job.file("ended"), Ended)
        return ended is None or bool(ended.signal)

    running = patience.insist(lambda: [job for job in jobs if job.phase is Phase.RUNNING and is_unfinished(job)])
    scheduler.cancel([ticket_of(job) for job in running])
    for job in running:
        job.last.verdict, job.last.ended, job.phase = Verdict.PREEMPTED, time.time(), Phase.WAITING
        patience.insist(functools.partial(set_aside_leftovers, job))
        patience.insist(job.save)
    return running
