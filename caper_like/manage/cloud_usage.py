"""What a cloud's job used, from Cromwell's metadata and the log of backend_templates/monitor.sh."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.quantities import seconds_of
from caper_like.diagnose.log_files import tail_of
from caper_like.jobs.record import Job, Phase, Try, Verdict
from caper_like.jobs.resources import BadAttribute, Resources, as_text, from_attributes
from caper_like.jobs.task import Task
from caper_like.runs.document import CallAttempt, decoded
from caper_like.settings.catalogue import Settings

_MARK = "launcher-monitor"
_TAIL_BYTES = 512


def as_jobs(attempts: Sequence[CallAttempt], settings: Settings, read_logs: bool) -> list[Job]:
    """Attempts in the form of our own jobs' records."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(functools.partial(_as_job, settings=settings, read_log=read_logs), attempts))


def cost_of(attempts: Sequence[CallAttempt]) -> float | None:
    """By Cromwell's price list, in US dollars. One job without a price makes the sum unknown."""
    total = 0.0
    for attempt in attempts:
        start = seconds_of(attempt.vm_start_time)
        end = seconds_of(attempt.vm_end_time or attempt.end)
        if start and (not end or attempt.vm_cost_per_hour is None or attempt.vm_cost_per_hour < 0):
            return None
        if start and end:
            total += (attempt.vm_cost_per_hour or 0) * (end - start) / 3600
    return total or None


def _as_job(attempt: CallAttempt, settings: Settings, read_log: bool) -> Job:
    # Cromwell's own start includes the time in the queue, so without the machine's there is no measure of use.
    used = Try("", job_id=str(attempt.job_id), submitted=seconds_of(attempt.start))
    used.started = seconds_of(attempt.vm_start_time)
    used.ended = seconds_of(attempt.vm_end_time or attempt.end)
    if read_log and attempt.monitoring_log:
        _add_monitored(used, tail_of(attempt.monitoring_log, settings, _TAIL_BYTES))
    request = Resources()
    with expecting(BadAttribute):
        attributes = {key: as_text(value) for key, value in decoded(attempt.runtime_attributes).items()}
        request = from_attributes(attributes, "")
    verdict = Verdict.EXITED if attempt.execution_status == "Done" else Verdict.KILLED
    no_task = Task("", "", "", "", {}, "")
    return Job(no_task, attempt.backend or "", request, Phase.ENDED, 0, tries=[used], verdict=verdict)


def _add_monitored(used: Try, log: str) -> None:
    """Each line holds the totals so far, so the last whole one is enough."""
    with ignoring(ValueError, IndexError):
        mark, _, cpu_seconds, peak_memory_mb = log.split("\n")[-2].split("\t")
        if mark == _MARK:
            used.cpu_seconds = float(cpu_seconds)
            used.peak_memory_mb = float(peak_memory_mb)
