"""Hosting a batch, here or as a job. It is a server without a gateway, which stops when its runs have ended."""

import shlex
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path

from caper_like.base.claims import FolderGone, Superseded
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError, Unavailable
from caper_like.base.files import exists, names_in
from caper_like.base.reporter import Reporter
from caper_like.engine import ABORTED, Ending
from caper_like.jobs import capacity
from caper_like.lifecycle.batch import Batch
from caper_like.lifecycle.batch_halt import BatchHalt
from caper_like.lifecycle.batch_progress import BatchProgress
from caper_like.lifecycle.host import Host, Stop
from caper_like.lifecycle.inbox import BatchInbox, restore_links_in
from caper_like.lifecycle.notify import notify_of_batch
from caper_like.planning.engines import engine_named
from caper_like.planning.fetch import pull_images
from caper_like.planning.prepare import Plan
from caper_like.runs import hosts, submitted
from caper_like.runs.hosts import HostRecord
from caper_like.runs.relocation import FolderTracker
from caper_like.server import queueing
from caper_like.server.lifetime import Lifetime
from caper_like.settings import loading
from caper_like.settings.catalogue import Settings

_LEAST_AT_A_TIME, _MOST_AT_A_TIME = 8, 200


def record_for(plan: Plan) -> HostRecord:
    """The host's settings are the runs', but for what a server has of its own."""
    settings = plan.settings
    own = {"local-out-dir": str(settings.local_out_dir), "engine": plan.engine.name}
    own["java-heap-server"] = f"{settings.java_heap_run}M"
    if "max-concurrent-workflows" not in settings.given:
        enough = max(2 * capacity.measure().cpu, _LEAST_AT_A_TIME) if settings.backend == "local" else _MOST_AT_A_TIME
        own["max-concurrent-workflows"] = str(min(enough, max(settings.max_concurrent_tasks, _LEAST_AT_A_TIME)))
    if settings.db not in ("file", "in-memory"):  # servers on one shared database would take each other's workflows
        own["db"] = "file"
    return HostRecord(state="starting", settings=loading.remember(settings) | own, cwd=plan.checked.request.folder)


def queue(batch: Batch, plans: list[Plan], reporter: Reporter) -> str:
    """Make the runs, and a leader job for them all. Returns its id."""
    first = plans[0]
    record = record_for(plans[0])
    record.job = queueing.plan_job(first.settings, first.checked.bundle.workflow_name, reporter)
    earlier = hosts.read(batch.folder)
    if earlier and earlier.job:
        record.job.job_id, record.job.earlier_ids = earlier.job.job_id, earlier.job.earlier_ids
    first.engine.prepare()
    for plan in {tuple(plan.images): plan for plan in plans}.values():
        pull_images(plan.checked, plan.environments, reporter)
    batch.make_runs()
    record.state = "stopped"
    record.save(batch.folder)
    batch.hand_to(batch.folder)
    queueing.queue_with_secrets(batch.folder, record, first.settings)
    return record.job.job_id


def host(lifetime: Lifetime, reporter: Reporter, batch: Batch | None = None) -> bool:
    """Work until every run in the folder has ended. Returns False if it was stopped, or has handed over."""
    folder = lifetime.folder
    settings = loading.restore(lifetime.record.settings | submitted.secrets_in(folder))
    engine = engine_named(settings.engine, settings, reporter)
    restore_links_in(folder)
    finished_before = len(batch.finished) if batch else 0
    progress = BatchProgress(reporter, len(names_in(folder / "runs")) + finished_before, finished_before)
    inbox = BatchInbox(folder, progress, lifetime.check, settings.max_concurrent_workflows, progress.of_sample)
    batch_host = Host(engine, folder, "server", inbox, progress.on_end, lifetime.check)
    batch_host.line_up(batch.handed_in if batch else ())
    halting = BatchHalt(batch_host, progress)
    with closing(FolderTracker(settings.local_out_dir)) as tracker, _keeping_the_runner(settings):
        lifetime.enter("ready")
        stop = batch_host.run(
            lambda: _stop_when_due(batch_host, halting, lifetime, progress),
            _after_error,
            allocation_ends=lifetime.record.job is not None,
        )
        ending = stop.ending
        progress.show(at_last=True)
        if ending and _has_lost_its_folder(lifetime):
            raise _folder_gone(settings.local_out_dir, tracker.find(settings.local_out_dir))
    if lifetime.has_a_successor:
        return False
    notify_of_batch(folder, settings, reporter)  # in case its last run was deleted, and so had no ending
    with ignoring(OSError):
        engine.sweep(folder)
    return not ending or ending.halted is not None


def _keeping_the_runner(settings: Settings) -> AbstractContextManager[None]:
    if settings.backend != "local" or settings.job_setup:
        return nullcontext()
    from caper_like.jobs.local.runner_link import runner_kept

    return runner_kept()


def _has_lost_its_folder(lifetime: Lifetime) -> bool:
    try:
        lifetime.check()
    except (FolderGone, Superseded, OSError) as error:
        return isinstance(error, FolderGone)
    return False


def _folder_gone(folder: Path, now: Path | None) -> Unavailable:
    if now and exists(now) and now != folder:
        advice = f"To go on there, run the same command with: --local-out-dir {shlex.quote(str(now))}"
        return Unavailable(f"The output folder {folder} was moved to {now} while the samples ran.", advice)
    advice = "Run the same command again. If the folder was moved, give its new place with --local-out-dir."
    return Unavailable(f"The output folder {folder} was moved or deleted while the samples ran.", advice)


def _stop_when_due(batch_host: Host, halting: BatchHalt, lifetime: Lifetime, progress: BatchProgress) -> Stop | None:
    if batch_host.is_idle:
        return Stop()
    reason = lifetime.reason_to_stop()
    if reason == "stop":
        progress.note("Aborting: stopping the tasks of every sample.")
        return Stop(ABORTED)
    if reason:
        lifetime.queue_successor(batch_host.settings.max_handovers)
        return Stop()
    halted = halting.step()
    if halted:
        return Stop(halted)
    progress.show()
    return None


def _after_error(error: BaseException) -> Stop:
    return Stop(Ending.of(error)) if isinstance(error, LauncherError) else Stop(error=error)
