"""troubleshoot, inspect, logs and replay."""

import functools
from pathlib import Path

import click

from caper_like.base.errors import Refused
from caper_like.base.overwriting import EXPORT, require_replaceable
from caper_like.base.quantities import count
from caper_like.base.writing import in_new_folder, replacing
from caper_like.cli.options import Context, command, every_run_option
from caper_like.cli.output import as_text, print_json, result, say, styled
from caper_like.settings.catalogue import CLIENT


@command(CLIENT)
@click.argument("names", nargs=-1, metavar="[RUN]...")
@click.option("--show-stdout", is_flag=True, help="Also show the end of each failed task's stdout.")
@click.option("--show-completed-task", is_flag=True, help="Also list the tasks that finished.")
@click.option("--all", "show_all", is_flag=True, help="Show every cause in full, not only the first three.")
@every_run_option
def troubleshoot(
    context: Context,
    names: tuple[str, ...],
    show_stdout: bool,
    show_completed_task: bool,
    show_all: bool,
    every_run: bool,
) -> None:
    """Explain why a run failed, and what to do next.

    RUN is a label, a study or a run's id, and is the newest run by default. It may also be the path or URL of a metadata.json
    from Caper or Cromwell. `launcher debug` is another name for this command.
    """
    from caper_like.cli.text.diagnosis import report_lines
    from caper_like.diagnose.report import diagnose
    from caper_like.manage.lookup import RunLookup
    from caper_like.runs.doubts import doubts_among

    lookup = RunLookup(context.settings, context.reporter)
    subjects = (subject for name in names or ("last",) for subject in lookup.subjects(name, every_run))
    reports = []
    in_trouble = []
    every = []
    for subject in subjects:
        report = diagnose(subject, show_stdout)
        reports.append(report)
        every.append(subject.run)
        if report.problems or report.next:
            in_trouble.append((subject, report))
    for doubt in doubts_among(filter(None, every)):
        context.reporter.warn(doubt)
    if context.as_json:
        print_json(reports[0] if len(reports) == 1 else reports)
    elif len(reports) > 1 and all(map(lookup.finder.names_a_cohort, names)):
        from caper_like.cli.text import cohort

        lines = [*cohort.cause_lines(in_trouble, show_all), *cohort.waiting_lines(reports)]
        runs = [subject.run for subject, _ in in_trouble if subject.run]
        lines += cohort.partial_lines(runs, names[0] if len(names) == 1 else None)
        result("\n".join([cohort.tally(report.status for report in reports), *lines]))
    else:
        result("\n\n".join("\n".join(report_lines(report, show_completed_task, show_all)) for report in reports))


@command()
@click.argument("name", metavar="RUN")
@click.argument("task", required=False)
def inspect(context: Context, name: str, task: str | None) -> None:
    """Show one task's command, inputs, requests and attempts.

    TASK is a call (align), one shard of a scatter ('align[3]'), or a job id. With a job id, leave RUN out.

    \b
    Example:
      launcher inspect last align
    """
    from caper_like.cli.text.diagnosis import inspection_lines
    from caper_like.diagnose import inspection, tasks

    subject, task = tasks.resolve(name, task, context.settings, context.finder())
    details = inspection.inspect(subject, tasks.one(subject, task))
    if context.as_json:
        print_json(details)
    else:
        result("\n".join(inspection_lines(details)))


@command()
@click.argument("name", metavar="RUN")
@click.argument("task", required=False)
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the task or the run ends.")
@click.option("--failed", is_flag=True, help="Print the logs of every task that failed.")
@click.option("--scheduler", is_flag=True, help="Print the commands that were sent to the scheduler, and its answers.")
@click.option(
    "--export",
    metavar="FILE.zip",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the logs, settings and WDL to a zip, for a bug report.",
)
def logs(
    context: Context, name: str, task: str | None, follow: bool, failed: bool, scheduler: bool, export: Path | None
) -> None:
    """Print a task's logs.

    TASK is a call (align), one shard of a scatter ('align[3]'), or a job id. With a job id, leave RUN out. Without
    TASK, the engine's log is printed.

    \b
    Example:
      launcher logs last align --follow
    """
    from caper_like.diagnose import tasks
    from caper_like.diagnose.export import export as write_export
    from caper_like.diagnose.logs import LogSelection

    subject, task = tasks.resolve(name, task, context.settings, context.finder())
    if scheduler and (task or failed or not subject.run):
        advice = "Name one of your runs, and leave out TASK and --failed."
        raise Refused("--scheduler shows the commands of a whole run.", advice)
    if export:
        require_replaceable(export, EXPORT, "--export")
        with replacing(in_new_folder(export.absolute())) as output:
            files = write_export(subject, output)
        say(f"Wrote {count(files, 'file')}. Logs hold whatever the tasks printed, so look before you share it.")
        context.print({"file": export}, as_text(export))
        return
    selection = LogSelection(subject, task, failed, follow, scheduler)
    if context.as_json:
        print_json([{"title": log.title, "path": log.path} for log in selection.logs()])
        return
    shown = None
    for log, text in selection.read():
        if log != shown:
            result(styled(f"==> {log.title} <==", bold=True))
            shown = log
        click.echo(as_text(text.replace("\r\n", "\n").replace("\r", "\n")), nl=False)
    if not shown:
        say("No task has failed." if failed and not selection.logs() else "The logs are empty or gone.")


@command()
@click.argument("name", metavar="RUN")
@click.argument("task", required=False)
@click.option("--shell", is_flag=True, help="Open a shell in the task's folder and container, instead of running it.")
@click.option("--latest", is_flag=True, help="Use the task as it is in your WDL now, with the same inputs as before.")
def replay(context: Context, name: str, task: str | None, shell: bool, latest: bool) -> int:
    """Run one task again on this machine, to debug it.

    The task works in a copy of its folder, so the run is not changed. TASK is a call (align), one shard of a scatter
    ('align[3]'), or a job id. With a job id, leave RUN out.

    \b
    Example:
      launcher replay last align --shell
    """
    from caper_like.diagnose import tasks
    from caper_like.diagnose.replay import Replay
    from caper_like.manage import original_wdl
    from caper_like.planning.engines import lay_out_alone
    from caper_like.runs.document import decoded

    subject, task = tasks.resolve(name, task, context.settings, context.finder())
    shard = tasks.one(subject, task)
    lay_out = None
    if subject.run and latest:
        bundle = original_wdl.latest(subject.run, context.reporter)
        inputs = decoded(shard.last.inputs)
        lay_out = functools.partial(lay_out_alone, bundle, subject.run, shard.name, inputs)
    elif subject.run:
        original_wdl.warn_of_changes(subject.run, context.reporter)
    again = Replay(subject, shard, context.settings, context.reporter, lay_out)
    context.reporter.close()
    hint = " Run the task with: bash task.sh" if shell else ""
    say(as_text(f"Replaying {shard} in {again.folder} ({again.environment}).{hint}"))
    code = again.run(shell, output_to_stderr=context.as_json)
    say(as_text(f"Exit code {code}. Its files stay in {again.folder} until you delete them."))
    if context.as_json:
        print_json({"task": str(shard), "folder": again.folder, "exit_code": code})
    return 1 if code else 0
