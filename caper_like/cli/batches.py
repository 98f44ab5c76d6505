"""Running the samples of a sheet: in the foreground, detached, from a job, or after their process was lost."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path

from caper_like.base.debug_log import ignoring
from caper_like.base.signals import interrupt, on_stop_signal
from caper_like.cli.endings import follow_a_batch, results_of
from caper_like.cli.hosting import terminal_for
from caper_like.cli.options import Context
from caper_like.cli.output import print_json, say
from caper_like.cli.terminal import Terminal, in_background
from caper_like.cli.text.cohort import say_how_it_ended
from caper_like.engine import ABORTED
from caper_like.lifecycle.batch import Batch
from caper_like.lifecycle.notifier import Notifier
from caper_like.lifecycle.resume import insist_that_it_has_not_moved
from caper_like.lifecycle.unattended import end_unattended
from caper_like.planning.prepare import Plan
from caper_like.planning.restored_variables import restore_for_a_lost_batch, restore_variables
from caper_like.runs import hosts, index, submitted
from caper_like.runs.record import ABORTED_EXIT_CODE, ENDED, PARTIAL, Run
from caper_like.runs.watch import watch
from caper_like.server import batch_host
from caper_like.server.lifetime import Lifetime

_LOG = "launcher.log"


def run_here(make_plan: Callable[[], Plan], context: Context) -> int:
    return _run(make_plan().of_each_sample(), context, terminal_for(context), lambda batch: None)


def run_detached(make_plan: Callable[[], Plan], context: Context) -> int:
    terminal = Terminal(context.reporter)

    def work(detach: Callable[[], None]) -> int:
        def on_start(batch: Batch) -> None:
            context.reporter.close()
            say(f"It goes on in the background. Follow it with: launcher watch {shlex.quote(batch.name)}")
            context.print(_entries(batch), batch.folder.name)
            detach()

        terminal.outlive()
        return _run(make_plan().of_each_sample(), context, terminal, on_start)

    return in_background(work, terminal)


def queue(plan: Plan, context: Context) -> int:
    batch = _queued(plan.of_each_sample(), context)
    context.print(_entries(batch), batch.folder.name)
    return 0


def rerun(plans: list[Plan], as_a_job: bool, context: Context) -> int:
    if not as_a_job:
        return _run(plans, context, terminal_for(context), lambda batch: None)
    batch = _queued(plans, context)
    return follow_a_batch(batch.runs, context, batch.name)


def _queued(plans: list[Plan], context: Context) -> Batch:
    reporter = context.reporter
    restore_for_a_lost_batch(plans, reporter)
    batch = Batch(plans, reporter)
    reporter.note(str(batch))
    if batch.to_run or batch.taken_up:
        job_id = batch_host.queue(batch, plans, reporter)
        reporter.note(f"It is queued as job {job_id}. Follow it with: launcher watch {shlex.quote(batch.name)}")
    else:
        batch.make_runs()
    reporter.close()
    return batch


def resume_detached(run: Run, context: Context) -> int:
    """All the unfinished runs of its batch go on."""
    from caper_like.manage.named_samples import left_out_beside

    folder = Path(run.record.server or "")
    insist_that_it_has_not_moved(run)
    for each in (run, *index.runs_in(folder / "runs")):
        if each.record.status not in ENDED:
            submitted.insist_that_it_is_whole(each)
    for problem in left_out_beside([run]):
        context.reporter.warn(problem)

    terminal = Terminal(context.reporter)

    def work(detach: Callable[[], None]) -> int:
        record = hosts.read(folder)
        assert record
        restore_variables(run, context.reporter)
        terminal.outlive()
        with ignoring(OSError):
            os.chdir(record.cwd)
        lifetime = Lifetime(folder, record, context.reporter)
        with lifetime.holding():
            submitted.keep_secrets(folder, submitted.settings_of(run))
            say(f"{folder.name} goes on in the background. Follow it with: launcher watch {folder.name}")
            terminal.keep_log_in(folder / _LOG)
            detach()
            return 0 if batch_host.host(lifetime, context.reporter) else ABORTED_EXIT_CODE

    return in_background(work, terminal)


def _run(plans: list[Plan], context: Context, terminal: Terminal, on_start: Callable[[Batch], None]) -> int:
    reporter, was_stopped = context.reporter, False
    plans[0].engine.prepare()
    restore_for_a_lost_batch(plans, reporter)
    batch = Batch(plans, reporter)
    reporter.note(str(batch))
    batch.folder.mkdir(parents=True, exist_ok=True)
    terminal.keep_log_in(batch.folder / _LOG)
    lifetime = Lifetime(batch.folder, batch_host.record_for(plans[0]), reporter)
    with lifetime.holding():
        submitted.keep_secrets(batch.folder, plans[0].settings)
        try:
            with on_stop_signal(interrupt):
                batch.make_runs(is_hosted_here=True)
                on_start(batch)
                batch.hand_to(batch.folder)
        except KeyboardInterrupt:
            with Notifier(reporter) as notifier:
                for run in index.runs_in(batch.folder / "runs"):
                    end_unattended(run, ABORTED, reporter, notifier)
            raise
        if batch.to_run or batch.taken_up:
            was_stopped = not batch_host.host(lifetime, reporter, batch)
    if batch.elsewhere and not was_stopped:
        watch(list(batch.elsewhere.values()), reporter, is_a_cohort=True)
    reporter.close()
    runs = batch.runs
    for run in runs:
        run.refresh()
    print_json(results_of(runs))
    say_how_it_ended(runs, batch.name, context)
    shortfalls = {run.record.status for run in runs} - {"Succeeded", PARTIAL}
    if shortfalls == {"Aborted"} or (was_stopped and "Aborted" in shortfalls):
        return ABORTED_EXIT_CODE
    return 1 if shortfalls else 0


def _entries(batch: Batch) -> list[dict[str, str | None]]:
    entries = []
    for run in batch.runs:
        names = {"run": run.record.run, "id": run.record.id, "label": run.record.str_label}
        entries.append(names | {"status": run.status, "batch": batch.folder.name})
    return entries
