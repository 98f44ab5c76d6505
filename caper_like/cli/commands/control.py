"""The commands that steer runs: abort, pause, resume and unhold."""

import shlex
from collections.abc import Sequence

import click

from caper_like.base.errors import Refused
from caper_like.base.quantities import count, some_of
from caper_like.cli.options import Context, command, every_run_option, runs_argument
from caper_like.cli.output import as_text, print_json, say
from caper_like.manage.listing import RunEntry, entry_of
from caper_like.manage.lookup import RunLookup
from caper_like.runs import batches
from caper_like.runs.finder import Finder, Purpose
from caper_like.runs.record import ENDED, LOST, Run
from caper_like.settings.catalogue import CLIENT


@command(CLIENT)
@runs_argument
@click.option("--task", metavar="TASK", help="Stop only this task. Other running tasks finish, and then the run fails.")
@every_run_option
def abort(context: Context, names: tuple[str, ...], task: str | None, every_run: bool) -> None:
    """Stop runs and cancel their jobs.

    RUN is a label, a run's id, or `last`. Finished tasks are kept for reuse. This also cancels the jobs of a run that
    is Lost after a crash.
    """
    from caper_like.lifecycle.abort import abort as abort_run

    lookup = RunLookup(context.settings, context.reporter, Purpose.CHANGE)
    if task:
        _abort_task(context, _unended(lookup.finder, names, every_run), task)
        return
    runs, theirs = lookup.select(names, every_run)
    _mention_the_earlier(runs, lookup.select(names, every_run=True)[0])
    had_ended = [run.status in ENDED for run in runs]
    for run, was_over, leftovers in zip(runs, had_ended, abort_run(runs, context.reporter), strict=True):
        jobs = f" Cancelled {count(leftovers, 'job')} that it had left behind." if leftovers else ""
        say(f"Run {run.record.run} {'had already ended' if was_over else 'has ended'}: {run.status}.{jobs}")
    unended = [entry for entry in theirs if entry.status not in ENDED]
    _print_entries(context, runs, _tell_their_server(lookup, unended, "abort"))


def _abort_task(context: Context, runs: list[Run], name: str) -> None:
    from caper_like.diagnose import tasks
    from caper_like.diagnose.subject import Subject
    from caper_like.jobs.record import Phase
    from caper_like.lifecycle.control import cancel_task, insist_on_control

    for run in runs:
        insist_on_control(run, "changed")
        subject = Subject.of_run(run, context.settings)
        jobs = {str(shard): subject.job_of(shard.last) for shard in tasks.matching(subject, name)}
        live = {task: job for task, job in jobs.items() if job and job.phase is not Phase.ENDED}
        if not live:
            raise Refused(f"{name} has no job to stop.", f"See its state with: launcher status {run.record.run}")
        cancel_task(run, *live.values())
        say(as_text(f"Stopped {', '.join(live)}. Tasks that have started go on, and then the run fails."))
    _print_entries(context, runs)


@command(CLIENT)
@runs_argument
@every_run_option
def unhold(context: Context, names: tuple[str, ...], every_run: bool) -> None:
    """Start runs that were submitted with --hold."""
    from caper_like.lifecycle.control import after_release, release

    lookup = RunLookup(context.settings, context.reporter, Purpose.CHANGE)
    runs, theirs = lookup.select(names, every_run)
    _mention_the_earlier(runs, lookup.select(names, every_run=True)[0])
    for run in [run for run in runs if run.status == "On Hold"] or runs:
        release(run)
        say(after_release(run))
    _print_entries(context, runs, _tell_their_server(lookup, theirs, "releaseHold"))


