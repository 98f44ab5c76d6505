"""list, metadata and abort."""

import sys
from typing import Any

import click

from caper_like.base.quantities import count
from caper_like.cli.options import Context, command
from caper_like.cli.output import STATUS_COLOURS, as_text, print_json, result, say, styled, table
from caper_like.runs import index
from caper_like.runs.record import ENDED, Run

_CAPERS_COLUMNS = "id,status,name,str_label,user,parent,submission"
_TERMINAL_COLUMNS = "run,status,name,str_label,submission,id"
_FIELDS = ("run", "id", "name", "str_label", "user", "backend", "submission", "start", "end", "labels", "metadata")


@command(name="list", needs_settings=False)
@click.argument("names", nargs=-1, metavar="[RUN]...")
@click.option(
    "-f", "--format", "columns", metavar="COLUMNS", help=f"Comma-separated, of: status, {', '.join(_FIELDS)}."
)
@click.option(
    "--hide-result-before", metavar="TIME", help="Leave out runs submitted before this UTC time: 2026-06-13T10:07"
)
def list_runs(context: Context, names: tuple[str, ...], columns: str | None, hide_result_before: str | None) -> None:
    """List runs, the newest first."""
    rows = [
        _row(run)
        for run in (selected(names) if names else index.all_runs())
        if run.record.submission > (hide_result_before or "")
    ]
    if context.as_json:
        print_json(rows)
        return
    on_terminal = sys.stdout.isatty()
    header = [name.strip() for name in (columns or (_TERMINAL_COLUMNS if on_terminal else _CAPERS_COLUMNS)).split(",")]
    keys = ["id" if name == "workflow_id" else name for name in header]
    if on_terminal and rows:
        result(
            table(
                [
                    [styled(name, dim=True) for name in header],
                    *([_cell(key, row.get(key)) for key in keys] for row in rows),
                ]
            )
        )
    elif on_terminal:
        say("No runs yet. Start one with: launcher run WDL -i INPUTS")
    else:
        lines = ("\t".join(str(row.get(key)).replace("\t", " ") for key in keys) for row in rows)
        result(as_text("\n".join(["\t".join(header), *lines])))


def selected(names: tuple[str, ...]) -> list[Run]:
    runs = index.all_runs()
    found = {run.record.run: run for name in names for run in index.find_all(name, runs)}
    return sorted(found.values(), key=lambda run: run.record.submission, reverse=True)


def _row(run: Run) -> dict[str, Any]:
    status = run.status
    return {field: getattr(run.record, field) for field in _FIELDS} | {
        "status": status,
        "parent": None,
        "folder": str(run.folder),
    }


def _cell(key: str, value: Any) -> str:
    if key in ("submission", "start", "end") and value:
        from datetime import datetime

        return f"{datetime.fromisoformat(value).astimezone():%Y-%m-%d %H:%M}"
    return styled(value, fg=STATUS_COLOURS.get(value)) if key == "status" else as_text(value or "-")


@command(needs_settings=False)
@click.argument("name", metavar="RUN")
def metadata(context: Context, name: str) -> None:
    """Print a run's Cromwell metadata, also while it runs."""
    from caper_like.runs.metadata import encoded

    click.echo(encoded(index.find(name)), nl=False)


@command(needs_settings=False)
@click.argument("names", nargs=-1, required=True, metavar="RUN...")
def abort(context: Context, names: tuple[str, ...]) -> None:
    """Stop runs and their jobs, also those that a lost run left."""
    from caper_like.runs.abort import abort as abort_run

    runs = selected(names)
    for run in runs:
        had_ended, leftovers = run.status in ENDED, abort_run(run)
        jobs = f" Cancelled {count(leftovers, 'job')} that it had left behind." if leftovers else ""
        say(f"Run {run.record.run} {'had already ended' if had_ended else 'has ended'}: {run.status}.{jobs}")
    if context.as_json:
        print_json([_row(run) for run in runs])


COMMANDS = (list_runs, metadata, abort)
