"""Noticing that a sample's files are now another cohort's, as when plates pass through one folder."""

import json
import os

from caper_like.base.errors import Problem
from caper_like.manage.sample_table import studies_of
from caper_like.planning.prepare import Plan
from caper_like.planning.sheet_files import is_as_it_was_run
from caper_like.runs import submitted
from caper_like.runs.projects import Projects
from caper_like.runs.record import Run
from caper_like.runs.sheet_history import Edition


class ReplacedCohorts:
    """A file alone may have been mended, and a sheet alone edited. If both have changed, only the user can tell."""

    def __init__(self) -> None:
        self._editions: dict[tuple[str, str | None, str], dict[str, Edition]] = {}

    def problems_of(self, run: Run, plan: Plan) -> list[Problem]:
        """`plan` is that of the run's rerun."""
        record = run.record
        edition = self._editions_beside(run).get(record.str_label or "")
        if not edition or is_as_it_was_run(edition, record.out_dir) or not _has_changed_files(run, plan):
            return []
        sheet = os.path.relpath(os.path.join(record.out_dir, edition.sheet))
        message = f"Both {sheet} and the sample's files have changed since it ran, so they may be another cohort's."
        advice = "Run this study's sheet from where it is now, with `launcher run` and its first command's flags."
        return [Problem(message, advice)]

    def _editions_beside(self, run: Run) -> dict[str, Edition]:
        """For each sample of its study, by label, the last that ran it."""
        record = run.record
        key = record.out_dir, record.study, record.name
        if key not in self._editions:
            editions = (each for study in studies_of([run], Projects()) for each in study.history)
            self._editions[key] = {row.label: each for each in editions for row in each.rows if row.run}
        return self._editions[key]


def _has_changed_files(run: Run, plan: Plan) -> bool:
    """An input that the rerun is given anew does not count."""
    kept = submitted.inputs_of(run)
    moved = plan.checked.request.moved
    if moved:
        kept = json.loads(moved.of_json(json.dumps(kept, ensure_ascii=False).encode()))
    changed = (key for key, stamp in run.record.own_files.items() if plan.own_files.get(key) != stamp)
    return any(kept.get(key) == plan.checked.inputs.get(key) for key in changed)
