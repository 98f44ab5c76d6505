"""What a RUN argument means. Ids and paths work from anywhere. Labels, studies, patterns and `last` belong to their project."""

import enum
import functools
import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from caper_like.base.errors import Problem, Refused
from caper_like.base.lazy import lazy_pattern
from caper_like.base.quantities import some_of
from caper_like.base.reporter import Reporter
from caper_like.runs import batches, index
from caper_like.runs.by_path import run_at
from caper_like.runs.labels import Labels, by_label, is_pattern
from caper_like.runs.partial import standing
from caper_like.runs.projects import Projects
from caper_like.runs.record import Run
from caper_like.runs.studies import Study, studies_in
from caper_like.settings.catalogue import Settings

_SAFE_PREFIX = lazy_pattern(r".{8,}|(?!\d+$).{4,}")
"""A shorter one, or a number, may well be the name of a sample that is not here."""


class Purpose(enum.Enum):
    SHOW = enum.auto()
    """May look in the user's other projects, and then says so."""
    USE = enum.auto()
    """Delivers or repeats runs, and so keeps to the current project."""
    CHANGE = enum.auto()
    """Stops, continues or deletes runs, and so also keeps to the user's own."""


class NoSuchRun(Refused):
    """A name matches nothing, as opposed to too much."""


class Match(NamedTuple):
    runs: list[Run]
    """All of them, the newest first."""
    latest: list[Run]
    """One for each sample, in the order of their labels or of a study's sheet."""


def left_out(unreadable: Problem) -> Problem:
    return Problem(f"A run is left out. {unreadable.message}", unreadable.advice, unreadable.place)


