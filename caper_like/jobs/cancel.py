"""Stopping jobs from their records, whether or not the process that submitted them lives.

A job's record stays open until a query shows that the executor no longer has it.
"""

import functools
import time
from collections.abc import Sequence

from caper_like.base.backoff import Backoff
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Problem
from caper_like.base.hostname import this_host
from caper_like.base.quantities import count
from caper_like.base.records import read_json_if_whole
from caper_like.jobs.executor import Executor
from caper_like.jobs.node_records import bar_from_starting, note_start, note_success
from caper_like.jobs.record import Ended, Job, Phase, Verdict
from caper_like.jobs.retries import set_aside_leftovers


def cancel_jobs(jobs: Sequence[Job], executor: Executor, in_allocation: bool = False) -> Problem | None:
    """End these jobs and no others, in memory: saving them is the caller's. Returns why any are still open.

    One that has just succeeded counts as that. Local jobs that ran `in_allocation` of a leader have ended with it, on
    whichever host.
    """
    _note_successes(jobs)
    submitted = [job for job in jobs if job.is_submitted]
    for job in submitted:
        with ignoring(OSError):
            if not job.last.started and not note_start(job):
                bar_from_starting(job)
    elsewhere = {job.last.host for job in submitted} - {this_host(), None}
    if elsewhere and executor.runs_here and not in_allocation:
        host = elsewhere.pop()
        return Problem(f"This run's tasks are processes on {host}.", f"Run the same command on {host}.")
    remaining = executor.cancel(submitted)
    still_open = remaining.jobs
    _note_successes(submitted)
    folders = {job.task.folder for job in still_open}
    for job in jobs:
        if job.phase is not Phase.ENDED and job.task.folder not in folders:
            job.close(job.withdrawn or Verdict.ABORTED)
    if not still_open:
        return None
    listed = ", ".join(job.last.job_id or job.last.name for job in still_open[:5])
    if len(still_open) > 5:
        listed += ", ..."
    message = f"{count(len(still_open), 'job')} ({listed}) could not be cancelled, because {remaining.reason}"
    return Problem(message, "Once that is mended, run `launcher abort` on this run.")


def _note_successes(jobs: Sequence[Job]) -> None:
    for job in jobs:
        with ignoring(OSError):
            if not job.withdrawn:
                note_success(job)


def displace(jobs: Sequence[Job], executor: Executor, backoff: Backoff) -> list[Job]:
    """Stop the running jobs, and leave them waiting for a rerun, as after preemption. Returns them."""

    def is_unfinished(job: Job) -> bool:
        ended = read_json_if_whole(job.file("ended"), Ended)
        return ended is None or bool(ended.signal)

    running = backoff.insist(lambda: [job for job in jobs if job.phase is Phase.RUNNING and is_unfinished(job)])
    executor.cancel(running)
    for job in running:
        job.last.verdict = Verdict.PREEMPTED
        job.last.ended = time.time()
        job.phase = Phase.WAITING
        backoff.insist(functools.partial(set_aside_leftovers, job))
        backoff.insist(job.save)
    return running
