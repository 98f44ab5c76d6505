"""Where a task ran, how it ended, and what it used against what it asked for. None is unknown, never zero."""

from collections.abc import Iterator

from msgspec import Struct

from caper_like.base.debug_log import expecting
from caper_like.base.quantities import format_duration, format_megabytes, parse_duration, parse_megabytes
from caper_like.diagnose.evidence import Evidence
from caper_like.jobs.verdict_text import signal_name


class Usage(Struct, kw_only=True):
    exit_code: int | None = None
    signal: str | None = None
    job_id: str | None = None
    host: str | None = None
    verdict: str | None = None
    environment: str | None = None
    cpu_requested: int | None = None
    memory_used_mb: float | None = None
    memory_requested_mb: int | None = None
    seconds_used: float | None = None
    seconds_requested: float | None = None


def usage_of(failure: Evidence) -> Usage:
    code = failure.exit_code
    usage = Usage(exit_code=code, job_id=str(failure.attempt.job_id) if failure.attempt.job_id else None)
    job = failure.job
    if job and job.last.signal:
        usage.signal = signal_name(job.last.signal)
    elif code and 128 < code < 160:
        usage.signal = signal_name(code - 128)
    if job:
        last, request = job.last, job.request
        usage.job_id = last.job_id
        usage.host = last.host
        usage.verdict = job.verdict
        usage.environment = str(job.environment)
        usage.cpu_requested = request.cpu
        usage.memory_used_mb = last.peak_memory_mb
        usage.memory_requested_mb = request.memory_mb or last.memory_limit_mb
        usage.seconds_used = round(last.ended - last.started, 1) if last.started and last.ended else None
        usage.seconds_requested = request.minutes and request.minutes * 60
        return usage
    # Cromwell's own start and end include the time in the queue, so they are no measure of use.
    with expecting(ValueError):
        usage.memory_requested_mb = parse_megabytes(failure.requested("memory") or "")
    with expecting(ValueError):
        usage.seconds_requested = parse_duration(failure.requested("time") or "", bare_unit="h")
    return usage


def usage_words(usage: Usage) -> Iterator[str]:
    if usage.signal and usage.exit_code:
        yield f"exit code {usage.exit_code} ({usage.signal})"
    elif usage.signal:
        yield usage.signal
    elif usage.exit_code is not None:
        yield f"exit code {usage.exit_code}"
    if usage.job_id:
        yield f"job {usage.job_id} on {usage.host}" if usage.host else f"job {usage.job_id}"
    if usage.verdict and usage.verdict != "exited":
        yield f"verdict {usage.verdict}"
    if usage.environment and usage.environment != "host":
        yield f"in {usage.environment}"
    for name, used, asked, show in (
        ("memory", usage.memory_used_mb, usage.memory_requested_mb, format_megabytes),
        ("time", usage.seconds_used, usage.seconds_requested, format_duration),
    ):
        if used is not None and asked:
            yield f"{name} {show(used)} of {show(asked)}"
        elif used is not None:
            yield f"{name} {show(used)}"
        elif asked:
            yield f"{name} asked {show(asked)}"
