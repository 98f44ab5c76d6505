"""Studies, as text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from caper_like.base.quantities import count, some_of
from caper_like.cli.options import Context
from caper_like.cli.output import as_text, local_time, say, styled, table
from caper_like.cli.text import joint
from caper_like.diagnose.outliers import find_outliers
from caper_like.runs.projects import Projects
from caper_like.runs.studies import NOT_RUN, Study, studies_in

_MOST_KINDS = 10


def heading(study: Study) -> str:
    dates = f"begun {local_time(study.began)}, last changed {local_time(study.last_change)}"
    return as_text(f"Study {study.title} ({study.workflow}): {dates}")


def remarks(study: Study, marks: dict[str, str]) -> Iterator[str]:
    """What the states of its runs do not tell."""
    not_run = [sample.row.label for sample in study.samples if sample.status == NOT_RUN]
    if not_run:
        yield as_text(f"\nNot run: {some_of(not_run)}. To add them, run the whole sheet.")
    trials = [each.runs[0] for each in study.samples if each.runs and each.runs[0] is not each.current]
    if trials:
        named = some_of([f"{run.record.str_label} (run {run.record.run}, {run.status})" for run in trials])
        yield as_text(f"\nLater runs with --until, which replace no result: {named}.")
    kinds: dict[str, list[str]] = {}
    for label, words in marks.items():
        kinds.setdefault(words, []).append(label)
    if kinds:
        yield styled("\n* Not made like the rest of the study:", fg="yellow", bold=True)
        yield from (as_text(f"  {some_of(labels)}: {words}") for words, labels in list(kinds.items())[:_MOST_KINDS])
        if len(kinds) > _MOST_KINDS:
            yield f"  and {len(kinds) - _MOST_KINDS:,} more (`launcher status {study.handle} --json` has all)"
        yield "To make them alike, run the whole sheet with the inputs that you want. Finished tasks are reused."
    yield from joint.lines_of_a_study(study)


def with_its_samples(entries: list[dict[str, object]], study: Study) -> list[dict[str, object]]:
    """`entries` are those of its current runs. The samples that have no run get one too."""
    of_runs = iter(entries)
    marks = find_outliers(study)
    with_samples: list[dict[str, object]] = []
    for sample in study.samples:
        row = sample.row
        entry = next(of_runs) if sample.current else {"run": None, "status": NOT_RUN, "str_label": row.label}
        with_samples.append(entry | {"study": study.title, "sample": row.name, "unlike_the_rest": marks.get(row.label)})
    return with_samples


def list_studies(context: Context) -> None:
    projects = Projects()
    folders = dict.fromkeys([*projects.by_folder, str(Path(context.settings.local_out_dir).resolve())])
    found = [study for folder in folders for study in studies_in(folder, projects) if study.every_run]
    found.sort(key=lambda study: study.last_change, reverse=True)
    context.print([_entry(study) for study in found], _table(found) if found else "")
    if not found and not context.as_json:
        say("No studies. Start one with: launcher run WDL --samples SHEET -s NAME")


def _entry(study: Study) -> dict[str, object]:
    return {
        "study": study.title,
        "workflow": study.workflow,
        "samples": len(study.samples),
        "statuses": _statuses(study),
        "began": study.began,
        "changed": study.last_change,
        "batches": [batch.id for batch in study.batches],
        "project": study.out_dir,
    }


def _statuses(study: Study) -> dict[str, int]:
    return dict(Counter(sample.status for sample in study.samples).most_common())


def _table(studies: Sequence[Study]) -> str:
    header = [styled(title, dim=True) for title in ("study", "workflow", "samples", "changed", "project")]
    rows = [header]
    for study in studies:
        tally = ", ".join(f"{number:,} {status}" for status, number in _statuses(study).items())
        samples = f"{count(len(study.samples), 'sample')}: {tally}"
        changed = local_time(study.last_change)
        rows.append([as_text(study.title), study.workflow, samples, changed, as_text(study.out_dir)])
    return table(rows)
