"""Noticing that a sample's files are now another cohort's, as when plates pass through one folder."""

import os

from caper_like.base.errors import Problem
from caper_like.base.files import real_path
from caper_like.planning.prepare import Plan
from caper_like.planning.study_names import is_as_it_was_run
from caper_like.runs import sheet_history
from caper_like.runs.dependencies import RunDependencies, current_versions_for
from caper_like.runs.metadata import texts_in
from caper_like.runs.record import Run
from caper_like.runs.sheet_history import Edition, SheetRow

_RowsByLabel = dict[str, tuple[SheetRow, Edition]]


class ReplacedCohorts:
    """A file alone may have been mended, and a sheet alone edited. If both have changed, only the user can tell."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str, str], _RowsByLabel] = {}

    def problems_of(self, run: Run, plan: Plan) -> list[Problem]:
        """`plan` is that of the run's rerun."""
        record = run.record
        found = self._rows_beside(run).get(record.str_label or "")
        if not found:
            return []
        row, edition = found
        if is_as_it_was_run(edition, record.out_dir) or not _has_changed_files(run, plan, row):
            return []
        sheet = os.path.relpath(os.path.join(record.out_dir, edition.sheet))
        message = f"Both {sheet} and the sample's files have changed since it ran, so they may be another cohort's."
        advice = "Run this study's sheet from where it is now, with `launcher run` and its first command's flags."
        return [Problem(message, advice)]

    def _rows_beside(self, run: Run) -> _RowsByLabel:
        """Those of its study, each as it was last run."""
        record = run.record
        if not record.study:
            return {}
        key = record.out_dir, record.study, record.name
        if key not in self._rows:
            histories = sheet_history.histories(record.out_dir, record.study)
            editions = (each for history in histories for each in history if each.workflow == record.name)
            self._rows[key] = {row.label: (row, each) for each in editions for row in each.rows if row.run}
        return self._rows[key]


def _has_changed_files(run: Run, plan: Plan, row: SheetRow) -> bool:
    texts = texts_in([plan.checked.inputs.get(key) for key in row.own_inputs])
    paths = (real_path(text) for text in texts if text.startswith("/") and "\0" not in text)
    dependencies = RunDependencies.of(run)
    return dependencies is not None and dependencies.has_a_changed_input(paths, current_versions_for(plan.settings))
