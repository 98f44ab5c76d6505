"""Stopping a run's jobs for good, and taking queued ones back for a pause. Each function may raise a `Trouble`."""

import time
from collections.abc import Sequence

from caper_like.base.debug_log import ignoring
from caper_like.base.records import write_json
from caper_like.jobs.record import Ended, Job
from caper_like.jobs.remote import endings
from caper_like.jobs.remote.folder import TryFolder
from caper_like.jobs.remote.link import ServiceLink, ticket_of
from caper_like.jobs.remote.service import NoAnswer, Rejected
from caper_like.jobs.remote.threads import for_each
from caper_like.storage.base import StorageError

_WAIT_SECONDS = 90.0
"""Since the last job went. A container gets half a minute to stop."""
_TRIES = 3


def stop_jobs(jobs: Sequence[Job], link: ServiceLink) -> list[Job]:
    """Returns those that are still there."""
    stop = link.executor.stop
    if not for_each(lambda job: _cancel_with_retries(job, link), jobs, stop):
        return list(jobs)
    left = [job for job in jobs if job.last.job_id]
    deadline = time.monotonic() + _WAIT_SECONDS
    ended: list[Job] = []
    while left and time.monotonic() < deadline:
        with ignoring(NoAnswer):
            now_left, just_ended = live_and_ended(left, link)
            ended += just_ended
            if len(now_left) < len(left):
                left = now_left
                deadline = time.monotonic() + _WAIT_SECONDS
        if left and stop.wait(link.service.query_pauses[0]):
            return left
    open_folders = {job.task.folder for job in left}
    gone = [job for job in jobs if job.task.folder not in open_folders]
    with ignoring(StorageError, OSError):  # they are stopped, whether or not the bucket answers
        for_each(lambda job: _collect_late_result(job, link), gone, stop)
    with ignoring(NoAnswer, Rejected):
        _remove(ended, link)
    return left


def _remove(jobs: Sequence[Job], link: ServiceLink) -> None:
    """A task's container may have ended while its copier is still being stopped."""
    stop = link.executor.stop
    tickets = [ticket_of(job) for job in jobs]
    for_each(link.remove, tickets, stop)
    deadline = time.monotonic() + _WAIT_SECONDS
    while tickets and link.service.forgets_removed_jobs and link.service.statuses(tickets):
        if time.monotonic() > deadline or stop.wait(link.service.query_pauses[0]):
            return


def live_and_ended(jobs: Sequence[Job], link: ServiceLink) -> tuple[list[Job], list[Job]]:
    """Those that may still run, and those that the service keeps though they have ended."""
    statuses = link.service.statuses([ticket_of(job) for job in jobs])
    known = [job for job in jobs if job.last.name in statuses]
    ended = [job for job in known if statuses[job.last.name].state == "ended"]
    return [job for job in known if statuses[job.last.name].state != "ended"], ended


def take_back(job: Job, link: ServiceLink) -> bool:
    """False if it has begun, and so goes on."""
    if not TryFolder(job.last.location, link.settings).bar():
        return False
    _cancel(job, link)
    return True


def _cancel_with_retries(job: Job, link: ServiceLink) -> None:
    for _ in range(_TRIES - 1):
        try:
            _cancel(job, link)
            return
        except NoAnswer as silence:
            link.executor.stop.wait(min(max(silence.retry_after, 1), _WAIT_SECONDS))
    _cancel(job, link)


def _cancel(job: Job, link: ServiceLink) -> None:
    job_id = job.last.job_id or link.find(job)
    if job_id:
        job.last.job_id = job_id
        link.cancel(ticket_of(job))


def _collect_late_result(job: Job, link: ServiceLink) -> None:
    """Keep a success that came just before the cancel, and bar a submission that may still be on its way."""
    if not job.last.job_id and TryFolder(job.last.location, link.settings).bar():
        return
    evidence = endings.gather(job, link.settings)
    endings.keep(job, evidence)
    if evidence.is_a_success:
        last = job.last
        ended = Ended(last.ended or time.time(), 0, None, last.peak_memory_mb, last.cpu_seconds)
        write_json(job.file("ended"), ended)
