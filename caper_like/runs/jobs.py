"""A run's jobs, from their records alone."""

from caper_like.jobs.record import Job, Phase, read_job
from caper_like.runs.record import Run


def jobs_of(run: Run) -> list[Job]:
    return [job for folder in run.job_folders() if (job := read_job(run.real_paths(folder)))]


def open_jobs(run: Run) -> list[Job]:
    """Those that nobody has seen to their end."""
    return [job for job in jobs_of(run) if job.phase is not Phase.ENDED]
