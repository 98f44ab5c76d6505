"""run, plan, rerun, watch and fetch."""

import functools
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from caper_like.base.errors import Refused
from caper_like.base.quantities import count
from caper_like.cli.options import (
    Context,
    command,
    command_line,
    force_option,
    from_options,
    only_option,
    run_arguments,
    until_option,
    workflow_arguments,
)
from caper_like.cli.output import as_text, print_json, result, say
from caper_like.planning.request import Request
from caper_like.settings.catalogue import (
    CLOUD,
    ENGINE,
    ENVIRONMENTS,
    FOLDERS,
    INPUTS,
    LEADERS,
    RUN_GROUPS,
    RUNNING,
    SERVER,
)

if TYPE_CHECKING:
    from caper_like.planning.prepare import Plan
    from caper_like.runs.record import Run


@command(*RUN_GROUPS, hidden_groups=(LEADERS, SERVER))
@run_arguments
@click.option("--detach", is_flag=True, help="Check the WDL and inputs, print the run's id, and run in the background.")
@click.option(
    "--stub", is_flag=True, help="Run nothing. Show each call with its request, and keep its command to read."
)
def run(context: Context, dry_run: bool, hold: bool, detach: bool, stub: bool, **request: Any) -> int:
    """Run a workflow, reusing the tasks that finished before.

    Each KEY=VALUE sets an input, and wins over the inputs file. After a crash, type the same command again to
    continue the run. WDL is a file, a URL, or a pipeline's name on GitHub or Dockstore.

    \b
    Example:
      launcher run pipeline.wdl -i inputs.json -s liver threads=8
      launcher run github.com/ORG/REPO/main.wdl@v1.2 -i inputs.json
    """
    if hold:
        raise Refused("Only a server can put a run on hold.", "Use `launcher submit --hold`, or leave the flag out.")
    if stub:
        from caper_like.cli.stub import run_stub

        return run_stub(Request(**request), context, dry_run)
    make_plan = functools.partial(_plan_of, Request(**request, command=command_line()), context)
    if dry_run:
        return max(print_dry_run(plan, context) for plan in make_plan().of_each_sample())
    if request["samples"]:
        from caper_like.cli import batches

        run_batch = batches.run_detached if detach else batches.run_here
        return run_batch(make_plan, context)
    if detach:
        from caper_like.cli import hosting

        return hosting.run_detached(make_plan, context)
    return _run_in_the_foreground(make_plan, context)


def _plan_of(request: Request, context: Context) -> "Plan":
    from caper_like.planning.prepare import Plan

    return Plan(request, context.settings, context.reporter)


def _run_in_the_foreground(make_plan: Callable[[], "Plan"], context: Context) -> int:
    """The runner of this machine's tasks starts first, on another core, while the rest of the code is loaded."""
    settings = context.settings
    with ExitStack() as runner:
        if settings.backend == "local" and not settings.job_setup and settings.engine != "cromwell":
            from caper_like.jobs.local.runner_link import runner_started_early

            runner.enter_context(runner_started_early())
        from caper_like.cli import hosting
        from caper_like.cli.endings import print_results

        terminal = hosting.terminal_for(context)
        plan = make_plan()
        if plan.images or plan.engine.name == "cromwell":  # it would have nothing to do for a long time
            runner.close()
        return print_results([hosting.run_here(plan, context, terminal)])


@command(*RUN_GROUPS, hidden_groups=(LEADERS, SERVER), name="plan")
@run_arguments
@click.option("--detach", is_flag=True, hidden=True)
def show_plan(context: Context, dry_run: bool, hold: bool, detach: bool, **request: Any) -> None:
    """Show which tasks would run, and why, without running them.

    It takes the same arguments as `run`. It needs the embedded engine.

    \b
    Example:
      launcher plan pipeline.wdl -i inputs.json min_quality=20
    """
    from caper_like.cli.text.usage import forecast_text
    from caper_like.manage.plan import forecast

    planned = forecast(Request(**request), context.settings, context.reporter)
    context.reporter.close()
    context.print(planned, forecast_text(planned))


def print_dry_run(plan: "Plan", context: Context) -> int:
    folder = plan.dry_run()
    context.reporter.close()
    context.print({"folder": folder}, str(folder))
    return 0


