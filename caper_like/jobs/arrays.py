"""Submitting jobs that ask for the same as one array. Each element runs its own job's script, into its own log."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from caper_like.base.files import digest, write_text
from caper_like.base.templates import render
from caper_like.jobs.record import Job
from caper_like.jobs.schedulers.base import Scheduler, Submission
from caper_like.jobs.watcher import submission_of


def array_of(jobs: Sequence[Job], scheduler: Scheduler) -> Submission:
    """Write its files, in the folder of the first job, and note each job's place in it."""
    first, names = jobs[0], {job.task.name for job in jobs}
    unique = digest(*(job.last.name for job in jobs), length=8)
    name = scheduler.job_name(first.task.name if len(names) == 1 else "tasks", unique)
    folder = first.task.own_dir / f"array-{unique}"
    folder.mkdir(exist_ok=True)
    for index, job in enumerate(jobs, start=1):
        job.last.array, job.last.index = name, index
        job.file("log").touch()  # PBS copies a log there, and cp does not write through a link that leads nowhere
        with suppress(FileExistsError):
            os.symlink(os.path.relpath(job.file("log"), folder), folder / f"log-{index}")
    index_variable, id_variable = scheduler.element_variables
    script = render("array.sh", index=index_variable, job_id=id_variable, scripts=[job.file("sh") for job in jobs])
    write_text(folder / "array.sh", script, mode=0o777)
    return Submission(name, folder / "array.sh", folder / "log", first.request, size=len(jobs))


def find_ids(jobs: Iterable[Job], scheduler: Scheduler) -> None:
    """Note the ids of jobs whose submissions went through unanswered, with one query for an array. Raises NoAnswer."""
    found: dict[str, str | None] = {}
    for job in (job for job in jobs if not job.last.job_id):
        if (submission := submission_of(job)).name not in found:
            found[submission.name] = scheduler.find(submission)
        if job_id := found[submission.name]:
            job.last.job_id = scheduler.element(job_id, job.last.index) if job.last.array else job_id
