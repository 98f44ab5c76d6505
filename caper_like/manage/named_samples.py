"""The samples that RUN arguments stand for, with those that have no run."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from caper_like.base.errors import Problem
from caper_like.base.quantities import some_of
from caper_like.manage.sample_table import samples_of, studies_of
from caper_like.runs import batches
from caper_like.runs.finder import Finder
from caper_like.runs.labels import is_pattern
from caper_like.runs.projects import Projects
from caper_like.runs.record import Run
from caper_like.runs.sheets import is_of_a_sheet
from caper_like.runs.studies import Sample, Study


class NamedSamples(NamedTuple):
    samples: list[Sample]
    studies: list[Study]
    """Those that any of them are in."""
    is_a_cohort: bool
    """A pattern for a sheet's samples is one, even while it matches only the first."""

    @property
    def runs(self) -> list[Run]:
        return [sample.current for sample in self.samples if sample.current]


def samples_named(names: Sequence[str], finder: Finder) -> NamedSamples:
    runs = {name: finder.results([name]) for name in names}
    every_run = [run for of_name in runs.values() for run in of_name]
    found = [*studies_of(every_run, finder.projects), *filter(None, map(finder.study, names))]
    studies = list({(study.out_dir, study.full_name): study for study in found}.values())
    samples: list[Sample] = []
    for name, of_name in runs.items():
        study = finder.study(name)
        samples += study.samples if study else samples_of(of_name, studies)
        if is_pattern(name):
            not_run = (sample for each in studies for sample in each.samples if not sample.current)
            samples += (sample for sample in not_run if fnmatchcase(sample.row.label, name.replace("[", "[[]")))
        if batches.is_id(name):
            samples += (sample for each in studies for sample in each.never_made_by(name))
    distinct = list({sample.current.folder if sample.current else id(sample): sample for sample in samples}.values())
    is_a_cohort = len(distinct) > 1 or (is_of_a_sheet(every_run[0]) and any(map(finder.names_a_cohort, names)))
    return NamedSamples(distinct, studies, is_a_cohort)


def left_out_beside(runs: Sequence[Run]) -> list[Problem]:
    """Tells of the samples that the command of these runs was cut off before."""
    names = dict.fromkeys(Path(run.record.server or "").name for run in runs if batches.is_folder(run.record.server))
    studies = studies_of(runs, Projects())
    problems = []
    for fate, samples_left_by in (("stay Not run", Study.never_made_by), ("were not rerun", Study.never_repeated_by)):
        labels = [sample.row.label for study in studies for name in names for sample in samples_left_by(study, name)]
        if labels:
            message = f"These samples {fate}, since the command was cut off before it got to them: {some_of(labels)}."
            problems.append(Problem(message, "To run them too, type that command again."))
    return problems
