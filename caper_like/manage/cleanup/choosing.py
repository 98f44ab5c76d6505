"""Which runs are cleaned."""

from collections.abc import Sequence
from typing import NamedTuple

from caper_like.base.errors import Problem, Refused
from caper_like.base.reporter import Reporter
from caper_like.jobs.executors import executor_for
from caper_like.runs import submitted
from caper_like.runs.finder import Finder
from caper_like.runs.jobs import open_jobs
from caper_like.runs.projects import Projects
from caper_like.runs.record import ENDED, Run
from caper_like.runs.sheets import sheet_of
from caper_like.runs.studies import studies_in


class CleanupChoice(NamedTuple):
    runs: list[Run]
    unfinished: list[Run]
    """Samples of a cohort, which are left for later."""
    earlier: list[Run]
    """Runs that a label meant before its latest."""
    failed: list[Run]
    """Those of `runs` that failed, and that no successful run has replaced."""
    shared: list[Run]
    """Those of a named study that are also the results of another."""


def choose(names: Sequence[str], finder: Finder, every_run: bool, superseded: bool) -> CleanupChoice:
    """A run that is named by itself must be over. Of a cohort, those that are over are taken."""
    every = finder.select(names, every_run=True) if names else finder.runs_here
    if superseded:
        named = _superseded(every, finder.projects)
        alone = []
    else:
        named = finder.select(names, every_run)
        alone = finder.select([name for name in names if not finder.names_a_cohort(name)], every_run)
    unfinished = {run.folder: run for run in named if not _is_over(run)}
    Refused.raise_any(_not_over(run) for run in alone if run.folder in unfinished)
    taken = {run.folder for run in named}
    earlier = [] if superseded else [run for run in every if run.folder not in taken]
    spared = _of_other_studies(names, finder).difference(run.record.run for run in alone)
    shared = [run for run in named if run.record.run in spared]
    runs = [run for run in named if run.folder not in unfinished and run.record.run not in spared]
    failed = [run for run in runs if run.is_left_by_a_failure]
    replaced = {run.folder for run in _superseded(failed, finder.projects)}
    failed = [run for run in failed if run.folder not in replaced]
    return CleanupChoice(runs, list(unfinished.values()), earlier, failed, shared)


def _of_other_studies(names: Sequence[str], finder: Finder) -> set[str]:
    """The ids of their current runs, if studies are named. A run of one sample by itself may have mended it in two."""
    named = {(study.out_dir, study.full_name) for study in map(finder.study, names) if study}
    studies = (study for folder in {folder for folder, _ in named} for study in studies_in(folder, finder.projects))
    others = (study for study in studies if (study.out_dir, study.full_name) not in named)
    return {run.record.run for study in others for run in study.current_runs}


def _superseded(runs: list[Run], projects: Projects) -> list[Run]:
    """Those that have ended, and that a later, successful run of their workflow and label has replaced.

    A study's current result never is, whatever else has run under its label.
    """
    successes: dict[tuple[str, ...], list[Run]] = {}
    for folder in {projects.folder_of(run) for run in runs}:
        for run in projects.runs_under(folder):
            if run.record.status == "Succeeded":
                successes.setdefault(projects.sample_of(run), []).append(run)
    out_dirs = {run.record.out_dir for run in runs}
    studies = (study for folder in out_dirs for study in studies_in(folder, projects))
    current = {run.record.run for study in studies for run in study.current_runs}
    ended = (run for run in runs if run.record.status in ENDED and run.record.run not in current)
    return [run for run in ended if any(_replaces(each, run) for each in successes.get(projects.sample_of(run), ()))]


def _replaces(later: Run, run: Run) -> bool:
    """Two sheets may each have an S1, from different patients."""
    new, old = later.record, run.record
    if new.study and old.study and new.study != old.study:
        return False  # even the same paths may have held another plate's files
    has_other_inputs = new.inputs_digest != old.inputs_digest and new.rerun_of != old.run
    are_samples = all(each.record.is_sample or sheet_of(each) for each in (later, run))
    is_of_another_sheet = are_samples and (not sheet_of(run) or sheet_of(run) != sheet_of(later))
    if new.drawn_from and old.drawn_from and set(new.drawn_from).isdisjoint(old.drawn_from):
        return False  # the joint runs of two studies
    return new.submission > old.submission and not (has_other_inputs and is_of_another_sheet)


def _not_over(run: Run) -> Problem:
    state = "not over: it has jobs left" if run.status in ENDED else run.status
    return Problem(f"Run {run.record.run} is {state}.", f"Wait for its end, or: launcher abort {run.handle}")


def _is_over(run: Run) -> bool:
    return run.status in ENDED and not _has_jobs_left(run)


def _has_jobs_left(run: Run) -> bool:
    """On a full disk, the end of a job cannot be written down. So for those that seem open, the executor is asked."""
    if run.is_copy:
        return False
    jobs = [job for job in open_jobs(run) if job.is_submitted]
    if not jobs:
        return bool(run.record.cloud_jobs_left)
    return executor_for(submitted.settings_of(run), Reporter(), engine=run.record.engine).has_any(jobs)
