"""outputs and report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from caper_like.base.errors import Problem, Refused
from caper_like.base.overwriting import REPORT, require_replaceable
from caper_like.base.quantities import some_of
from caper_like.base.writing import in_new_folder, write_text
from caper_like.cli.options import Context, command, runs_argument
from caper_like.cli.output import as_text, print_json
from caper_like.runs.finder import Purpose
from caper_like.runs.record import ENDED, LOST, Run
from caper_like.settings.catalogue import PRICES

if TYPE_CHECKING:
    from caper_like.manage.named_samples import NamedSamples
    from caper_like.manage.selection import OutputSelection


@command()
@runs_argument
@click.option(
    "--to",
    "folder",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Gather the output files in this folder, with a manifest and checksums.",
)
@click.option(
    "--select",
    metavar="PATTERN",
    multiple=True,
    help="Only the outputs with this name, such as bam or '*vcf*'. May be repeated.",
)
@click.option("--flat", is_flag=True, help="With --to, put the files straight in each sample's folder.")
@click.option("--copy", is_flag=True, help="With --to, also copy the large files instead of making hard links.")
@click.option(
    "--partial",
    is_flag=True,
    help="With --to, accept that samples are missing, and also gather the finished tasks of failed or aborted runs.",
)
@click.option("--crate", is_flag=True, help="With --to, also record how the results were made, as an RO-Crate.")
@click.option("--no-checksums", is_flag=True, help="With --to, save time by computing no checksums.")
def outputs(
    context: Context, names: tuple[str, ...], folder: Path | None, select: tuple[str, ...], **flags: bool
) -> int:
    """List the outputs of runs, or gather them in one folder.

    RUN is a label, a run's id, or `last`. For a cohort, give a study's name, a batch's id or a pattern of labels. With
    --to, each sample then gets its own folder, and the exit code is 1 if any sample is missing.

    \b
    Example:
      launcher outputs study --to results --copy
    """
    from caper_like.manage.selection import OutputSelection
    from caper_like.runs.doubts import doubts_among

    given = [name.replace("_", "-") for name, is_given in flags.items() if is_given]
    if given and not folder:
        raise Refused(f"--{given[0]} needs a folder to gather the files in.", "Add --to DIR.")
    named = _samples_named(names, Purpose.USE if folder else Purpose.SHOW, context)
    for doubt in doubts_among(named.runs):
        context.reporter.warn(doubt)
    selection = OutputSelection(select)
    if not folder:
        _list_outputs(named, selection, context)
        return 0

    from caper_like.delivery.gathering import deliver
    from caper_like.delivery.manifest import MANIFEST
    from caper_like.delivery.run_outputs import DeliveryOptions

    partial = flags.pop("partial")
    runs = [run for run in named.runs if run.status in (ENDED if partial else ("Succeeded",))]
    if not runs and not (named.is_a_cohort and (folder / MANIFEST).exists()):  # else what it holds is to be marked
        raise _without_outputs(named.runs)
    places, missing, is_up_to_date = deliver(
        named, runs, folder.absolute(), DeliveryOptions(selection, **flags), context.reporter
    )
    context.reporter.close()
    if places:
        texts = {run: {name: str(path) for name, path in paths.items()} for run, paths in places.items()}
        _print_outputs(places, texts, named.is_a_cohort, context)
    elif context.as_json:
        print_json({})
    if missing and named.is_a_cohort:
        left_out = some_of([f"{row.label} ({row.status})" for row in missing])
        lead = "Not complete" if partial else "Left out"
        advice = f"{MANIFEST} has a row for each. Run this again once they have succeeded, to add them."
        context.reporter.warn(Problem(f"{lead}: {left_out}.", advice))
    return 0 if partial or (is_up_to_date and not missing) else 1


def _list_outputs(named: "NamedSamples", selection: "OutputSelection", context: Context) -> None:
    from caper_like.manage.outputs import leaves
    from caper_like.runs.metadata import broken_outputs, outputs_of

    statuses = [(sample, sample.status) for sample in named.samples]
    runs = [sample.current for sample, status in statuses if sample.current and status == "Succeeded"]
    if not runs:
        raise _without_outputs(named.runs)
    every = {run: outputs_of(run) for run in runs}
    selection.check_patterns(name for each in every.values() for name in each)
    left_out = [f"{sample.row.label} ({status})" for sample, status in statuses if status != "Succeeded"]
    if left_out:
        advice = "Run this again once they have finished, to add them."
        context.reporter.warn(Problem(f"Left out: {some_of(left_out)}.", advice))
    for problem in filter(None, map(broken_outputs, runs)):
        context.reporter.warn(problem)
    values = {
        run: {name: value for name, value in each.items() if selection.includes(name)} for run, each in every.items()
    }
    texts = {run: {str(leaf): leaf.text for leaf in leaves(each)} for run, each in values.items()}
    _print_outputs(values, texts, named.is_a_cohort, context)


def _print_outputs(
    values: Mapping[Run, Any], texts: Mapping[Run, Mapping[str, str]], by_sample: bool, context: Context
) -> None:
    lines: list[str] = []
    for run, of_the_run in texts.items():
        prefix = f"{run.record.str_label or run.record.run}\t" if by_sample else ""
        lines += (f"{prefix}{name}\t{text}" for name, text in of_the_run.items())
    labelled: dict[str, Any] = {}
    for run, each in values.items():
        label = run.record.str_label
        labelled[label if label and label not in labelled else run.record.run] = each
    context.print(labelled if by_sample else next(iter(values.values())), as_text("\n".join(lines)))


def _samples_named(names: Sequence[str], purpose: Purpose, context: Context) -> "NamedSamples":
    from caper_like.manage.named_samples import samples_named
    from caper_like.planning.joint.staleness import StalenessCheck

    finder = context.finder(purpose)
    named = samples_named(names, finder)
    folders = sorted({finder.projects.folder_of(run) for run in named.runs})
    if len(folders) > 1:
        message = f"These runs are from {len(folders)} output folders: {some_of(folders)}."
        context.reporter.warn(Problem(message, "If only one project is meant, name its batch."))
    out_of_date = StalenessCheck(finder.projects).warning(named.runs)
    if out_of_date:
        context.reporter.warn(out_of_date)
    return named


def _without_outputs(runs: list[Run]) -> Refused:
    advice = "To gather what the finished tasks of a run that has ended made, add --to DIR --partial."
    lost = next((run for run in runs if run.status == LOST), None)
    if lost:
        advice = f"Go on with: launcher resume {lost.handle}"
    if len(runs) == 1:
        return Refused(f"Run {runs[0].record.run} is {runs[0].status}, so it has no outputs.", advice)
    return Refused(f"None of these {len(runs):,} runs has succeeded, so they have no outputs.", advice)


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
    """Write a report of a run or a cohort as one HTML file.

    RUN is a label, a run's id, or `last`. For a cohort, give a study's name, a batch's id or a pattern of labels. The report quotes
    logs, so read it before you share it.

    \b
    Example:
      launcher report study -o cohort.html
    """
    from caper_like.web import cohort_report, run_page

    require_replaceable(file, REPORT, "-o")
    named = _samples_named([name], Purpose.SHOW, context)
    page = (
        cohort_report.report_of(named, context.settings)
        if named.is_a_cohort
        else run_page.report_of(named.runs[0], context.settings)
    )
    write_text(in_new_folder(file.absolute()), page)
    context.print({"file": file}, as_text(file))
