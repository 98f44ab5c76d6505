"""Submitting jobs that ask for the same as one array. Each element runs its own job's script, into its own log.

So records, verdicts and the guard against running twice are those of single jobs.
"""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from caper_like.base.debug_log import expecting
from caper_like.base.digests import digest
from caper_like.base.templates import render
from caper_like.base.writing import write_text
from caper_like.jobs.cluster.watcher import submission_of
from caper_like.jobs.record import Job
from caper_like.jobs.schedulers.base import Scheduler, Submission
from caper_like.settings.catalogue import Settings

_USUAL_SIZE = 1000


def wanted_size(settings: Settings) -> int:
    """The most elements that the user wants in an array. The site may allow fewer."""
    return _USUAL_SIZE if settings.array_size is None else max(settings.array_size, 1)


def allowed_size(scheduler: Scheduler) -> int:
    """Raises SchedulerUnavailable."""
    wanted = wanted_size(scheduler.settings)
    return 1 if wanted == 1 else max(min(wanted, scheduler.largest_array()), 1)


def make_logs(jobs: Iterable[Job]) -> None:
    """Before they go into an array. PBS copies a log there, and cp does not write through a link that leads nowhere."""
    for job in jobs:
        job.file("log").touch()


def array_of(jobs: Sequence[Job], scheduler: Scheduler, shared_folder: Path | None = None) -> Submission:
    """Write its files, and note each job's place in it. The same jobs in the same order make the same array.

    The files lie with the first job. Those of an array that spans runs must outlast each run, in `shared_folder`.
    """
    first = jobs[0]
    names = {job.task.name for job in jobs}
    unique = digest(*(job.last.name for job in jobs), length=8)
    name = scheduler.job_name(first.task.name if len(names) == 1 else "tasks", unique)
    folder = Path(shared_folder or first.task.own_dir, f"array-{unique}")
    folder.mkdir(exist_ok=True)
    for index, job in enumerate(jobs, start=1):
        job.last.array = name
        job.last.index = index
        job.last.spans_runs = bool(shared_folder)
        log = job.file("log") if shared_folder else os.path.relpath(job.file("log"), folder)
        with expecting(FileExistsError):
            os.symlink(log, folder / f"log-{index}")
    index_variable, id_variable = scheduler.element_variables
    script = render("array.sh", index=index_variable, job_id=id_variable, scripts=[job.file("sh") for job in jobs])
    write_text(folder / "array.sh", script, mode=0o777)
    return Submission(name, folder / "array.sh", folder / "log", first.request, size=len(jobs))


def take_out_of_its_array(job: Job) -> None:
    job.last.array = None
    job.last.index = 0
    job.last.spans_runs = False


def record_submission(jobs: Iterable[Job], command: list[str]) -> None:
    """Before the command is run, so that no job can exist without a record."""
    for job in jobs:
        job.last.command = command
        job.last.submitted = time.time()
        job.save(sync=True)


def note_not_submitted(jobs: Iterable[Job]) -> None:
    for job in jobs:
        job.last.submitted = None


def note_ids(jobs: Iterable[Job], job_id: str, scheduler: Scheduler) -> None:
    """From the id of their submission."""
    for job in jobs:
        job.last.job_id = scheduler.element(job_id, job.last.index) if job.last.array else job_id


def find_ids(jobs: Iterable[Job], scheduler: Scheduler, find: Callable[[Submission], str | None] | None = None) -> None:
    """Note the ids of jobs whose submissions went through unanswered, with one query for an array. Raises SchedulerUnavailable."""
    found: dict[str, str | None] = {}
    for job in jobs:
        if job.last.job_id:
            continue
        submission = submission_of(job)
        if submission.name not in found:
            found[submission.name] = (find or scheduler.find)(submission)
        job_id = found[submission.name]
        if job_id:
            note_ids([job], job_id, scheduler)
