"""One tiny real job, sent the way that a task is."""

import queue
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from caper_like.base.backoff import Backoff
from caper_like.base.errors import Problem
from caper_like.base.files import tail
from caper_like.base.quantities import format_duration
from caper_like.base.reporter import Reporter
from caper_like.base.writing import in_new_folder, write_text
from caper_like.jobs.cancel import cancel_jobs
from caper_like.jobs.dispatcher import Dispatcher
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.executors import executor_for
from caper_like.jobs.plain_path import plain_path
from caper_like.jobs.record import Job, Verdict
from caper_like.jobs.resources import Resources
from caper_like.jobs.schedulers.base import Scheduler, Submission
from caper_like.jobs.schedulers.command_scheduler import one_line
from caper_like.jobs.task import Task
from caper_like.jobs.verdict_text import describe_ending
from caper_like.settings.catalogue import HIDDEN_FOLDER, Settings


class Probe(NamedTuple):
    failure: Problem | None = None
    still_queued: bool = False
    job_id: str | None = None
    host: str | None = None
    nested_refusal: str = ""


class StillQueued(Exception):
    """The test job did not end in time, and was cancelled."""


@contextmanager
def probe_folder(settings: Settings) -> Iterator[Path]:
    own_dir = plain_path(settings.local_out_dir) / HIDDEN_FOLDER
    with tempfile.TemporaryDirectory(prefix="doctor-", dir=own_dir, ignore_cleanup_errors=True) as name:
        yield Path(name)


def run_alone(task: Task, settings: Settings, reporter: Reporter, wait: float) -> Job:
    """Returns its job once that has ended. Raises StillQueued."""
    ended: queue.SimpleQueue[Job] = queue.SimpleQueue()
    executor = executor_for(settings, reporter)
    environments = Environments(settings, {}, reporter)
    dispatcher = Dispatcher(executor, environments, Path(task.folder, "jobs"), ended.put, Backoff(0, reporter))
    dispatcher.run(task)
    try:
        return ended.get(timeout=wait)
    except queue.Empty:
        reason = next((f" ({job.phase} {job.reason})" for job in dispatcher.jobs.values()), "")
        message = f"The test job did not end within {format_duration(wait)}{reason}, and was cancelled."
        raise StillQueued(message) from None
    finally:
        dispatcher.stop()
        cancel_jobs(list(dispatcher.jobs.values()), executor)


def probe(settings: Settings, scheduler: Scheduler | None, reporter: Reporter, wait: float) -> Probe:
    """On a shared disk. The job tries to submit another, as a leader would."""
    with probe_folder(settings) as folder:
        root = str(plain_path(settings.local_out_dir))
        attributes = {"time": "5m", "environment": "host"}
        task = Task(str(folder), "doctor", str(folder), f"{folder}/exit", attributes, root, scratch=settings.scratch)
        write_text(folder / "nested.sh", "#!/bin/bash\n", mode=0o777)
        submission = Submission("doctor_nested", folder / "nested.sh", Path("/dev/null"), Resources(minutes=1))
        nested = scheduler.command(submission) if scheduler else ["true"]
        script = f"{shlex.join(nested)} >nested.out 2>&1 && touch nested.ok\necho 0 >exit\n"
        write_text(in_new_folder(task.script), script)
        try:
            return _result(run_alone(task, settings, reporter, wait), folder)
        except StillQueued as waiting:
            return Probe(Problem(str(waiting), "Try a less busy partition, or a longer --wait."), still_queued=True)


def _result(job: Job, folder: Path) -> Probe:
    if job.verdict is not Verdict.EXITED or job.last.exit_code:
        if job.verdict is Verdict.NO_SCRATCH:
            return Probe(Problem(f"The test job {describe_ending(job, job.verdict)}.", "Correct the scratch setting."))
        words = one_line(tail(job.file("log"), 1000)) or job.last.detail
        advice = "Check that the nodes see the output folder and launcher's Python, and that job-setup works there."
        message = f"The test job {describe_ending(job, job.verdict or Verdict.KILLED)}. {words}".strip()
        return Probe(Problem(message, job.problem.advice if job.problem else advice))
    refusal = "" if (folder / "nested.ok").exists() else one_line(tail(folder / "nested.out")) or "no reason given"
    return Probe(job_id=job.last.job_id, host=job.last.host, nested_refusal=refusal)
