"""What a failed job earns: a rerun as it was, a retry with more, or nothing."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from caper_like.base.disk import Disk
from caper_like.base.files import tail
from caper_like.base.lazy import lazy_pattern
from caper_like.base.task_paths import CROMWELLS_JOB_CONTROL
from caper_like.base.templates import was_replaced_since
from caper_like.jobs.exit_checks import REPEATED
from caper_like.jobs.protection.links import restore_links
from caper_like.jobs.record import Job, Verdict
from caper_like.jobs.resources import Resources, from_attributes
from caper_like.jobs.spot import preemptions, spot_tries
from caper_like.jobs.task import own_rc_mark
from caper_like.jobs.verdict_text import describe_ending
from caper_like.settings.catalogue import Settings

_NOT_THE_TASKS_FAULT = (Verdict.PREEMPTED, Verdict.NODE_FAILURE, Verdict.DISK_FULL, Verdict.COPY_FAILED)
_ON_PURPOSE = (Verdict.CANCELLED, Verdict.STOPPED, Verdict.ABORTED)
_HOPELESS = (
    Verdict.REFUSED,
    Verdict.NOT_PERMITTED,
    Verdict.NO_ENVIRONMENT,
    Verdict.INPUT_CHANGED,
    Verdict.OWN_RC,
    *_ON_PURPOSE,
)
_NO_SUCH_PROGRAM, _BAD_SYNTAX = 127, 2
_BASH_CANNOT_READ_IT = lazy_pattern(r"/(task\.sh|script): line \d+: (syntax error|unexpected EOF)")


def mishap_of(job: Job, disk: Disk | None) -> str | None:
    """What has ended the last try through no fault of the task's, as a phrase that follows the task's name."""
    last = job.last
    if job.task.remote and last.verdict is Verdict.DISK_FULL:
        return None  # a rerun would get a disk of the same size
    if last.verdict in _NOT_THE_TASKS_FAULT:
        return describe_ending(job, last.verdict)
    if job.task.remote:
        return None  # it does not write to this disk
    if last.verdict is Verdict.NOT_STARTED and _has_met_an_upgrade(job):
        return "could not start, as launcher was upgraded while it waited"
    has_exited_badly = last.verdict is Verdict.EXITED and last.exit_code
    has_failed = has_exited_badly or last.verdict in (Verdict.KILLED, Verdict.NOT_STARTED)
    # On a full disk it could not record its end, which may then have come at any time.
    earliest = last.submitted if last.exit_code is None else last.ended
    if has_failed and (last.disk_was_full or (disk and disk.was_full(earliest or 0, last.ended or 0))):
        return "failed while the disk was full"
    return None


def _has_met_an_upgrade(job: Job) -> bool:
    from caper_like.jobs.script import RUNNER

    return was_replaced_since(RUNNER, job.last.submitted or 0)


def has_reruns_left(job: Job, settings: Settings) -> bool:
    tries = sum(each.verdict not in (*REPEATED, Verdict.ABORTED) for each in job.tries)
    return tries - min(preemptions(job), spot_tries(job, settings)) <= settings.max_reruns


def request_for(attributes: Mapping[str, str], failed: Job, settings: Settings) -> Resources:
    """What the retry of a job asks for, given its own attributes. Raises BadAttribute.

    The multipliers raise only what the WDL has left as it was.
    """
    wanted = from_attributes(attributes, failed.scheduler)
    before = from_attributes(failed.task.attributes, failed.scheduler)
    raised = next_request(failed, settings)
    if wanted.memory_mb == before.memory_mb:
        wanted = replace(wanted, memory_mb=raised.memory_mb)
    if wanted.minutes == before.minutes:
        wanted = replace(wanted, minutes=raised.minutes)
    return wanted.capped(settings)


def next_request(failed: Job, settings: Settings) -> Resources:
    """What the retry of a job asks for, if its attributes stay the same."""
    request, last = failed.request, failed.last
    if failed.verdict is Verdict.TIMEOUT:
        used = ((last.ended or 0) - (last.started or last.ended or 0)) / 60
        had_minutes = request.minutes or max(used, 1)
        request = replace(request, minutes=math.ceil(had_minutes * settings.time_retry_multiplier))
    elif failed.verdict is Verdict.OUT_OF_MEMORY or _complains_of_memory(failed, settings):
        killed_at = last.peak_memory_mb if failed.verdict is Verdict.OUT_OF_MEMORY else None
        had = request.memory_mb or last.memory_limit_mb or killed_at
        request = replace(request, memory_mb=math.ceil(had * settings.memory_retry_multiplier) if had else None)
    return request.capped(settings)


def deserves_retry(failed: Job, settings: Settings) -> bool:
    """Whether an attempt that maxRetries still allows could end differently."""
    if failed.verdict in (Verdict.OUT_OF_MEMORY, Verdict.TIMEOUT):
        return next_request(failed, settings) != failed.request
    if failed.verdict in _NOT_THE_TASKS_FAULT:
        return has_reruns_left(failed, settings)  # it could not have them, as its inputs were beyond restoring
    return failed.verdict not in _HOPELESS and not _cannot_succeed(failed)


def _cannot_succeed(job: Job) -> bool:
    """A program that is missing, or a command that is not valid bash."""
    if job.last.exit_code == _BAD_SYNTAX:
        return bool(_BASH_CANNOT_READ_IT.search(tail(job.file("stderr")) + _stderr_of(job)))
    return job.last.exit_code == _NO_SUCH_PROGRAM and bool(re.search("not found|No such file", _stderr_of(job)))


def set_aside_leftovers(job: Job) -> None:
    """Give a rerun a clean work folder and its first inputs, and keep what the last try wrote."""
    aside = job.file("files")
    aside.mkdir(exist_ok=True)
    for path in Path(job.task.work_dir).iterdir():
        if path.name not in job.engine_files and not CROMWELLS_JOB_CONTROL.fullmatch(path.name):
            path.rename(aside / path.name)
    Path(own_rc_mark(job.task.folder)).unlink(missing_ok=True)
    restore_links(job)


def _complains_of_memory(job: Job, settings: Settings) -> bool:
    stderr = _stderr_of(job)
    return any(key in stderr for key in settings.memory_retry_error_keys)


def _stderr_of(job: Job) -> str:
    return tail(Path(job.task.work_dir, "stderr"), 8 * 1024)
