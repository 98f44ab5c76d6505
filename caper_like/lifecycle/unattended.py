"""Ending a run that nobody conducts, from its records alone."""

from caper_like.base.errors import Problem, Unavailable, as_launcher_error
from caper_like.base.quantities import count
from caper_like.base.reporter import Reporter
from caper_like.engine import Ending
from caper_like.jobs.cancel import cancel_jobs
from caper_like.jobs.clouds import cloud_for
from caper_like.jobs.executors import executor_for
from caper_like.jobs.record import Job, Verdict
from caper_like.lifecycle.cloud_jobs import cancel_cloud_jobs, open_cloud_jobs
from caper_like.lifecycle.ending import end, sweep
from caper_like.lifecycle.notifier import Notifier
from caper_like.runs import submitted
from caper_like.runs.events import WorkflowState
from caper_like.runs.jobs import open_jobs, save_jobs
from caper_like.runs.record import ENDED, Run


def end_unattended(run: Run, ending: Ending, reporter: Reporter, notifier: Notifier | None = None) -> int:
    """End a run that nobody conducts. Returns how many jobs it had left, and raises if any may still be there."""
    unwritable: OSError | None = None
    if run.record.status not in ENDED or run.record.cloud_jobs_left or open_jobs(run):
        try:
            run.own()
        except OSError as error:  # its jobs can be cancelled all the same
            unwritable = error
    jobs = open_jobs(run, reporter.warn)
    cancelled, refusals = stop_jobs(run, jobs, reporter)
    try:
        if unwritable:
            raise unwritable
        if run.has_a_leader and not run.is_hosted:
            sweep(run, reporter)
        save_jobs(run, jobs)
        Unavailable.raise_any(refusals)
        if cancelled:
            run.update(warnings=[each for each in run.record.warnings if "launcher abort" not in each.advice])
        if run.record.status not in ENDED or not run.is_hosted:
            end(run, ending, reporter, notifier=notifier)
    except OSError as error:
        cause = as_launcher_error(error).problems[0]
        done = "may not all be stopped" if refusals else f"are stopped ({count(cancelled, 'job')} cancelled)"
        message = f"The jobs of run {run.record.run} {done}, but that cannot be written down. {cause.message}"
        Unavailable.raise_any([Problem(message, cause.advice), *refusals])
    return cancelled


def stop_jobs(run: Run, jobs: list[Job], reporter: Reporter) -> tuple[int, list[Problem]]:
    """Cancel these jobs and those on a cloud, in memory. Returns how many there were, and why any are left."""
    if run.is_copy:  # they are the original's
        for job in jobs:
            job.close(Verdict.ABORTED)
        run.record.cloud_jobs_left = []
        return 0, []
    settings = submitted.settings_for_ending(run, reporter)
    on_cloud = 0
    refusals = []
    cloud = cloud_for(settings, run.record.engine)
    if cloud:
        workflow = WorkflowState() if run.record.status in ENDED else WorkflowState.from_file(run.events)
        on_cloud = len({*run.record.cloud_jobs_left, *open_cloud_jobs(workflow)})
        refusals.append(cancel_cloud_jobs(run, workflow, cloud))
    if jobs:
        executor = executor_for(settings, reporter, run.folder, engine=run.record.engine)
        refusals.append(cancel_jobs(jobs, executor, run.is_hosted_by_a_job))
    cancelled = [job for job in jobs if job.last.job_id and not job.has_succeeded]
    return on_cloud + len(cancelled), [problem for problem in refusals if problem]
