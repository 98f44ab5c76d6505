"""Putting the samples of a sheet in their study."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from caper_like.base.errors import Place, Problem, Refused
from caper_like.base.quantities import count, some_of, timestamp
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote
from caper_like.planning.prepare import Plan
from caper_like.planning.study_names import note_on_a_new_name, study_of, was_run_without_a_name
from caper_like.runs import sheet_history
from caper_like.runs.projects import Projects
from caper_like.runs.record import Run
from caper_like.runs.sheet_history import Edition, SheetRow
from caper_like.runs.studies import studies_in


def settle_the_name(plans: list[Plan]) -> None:
    """Another plate's samples.tsv may have taken their study's name while they were being checked."""
    first = plans[0]
    edition = first.checked.edition
    if not edition or not was_run_without_a_name(edition):
        return
    request = replace(first.checked.request, str_label=None)
    study = study_of(request, first.settings.local_out_dir, reserve=True)
    if study and study != edition.study:
        edition = replace(edition, study=study)
        for plan in plans:
            plan.checked = replace(plan.checked, edition=edition, request=replace(plan.checked.request, study=study))


class StudyUpdate:
    def __init__(self, edition: Edition, out_dir: Path, projects: Projects) -> None:
        """Looks at the study as it is, and changes nothing. `edition` has the sheet's rows, but no runs yet."""
        self._edition, self._out_dir = edition, out_dir
        found = studies_in(out_dir, projects, f"{edition.study}:{edition.workflow}")
        self._history = found[0].history if found else []
        self._sheets = sheet_history.sheets_in(self._history)
        self._rows = {each.row.name: each.row for study in found for each in study.samples}
        self.runs: dict[str, list[Run]] = {}
        """Of each sample, by its label, the newest first."""
        every_run = found[0].every_run if found else []
        for run in every_run:
            self.runs.setdefault(run.record.str_label or "", []).append(run)
        Refused.raise_any(self._contradictions())

    def _contradictions(self) -> Iterator[Problem]:
        """A sample that was redone from another sheet must not go back to its old row, just because that is still there."""
        here = self._edition.sheet
        before = {row.name: row.cells for row in self._sheets.get(here, ())}
        unchanged = {row.name: row.cells for row in self._edition.rows if before.get(row.name) == row.cells}
        for sheet, rows in self._sheets.items():
            redone = [
                row.name
                for row in rows
                if row is self._rows[row.name] and unchanged.get(row.name, row.cells) != row.cells
            ]
            if redone and sheet not in (here, "") and sheet_history.has_its_file(sheet, self._out_dir):
                other = self._spelt(sheet)
                message = f"{some_of(redone)} was last run from {other}, with other inputs than this sheet has."
                advice = f"Put those inputs in this sheet, or remove the row. To go back to this row, rename {other}."
                yield Problem(message, advice, Place(self._spelt(here)))

    def save(self, runs: Mapping[str, str], batch: str, reporter: Reporter) -> None:
        """`runs` are their ids, by label."""
        rows = [replace(row, run=runs.get(row.label, row.run)) for row in self._edition.rows]
        replaced = [name for name in self._sheets if self._is_replaced(name)]
        edition = replace(self._edition, rows=rows, time=timestamp(), batch=batch, replaces=replaced)
        of_its_name = note_on_a_new_name(edition, self._out_dir)
        sheet_history.save(edition, self._out_dir)
        for note in filter(None, (of_its_name, *self._changes(replaced))):
            reporter.note(note)

    def _is_replaced(self, sheet: str) -> bool:
        """By a sheet that has all its samples, or has some of them while its own file is gone, as after renaming it."""
        old = _names_in(self._sheets[sheet])
        new = _names_in(self._edition.rows)
        is_gone = not sheet_history.has_its_file(sheet, self._out_dir)
        return sheet == self._edition.sheet or old <= new or (is_gone and bool(old & new))

    def _changes(self, replaced: list[str]) -> Iterator[str]:
        here = _names_in(self._edition.rows)
        others = {name: rows for name, rows in self._sheets.items() if name not in replaced}
        staying = here.union(*map(_names_in, others.values()))
        left = [row.name for name in replaced for row in self._sheets[name] if row.name not in staying]
        if left:
            yield f"No longer in the sheet, and so no longer in the study: {some_of(left)}. Their runs are kept."
        cells = {row.name: row.cells for row in self._edition.rows}
        for name, rows in self._sheets.items():
            theirs = [row.name for row in rows if row.name not in here and name in others]
            if theirs:
                yield f"The study also has {count(len(theirs), 'sample')} from {self._spelt(name)}: {some_of(theirs)}."
            taken = [
                row.name for row in rows if row is self._rows[row.name] and cells.get(row.name, row.cells) != row.cells
            ]
            if taken and name != self._edition.sheet:
                yield f"This sheet's row takes the place of that in {self._spelt(name)}, for: {some_of(taken)}."

    def _spelt(self, sheet: str) -> str:
        if not sheet:
            return "a pipe"
        return sheet if is_remote(sheet) else os.path.relpath(self._out_dir / sheet)


def _names_in(rows: list[SheetRow]) -> set[str]:
    return {row.name for row in rows}
