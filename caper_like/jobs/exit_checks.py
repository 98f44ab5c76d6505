"""Checking a try whose command ran to its end for what makes its exit code untrustworthy.

Nothing else decides whether a finished command can be believed.
"""

import os
import re
from pathlib import Path

from caper_like.base.disk import Disk
from caper_like.base.files import exists, tail
from caper_like.base.lazy import lazy_pattern
from caper_like.jobs.record import Job, Verdict
from caper_like.jobs.task import own_rc_mark

REPEATED = (Verdict.NEEDS_COPIES, Verdict.NEEDS_REAL_USER)
"""These lead to one more try, in another way, and use up no retry or rerun."""
_LOG_BYTES = 64 * 1024
_NO_ROOM = lazy_pattern(r"(No space left on device|Disk quota exceeded)\W*(: ['\"].*)?$")
_NOT_A_LOST_WRITE = lazy_pattern(r"^\+|warn|retry|ignor|inotify|watch|shmget|semget|/dev/full", re.IGNORECASE)


def flaw_of(job: Job, disk: Disk | None = None) -> tuple[Verdict, str] | None:
    """The verdict that the last try gets in place of EXITED, and the evidence. Its runner's record must be noted.

    Without `disk`, the history that the job's owner has left is read.
    """
    last, task = job.last, job.task
    if last.changed_input:
        return Verdict.INPUT_CHANGED, last.changed_input
    if task.reserves_rc and exists(own_rc_mark(task.folder)):
        return Verdict.OWN_RC, ""
    if last.disk_was_full or _was_seen_full(job, disk):
        return Verdict.DISK_FULL, ""
    line = _lost_write(job) if _is_accepted(job) else None
    if line:
        return Verdict.DISK_FULL, line
    return _hindrance_of(job) if job.links or last.protection else None


def _hindrance_of(job: Job) -> tuple[Verdict, str] | None:
    """Whether the protection of its inputs has stood in its way."""
    from caper_like.jobs.protection.refusals import TaskLogs, namespace_trouble_of, refusal_of

    logs = TaskLogs(job)
    line = namespace_trouble_of(job, logs)
    if line:
        return Verdict.NEEDS_REAL_USER, line
    line = refusal_of(job, logs) if job.links and not job.refusal else None
    return (Verdict.NEEDS_COPIES, line) if line else None


def _was_seen_full(job: Job, disk: Disk | None) -> bool:
    if job.task.remote:
        return False  # it does not write to this disk
    last = job.last
    disk = disk or (Disk(Path(last.disk)) if last.disk else None)
    start = last.started or last.submitted or 0
    end = last.command_ended or last.ended or 0
    if not disk or not disk.was_seen_full(start, end):
        return False
    # A server's own folder may be on another disk than its runs.
    return os.stat(disk.folder).st_dev == os.stat(job.task.folder).st_dev


def _is_accepted(job: Job) -> bool:
    codes, code = job.task.accepted_codes or "", job.last.exit_code
    return not code or codes == "true" or str(code) in re.findall(r"\d+", codes)


def _lost_write(job: Job) -> str | None:
    """The disk may have been full only for a moment, or be another than the one that launcher watches."""
    log = tail(f"{job.task.work_dir}/stderr", _LOG_BYTES)
    lines = (line[-300:] for line in log.splitlines() if _NO_ROOM.search(line))
    return next((line for line in lines if not _NOT_A_LOST_WRITE.search(line)), None)
