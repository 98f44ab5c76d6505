"""The samples that an address of the page stands for: a study's, a batch's, or those of a pattern of labels.

All three share one view, `cohort_page`. It is always live, so what it reads of an ended run is cached.
"""

import functools
import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from caper_like.base.errors import Problem
from caper_like.base.reporter import Reporter
from caper_like.lifecycle.control import can_resume
from caper_like.manage.listing import entries_of
from caper_like.manage.sample_table import samples_of
from caper_like.runs import batches
from caper_like.runs.finder import Finder, Purpose
from caper_like.runs.projects import Projects
from caper_like.runs.record import LOST, NOT_STARTED, Run
from caper_like.runs.sheet_history import SheetRow
from caper_like.runs.studies import NOT_RUN, Study
from caper_like.settings.catalogue import Settings
from caper_like.web.study_list import StudyList, StudySummary


class CohortMember(NamedTuple):
    row: SheetRow
    run: Run | None
    status: str
    successor: Run | None = None
    """In a batch, the run that its study now has for this sample, if that is another."""

    @property
    def name(self) -> str:
        return self.row.name

    @property
    def key(self) -> str:
        return self.run.record.run if self.run else self.row.label


class CohortBatch(NamedTuple):
    began: float
    runs: set[str]
    """The ids of those that it had at its start."""
    studies: list[StudySummary]
    replaced_by: Counter[str]
    """Each later batch, or single run, with the number of this one's samples whose current run it made."""


@dataclass
class Cohort:
    name: str
    project: str
    members: list[CohortMember]
    warnings: list[str]
    projects: Projects
    study: Study | None = None
    batch: CohortBatch | None = None
    namesakes: list[str] = field(default_factory=list)
    """The other projects that have samples of this name."""

    @property
    def path(self) -> str:
        return "/study" if self.study else "/cohort"

    @property
    def key(self) -> str:
        return f"{self.project} {self.name}"

    @functools.cached_property
    def unfinished(self) -> dict[Run, str]:
        """The runs that can be continued, with their states. A run that was replaced would undo its successor."""
        states = {each.run: each.status for each in self.members if each.run and not each.successor}
        lost = {host_of(run): run for run, status in states.items() if status == LOST}
        hosts = {host for host, run in lost.items() if can_resume(run)}
        found = [
            run
            for run, status in states.items()
            if status in ("Failed", "Aborted", NOT_STARTED) or (status == LOST and host_of(run) in hosts)
        ]
        return {run: states[run] for run in self.projects.own(found)}


def host_of(run: Run) -> str:
    return run.record.server or run.record.run


class _Warnings(Reporter):
    def __init__(self) -> None:
        self.messages: list[str] = []

    def warn(self, problem: Problem) -> None:
        self.messages.append(problem.message)


def find(name: str, settings: Settings, purpose: Purpose, projects: Projects, studies: StudyList) -> Cohort:
    warnings = _Warnings()
    finder = Finder(lambda: settings, purpose, warnings, projects)
    runs = finder.latest([name])
    statuses = {run: entry.status for run, entry in zip(runs, entries_of(runs), strict=True)}
    members = [CohortMember(each.row, run, statuses[run]) for run, each in zip(runs, samples_of(runs, []), strict=True)]
    project = projects.folder_of(runs[0])
    study = None if batches.is_id(name) else finder.study(name)
    if study:
        members = [
            CohortMember(each.row, each.current, statuses[each.current] if each.current else NOT_RUN)
            for each in study.samples
        ]
        return Cohort(study.full_name, os.path.realpath(study.out_dir), members, warnings.messages, projects, study)
    if batches.is_id(name):
        members, batch = _as_a_batch(name, members, settings.own_dir, studies.beside(runs[0], projects))
        return Cohort(name, project, members, warnings.messages, projects, batch=batch)
    folders = {projects.folder_of(run) for run in finder.in_any_project(name)}
    namesakes = sorted(folders - set(map(projects.folder_of, runs)))
    project = str(settings.local_out_dir) if finder.is_a_label_here(name) else project
    return Cohort(name, project, members, warnings.messages, projects, namesakes=namesakes)


def _as_a_batch(
    name: str, members: list[CohortMember], own_dir: Path, beside: list[StudySummary]
) -> tuple[list[CohortMember], CohortBatch]:
    folder = batches.listed_folder(name) or own_dir / batches.FOLDER / name
    own = set(batches.runs_in(folder))
    studies = [each for each in beside if name in each.batches]
    # A sheet that was run before there were studies joins one when it is run again.
    studies = studies or [each for each in beside if not own.isdisjoint(each.current)]
    current = {run_id: run for each in studies for run_id, run in each.current.items() if run}
    marked = []
    replaced_by = Counter[str]()
    for member in members:
        assert member.run
        # A study keeps to a finished result, if a later run had --until.
        now = max(member.run, current.get(member.run.record.run, member.run), key=lambda run: run.record.submission)
        marked.append(member if now.record.run == member.run.record.run else member._replace(successor=now))
        if now.record.run not in own:
            replaced_by[Path(host_of(now)).name if batches.is_folder(now.record.server) else now.record.run] += 1
    return marked, CohortBatch((folder / "batch.json").stat().st_mtime, own, studies, replaced_by)