@command(*RUN_GROUPS, hidden_groups=(LEADERS,))
@click.argument("words", nargs=-1, metavar="RUN... [KEY=VALUE]...")
@click.option("-i", "--inputs", metavar="FILE", help="Use this inputs file instead of the one that the run had.")
@click.option("-s", "--str-label", metavar="LABEL", help="Give the new run this label instead of the old one.")
@click.option(
    "--failed",
    is_flag=True,
    help="Repeat only the runs that failed, or were not started after a failure, and have not been run again since.",
)
@click.option("--partial", is_flag=True, help="If some of the named runs cannot be repeated, go on with the others.")
@click.option("--latest", is_flag=True, help="Use the WDL as it is now, not the copy that was kept with the run.")
@force_option
@until_option
@click.option("--to-the-end", is_flag=True, help="Run the whole workflow, where the run had --until.")
@click.option(
    "--dry-run", is_flag=True, help="Check and download the inputs, and write Cromwell's files, but run no task."
)
def rerun(
    context: Context,
    words: tuple[str, ...],
    inputs: str | None,
    str_label: str | None,
    failed: bool,
    partial: bool,
    latest: bool,
    force: tuple[str, ...],
    until: tuple[str, ...],
    to_the_end: bool,
    dry_run: bool,
) -> int:
    """Repeat a run, reusing the tasks that finished.

    It uses the WDL, inputs and settings that were kept with the run. KEY=VALUE changes an input, and a flag changes a
    setting. A run that had a leader job gets a new one, and a run that was on a server goes back to it. A run with
    --from takes the outputs of its samples as they are now.

    \b
    Example:
      launcher rerun last --override align.memory=64G
    """
    from caper_like.base.streams import require_rereadable
    from caper_like.manage import rerun as again
    from caper_like.runs import index
    from caper_like.runs.finder import Purpose

    assignments = [word for word in words if re.match(r"[\w.]+=", word)]
    names = [word for word in words if word not in assignments]
    if not names:
        raise Refused("Which run?", "Name one, as in: launcher rerun last")
    if until and to_the_end:
        raise Refused("--until and --to-the-end contradict each other.", "Use one of them.")
    finder = context.finder(Purpose.USE)
    if failed:
        old = again.still_failed(names, finder)
    else:
        old = finder.with_their_pilots(names) if to_the_end else finder.latest(names)
    old = index.newest_first(old)[::-1]
    if not old:
        say("None of these runs has a failure that is still to be run again.")
        if any(run.status in ("Aborted", "Lost") for run in finder.latest(names)):
            say(
                "Some did not finish. Leave out --failed to repeat aborted ones, or use `launcher resume` for lost ones."
            )
        print_json([])
        return 0
    if inputs and len(old) > 1:
        require_rereadable(inputs)
    new_until = () if to_the_end else until or None
    changes = again.RerunChanges(inputs, tuple(assignments), str_label, force, latest, new_until)
    plans, problems = again.plans_for(old, changes, context.settings, context.reporter)
    if not plans or (problems and not partial and not all(map(finder.names_a_cohort, names))):
        Refused.raise_any(problems)
    for problem in problems:  # one sample's missing file must not hold up the others
        context.reporter.warn(problem)
    if problems:
        say(again.going_on_with(len(plans), len(old)))
    if dry_run:
        return max(print_dry_run(plan, context) for _, plan in plans)
    return _repeat(plans, context) or int(bool(problems))


def _repeat(plans: "Sequence[tuple[Run, Plan]]", context: Context) -> int:
    """Each run goes where it had run before. Returns the exit code."""
    from caper_like.cli import hosting
    from caper_like.cli.endings import follow, print_results
    from caper_like.manage import rerun as again
    from caper_like.planning.restored_variables import variables_of
    from caper_like.runs import batches
    from caper_like.server import leader, submitting

    old = [run for run, _ in plans]
    if again.are_samples_of_a_cohort(old):
        from caper_like.cli.batches import rerun as rerun_together

        with variables_of(old[0]):
            as_a_job = again.kind_of_host(old[0]) == "leader"
            return rerun_together([plan for _, plan in plans], as_a_job, context)
    started = []
    elsewhere = []
    terminal = None
    for run, plan in plans:
        way = again.kind_of_host(run)
        if way == "alone":
            if run.record.server and not batches.is_folder(run.record.server):
                say(f"The server of run {run.record.run} is not up, so this runs here.")
            terminal = terminal or hosting.terminal_for(context)
            with variables_of(run):
                started.append(hosting.run_here(plan, context, terminal))
            if started[-1].status == "Aborted":
                break
        elif way == "leader":
            with variables_of(run):
                elsewhere.append(leader.submit(plan, context.reporter))
        else:
            elsewhere.append(submitting.to_ours(plan, Path(run.record.server or ""), context.reporter))
    follow(elsewhere, context)
    return print_results([*started, *elsewhere])


@command(needs_settings=False)
@click.argument("names", nargs=-1, required=True, metavar="RUN...")
def watch(context: Context, names: tuple[str, ...]) -> int:
    """Show live progress until the runs end.

    RUN is a label, a study, a run's id, or `last`. The exit code is that of the first run that did not succeed. Ctrl-C stops
    watching, but does not stop the runs.
    """
    from caper_like.cli.endings import follow, follow_a_batch, print_results
    from caper_like.runs import batches, index

    finder = context.finder()
    runs = finder.latest(names)
    if len(names) == 1 and (batches.is_id(names[0]) or finder.study(names[0])):
        return follow_a_batch(runs, context, names[0])
    runs = index.newest_first(runs)
    follow(runs, context)
    return print_results(runs)


@command(FOLDERS, INPUTS, RUNNING, ENVIRONMENTS, CLOUD, ENGINE)
@only_option
@from_options
@workflow_arguments
def fetch(context: Context, **request: Any) -> None:
    """Download a workflow, its inputs and its images ahead of time.

    Afterwards you can run the workflow with --offline, on a machine without internet access.
    """
    from caper_like.planning.fetch import fetch as fetch_all

    files, images = fetch_all(Request(**request), context.settings, context.reporter)
    context.reporter.close()
    say(f"{count(len(files), 'file')} and {count(len(images), 'image')} are ready for --offline.")
    if context.as_json:
        print_json({"files": files, "images": images})
        return
    for url, path in files.items():
        result(as_text(f"{url}\t{path}"))
