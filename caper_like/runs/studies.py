"""A study is the samples that a project has run under one name with one workflow, however many commands that took."""

import functools
import shlex
from pathlib import Path
from typing import NamedTuple

from caper_like.runs import batches, index, lineage, sheet_history
from caper_like.runs.partial import standing
from caper_like.runs.projects import Projects
from caper_like.runs.record import Run
from caper_like.runs.sheet_history import Edition, SheetRow
from caper_like.settings.catalogue import HIDDEN_FOLDER

NOT_RUN = "Not run"


class Sample(NamedTuple):
    row: SheetRow
    runs: list[Run]
    """The newest first."""
    replaced: frozenset[str] = frozenset()
    """The ids of the runs from before its row or its files were changed, which are not among those."""

    @property
    def current(self) -> Run | None:
        """None if it has not been run yet, or its runs are deleted."""
        return standing(self.runs) if self.runs else None

    @property
    def status(self) -> str:
        return self.current.status if self.current else NOT_RUN


class StudyBatch(NamedTuple):
    id: str
    time: str
    runs: list[Run]
    """Those that it made, as far as they are left."""


class Study:
    def __init__(self, history: list[Edition], out_dir: str, projects: Projects, has_namesakes: bool) -> None:
        self.history, self.out_dir, self.projects = history, out_dir, projects
        self.name, self.workflow = history[-1].study, history[-1].workflow
        self.full_name = f"{self.name}:{self.workflow}"
        """Where several workflows have run under one name, this tells them apart. No label has a colon."""
        self.title = self.full_name if has_namesakes else self.name

    @property
    def handle(self) -> str:
        """What names it in a command."""
        return shlex.quote(self.title)

    @functools.cached_property
    def samples(self) -> list[Sample]:
        """In the order of its sheets. A sample that several have keeps its first place, and its newest row."""
        sheets = sheet_history.sheets_in(self.history)
        last_use = {edition.sheet: edition.time for edition in self.history}
        newest = {row.name: row for name in sorted(sheets, key=last_use.__getitem__) for row in sheets[name]}
        names = dict.fromkeys(row.name for rows in sheets.values() for row in rows)
        return [self._sample(newest[name]) for name in names]

    def _sample(self, row: SheetRow) -> Sample:
        runs, _ = self.projects.with_traces(self.out_dir)
        by_cells = self._runs_by_name.get(row.name, {})
        own = by_cells.get(row.cells, set())
        redone_at = self._cut_off_at.get(row.name, "")
        own = {run for run in own if run not in runs or runs[run].record.submission > redone_at}
        others = frozenset(run for ids in by_cells.values() for run in ids) - own
        return Sample(row, index.newest_first(runs[run] for run in own if run in runs), others)

    @functools.cached_property
    def _cut_off_at(self) -> dict[str, str]:
        """By sample, when a command found that it needs a new run, and did not get to make one."""
        last = {row.name: (row.run, edition.time) for edition in self.history for row in edition.rows if row.run}
        return {name: time for name, (run, time) in last.items() if run not in self._ever_made}

    def never_made_by(self, batch: str) -> list[Sample]:
        """The samples of a batch that was cut off before it had made their runs, unless a later command has."""
        rows = {row.name: row for edition in self.history if edition.batch == batch for row in edition.rows if row.run}
        lacking = (row for row in rows.values() if row.run not in self._ever_made)
        return [Sample(row, []) for row in lacking if row.name in self._cut_off_at]

    def never_repeated_by(self, batch: str) -> list[Sample]:
        """The samples whose earlier run still stands, because a rerun was cut off before it had made the new one."""
        reruns = batches.reruns_in(Path(self.out_dir, HIDDEN_FOLDER, batches.FOLDER, batch))
        left = {old for old, new in reruns.items() if new not in self._ever_made}
        if not left:
            return []
        left.difference_update(run.record.rerun_of for run in self.every_run)
        return [
            each for each in self.samples if each.current and left & {each.current.record.run, each.runs[0].record.run}
        ]

    @functools.cached_property
    def _ever_made(self) -> set[str]:
        _, traces = self.projects.with_traces(self.out_dir)
        return {trace.run for trace in traces}

    @property
    def has_a_sheet_left(self) -> bool:
        return any(sheet_history.has_its_file(sheet, self.out_dir) for sheet in sheet_history.sheets_in(self.history))

    @functools.cached_property
    def former_labels(self) -> set[str]:
        """Of the samples that have left it."""
        ever = {row.label for edition in self.history for row in edition.rows}
        return ever - {sample.row.label for sample in self.samples}

    @property
    def current_runs(self) -> list[Run]:
        return [sample.current for sample in self.samples if sample.current]

    @functools.cached_property
    def every_run(self) -> list[Run]:
        """The newest first, with those of the samples that have left it."""
        runs, _ = self.projects.with_traces(self.out_dir)
        ids = {run for by_cells in self._runs_by_name.values() for each in by_cells.values() for run in each}
        return index.newest_first(runs[run] for run in ids if run in runs)

    @functools.cached_property
    def replaced_runs(self) -> frozenset[str]:
        return frozenset(run for sample in self.samples for run in sample.replaced)

    @property
    def began(self) -> str:
        return self.history[0].time

    @property
    def last_change(self) -> str:
        return max([self.history[-1].time, *(run.record.end or run.record.submission for run in self.every_run)])

    @functools.cached_property
    def batches(self) -> list[StudyBatch]:
        """The newest first. A rerun of several samples is one too."""
        times = {edition.batch: edition.time for edition in reversed(self.history)}
        made_by = {row.run: each.batch for each in reversed(self.history) for row in each.rows if row.run}
        made: dict[str, list[Run]] = {name: [] for name in times}
        for run in reversed(self.every_run):
            host = run.record.server or ""
            name = Path(host).name if batches.is_folder(host) else made_by.get(run.record.run)
            if name:
                made.setdefault(name, []).append(run)
                times.setdefault(name, run.record.submission)
        found = (StudyBatch(name, times[name], runs) for name, runs in made.items())
        return sorted(found, key=lambda batch: batch.time, reverse=True)

    @functools.cached_property
    def _runs_by_name(self) -> dict[str, dict[str, set[str]]]:
        """For each sample and each version of its cells, the ids of its runs and their reruns, also of removed ones."""
        rows = [row for edition in self.history for row in edition.rows if row.run]
        _, traces = self.projects.with_traces(self.out_dir)
        lines = lineage.lines_from([row.run or "" for row in rows], traces)
        found: dict[str, dict[str, set[str]]] = {}
        for row in rows:
            ids = found.setdefault(row.name, {}).setdefault(row.cells, set())
            ids.update([row.run or "", *(trace.run for trace in lines[row.run or ""])])
        return found


def studies_in(out_dir: Path | str, projects: Projects, name: str | None = None) -> list[Study]:
    """All, or those that a name or a full name means. The one that was run last comes first."""
    bare, _, workflow = (name or "").partition(":")
    histories = sorted(
        sheet_history.histories(out_dir, bare or None), key=lambda history: history[-1].time, reverse=True
    )
    names = [history[-1].study for history in histories]
    found = (Study(each, str(out_dir), projects, names.count(each[-1].study) > 1) for each in histories)
    return [study for study in found if workflow in ("", study.workflow) and name != f":{workflow}"]
