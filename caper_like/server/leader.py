"""A leader job: one run, kept from inside the cluster, and passed on before the job's time is up."""

import uuid
from collections.abc import Callable
from pathlib import Path

from caper_like.base.backoff import Backoff
from caper_like.base.claims import Superseded
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError, Refused
from caper_like.base.reporter import Reporter
from caper_like.engine import ABORTED, Ending
from caper_like.lifecycle.ending import end, sweep
from caper_like.lifecycle.foreground import give_up, see_through
from caper_like.lifecycle.host import DOUBTS, Host, backoff_for_starting
from caper_like.lifecycle.host_log import say_ending
from caper_like.lifecycle.inbox import hand_in, staged
from caper_like.lifecycle.resume import alone_with, insist_that_it_has_not_moved
from caper_like.lifecycle.run_source import SubmittedRuns
from caper_like.lifecycle.unattended import end_unattended, stop_jobs
from caper_like.planning.engines import engine_of
from caper_like.planning.fetch import pull_images
from caper_like.planning.prepare import Plan
from caper_like.planning.restored_variables import restore_variables, undone_afterwards
from caper_like.runs import batches, hosts, submitted
from caper_like.runs.hosts import HostRecord
from caper_like.runs.jobs import open_jobs, save_jobs
from caper_like.runs.record import ENDED, LOST, Run
from caper_like.server import queueing
from caper_like.server.lifetime import Lifetime
from caper_like.settings import loading
from caper_like.settings.catalogue import Settings


def submit(plan: Plan, reporter: Reporter, hold: bool = False) -> Run:
    """Everything is checked and downloaded here first, so that the leader needs no network."""
    settings, checked = plan.settings, plan.checked
    job = queueing.plan_job(settings, checked.request.str_label or checked.bundle.workflow_name, reporter)
    plan.engine.prepare()
    pull_images(checked, plan.environments, reporter)
    if not plan.engine.can_reattach("leader"):
        reporter.note(f"With db={settings.db}, a leader cannot reattach: at a hand-over, running tasks start again.")
    with staged(plan, reporter) as run:
        kept = loading.remember(submitted.settings_of(run))
        record = HostRecord(state="queued", settings=kept, cwd=run.record.cwd, run=str(run.folder), job=job)
        record.save(run.staged)
        hand_in(run, run.staged, str(uuid.uuid4()), hold)
        queueing.queue(run.staged, record)
    reporter.note(
        f"Run {run.record.run} is queued as job {job.job_id}. Follow it with: launcher watch {run.record.run}"
    )
    return run


def resume(run: Run, todays_settings: Callable[[], Settings], reporter: Reporter) -> None:
    """Queue a new leader for a run whose last one died."""
    folder = Path(run.record.server or run.folder)
    insist_that_it_has_not_moved(run)
    with alone_with(run, reporter), undone_afterwards():
        record = hosts.read(folder)
        if not record or not record.job:
            advice = f"Start one on the same output folder, {run.record.out_dir}, and it reattaches."
            raise Refused(f"Run {run.record.run} belongs to a server, and goes on once that is started again.", advice)
        if record.run or batches.is_folder(folder):  # a server's tasks have the server's variables
            restore_variables(run, reporter)
        if run.record.status == LOST:  # its last leader gave up, and said why
            run.own()
            run.update(status="Submitted", problems=[])
        if record.run:
            queueing.queue(folder, record)
        else:
            settings = loading.under_profile(todays_settings(), record.settings.get("profile"))
            queueing.queue_with_secrets(folder, record, settings)
    reporter.note(f"Job {record.job.job_id} will reattach to run {run.record.run}.")


def lead(lifetime: Lifetime, reporter: Reporter) -> int:
    """Returns the run's exit code, or 0 if a successor will go on with it."""
    run = Run.open(Path(lifetime.record.run or ""))
    if not run:
        raise Refused(f"The run's folder {lifetime.record.run} is gone.", "Submit it again.")
    with lifetime.holding():
        backoff = backoff_for_starting(loading.restore(lifetime.record.settings), reporter)
        backoff.insist(run.own)
        if run.record.status in ENDED:
            end(run, Ending(run.record.status), reporter)
        else:
            _host(run, lifetime, backoff, reporter)
        if run.record.status in ENDED:
            sweep(run, reporter)
    return run.record.exit_code or 0


def _host(run: Run, lifetime: Lifetime, backoff: Backoff, reporter: Reporter) -> None:
    host = _host_for(run, lifetime, backoff, reporter)
    if not host:
        return

    def on_stop() -> Ending | None:
        if lifetime.reason_to_stop() == "stop":
            return ABORTED
        lifetime.queue_successor(host.settings.max_handovers)
        return None

    host.add(run)
    see_through(host, run, lambda: lifetime.reason_to_stop() is not None, on_stop, allocation_ends=True)
    with ignoring(OSError):
        lifetime.check()  # a run whose folder was moved has ended in another place


def _host_for(run: Run, lifetime: Lifetime, backoff: Backoff, reporter: Reporter) -> Host | None:
    """None if the run cannot work here, and has ended for that reason."""
    try:
        engine = engine_of(run, backoff.insist(lambda: submitted.settings_of(run)), reporter)
        if not engine.can_reattach("leader"):
            backoff.insist(lambda: _start_afresh(run, engine.settings, reporter))
        host = Host(engine, lifetime.folder, "leader", SubmittedRuns(reporter), say_ending(reporter), lifetime.check)
    except Superseded:
        raise
    except DOUBTS as error:
        raise give_up(run, error) from error
    except LauncherError as error:
        end_unattended(run, Ending.of(error), reporter)
        return None
    backoff.insist(lambda: lifetime.enter("ready"))
    return host


def _start_afresh(run: Run, settings: Settings, reporter: Reporter) -> None:
    reporter.note(f"With db={settings.db}, this leader starts a new workflow and reuses what has finished.")
    jobs = open_jobs(run, reporter.warn)  # those of a leader that was killed
    for refusal in stop_jobs(run, jobs, reporter)[1]:
        reporter.warn(refusal)
    save_jobs(run, jobs)
    run.events.unlink(missing_ok=True)
