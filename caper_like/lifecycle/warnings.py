"""Warning of a task that has ended and looks wrong. The run's record keeps the first few warnings."""

import re

from caper_like.base.errors import Problem
from caper_like.base.files import tail
from caper_like.base.lazy import lazy_pattern
from caper_like.base.reporter import Reporter
from caper_like.base.urls import redact
from caper_like.jobs.record import Job, Verdict
from caper_like.reuse.input_stamps import changed_input, spoil
from caper_like.runs.events import CallState
from caper_like.runs.record import Run

_MOST_KEPT = 20
_TAIL_BYTES = 8192
_SURELY_AN_ERROR = lazy_pattern(
    r"^(?!\+).*(: line \d+: (\S+: command not found| *\d+ (Segmentation fault|Killed|Aborted|Illegal instruction))"
    r"|: unexpected end of file|No space left on device|Disk quota exceeded|truncated file$"
    r"|: not in gzip format|: bad interpreter|An error occurred \(\w+\) when calling"
    # bwa and htslib, whose errors a pipe into `samtools sort` hides. htslib also reports an index that it does not need.
    r"|^\[E::(?!idx_find_and_load)\w+\]|^\[gz(read|close)\] |file has fewer sequences|paired reads have different names"
    r"|file is probably truncated|^Exception in thread \"main\"|^Execution halted).*",
    re.MULTILINE,
)


def warn_about(job: Job, run: Run, reporter: Reporter) -> None:
    """Before the engine learns of the job's end, because a result whose input has changed must stay out of its cache."""
    for problem in (_spoil_if_an_input_changed(job), _doubt_about(job)):
        _warn(problem, run, reporter)


def warn_about_reused(call: CallState, run: Run, reporter: Reporter) -> None:
    """A result is no better for being reused."""
    stderr = call.stderr or f"{call.folder}/cacheCopy/execution/stderr"  # where Cromwell links it
    _warn(_error_in_the_log(call.name.rpartition(".")[2], stderr), run, reporter)


def _warn(problem: Problem | None, run: Run, reporter: Reporter) -> None:
    kept = run.record.warnings
    if problem and all(problem.message != each.message for each in kept):
        reporter.warn(problem)
        if len(kept) < _MOST_KEPT:
            kept.append(problem)


def _spoil_if_an_input_changed(job: Job) -> Problem | None:
    if job.verdict is not Verdict.EXITED or not job.inputs:
        return None
    changed = changed_input(job.task.folder, job.inputs)
    if not changed:
        return None
    spoil(job.task.folder, changed)
    advice = "Its result may come from either version of the file, so a later run will not reuse it."
    return Problem(f"{changed} changed while {job.task.name} waited or ran.", advice)


def _doubt_about(job: Job) -> Problem | None:
    if not job.has_succeeded:
        return None
    error = _error_in_the_log(job.task.name, f"{job.task.work_dir}/stderr")
    if error:
        return error
    if job.last.cut_off:
        message = (
            f"{job.task.name} left an idle process with a file open, which was stopped. That file may be incomplete."
        )
        return Problem(message, "Unless the process only monitors the task, end the command with: wait $!")
    return None


def _error_in_the_log(task: str, stderr: str) -> Problem | None:
    """Without `set -e`, only the last line of a command decides its exit code."""
    log = tail(stderr, _TAIL_BYTES)
    error = _SURELY_AN_ERROR.search(log) if log else None
    if not error:
        return None
    from caper_like.runs.doubts import MAY_BE_WRONG

    message = f"{task} ended with exit code 0, but its log has an error, {MAY_BE_WRONG}"
    advice = "Check its outputs. To have such a task fail, begin its command with: set -euo pipefail"
    return Problem(message, advice, excerpt=redact(error[0])[-300:])