@command(needs_settings=False)
@runs_argument
@every_run_option
def pause(context: Context, names: tuple[str, ...], every_run: bool) -> None:
    """Pause runs, so that they start no new tasks.

    RUN is a label, a run's id, or `last`. Running tasks go on, and queued jobs are held. Continue with `launcher
    resume`.
    """
    from caper_like.lifecycle import control

    runs = _unended(context.finder(Purpose.CHANGE), names, every_run)
    paused = []
    for run, is_paused in zip(runs, control.pause(runs), strict=True):
        if is_paused:
            paused.append(run.record.run)
        else:
            why = "has ended" if run.status in ENDED else "was resumed at the same moment"
            say(f"Run {run.record.run} is not paused: it {why}.")
    if len(paused) == 1:
        say(f"Run {paused[0]} is paused. Its running tasks go on. Continue with: launcher resume {paused[0]}")
    elif paused:
        command = shlex.join(["launcher", "resume", *names, *["--every-run"] * every_run])
        say(as_text(f"{count(len(paused), 'run')} are paused. Their running tasks go on. Continue with: {command}"))
    _print_entries(context, runs)


@command(needs_settings=False)
@runs_argument
@every_run_option
def resume(context: Context, names: tuple[str, ...], every_run: bool) -> int:
    """Continue a run that was paused, or lost in a crash.

    RUN is a label, a run's id, or `last`. A lost run goes on in the background with the jobs that it had, so no job
    is submitted twice.
    """
    from caper_like.cli.batches import resume_detached as resume_batch
    from caper_like.cli.hosting import resume_detached
    from caper_like.lifecycle import control
    from caper_like.server import leader

    taken_up: set[str | None] = set()
    runs = _unended(context.finder(Purpose.CHANGE), names, every_run)
    unpaused = {run.record.run for run in control.unpause(runs)}
    # Of a cohort, some samples may be going on anyway.
    halted = [run for run in runs if run.record.run in unpaused or run.status == "Paused" or not run.is_hosted]
    for run in halted or runs:
        if run.record.server in taken_up:
            continue  # along with another run of its batch
        is_of_a_lost_batch = batches.is_folder(run.record.server) and run.host_state() in ("dead", "stopped")
        if is_of_a_lost_batch and run.status not in ENDED:
            taken_up.add(run.record.server)
        if run.record.server in taken_up and not run.is_hosted_by_a_job:
            code = resume_batch(run, context)
            if code:
                return code
        elif run.status == LOST and not run.record.server:
            code = resume_detached(run, context)
            if code:
                return code
            run.refresh()
        elif run.status == LOST or (run.status == "Paused" and not run.is_hosted):
            leader.resume(run, context.load_settings, context.reporter)
        elif run.record.run in unpaused or run.status == "Paused":
            say(f"Run {run.record.run} goes on.")
        else:
            advice = "To repeat it: launcher rerun" if run.status in ENDED else "To follow it: launcher watch"
            raise Refused(f"Run {run.record.run} is {run.status}, not paused or lost.", f"{advice} {run.record.run}")
    ahead = [run.record.str_label or run.record.run for run in control.paused_ahead_of(runs)]
    if ahead:
        say(as_text(f"Still paused, and counting towards max-concurrent-workflows: {some_of(ahead)}."))
        say("A run that has not begun may have to wait until you resume or abort those.")
    _print_entries(context, runs)
    return 0


def _unended(finder: Finder, names: Sequence[str], every_run: bool) -> list[Run]:
    """A pattern also matches old runs, which are no reason to refuse."""
    runs = finder.select(names, every_run)
    _mention_the_earlier(runs, finder.select(names, every_run=True))
    return [run for run in runs if run.status not in ENDED] or runs


def _mention_the_earlier(chosen: Sequence[Run], every: Sequence[Run]) -> None:
    """A label means its latest run, so an earlier one would go on unnoticed."""
    folders = {run.folder for run in chosen}
    earlier = [run.record.run for run in every if run.folder not in folders and run.status not in ENDED]
    if earlier:
        say(f"Earlier runs with that label have not ended: {some_of(earlier)}. Add --every-run to include them.")


def _tell_their_server(lookup: RunLookup, entries: list[RunEntry], action: str) -> list[RunEntry]:
    for entry in entries:
        assert lookup.server
        entry.status = lookup.server.act(entry.id or "", action)
        say(as_text(f"Workflow {entry.id} is {entry.status}."))
    return entries


def _print_entries(context: Context, runs: Sequence[Run], theirs: Sequence[RunEntry] = ()) -> None:
    if context.as_json:
        print_json([*map(entry_of, runs), *theirs])
