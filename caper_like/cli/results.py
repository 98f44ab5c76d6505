"""status, outputs, usage, report and cleanup."""

from pathlib import Path

import click

from caper_like.base.errors import Refused
from caper_like.base.files import in_new_folder, write_text
from caper_like.cli.managing import runs_argument
from caper_like.cli.options import Context, command
from caper_like.cli.output import as_text, say
from caper_like.runs import index
from caper_like.settings.catalogue import CLIENT, FOLDERS, PRICES


@command()
@click.argument("name", metavar="RUN", default="last")
@click.option("--all", "show_all", is_flag=True, help="Show every shard.")
def status(context: Context, name: str, show_all: bool) -> None:
    """Show a run's calls and shards, each with its job."""
    from caper_like.cli.tables import status_lines
    from caper_like.diagnose.subject import Subject
    from caper_like.manage.listing import entry_of
    from caper_like.manage.status import Overview

    run = index.find(name)
    overview, entry = Overview(Subject.of_run(run, context.settings)), entry_of(run)
    tree = overview.tree()
    fields = {field: getattr(entry, field) for field in entry.__struct_fields__}
    fields |= {"counts": overview.counts, "calls": tree, "overrides": overview.subject.overrides.in_effect()}
    context.print(fields, "\n".join(status_lines(run, overview, tree, show_all)))


@command()
@click.argument("name", metavar="RUN")
@click.option(
    "--to",
    "folder",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Gather the files here, by link.",
)
@click.option("--copy", is_flag=True, help="With --to, copy them instead.")
def outputs(context: Context, name: str, folder: Path | None, copy: bool) -> None:
    """List a run's outputs, or gather them under readable names."""
    import json

    from caper_like.localize.cache import Cache
    from caper_like.manage.outputs import gather, leaves
    from caper_like.runs.metadata import broken_outputs, outputs_of
    from caper_like.runs.submitted import settings_of

    if copy and not folder:
        raise Refused("--copy needs a folder to copy to.", "Add --to DIR.")
    run = index.find(name)
    if run.status != "Succeeded":
        raise Refused(
            f"Run {run.record.run} is {run.status}, so it has no outputs.",
            "A finished task's are in: launcher inspect RUN TASK",
        )
    values = outputs_of(run)
    if folder:
        cache = Cache(settings_of(run), context.reporter)
        placed = gather(values, run.record.workflow_root or "", folder.absolute(), copy, cache)
        context.reporter.close()
        context.print(placed, as_text("\n".join(f"{output}\t{path}" for output, path in placed.items())))
    else:
        for problem in filter(None, [broken_outputs(run)]):
            context.reporter.warn(problem)
        lines = (
            f"{leaf}\t{leaf.value if leaf.is_path or leaf.is_in_bucket else json.dumps(leaf.value, ensure_ascii=False)}"
            for leaf in leaves(values)
        )
        context.print(values, as_text("\n".join(lines)))


@command(PRICES, hidden_groups=(CLIENT,))
@runs_argument
@click.option("--as-config", is_flag=True, help="Print the suggestions as sections for the configuration file.")
def usage(context: Context, names: tuple[str, ...], as_config: bool) -> None:
    """Compare what tasks used with what they asked for."""
    from caper_like.cli.tables import usage_text
    from caper_like.manage import usage as measured
    from caper_like.manage.listing import Catalogue
    from caper_like.manage.status import Overview

    catalogue = Catalogue(context.settings, context.reporter)
    subjects = {subject.source: subject for name in names for subject in catalogue.subjects(name)}
    usages = [measured.usage(Overview(subject), context.settings) for subject in subjects.values()]
    text = as_text(measured.as_config(usages)) if as_config else "\n\n".join(map(usage_text, usages))
    context.print(usages[0] if len(usages) == 1 else usages, text)


@command(PRICES)
@click.argument("name", metavar="RUN")
@click.option(
    "-o",
    "--output",
    "file",
    metavar="FILE.html",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write.",
)
def report(context: Context, name: str, file: Path) -> None:
    """Write a run's page as one self-contained file."""
    from caper_like.web.run_page import report_of

    write_text(in_new_folder(file.absolute()), report_of(index.find(name), context.settings))
    context.print({"file": file}, as_text(file))


@command(FOLDERS, hidden_groups=(CLIENT,))
@click.argument("names", nargs=-1, metavar="[RUN]...")
@click.option("--delete", is_flag=True, help="Really delete. Without it, only show what would go.")
@click.option("--all", "everything", is_flag=True, help="Remove the whole run, outputs and record too.")
@click.option("--cache", is_flag=True, help="Remove downloads, images, dry runs and replays.")
@click.option("--num-threads", hidden=True, expose_value=False)
def cleanup(context: Context, names: tuple[str, ...], delete: bool, everything: bool, cache: bool) -> None:
    """Free the space of intermediates; keep outputs and logs."""
    from caper_like.cli.tables import sweep_lines
    from caper_like.manage import cleanup as cleaning

    if not names and not cache:
        raise Refused("Clean up what?", "Name runs, or give --cache.")
    runs, of_the_cache = index.select(names) if names else [], [cleaning.plan_cache(context.settings)] if cache else []
    sweeps = (cleaning.clean_runs if delete else cleaning.plan_runs)(runs, everything) if runs else []
    sweeps += of_the_cache
    for sweep in of_the_cache if delete else ():
        cleaning.sweep(sweep)
    lines = [line for each in sweeps for line in sweep_lines(each, delete)]
    summaries = [
        {
            "subject": each.subject,
            "files": each.files,
            "bytes": each.bytes,
            "kept_for_others": each.kept_for_others,
            "deleted": delete,
        }
        for each in sweeps
    ]
    context.print(summaries, as_text("\n".join(lines)))
    if not delete:
        say(f"Nothing was deleted. Add --delete to do it{'' if context.as_json else '; --json lists every file'}.")


def _replaced_by_usage(name: str) -> click.Command:
    def refuse(arguments: tuple[str, ...]) -> None:
        advice = "Use `launcher usage RUN...`, on any backend. It suggests requests too, and --json gives the figures."
        raise Refused(f"{name} is now part of usage.", advice)

    anything = click.Argument(["arguments"], nargs=-1, type=click.UNPROCESSED)
    settings = {"ignore_unknown_options": True}
    return click.Command(name, settings, refuse, [anything], help="Replaced by `launcher usage`.", hidden=True)


REPLACED = tuple(map(_replaced_by_usage, ("gcp_monitor", "gcp_res_analysis")))
COMMANDS = (status, outputs, usage, report, cleanup)
