"""A table with a row for each sample, and a column for each note of the sheet and each simple output.

It may be handed on: it has no secret and no folder of this site.
"""

import functools
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError
from caper_like.base.lazy import lazy_pattern
from caper_like.base.secret_names import HIDDEN
from caper_like.base.task_paths import is_of_a_task
from caper_like.diagnose.outliers import find_outliers
from caper_like.diagnose.redaction import Redactor
from caper_like.manage.outputs import Leaf, leaves
from caper_like.runs.doubts import doubts_of
from caper_like.runs.metadata import outputs_of
from caper_like.runs.projects import Projects
from caper_like.runs.record import Run
from caper_like.runs.sheet_history import SheetRow
from caper_like.runs.studies import Sample, Study, studies_in

UNLIKE = "Not made like the rest"
_OWN_TITLES = ("sample", "name", "status", "run", "workflow", "remark")
_MOST_MEMBERS, _LONGEST_CELL = 30, 200
_IN_AN_ARRAY = lazy_pattern(r"\[\d+\]")
_NUMBER = lazy_pattern(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?%?")


class SampleRow(NamedTuple):
    label: str
    name: str
    """As the sheet has it, without the study's name before it."""
    status: str
    run: str
    """Empty if it has none."""
    workflow: str
    remark: str
    """Such as how it was made otherwise than the rest."""
    notes: Mapping[str, str]
    outputs: Mapping[str, str]
    study: str = ""


class Cell(NamedTuple):
    text: str
    number: float | None
    """Also for text such as 98.2%, which is how many tasks report a figure."""


class Column(NamedTuple):
    title: str
    """No other column has it, and none is called sample, name, status, run, workflow or remark."""
    key: str
    is_note: bool
    is_numeric: bool = False

    def cell_of(self, row: SampleRow) -> Cell:
        text = (row.notes if self.is_note else row.outputs).get(self.key, "")
        if len(text) > _LONGEST_CELL:
            return Cell(f"{text[:_LONGEST_CELL]}...", None)
        return Cell(text, float(text.rstrip("%")) if _NUMBER.fullmatch(text) else None)


class SampleTable:
    def __init__(self, rows: list[SampleRow]) -> None:
        self.rows = rows
        outputs = _simple(key for row in rows for key, text in row.outputs.items() if text not in ("", "[]", "{}"))
        titles = titles_for(outputs, _OWN_TITLES, "output")
        notes = titles_for((key for row in rows for key in row.notes), [*_OWN_TITLES, *titles.values()], "sheet")
        columns = [Column(title, key, is_note=True) for key, title in notes.items()]
        columns += (Column(title, key, is_note=False) for key, title in titles.items())
        self.columns = [column._replace(is_numeric=self._is_numeric(column)) for column in columns]

    def cells_of(self, row: SampleRow) -> list[Cell]:
        return [column.cell_of(row) for column in self.columns]

    def sorted_by(self, title: str, descending: bool = False) -> list[SampleRow]:
        """Numbers come before text, and empty cells last, either way. An unknown title leaves the order as it is."""
        column = next((each for each in self.columns if each.title == title), None)
        if not column:
            return list(self.rows)
        cells = [(column.cell_of(row), row) for row in self.rows]
        numbers = [each for each in cells if each[0].number is not None]
        numbers.sort(key=lambda each: each[0].number or 0, reverse=descending)
        texts = [each for each in cells if each[0].number is None and each[0].text]
        texts.sort(key=lambda each: each[0].text.casefold(), reverse=descending)
        return [row for _, row in (*numbers, *texts)] + [row for cell, row in cells if not cell.text]

    def _is_numeric(self, column: Column) -> bool:
        cells = [cell for cell in map(column.cell_of, self.rows) if cell.text not in ("", "NA")]
        return bool(cells) and all(cell.number is not None for cell in cells)


def of_study(study: Study) -> SampleTable:
    """In the sheet's order, with the samples that have not run."""
    return of_samples(study.samples, [study])


def of_runs(runs: Sequence[Run], projects: Projects) -> SampleTable:
    studies = studies_of(runs, projects)
    return of_samples(samples_of(runs, studies), studies)


def of_samples(samples: Sequence[Sample], studies: Sequence[Study]) -> SampleTable:
    """`studies` are those that any of them are in."""
    redactor = Redactor([sample.current for sample in samples if sample.current])
    marks: dict[str, str] = {}
    for study in studies:
        unlike = find_outliers(study)
        marks |= {each.current.record.run: unlike.get(each.row.label, "") for each in study.samples if each.current}
    study_of_row = {id(sample.row): study for study in studies for sample in study.samples}
    rows = []
    for sample in samples:
        run = sample.current
        status = sample.status
        its_study = study_of_row.get(id(sample.row))
        mark = marks.get(run.record.run) if run else None
        remarks = [f"{UNLIKE}: {redactor.redact_log(mark)}"] if mark else []
        if run:
            remarks += [doubt.message for doubt in doubts_of(run)]
        workflow_of_study = its_study.workflow if its_study else ""
        values = _values_of(_Finished(run)) if run and status == "Succeeded" else []
        row = SampleRow(
            label=sample.row.label,
            name=sample.row.name,
            status=status,
            run=run.record.run if run else "",
            workflow=run.record.name if run else workflow_of_study,
            study=its_study.name if its_study else "",
            remark="; ".join(remarks),
            notes={
                redactor.secrets.hide_known(key): redactor.redact_log(text) for key, text in sample.row.notes.items()
            },
            outputs={redactor.redact_value(leaf.short_name): _text_of(leaf, redactor) for leaf in values},
        )
        rows.append(row)
    return SampleTable(rows)


def studies_of(runs: Iterable[Run], projects: Projects) -> list[Study]:
    names = dict.fromkeys(
        (run.record.out_dir, f"{run.record.study}:{run.record.name}") for run in runs if run.record.study
    )
    return [study for out_dir, name in names for study in studies_in(out_dir, projects, name)]


def samples_of(runs: Iterable[Run], studies: Iterable[Study]) -> list[Sample]:
    """Each run as a sample of its own, with its row if one of the studies has it."""
    samples = (sample for study in studies for sample in study.samples)
    rows = {run.record.run: sample.row for sample in samples for run in sample.runs}
    found = []
    for run in runs:
        label = run.record.str_label or run.record.run
        found.append(Sample(rows.get(run.record.run) or SheetRow(label, label), [run]))
    return found


def titles_for(keys: Iterable[str], taken: Iterable[str], prefix: str) -> dict[str, str]:
    """A column that is named like another gets a prefix, as in sheet.status."""
    titles = {key: key for key in keys}
    reserved = {title.casefold() for title in taken}
    for key in [key for key in titles if key.casefold() in reserved]:
        title = f"{prefix}.{key}"
        while title in titles or title.casefold() in reserved:
            title = f"{prefix}.{title}"
        titles[key] = title
    return titles


def _simple(names: Iterable[str]) -> list[str]:
    """Single values, and the members of a small struct or map."""
    single = [name for name in dict.fromkeys(names) if not _IN_AN_ARRAY.search(name)]
    members = Counter(name.partition("[")[0] for name in single)
    return [name for name in single if members[name.partition("[")[0]] <= _MOST_MEMBERS]


class _Finished:
    """A run as the key of a cache. Its outputs never change, and a live page asks for them every few seconds."""

    def __init__(self, run: Run) -> None:
        self.run, self._key = run, (run.folder, run.record.end)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Finished) and self._key == other._key


def _values_of(finished: _Finished) -> list[Leaf]:
    with ignoring(LauncherError, OSError):  # one damaged run must not hide the others
        return _read_values(finished)
    return []


@functools.lru_cache(maxsize=10_000)
def _read_values(finished: _Finished) -> list[Leaf]:
    outputs = {name: value for name, value in outputs_of(finished.run).items() if not isinstance(value, list)}
    return [leaf for leaf in leaves(outputs) if not _is_a_file(leaf)]


def _is_a_file(leaf: Leaf) -> bool:
    return leaf.is_in_bucket or (leaf.is_path and (is_of_a_task(leaf.value) or os.path.lexists(leaf.value)))


def _text_of(leaf: Leaf, redactor: Redactor) -> str:
    if leaf.value is None:
        return ""
    if leaf.is_secret:
        return HIDDEN
    return redactor.redact_value(leaf.value if isinstance(leaf.value, str) else leaf.text)