class Finder:
    def __init__(
        self, settings: Callable[[], Settings], purpose: Purpose, reporter: Reporter, projects: Projects | None = None
    ) -> None:
        """`settings` is not called for a run's id, so that a mistake in them does not keep a run from being paused."""
        self._load_settings, self._purpose, self._reporter = settings, purpose, reporter
        self.projects = projects or Projects()
        self._studies: dict[str, Study | None] = {}

    def every(self, name: str) -> list[Run]:
        """All the runs that a name has stood for, the newest first."""
        return self._match(name).runs

    def one(self, name: str) -> Run:
        found = self._match(name).latest
        if len(found) > 1:
            raise Refused(f"{name} matches several runs: {_listed(found)}.", "Name one of them.")
        return found[0]

    def latest(self, names: Iterable[str]) -> list[Run]:
        """Each sample that the names stand for, by its latest run."""
        return _distinct(run for name in names for run in self._match(name).latest)

    def results(self, names: Iterable[str]) -> list[Run]:
        """Like `latest`, but a run with --until does not hide its sample's finished result."""
        found: list[Run] = []
        for match in map(self._match, names):
            by_sample: dict[tuple[str, ...], list[Run]] = {}
            for run in match.runs:
                by_sample.setdefault(self.projects.sample_of(run), []).append(run)
            found += (
                standing(by_sample[self.projects.sample_of(run)]) if run.record.until else run for run in match.latest
            )
        return _distinct(found)

    def with_their_pilots(self, names: Sequence[str]) -> list[Run]:
        """Like `latest`, but a study's name does not pass over a run with --until in favour of a whole result."""
        studies = filter(None, map(self.study, names))
        samples = (sample for study in studies for sample in study.samples)
        newest = {sample.current.folder: sample.runs[0] for sample in samples if sample.current}
        return _distinct(newest.get(run.folder, run) for run in self.latest(names))

    def select(self, names: Iterable[str], every_run: bool = False) -> list[Run]:
        """The newest first. A study, a pattern or a batch gives all its runs, and a label its latest unless `every_run`."""
        found: list[Run] = []
        for name in names:
            match = self._match(name)
            found += match.runs if every_run or self.names_a_cohort(name) else match.latest
        return index.newest_first(_distinct(found))

    def names_a_cohort(self, name: str) -> bool:
        return batches.is_id(name) or is_pattern(name) or self.study(name) is not None

    def study(self, name: str) -> Study | None:
        """The one that this name means as a RUN argument. An id, or a label of this project, comes first."""
        if name not in self._studies:
            is_taken = name == "last" or run_at(Path(name), self.projects) or index.with_id(name)
            found = [] if is_taken else self.studies_named(name)
            # A joint run that is labelled like its study does not hide it.
            if found and any(found[0].name not in run.record.drawn_from for run in self._here.named(name)):
                message = f"{name} is the label of a run, and also the name of a study. Here it means the run."
                self._reporter.warn(Problem(message, f"For the study, write {shlex.quote(found[0].full_name)}"))
                found = []
            if len(found) > 1:
                others = some_of([study.full_name for study in found[1:]])
                message = f"Several workflows have run as {name}. Here it means {found[0].workflow}, which ran last."
                self._reporter.warn(Problem(message, f"To choose, write {found[0].full_name} or {others}"))
            self._studies[name] = found[0] if found else None
        return self._studies[name]

    def studies_named(self, name: str) -> list[Study]:
        """One for each workflow that has run under the name, the last to run first. Those without runs are left out."""
        if not name or is_pattern(name):
            return []
        bare = name.partition(":")[0]
        submitted_to = (run.record.out_dir for run in self.runs_here if run.record.study == bare)
        for folder in dict.fromkeys([str(self._settings.local_out_dir), *submitted_to]):
            found = [study for study in studies_in(folder, self.projects, name) if study.every_run]
            if found:
                return found
        elsewhere = [run for run in self.projects.listed if run.record.study == bare]
        if not elsewhere or self._here.named(name):
            return []
        found = studies_in(self.projects.folder_of(elsewhere[0]), self.projects, name)
        if found:
            self._check_use_of_another_project(name, elsewhere)
        return found

    def in_any_project(self, name: str) -> list[Run]:
        found = [] if name == "last" else self._everywhere.named(name)
        if found:
            self._warn_of(self.projects.unreadable_listed)
        return found or self.every(name)

    def accepts_prefix(self, name: str) -> bool:
        return self._purpose is Purpose.SHOW or bool(_SAFE_PREFIX.fullmatch(name))

    def is_a_label_here(self, name: str) -> bool:
        return bool(self._here.named(name))

    @functools.cached_property
    def runs_here(self) -> list[Run]:
        runs = self.projects.current(self._settings)
        return self.projects.own(runs) if self._purpose is Purpose.CHANGE else runs

    @functools.cached_property
    def _settings(self) -> Settings:
        return self._load_settings()

    @functools.cached_property
    def _here(self) -> Labels:
        return Labels(self.runs_here)

    @functools.cached_property
    def _everywhere(self) -> Labels:
        return Labels(self.projects.listed)

    @functools.cached_property
    def _by_id(self) -> dict[str, Run]:
        """The index comes last, because an id means the original and not a copy."""
        runs = [*self.projects.runs_under(self._settings.local_out_dir), *self.projects.listed]
        return {key: run for run in runs for key in _ids_of(run)}

    def _match(self, name: str) -> Match:
        run = run_at(Path(name), self.projects) or index.with_id(name)
        if run:
            return Match([run], [run])
        if os.path.basename(name) == "metadata.json" and os.path.isfile(name):  # not worth reading every record for
            raise NoSuchRun(f"No run matches {name}.", "See your runs with: launcher list")
        of_batch = self._of_batch(name) if batches.is_id(name) else None
        if of_batch:
            return of_batch
        study = self.study(name)
        if study:
            return self._of_study(study)
        runs = self._labelled_here(name) or self._identified(name) or self._labelled_elsewhere(name)
        runs = runs or self._by_prefix(name)
        if not runs:
            # One that cannot be read may be the one that is meant.
            problem = Problem(f"No run matches {name}.", "See your runs with: launcher list")
            NoSuchRun.raise_any([problem, *index.unreadable()])
        if not is_pattern(name):
            return Match(runs, runs[:1])
        self._warn_of(self.projects.unreadable_under(runs[0].record.out_dir))
        newest = {self.projects.sample_of(run): run for run in reversed(runs)}
        return Match(runs, by_label(newest.values()))

    def _warn_of(self, unreadable: list[Problem]) -> None:
        """Such a run's label is unknown, so it may be one that was meant."""
        for problem in unreadable:
            self._reporter.warn(left_out(problem))

    def _of_batch(self, name: str) -> Match | None:
        folder = batches.listed_folder(name) or self._settings.own_dir / batches.FOLDER / name
        samples, gone = self.projects.of_batch(folder)
        if not samples:
            return None
        if gone:
            message = f"Some runs of {name} are left out, as they are deleted, unreadable or not made: {some_of(gone)}."
            self._reporter.warn(Problem(message, "If they were run again, name the newer batch."))
        runs = index.newest_first(run for sample in samples for run in sample)
        return Match(runs, by_label(sample[0] for sample in samples))

    def _of_study(self, study: Study) -> Match:
        self._warn_of(self.projects.unreadable_under(study.out_dir))
        runs, current = study.every_run, study.current_runs
        if self._purpose is Purpose.CHANGE:
            runs = self.projects.own(runs)
            current = self.projects.own(current)
        if not runs or not (current or self._purpose is Purpose.CHANGE):
            raise NoSuchRun(f"No sample of the study {study.title} has a run of yours.", "Run its sheet again.")
        return Match(runs, current)

    def _labelled_here(self, name: str) -> list[Run]:
        runs = self._here.named(name)
        if name == "last":
            Refused.raise_any(index.unreadable(self._settings.local_out_dir, newer_than=runs[0] if runs else None))
        return runs

    def _identified(self, name: str) -> list[Run]:
        run = self._by_id.get(name.removesuffix("metadata.json").rstrip("/") if "://" in name else name)
        return [run] if run else []

    def _labelled_elsewhere(self, name: str) -> list[Run]:
        """In the one project that used the name last. Two projects' samples are never mixed."""
        runs = self._everywhere.named(name)
        if not runs:
            self._refuse_a_colleagues(name)
            return []
        if name == "last":
            Refused.raise_any(index.unreadable(newer_than=runs[0]))
        self._check_use_of_another_project(name, runs)
        return Labels(self.projects.runs_under(self.projects.folder_of(runs[0]))).named(name)

    def _check_use_of_another_project(self, name: str, runs: list[Run]) -> None:
        """Only a command that shows something may take a name from another project, and it says so."""
        here = self._settings.local_out_dir
        folder = self.projects.folder_of(runs[0])
        flag = f"--local-out-dir {shlex.quote(folder)}"
        if self._purpose is not Purpose.SHOW:
            message = f"No run of this project ({here}) matches {name}, but run {runs[0].record.run} in {folder} does."
            raise NoSuchRun(message, f"If you mean that project, give the run's id or path, or add: {flag}")
        others = sorted({self.projects.folder_of(run) for run in runs} - {folder})
        message = f"No run of this project matches {name}, so it is taken from another project, in {folder}."
        advice = f"To choose another, give --local-out-dir: {some_of(others)}." if others else ""
        self._reporter.warn(Problem(message, advice))

    def _refuse_a_colleagues(self, name: str) -> None:
        if self._purpose is Purpose.CHANGE:
            for run in Labels(self.projects.current(self._settings)).named(name)[:1]:
                message = f"None of your runs matches {name}. Run {run.record.run} does, and is {run.record.user}'s."
                raise NoSuchRun(message, "If you mean that one, give its id or path.")

    def _by_prefix(self, name: str) -> list[Run]:
        if not name or "://" in name:
            return []
        found = index.newest_first(_distinct(run for key, run in self._by_id.items() if key.startswith(name)))
        if found and not self.accepts_prefix(name):
            message = f"No run has the label {name}, and that is too little of an id to act on."
            raise NoSuchRun(message, "Give the whole id. See your runs with: launcher list")
        if len(found) > 1:
            raise Refused(f"{name} is the start of several runs: {_listed(found)}.", "Give more of the id.")
        return found


def _ids_of(run: Run) -> list[str]:
    record = run.record
    in_a_bucket = record.workflow_root if "://" in (record.workflow_root or "") else None
    return [key for key in (record.run, record.id, in_a_bucket) if key]


def _distinct(runs: Iterable[Run]) -> list[Run]:
    return list({(run.record.out_dir, run.record.run): run for run in runs}.values())


def _listed(runs: Sequence[Run]) -> str:
    return some_of([run.record.run for run in runs])
