"""Where a task's logs are, here or in a bucket, and reading their ends."""

import posixpath
from collections.abc import Iterator
from typing import Literal

from caper_like.base.debug_log import ignoring, log_ignored
from caper_like.base.errors import LauncherError
from caper_like.base.files import tail
from caper_like.base.records import Damaged
from caper_like.base.urls import is_remote
from caper_like.diagnose.subject import Subject, download
from caper_like.jobs.record import Job
from caper_like.jobs.remote.record import url_of
from caper_like.runs.document import CallAttempt, is_a_hit
from caper_like.runs.jobs import job_in
from caper_like.settings.catalogue import Settings

Stream = Literal["stdout", "stderr"]
STREAMS: tuple[Stream, ...] = ("stdout", "stderr")


def stream_path(subject: Subject, attempt: CallAttempt, job: Job | None, stream: Stream) -> str | None:
    """For a remote task, the copy of the stream's end that its host has kept. So a diagnosis needs no network."""
    if job and job.task.remote:
        return f"{job.task.work_dir}/{stream}"
    path = attempt.stdout if stream == "stdout" else attempt.stderr
    return subject.locate(path) if path else None


def remote_job_of(subject: Subject, attempt: CallAttempt) -> Job | None:
    """For a reused task, that of the task which ran. Its logs are named as if they were in that one's folder here."""
    job = subject.job_of(attempt)
    if not job and subject.run and attempt.stdout and is_a_hit(attempt):
        with ignoring(OSError, Damaged):
            job = job_in(subject.run, attempt.stdout.removesuffix("/execution/stdout"))
    return job if job and job.task.remote else None


def stream_url(job: Job | None, stream: Stream) -> str | None:
    """The whole stream of a remote task whose command has begun."""
    if job and job.last.location and job.last.started:
        return url_of(job, stream)
    return None


def log_paths(subject: Subject, attempt: CallAttempt, job: Job | None) -> Iterator[str]:
    """All but stdout, which is often data."""
    stderr = stream_path(subject, attempt, job, "stderr")
    if not stderr and attempt.call_root:
        stderr = subject.locate(f"{attempt.call_root}/execution/stderr")
    if stderr:
        yield stderr
    if job and job.task.remote:
        return
    if job and job.tries and attempt.call_root:
        own_dir = posixpath.join(subject.locate(attempt.call_root), posixpath.basename(job.task.own_dir))
        yield from (f"{own_dir}/{job.file(suffix).name}" for suffix in ("stderr", "log"))
    elif stderr and not job and not is_remote(stderr):
        # Caper's and Cromwell's own backends leave the real error in these.
        yield from (f"{stderr}.{suffix}" for suffix in ("submit", "background", "check"))
    yield from attempt.backend_logs.values()


def tail_of(location: str, settings: Settings, size: int) -> str:
    """The end of a log here or in a bucket; empty if there is none."""
    if not is_remote(location):
        return tail(location, size)
    try:
        return download(location, settings, size).decode(errors="replace")
    except LauncherError as error:
        log_ignored(error)
        return ""
