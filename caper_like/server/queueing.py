"""Putting launcher itself in a scheduler's queue, as a leader or a server."""

import re
import sys
import time
from pathlib import Path

from caper_like.base.claims import Claim
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Refused, Unavailable
from caper_like.base.reporter import Reporter
from caper_like.base.templates import render
from caper_like.base.writing import write_text
from caper_like.jobs.resources import Resources
from caper_like.jobs.schedulers import scheduler_for
from caper_like.jobs.schedulers.base import JobLimitReached, SchedulerRefusal, SchedulerUnavailable
from caper_like.planning import scheduler_checks
from caper_like.runs import hosts, submitted
from caper_like.runs.hosts import LEADER_MEMORY_MB, HostRecord, LeaderJob
from caper_like.settings.catalogue import CLUSTERS, Settings, home

_MINUTES_TO_TRY = (2880, 1440, 720, 480, 360, 240, 120, 60, 30, 15, 10, 5)
_SUBMIT_PAUSES = (1, 2, 5, 10)


def plan_job(settings: Settings, name: str, reporter: Reporter) -> LeaderJob:
    """A leader job that the scheduler would accept. Raises Refused with the scheduler's words if there is none."""
    scheduler = scheduler_for(settings, _scheduler_name(settings))
    key = f"{scheduler.name}-leader-job-resource-param"
    arguments = getattr(settings, key.replace("-", "_"))
    name = re.sub(r"[^\w.-]", "_", settings.leader_job_name or name, flags=re.ASCII)
    job = LeaderJob(scheduler=scheduler.name, name=name if name[0].isalpha() else f"leader_{name}", arguments=arguments)
    with ignoring(scheduler_checks.SchedulerBusy):
        to_try = (None,) if arguments else _MINUTES_TO_TRY
        for minutes in to_try:
            job.minutes = minutes
            request = Resources(memory_mb=LEADER_MEMORY_MB, minutes=minutes)
            problem = scheduler_checks.trial_submission(scheduler, request, reporter, arguments)
            if not problem:
                return job
        assert problem
        advice = problem.advice
        if not advice.startswith("Set "):
            advice = f"Set {key} to what the site allows. {scheduler.limits(request)}"
        raise Refused(
            f"{scheduler.title} refuses the leader job: {problem.message}",
            advice.strip(),
            problem.place or settings.place_of(key),
        )
    return job


def _scheduler_name(settings: Settings) -> str:
    if settings.leader_scheduler:
        return settings.leader_scheduler
    if settings.backend in CLUSTERS:
        return settings.backend
    configured = {key.partition("-")[0] for key in settings.given} & set(CLUSTERS)
    if len(configured) == 1:
        return configured.pop()
    advice = f"Set backend to one of {', '.join(CLUSTERS)}. To run every task inside the leader, set leader-scheduler."
    raise Refused("A leader job needs a scheduler.", advice, settings.place_of("backend"))


def queue_with_secrets(folder: Path, record: HostRecord, settings: Settings) -> None:
    """For a server, which deletes them when it stops. A leader has its run's."""
    try:
        submitted.keep_secrets(folder, settings)
        queue(folder, record)
    except BaseException:
        submitted.delete_secrets(folder)
        raise


def queue(folder: Path, record: HostRecord, claim: Claim | None = None) -> None:
    """Submit the job that `record` describes, once, and note its id. A host that queues its successor has a claim."""
    job = record.job
    assert job
    before = job.earlier_ids, job.job_id
    if job.job_id:
        job.earlier_ids = [*job.earlier_ids, job.job_id]
    job.job_id = ""
    record.state = "queued"
    script = render(
        "leader.sh",
        cwd=record.cwd,
        setup=record.settings.get("job-setup"),
        home=home(),
        python=sys.executable,
        folder=folder,
    )
    write_text(folder / "leader.sh", script, mode=0o777)
    record.save(folder, claim)
    try:
        job.job_id = _submit(folder, record)
    except BaseException:
        job.earlier_ids, job.job_id = before
        record.state = "stopped"
        raise
    finally:
        record.save(folder, claim)


def _submit(folder: Path, record: HostRecord) -> str:
    scheduler, ticket = hosts.job_of(folder, record, logged=True)
    submission = ticket.submission
    tries = 0
    while True:
        try:
            from_an_earlier_try = scheduler.find(submission) if tries else None
            return from_an_earlier_try or scheduler.submit(submission)
        except SchedulerRefusal as rejection:
            message = f"{scheduler.title} refuses the leader job: {rejection}"
            raise Refused(message, "Check its resource-param.") from None
        except (JobLimitReached, SchedulerUnavailable) as error:
            if tries == len(_SUBMIT_PAUSES):
                message = f"{scheduler.title} does not take the leader job: {error}"
                raise Unavailable(message, "Try again later.") from None
            time.sleep(_SUBMIT_PAUSES[tries])
            tries += 1
