"""What a run says unasked: that a task which succeeded looks wrong, and what a silent engine is busy with."""

import re
from collections.abc import Mapping

from caper_like.base.errors import Problem
from caper_like.base.files import tail
from caper_like.base.urls import redact
from caper_like.jobs.record import Job, Phase
from caper_like.runs.events import UNFINISHED, WorkflowState

_TAIL_BYTES = 8192
_SURELY_AN_ERROR = re.compile(
    r"^(?!\+).*(: line \d+: (\S+: command not found| *\d+ (Segmentation fault|Killed|Aborted|Illegal instruction))"
    r"|: unexpected end of file|No space left on device|Disk quota exceeded|truncated file$).*",
    re.MULTILINE,
)


def doubt_about(job: Job) -> Problem | None:
    """Without `set -e`, only the last line of a command decides its exit code."""
    if job.has_succeeded and (error := _SURELY_AN_ERROR.search(tail(f"{job.task.work_dir}/stderr", _TAIL_BYTES))):
        advice = "Check its outputs. To have such a task fail, begin its command with: set -euo pipefail"
        message = f"{job.task.name} ended with exit code 0, but its log has an error, so its result may be wrong."
        return Problem(message, advice, excerpt=redact(error[0])[-300:])
    if job.has_succeeded and job.last.cut_off:
        message = (
            f"{job.task.name} left an idle process with a file open, which was stopped. That file may be incomplete."
        )
        return Problem(message, "Unless the process only monitors the task, end the command with: wait $!")
    return None


def occupation(workflow: WorkflowState, jobs: Mapping[str, Job]) -> str | None:
    """What the engine must be doing, unless the run waits for something else."""
    unfinished = [call for call in workflow.calls.values() if call.is_task and call.status in UNFINISHED]
    ended = [call for call in unfinished if (job := jobs.get(call.folder)) and job.phase is Phase.ENDED]
    unborn = [call for call in unfinished if call.folder not in jobs and not call.job_id and not call.backend_status]
    if workflow.status != "Running" or len(ended) + len(unborn) < len(unfinished):
        return None
    if ended:
        return f"reading the outputs of {ended[0].name}. With a large file, read_lines and the like take a while"
    if unborn:
        return f"preparing {unborn[0].name}: it evaluates the inputs, and looks for a finished task to reuse"
    return "evaluating the workflow's expressions. A very wide scatter, or read_lines of a large file, takes a while"
