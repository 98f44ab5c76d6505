"""run, validate, inputs and fetch."""

import time
from typing import TYPE_CHECKING, Any

import click

from caper_like.base.errors import Refused
from caper_like.base.quantities import count, format_duration
from caper_like.base.urls import redacted
from caper_like.cli.options import Context, command, command_line, workflow_arguments
from caper_like.cli.output import STATUS_COLOURS, as_text, print_json, result, say, styled
from caper_like.runs.request import Request
from caper_like.settings.catalogue import ENGINE, ENVIRONMENTS, FOLDERS, GROUPS, INPUTS, RUNNING

if TYPE_CHECKING:
    from caper_like.runs.execute import Outcome


@command(*GROUPS)
@workflow_arguments
@click.option("-s", "--str-label", metavar="LABEL", help="A name to find the run by.")
@click.option("-m", "--metadata-output", metavar="PATH", help="Also write metadata.json here.")
@click.option("--dry-run", is_flag=True, help="Check, download and write Cromwell's files, but run nothing.")
def run(context: Context, dry_run: bool, **request: Any) -> int:
    """Run a workflow, reusing every task that has finished.

    KEY=VALUE arguments override the inputs file.
    """
    from caper_like.runs.execute import execute
    from caper_like.runs.prepare import Plan

    plan = Plan(Request(**request, command=command_line()), context.settings, context.reporter)
    if dry_run:
        folder = plan.dry_run()
        context.reporter.close()
        if context.as_json:
            print_json({"folder": folder})
        else:
            result(str(folder))
        return 0
    outcome = execute(plan, context.reporter)
    context.reporter.close()
    _say_ending(outcome, context)
    record = outcome.run.record
    print_json(
        {
            "run": record.run,
            "id": record.id,
            "status": record.status,
            "outputs": outcome.outputs,
            "metadata": record.metadata,
        }
    )
    return record.exit_code or 0


def _say_ending(outcome: "Outcome", context: Context) -> None:
    from caper_like.cli.report import report_lines
    from caper_like.diagnose.report import diagnose
    from caper_like.diagnose.subject import Subject

    record = outcome.run.record
    done, reused = (sum(row.counts[state] for row in outcome.rows) for state in ("done", "reused"))
    if record.status == "Failed":
        say("\n".join(["", *report_lines(diagnose(Subject.of_run(outcome.run, context.settings))), ""]))
        return
    work = f"{count(done, 'task')} ran" + (f", {reused:,} reused" if reused else "")
    work = f"all {count(reused, 'task')} reused from earlier runs" if reused > 1 and not done else work
    status = styled(record.status, fg=STATUS_COLOURS[record.status], bold=True)
    say(f"{status} after {format_duration(time.monotonic() - context.reporter.began)}: {work}.")
    if record.status == "Aborted":
        say("The same command goes on from the tasks that finished.")


@command(FOLDERS, INPUTS, ENGINE)
@workflow_arguments
def validate(context: Context, **request: Any) -> int:
    """Find every mistake in a workflow and its inputs.

    With no inputs, the WDL alone is checked.
    """
    from caper_like.cromwell.engine import Engine
    from caper_like.localize.cache import Cache
    from caper_like.runs.check import check

    settings, reporter, asked = context.settings, context.reporter, Request(**request)
    has_inputs = bool(asked.inputs or asked.assignments)
    try:
        checked = check(
            asked, Engine(settings, reporter), Cache(settings, reporter), reporter, inputs_needed=has_inputs
        )
    except Refused as refusal:
        if context.as_json:
            print_json({"valid": False, "problems": refusal.problems})
        raise
    if context.as_json:
        print_json(
            {
                "valid": True,
                "problems": [],
                "workflow": checked.bundle.workflow_name,
                "inputs": redacted(checked.inputs),
            }
        )
    else:
        with_inputs = f" with its {count(len(checked.inputs), 'input')}" if has_inputs else ""
        result(as_text(f"{checked.bundle.workflow_name} is valid{with_inputs}."))
    return 0


@command(FOLDERS, ENGINE)
@click.argument("wdl")
@click.option("-p", "--imports", metavar="ZIP", help="A zip of imported WDL files.")
@click.option("--all", "with_calls", is_flag=True, help="Also list the optional inputs of calls.")
def inputs(context: Context, wdl: str, imports: str | None, with_calls: bool) -> None:
    """Print an inputs template, with types, defaults and help."""
    from caper_like.cromwell.engine import Engine
    from caper_like.localize.cache import Cache
    from caper_like.runs.workflow import load
    from caper_like.wdl.template import listed_inputs, template

    settings, reporter = context.settings, context.reporter
    _, interface, problems = load(wdl, imports, Engine(settings, reporter), Cache(settings, reporter), reporter)
    Refused.raise_any(problems)
    if not interface:
        raise Refused("The inputs of this WDL cannot be listed without Womtool.", "Turn ignore-womtool off.")
    if not context.as_json:
        result(as_text(template(interface, with_calls)))
        return
    print_json(
        {
            key: {
                "type": str(each.type),
                "required": each.required,
                "default": each.default_text or None,
                "help": each.help,
            }
            for key, each in listed_inputs(interface, with_calls).items()
        }
    )


@command(FOLDERS, INPUTS, RUNNING, ENVIRONMENTS, ENGINE)
@workflow_arguments
def fetch(context: Context, **request: Any) -> None:
    """Download inputs and images, for a run with --offline."""
    from caper_like.runs.fetch import fetch as fetch_all

    files, images = fetch_all(Request(**request), context.settings, context.reporter)
    context.reporter.close()
    say(f"{count(len(files), 'file')} and {count(len(images), 'image')} are ready for --offline.")
    if context.as_json:
        print_json({"files": files, "images": images})
        return
    for url, path in files.items():
        result(as_text(f"{url}\t{path}"))


COMMANDS = (run, validate, inputs, fetch)
