"""How a job ended, in words."""

import signal

from caper_like.jobs.record import Job, Verdict

_WORDS = {
    Verdict.OUT_OF_MEMORY: "was killed for using more memory than it asked for",
    Verdict.TIMEOUT: "was killed at its time limit",
    Verdict.CANCELLED: "was cancelled by a user or an administrator",
    Verdict.PREEMPTED: "was preempted",
    Verdict.NODE_FAILURE: "lost its node",
    Verdict.NOT_STARTED: "ended before its command began",
    Verdict.NO_ENVIRONMENT: "has no environment to run in",
    Verdict.STOPPED: "was stopped with `launcher abort --task`",
    Verdict.ABORTED: "was stopped with its run",
}


def ending_words(job: Job, verdict: Verdict) -> str:
    """A phrase that follows the task's name."""
    last = job.last
    if verdict is Verdict.EXITED:
        return f"exited with code {last.exit_code}"
    if verdict is Verdict.NO_SCRATCH:
        return f"failed, because {last.detail}"
    if verdict is Verdict.KILLED:
        return f"was killed by {signal_name(last.signal)}" if last.signal else "vanished without an exit code"
    words = _WORDS.get(verdict) or (
        f"was refused when it asked for {job.request}" if job.tries else "cannot be submitted"
    )
    return f"{words}: {job.problem.message.rstrip('.')}" if job.problem else words


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
