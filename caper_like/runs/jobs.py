"""A run's jobs, from their records alone."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.errors import Problem
from caper_like.base.files import ABSENT
from caper_like.base.records import Damaged, write_json
from caper_like.jobs.node_records import edited_output, note_success
from caper_like.jobs.record import Job, Phase, read_job
from caper_like.reuse.input_stamps import changed_input
from caper_like.runs.events import JUDGED, WorkflowState
from caper_like.runs.record import Hours, Run
from caper_like.settings.catalogue import HIDDEN_FOLDER


def jobs_of(run: Run, on_damage: Callable[[Problem], None] = lambda problem: None) -> Iterator[Job]:
    for folder in run.job_folders():
        try:
            job = job_in(run, folder)
            if job:
                yield job
        except Damaged as damage:
            on_damage(damage.problems[0])


def job_in(run: Run, folder: str) -> Job | None:
    """The job in a call's folder, with its paths as they are now."""
    job = read_job(run.locate(folder))
    return job and located(run, job)


def uncollected_jobs(run: Run) -> list[Job]:
    """Those that have succeeded, though the engine has not yet put them in its call cache."""
    calls = WorkflowState.from_file(run.events).by_folder
    done = {folder for folder, call in calls.items() if call.status in JUDGED}
    with ignoring(Damaged):
        jobs = (job_in(run, folder) for folder in run.job_folders() if folder not in done)
        return [job for job in jobs if job and note_success(job) and not edited_output(job)]
    return []


def is_sound(job: Job) -> bool:
    """Whether a job that nobody has watched has succeeded, with its inputs and outputs as they were."""
    if not note_success(job) or edited_output(job):
        return False
    return not (job.inputs and changed_input(job.task.folder, job.inputs))


def located(run: Run, job: Job) -> Job:
    if run.moved:
        names = ("folder", "work_dir", "exit_file", "root", "script_file")
        paths = {name: getattr(job.task, name) for name in names}
        job.task = replace(job.task, **{name: run.locate(path) for name, path in paths.items() if path})
    return job


def open_jobs(run: Run, on_damage: Callable[[Problem], None] = lambda problem: None) -> list[Job]:
    """Those that nobody has seen to their end."""
    return [job for job in jobs_of(run, on_damage) if job.phase is not Phase.ENDED]


def save_jobs(run: Run, jobs: Iterable[Job]) -> None:
    for job in jobs:
        with expecting(*ABSENT):  # the call's folder was deleted
            write_json(Path(run.locate(job.task.folder), HIDDEN_FOLDER, "job.json"), job)


class HoursCounter:
    """Adds up a run's hours as its metadata is written, since a wide run has too many jobs to read for that."""

    def __init__(self, run: Run) -> None:
        self._uncounted = set(map(run.locate, run.job_folders()))
        self._hours: Hours | None = None

    def add(self, folder: str, hours: Hours | None) -> None:
        if folder in self._uncounted:
            self._uncounted.remove(folder)
            self._add(hours)

    def total(self) -> Hours | None:
        while self._uncounted:
            with ignoring(Damaged):
                job = read_job(self._uncounted.pop())
                self._add(hours_of([job]) if job else None)
        return self._hours

    def _add(self, more: Hours | None) -> None:
        so_far = self._hours or Hours()
        if more:
            self._hours = Hours(so_far.cpu + more.cpu, so_far.gb + more.gb, so_far.gpu + more.gpu)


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
