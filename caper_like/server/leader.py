"""A leader job: one run, kept from inside the cluster, and passed on before the job's time is up."""

import os
import uuid
from pathlib import Path

from caper_like.base.errors import LauncherError, Refused
from caper_like.base.reporter import Reporter
from caper_like.cromwell.config import shared_database
from caper_like.cromwell.installation import Installation
from caper_like.cromwell.session import discard_working_files
from caper_like.jobs.cancel import cancel_jobs
from caper_like.jobs.clouds import cloud_for
from caper_like.jobs.schedulers import scheduler_for
from caper_like.lifecycle.cloud_jobs import cancel_cloud_jobs
from caper_like.lifecycle.ending import conclude
from caper_like.lifecycle.execute import Execution, rest
from caper_like.lifecycle.handing_in import hand_in
from caper_like.lifecycle.notify import notify
from caper_like.planning.fetch import pull_images
from caper_like.planning.prepare import Plan
from caper_like.runs import hosts, submitted
from caper_like.runs.events import WorkflowState
from caper_like.runs.hosts import HostRecord
from caper_like.runs.jobs import open_jobs
from caper_like.runs.record import ENDED, Run
from caper_like.server import queueing
from caper_like.server.lifetime import Lifetime
from caper_like.server.service import Service
from caper_like.settings import loading


def submit(plan: Plan, reporter: Reporter, hold: bool = False) -> Run:
    """Everything is checked and downloaded here first, so that the leader needs no network."""
    settings, checked = plan.settings, plan.checked
    job = queueing.plan_job(settings, checked.request.str_label or checked.bundle.workflow_name, reporter)
    _ = plan.engine.prepared
    pull_images(checked, plan.environments, reporter)
    if shared_database(settings):
        reporter.note(f"With db={settings.db}, a leader cannot reattach: at a hand-over, running tasks start again.")
    run = plan.create_run()
    plan.stage_or_fail(run)
    record = HostRecord(
        state="queued",
        settings=loading.remember(submitted.settings_of(run)),
        cwd=os.getcwd(),
        run=str(run.folder),
        job=job,
    )
    record.save(run.staged)
    hand_in(run, run.staged, str(uuid.uuid4()), hold)
    try:
        queueing.queue(run.staged, record)
    except BaseException as error:
        conclude(run, error)
        raise
    reporter.note(
        f"Run {run.record.run} is queued as job {job.job_id}. Follow it with: launcher watch {run.record.run}"
    )
    return run


def resume(run: Run, reporter: Reporter) -> None:
    """Queue a new leader for a run whose last one died."""
    folder = Path(run.record.server or run.folder)
    if not (record := hosts.read(folder)):
        advice = f"Use `launcher abort {run.record.run}`, then `launcher rerun {run.record.run}`, which reuses what finished."
        raise Refused("Cromwell cannot reattach to a run that `launcher run` started.", advice)
    if not record.job:
        out_dir = record.settings["local-out-dir"]
        raise Refused(
            f"Run {run.record.run} belongs to a server.",
            f"Start one on the same output folder, {out_dir}, and it reattaches.",
        )
    queueing.queue(folder, record)
    reporter.note(f"Job {record.job.job_id} will reattach to run {run.record.run}.")


def lead(lifetime: Lifetime, reporter: Reporter) -> int:
    """Returns the run's exit code, or 0 if a successor will go on with it."""
    run = Run.open(Path(lifetime.record.run or ""))
    if not run:
        raise Refused(f"The run's folder {lifetime.record.run} is gone.", "Submit it again.")
    with lifetime.holding():
        run.refresh()
        if run.record.status not in ENDED:
            try:
                engine = Installation(submitted.settings_of(run), reporter)
                (_from_the_call_cache if shared_database(engine.settings) else _reattaching)(
                    run, engine, lifetime, reporter
                )
            except Exception as error:
                run.refresh()
                if run.record.status not in ENDED:
                    conclude(run, error)
            run.refresh()
        if run.record.status in ENDED:
            discard_working_files(run.staged)
            notify(run, reporter)
    return run.record.exit_code or 0


def _reattaching(run: Run, engine: Installation, lifetime: Lifetime, reporter: Reporter) -> None:
    service = Service(engine, lifetime.folder, engine.settings.java_heap_run, reporter, one_run=True)
    ending: str | BaseException | None = None
    try:
        lifetime.enter("ready")
        service.step()
        while not service.is_idle and not (reason := lifetime.reason_to_stop()):
            rest(service.last_news)
            service.step()
        if not service.is_idle and reason == "hand over":
            lifetime.queue_successor(engine.settings.max_handovers)
        elif not service.is_idle:
            ending = "Aborted"
    except Exception as error:
        ending = error
    service.close(ending, allocation_ends=True)


def _from_the_call_cache(run: Run, engine: Installation, lifetime: Lifetime, reporter: Reporter) -> None:
    """Servers on one database would take each other's workflows, so this is single-run mode."""
    reporter.note(f"With db={engine.settings.db}, this leader starts a new workflow and reuses what has finished.")
    cancel_jobs(open_jobs(run), scheduler_for(engine.settings), in_allocation=True)  # those of a leader that was killed
    if cloud := cloud_for(engine.settings):
        cancel_cloud_jobs(run, WorkflowState.from_file(run.events), cloud)
    run.events.unlink(missing_ok=True)
    execution = Execution(run, engine, reporter)
    ending: str | BaseException | None
    try:
        lifetime.enter("ready")
        ending = execution.follow(lambda: lifetime.reason_to_stop() is not None)
        if ending == "Aborted" and lifetime.reason_to_stop() == "hand over":
            lifetime.queue_successor(engine.settings.max_handovers)
            ending = None
    except (LauncherError, OSError) as error:
        ending = error
    execution.wind_down(aborting=ending == "Aborted")
    if ending:
        conclude(run, ending)
