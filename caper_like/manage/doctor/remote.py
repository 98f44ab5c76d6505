"""Checking Kubernetes or a Batch service for the embedded engine: the login, the bucket, and a job that uses both."""

import io
import os
from collections.abc import Iterator
from pathlib import Path

from caper_like.base.errors import Problem
from caper_like.base.files import tail
from caper_like.base.reporter import Reporter
from caper_like.base.writing import in_new_folder, write_text
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.executors import service_for
from caper_like.jobs.record import Job, Verdict
from caper_like.jobs.remote.record import INPUTS, WORK_DIR, url_of
from caper_like.jobs.task import STREAMS_TO_FILES, Remote, Task
from caper_like.jobs.verdict_text import describe_ending
from caper_like.localize.cache import failure
from caper_like.manage.doctor.check import Check
from caper_like.manage.doctor.probe import StillQueued, probe_folder, run_alone
from caper_like.planning.remote_checks import setting_problems, site_problems
from caper_like.settings.backends import bucket_folders
from caper_like.settings.catalogue import HIDDEN_FOLDER, KUBERNETES, Settings
from caper_like.storage.base import StorageError
from caper_like.storage.choosing import storage_for

TEST_IMAGE = "bash:5.2"
_SCRIPT = f'cd {WORK_DIR} || exit\n{STREAMS_TO_FILES}echo "$(<{INPUTS}/in.txt)" >out.txt\n'


def check_remote(settings: Settings, reporter: Reporter, wait: float) -> Iterator[Check]:
    """The service and the bucket are both checked, so that a newcomer learns of all that is missing at once."""
    mistakes = list(setting_problems(settings))
    yield from (Check.failed("settings", problem) for problem in mistakes)
    if mistakes and settings.backend != KUBERNETES:  # a cloud cannot be asked without its project or queue
        return

    service = service_for(settings)
    service_problems = service.check()
    yield from (Check.failed("service", problem) for problem in service_problems)
    if not service_problems:
        site = service.site()
        where = f" Jobs go to {site}." if site else ""
        yield Check("service", "ok", f"You are signed in to {service.title}.{where}")

    folders = bucket_folders(settings)
    if mistakes or not folders:
        return
    bucket_problems = [problem for problem in site_problems(settings) if problem not in service_problems]
    yield from (Check.failed("bucket", problem) for problem in bucket_problems)
    if not bucket_problems:
        yield Check("bucket", "ok", f"This machine can write to {folders.outputs}.")
    if not bucket_problems and not service_problems:
        yield from _check_job(f"{folders.outputs}/{HIDDEN_FOLDER}", settings, reporter, wait)


def _check_job(own_dir: str, settings: Settings, reporter: Reporter, wait: float) -> Iterator[Check]:
    """The job copies a file, so that both the fetch and the upload are tried with the job's own rights."""
    token = os.urandom(8).hex()
    url = f"{own_dir}/doctor-{token}"
    image = Environments(settings, {}, reporter).default_docker or TEST_IMAGE
    try:
        storage = storage_for(url, settings)
        storage.write(f"{url}/in.txt", io.BytesIO(f"{token}\n".encode()))
        try:
            with probe_folder(settings) as folder:
                job = run_alone(_task_in(folder, url, image, token), settings, reporter, wait)
                checks = list(_judge(job, settings))
        finally:
            storage.delete(list(storage.list(url)))
    except StorageError as error:
        raise failure("use", url, error) from None
    except StillQueued as waiting:
        checks = [Check("test job", "warning", str(waiting), "Try again with a longer --wait.")]
    yield from checks


def _task_in(folder: Path, url: str, image: str, token: str) -> Task:
    work_dir = folder / "execution"
    work_dir.mkdir()
    attributes = {"time": "5m", "docker": image}
    task = Task(str(folder), "doctor", str(work_dir), str(work_dir / "rc"), attributes, str(folder))
    task.remote = Remote(url, {f"{INPUTS}/in.txt": f"{url}/in.txt"}, ["out.txt"], run=token)
    write_text(in_new_folder(task.script), _SCRIPT)
    return task


def _judge(job: Job, settings: Settings) -> Iterator[Check]:
    if not job.has_succeeded:
        yield Check.failed("test job", _problem_of(job))
        return
    output = url_of(job, "out.txt")
    if not storage_for(output, settings).find(output):
        message = f"The test job ran, but this machine does not find its output, {output}."
        yield Check("test job", "error", message, "Check that jobs use the same S3 server as this machine.")
        return
    where = f" on {job.last.host}" if job.last.host else ""
    yield Check("test job", "ok", f"Job {job.last.job_id} ran{where}, in the image {job.environment.image}.")
    yield Check("test job", "ok", f"{settings.copier_image} copied its files from and to the bucket.")


def _problem_of(job: Job) -> Problem:
    message = f"The test job {describe_ending(job, job.verdict or Verdict.KILLED)}."
    if not job.problem:
        words = job.last.detail or tail(f"{job.task.work_dir}/stderr", 1000).strip()
        return Problem(f"{message} {words}".strip(), "Try another image with bash: launcher doctor --docker IMAGE")
    advice = job.problem.advice
    if job.verdict is Verdict.NO_ENVIRONMENT and TEST_IMAGE in job.problem.message:
        advice = "Name an image with bash that jobs can pull: launcher doctor --docker IMAGE"
    return Problem(message, advice)
