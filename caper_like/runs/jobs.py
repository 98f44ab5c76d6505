"""A run's jobs, from their records alone."""

import time
from collections.abc import Iterable

from caper_like.jobs.record import Job, Phase, read_job
from caper_like.runs.record import Hours, Run


def jobs_of(run: Run) -> list[Job]:
    return [job for folder in run.job_folders() if (job := read_job(run.real_paths(folder)))]


def open_jobs(run: Run) -> list[Job]:
    """Those that nobody has seen to their end."""
    return [job for job in jobs_of(run) if job.phase is not Phase.ENDED]


def hours_of(jobs: Iterable[Job]) -> Hours | None:
    """None where no job was measured. Tries that failed or were preempted count too."""
    held = [
        (job.request, ((each.ended or time.time()) - each.started) / 3600)
        for job in jobs
        for each in job.tries
        if each.started
    ]
    if not held:
        return None
    return Hours(
        cpu=sum(request.cpu * hours for request, hours in held),
        gb=sum((request.memory_mb or 0) / 1024 * hours for request, hours in held),
        gpu=sum(request.gpus * hours for request, hours in held),
    )
