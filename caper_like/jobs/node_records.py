"""Reading what a job's runner has written of its start and its end."""

import re
import time

from caper_like.base.files import exists
from caper_like.base.records import read_json_if_whole
from caper_like.jobs.exit_checks import flaw_of
from caper_like.jobs.record import Ended, Job, Phase, Started, Verdict
from caper_like.reuse.output_stamps import edited_after


def bar_from_starting(job: Job) -> bool:
    """Claim its try, so that a job which slips through a cancel does not run the task. False if it has begun."""
    try:
        job.file("started").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def verdict_by(ended: Ended, job: Job) -> Verdict:
    """As far as the runner knows. Only a scheduler can say why it killed a job."""
    if ended.signal:
        return Verdict.KILLED
    if not ended.exit_code:
        return Verdict.EXITED
    if ended.scratch_problem:
        return Verdict.NO_SCRATCH
    return Verdict.EXITED if exists(job.task.exit_file) else Verdict.NOT_STARTED


def note_start(job: Job) -> bool:
    """Whether the runner has begun. If so, the job in memory says where and when."""
    started = read_json_if_whole(f"{job.prefix}.started", Started)
    if not started:
        return False
    last = job.last
    if started.job_id and re.split(r"[.;]", last.job_id or "")[0] != started.job_id.partition(".")[0]:
        last.job_id = started.job_id  # of two jobs for one try, this is the one that runs
    last.host, last.started = started.host, started.time
    job.phase = Phase.RUNNING
    job.since = time.time()
    job.reason = ""
    return True


def note_success(job: Job) -> bool:
    """Whether the job has succeeded, as its dispatcher would judge. If so, the job in memory has ended."""
    ended = _own_end(job) if job.is_submitted else None
    if ended and not (ended.exit_code or ended.signal):
        job.last.note(ended)
        if not flaw_of(job):
            _end_by(job, ended, Verdict.EXITED)
    return job.has_succeeded


def edited_output(job: Job) -> str | None:
    """Of a job that succeeded while nobody was there to record what its outputs were."""
    ended = read_json_if_whole(job.file("ended"), Ended) if job.tries else None
    if not ended or ended.exit_code or ended.signal or not (job.is_submitted or job.has_succeeded):
        return None
    return edited_after(f"{job.prefix}.ended", job.task.work_dir)


def note_own_records(job: Job) -> None:
    """For showing a job that nobody watches. Only its scheduler could say why it was killed."""
    ended = _own_end(job) if job.is_submitted else None
    if not ended:
        return
    if ended.signal:
        verdict = Verdict.KILLED
    elif ended.scratch_problem:
        verdict = Verdict.NO_SCRATCH
    elif not exists(job.task.exit_file):
        verdict = Verdict.NOT_STARTED
    else:
        job.last.note(ended)
        verdict, job.last.detail = flaw_of(job) or (Verdict.EXITED, job.last.detail)
    _end_by(job, ended, verdict)


def _own_end(job: Job) -> Ended | None:
    if not job.last.started:
        note_start(job)
    return read_json_if_whole(job.file("ended"), Ended)


def _end_by(job: Job, ended: Ended, verdict: Verdict) -> None:
    job.last.note(ended)
    job.last.verdict = verdict
    job.close(verdict)
    job.since = ended.time
