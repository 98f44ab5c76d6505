"""cleanup, and its preview."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from caper_like.base.errors import Problem, Refused, Unavailable
from caper_like.base.quantities import count, format_megabytes, some_of
from caper_like.cli.options import Context, command, every_run_option
from caper_like.cli.output import as_text, local_time, say, styled, table
from caper_like.runs.finder import Purpose
from caper_like.runs.record import PARTIAL
from caper_like.settings.catalogue import CLIENT, DATABASE, FOLDERS

if TYPE_CHECKING:
    from caper_like.manage.cleanup.choosing import CleanupChoice
    from caper_like.manage.cleanup.plans import DeletionPlan

_ROWS_SHOWN = 12
_PATHS_SHOWN = 5
_WIDEST_NAME = 32


@command(FOLDERS, hidden_groups=(CLIENT, DATABASE))
@click.argument("names", nargs=-1, metavar="[RUN]...")
@click.option("--delete", is_flag=True, help="Delete the files. Without this flag, they are only listed.")
@click.option("--all", "everything", is_flag=True, help="Remove the whole run, including its outputs and its record.")
@click.option("--superseded", is_flag=True, help="Take only runs that a later, successful run has replaced.")
@every_run_option
@click.option("--cache", is_flag=True, help="Remove downloaded inputs and images, dry runs, stub runs and replays.")
@click.option("--num-threads", hidden=True, expose_value=False)
def cleanup(
    context: Context,
    names: tuple[str, ...],
    delete: bool,
    everything: bool,
    superseded: bool,
    every_run: bool,
    cache: bool,
) -> None:
    """Free disk space by deleting a run's intermediate files.

    RUN is a label, a run's id, or `last`. For a cohort, give a batch's id or a pattern of labels. Outputs and logs are
    kept, and so are files that other runs need. Nothing is deleted until you add --delete.

    \b
    Example:
      launcher cleanup --superseded --all
    """
    from caper_like.manage.cleanup import deleting
    from caper_like.manage.cleanup.cache_files import plan_cache
    from caper_like.manage.cleanup.choosing import choose
    from caper_like.manage.cleanup.needed_files import CleanupScope
    from caper_like.manage.cleanup.project_records import plan_project_records
    from caper_like.manage.cleanup.run_files import plan_runs
    from caper_like.manage.cleanup.shared_store import plan_store, plan_stores

    if not (names or superseded or cache):
        raise Refused("Clean up what?", "Name runs, or give --superseded or --cache.")
    runs = []
    if names or superseded:
        choice = choose(names, context.finder(Purpose.CHANGE), every_run, superseded)
        _say_what_is_left_out(choice)
        runs = choice.runs
    if superseded and not runs:
        say(as_text(f"No run in {context.settings.local_out_dir} has been replaced by a later, successful one."))
    of_the_cache = [plan_cache(context.settings), *plan_store(context.settings)] if cache else []
    scope = CleanupScope(everything, spares_reused=superseded)
    problems: list[Problem] = []
    plans: list[DeletionPlan] = []
    if delete:
        if runs:
            plans += deleting.clean_runs(runs, scope, problems)
        plans += [deleting.delete(plan, problems) for plan in of_the_cache]
    else:
        if runs:
            plans += plan_runs(runs, scope)
        of_the_stores = plan_stores(plans)
        of_the_projects = plan_project_records(runs, plans) if everything else []
        plans += [*of_the_stores, *of_the_projects, *of_the_cache]
        say(f"Nothing was deleted. Add --delete to do it{'' if context.as_json else '; --json lists every file'}.")
    context.print([_summary(plan, delete) for plan in plans], "\n".join(_lines(plans, delete)))
    Unavailable.raise_any(problems)


def _say_what_is_left_out(choice: "CleanupChoice") -> None:
    if choice.unfinished:
        samples = some_of([run.record.str_label or run.record.run for run in choice.unfinished])
        say(as_text(f"Left out, because they have not ended: {samples}. Clean up again once they have."))
    if choice.shared:
        samples = some_of([run.record.str_label or run.record.run for run in choice.shared])
        say(as_text(f"Left out, because another study has the same runs: {samples}. To include them, name both."))
    failed = [run.record.str_label or run.record.run for run in choice.failed]
    if failed and len(failed) < len(choice.runs):
        say(as_text(f"These failed, and a rerun must make again what is deleted: {some_of(failed)}."))
    if any(run.record.status == PARTIAL for run in choice.runs):
        say("A Partial run keeps its tasks' outputs until the full run has succeeded, unless you add --all.")
    if choice.earlier:
        say(f"Left out: {count(len(choice.earlier), 'earlier run')} with that label. Add --every-run to include all.")


def _summary(plan: "DeletionPlan", is_done: bool) -> dict[str, object]:
    return {
        "subject": plan.subject,
        "label": plan.run.record.str_label if plan.run else None,
        "files": [*plan.files, *plan.records],
        "bytes": plan.bytes,
        "kept_for_others": plan.kept_for_others,
        "deleted": is_done,
    }


def _lines(plans: Sequence["DeletionPlan"], is_done: bool) -> Iterator[str]:
    """One screen: the largest, a few of their files, and the total."""
    largest = sorted(plans, key=lambda plan: plan.bytes, reverse=True)
    if largest:
        header = [styled(title, dim=True) for title in ("sample", "run", "status", "submitted", "files", "size")]
        yield table([header, *map(_row, largest[:_ROWS_SHOWN])])
    rest = largest[_ROWS_SHOWN:]
    if rest:
        yield as_text(f"... and {len(rest):,} more, with {_size(rest)}: {some_of(list(map(_name, rest)), most=3)}")
    if len(plans) == 1 and not is_done:
        paths = [*sorted(plans[0].files), *plans[0].records]
        yield from (as_text(f"  {path}") for path in paths[:_PATHS_SHOWN])
        if len(paths) > _PATHS_SHOWN:
            yield f"  ... and {len(paths) - _PATHS_SHOWN:,} more"
    removed = [plan.run for plan in plans if plan.run and plan.records]
    if removed:
        folders = some_of(sorted({run.record.out_dir for run in removed}), most=2)
        verb = "Removed" if is_done else "Would remove"
        yield as_text(f"{verb} {count(len(removed), 'whole run')}, outputs included, from {folders}.")
    yield _total(plans, is_done)


def _row(plan: "DeletionPlan") -> list[str]:
    record = plan.run.record if plan.run else None
    about = [record.run, record.status, local_time(record.submission)] if record else ["-"] * 3
    return [as_text(_name(plan)), *about, f"{len(plan.files) + len(plan.records):,}", _size([plan])]


def _name(plan: "DeletionPlan") -> str:
    """A long label loses its middle, since samples tend to differ at the end."""
    kind = "(store)" if plan.store else f"({plan.kind})"
    name = (plan.run.record.str_label or "-") if plan.run else kind
    half = _WIDEST_NAME // 2
    return name if len(name) <= _WIDEST_NAME else f"{name[: half - 3]}...{name[-half:]}"


def _size(plans: Sequence["DeletionPlan"]) -> str:
    return format_megabytes(sum(plan.bytes for plan in plans) / 2**20)


def _total(plans: Sequence["DeletionPlan"], is_done: bool) -> str:
    files = count(sum(len(plan.files) + len(plan.records) for plan in plans), "file")
    kept = sum(plan.kept_for_others for plan in plans)
    keeps = f", and keeps {kept:,} that other runs link to or may reuse" if kept else ""
    return f"Total: {'freed' if is_done else 'would free'} {_size(plans)} in {files}{keeps}."
