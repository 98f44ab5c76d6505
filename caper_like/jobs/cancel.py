"""Stopping jobs from their records, whether or not the process that submitted them lives."""

import time
from collections.abc import Sequence
from contextlib import suppress

from caper_like.base.errors import Problem
from caper_like.base.files import read_json
from caper_like.base.processes import this_host
from caper_like.base.quantities import count
from caper_like.jobs.record import Ended, Job, Phase, Verdict
from caper_like.jobs.retries import set_aside_leftovers
from caper_like.jobs.schedulers.base import NoAnswer, Scheduler
from caper_like.jobs.watcher import note_start, ticket_of


def cancel_jobs(jobs: Sequence[Job], scheduler: Scheduler, in_allocation: bool = False) -> Problem | None:
    """End these jobs and no others. Returns what is left for the user to do, if anything.

    Local jobs that ran `in_allocation` of a leader have ended with it, on whichever host.
    """
    live = [job for job in jobs if job.phase is not Phase.ENDED]
    tried = [job for job in live if job.tries and not job.last.verdict]
    for job in tried:
        if not job.last.started and not note_start(job):
            with suppress(OSError):
                job.file("started").touch(exist_ok=False)  # a job that slips through will not run the task
    if elsewhere := {job.last.host for job in tried if not (scheduler.is_cluster or in_allocation)} - {
        this_host(),
        None,
    }:
        host = elsewhere.pop()
        return Problem(f"This run's tasks are processes on {host}.", f"Run the same command on {host}.")
    try:
        for job in tried:
            job.last.job_id = job.last.job_id or scheduler.find(job.last.name)
        scheduler.cancel([ticket_of(job) for job in tried if job.last.job_id])
    except NoAnswer as silence:
        message = (
            f"{count(len(tried), 'job')} could not be cancelled, because {scheduler.title} does not answer: {silence}"
        )
        return Problem(message, "Run `launcher abort` on this run once it does.")
    for job in live:
        if job.tries and not job.last.verdict:
            job.last.verdict, job.last.ended = Verdict.ABORTED, time.time()
        job.phase, job.verdict, job.since, job.reason = Phase.ENDED, Verdict.ABORTED, time.time(), ""
        with suppress(OSError):  # a full disk must not stop an abort
            job.save()
    return None


def displace(jobs: Sequence[Job], scheduler: Scheduler) -> list[Job]:
    """Stop the running jobs, and leave them waiting for a rerun, as after preemption. Returns them."""
    ended = {job.task.folder: read_json(job.file("ended"), Ended) for job in jobs if job.phase is Phase.RUNNING}
    running = [
        job for job in jobs if job.task.folder in ended and ((end := ended[job.task.folder]) is None or end.signal)
    ]
    scheduler.cancel([ticket_of(job) for job in running])
    for job in running:
        job.last.verdict, job.last.ended, job.phase = Verdict.PREEMPTED, time.time(), Phase.WAITING
        set_aside_leftovers(job)
        job.save()
    return running
