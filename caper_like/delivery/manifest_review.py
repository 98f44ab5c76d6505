"""How each sample of a gathered folder stands now: current, outdated or missing, with its notes and remarks."""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from caper_like.base.errors import Problem
from caper_like.base.quantities import some_of
from caper_like.delivery.gathered_run import GatheredRun, project_of
from caper_like.delivery.manifest import COLUMNS, COMPLETE, EDITED, OUT_OF_DATE, OUTDATED, PARTIAL, ManifestEntry
from caper_like.manage import sample_table
from caper_like.manage.named_samples import NamedSamples
from caper_like.manage.sample_table import UNLIKE, SampleRow, titles_for
from caper_like.runs.projects import Projects
from caper_like.runs.record import Run
from caper_like.runs.studies import Study, studies_in

_LEFT = "No longer in the study."


class _KnownRun(NamedTuple):
    row: SampleRow
    run: Run | None
    replaced: frozenset[str]


class ManifestReview:
    def __init__(self, named: NamedSamples, entries: Sequence[ManifestEntry], projects: Projects) -> None:
        """It also looks at the studies that earlier commands gathered here, since those may have changed."""
        self._one_run_of_each_project = list({run.record.out_dir: run for run in named.runs}.values())
        self._named = _known(named)
        studies = self._find_studies(named, entries, projects)
        self._studies = {key: _known(NamedSamples(study.samples, [study], True)) for key, study in studies.items()}
        self._former = {key: study.former_labels for key, study in studies.items()}
        self._titles = {key: _note_titles(known.values()) for key, known in self._studies.items()}
        self.missing: list[SampleRow] = []
        """Of the samples that were named, those of which the folder has no current result."""

    def _find_studies(
        self, named: NamedSamples, entries: Sequence[ManifestEntry], projects: Projects
    ) -> dict[tuple[str, str], Study]:
        """By their names and workflows."""
        studies = {(study.name, study.workflow): study for study in named.studies}
        last_entries = {(entry.study, entry.workflow): entry for entry in entries if entry.study}
        for key, entry in last_entries.items():
            neighbour = self._run_in_the_project_of(entry)
            if neighbour and key not in studies:
                for study in studies_in(neighbour.record.out_dir, projects, f"{entry.study}:{entry.workflow}"):
                    studies[study.name, study.workflow] = study
        return studies

    def all_entries(self, earlier: Sequence[ManifestEntry], new: Sequence[ManifestEntry]) -> list[ManifestEntry]:
        """All the rows of the manifest. The samples that were named come last, in their order."""
        rows: dict[tuple[str, str], list[ManifestEntry]] = {key: [] for key in self._named}
        for entry in new:
            key = entry.workflow, entry.label
            if key in self._named:
                entry = _described(entry, self._named[key].row)
            rows.setdefault(key, []).append(entry)
        gathered = {entry.run for entry in new}
        others: list[ManifestEntry] = []
        for entry in earlier:
            key = entry.workflow, entry.label
            if not entry.is_missing:
                rows.get(key, others).append(self._reviewed(entry, gathered))
            elif key not in rows and not self._has_left(entry):
                others.append(entry)
        for key, known in self._named.items():
            # The files of a sample whose runs were cleaned up are as good as ever.
            current = [each for each in rows[key] if each.status in (COMPLETE, EDITED)]
            if not any(each.run == known.row.run or not known.run for each in current):
                self.missing.append(known.row)
                rows[key].insert(0, _for_a_missing_sample(known, rows[key]))
        return [self._with_todays_columns(entry) for of_sample in (others, *rows.values()) for entry in of_sample]

    def _with_todays_columns(self, entry: ManifestEntry) -> ManifestEntry:
        """A column that the sheet now leaves out, such as patients' names, also goes for the samples that have left."""
        titles = self._titles.get((entry.study, entry.workflow))
        if titles is None or not self._run_in_the_project_of(entry):
            return entry
        return entry._replace(notes=tuple(note for note in entry.notes if note[0] in titles))

    def _reviewed(self, entry: ManifestEntry, gathered: Container[str]) -> ManifestEntry:
        key = entry.workflow, entry.label
        if entry.status == PARTIAL or entry.run in gathered:
            return entry
        if self._has_left(entry):
            return entry._replace(status=OUTDATED, remark=_LEFT)
        known = self._named.get(key) or self._studies.get((entry.study, entry.workflow), {}).get(key)
        if known and not known.run and entry.run in known.replaced:
            return entry._replace(status=OUTDATED, remark="Its row in the sheet has changed.")
        if not known or not known.run or not self._run_in_the_project_of(entry):
            is_back = known and entry.remark == _LEFT
            return entry._replace(status=COMPLETE, remark="") if is_back else entry
        if known.row.run == entry.run:
            status = EDITED if entry.status == EDITED else COMPLETE
            return _described(entry, known.row)._replace(status=status) if entry.study else entry
        if GatheredRun.of(entry, known.run).is_newer:
            return entry
        return entry._replace(status=OUTDATED, remark=f"Its newer run, {known.row.run}, is {known.row.status}.")

    def _has_left(self, entry: ManifestEntry) -> bool:
        """One that the study never had was removed with an earlier study of that name, and its files are good."""
        if entry.label not in self._former.get((entry.study, entry.workflow), ()):
            return False
        return not entry.run or self._run_in_the_project_of(entry) is not None

    def _run_in_the_project_of(self, entry: ManifestEntry) -> Run | None:
        runs = self._one_run_of_each_project
        return next((run for run in runs if GatheredRun.of(entry, run).is_of_this_project), None)


def warnings(entries: Sequence[ManifestEntry]) -> Iterator[Problem]:
    samples = [entry for entry in entries if not entry.remark.startswith(OUT_OF_DATE)]
    outdated = list(dict.fromkeys(each.label for each in samples if each.status == OUTDATED and each.remark != _LEFT))
    if outdated:
        message = f"The folder still has the results of earlier runs for {some_of(outdated)}."
        yield Problem(message, "The manifest marks them as outdated. Gather them again once they have succeeded.")
    left = list(dict.fromkeys(each.label for each in samples if each.remark == _LEFT))
    if left:
        message = f"The folder still has the results of samples that are no longer in the study: {some_of(left)}."
        yield Problem(message, "The manifest marks them as outdated. To be rid of them, delete their folders.")
    unlike = list(dict.fromkeys(each.label for each in samples if each.remark.startswith(UNLIKE)))
    if unlike:
        yield Problem(f"{UNLIKE}: {some_of(unlike)}.", "The column `remark` of the manifest says how.")


def _known(named: NamedSamples) -> dict[tuple[str, str], _KnownRun]:
    rows = sample_table.of_samples(named.samples, named.studies).rows
    return {
        (row.workflow, row.label): _KnownRun(row, each.current, each.replaced)
        for row, each in zip(rows, named.samples, strict=True)
    }


def _note_titles(samples: Iterable[_KnownRun]) -> set[str]:
    return {title for each in samples for title in titles_for(each.row.notes, COLUMNS, "sheet").values()}


def _described(entry: ManifestEntry, row: SampleRow) -> ManifestEntry:
    titles = titles_for(row.notes, COLUMNS, "sheet")
    notes = tuple((titles[key], text) for key, text in row.notes.items())
    return entry._replace(study=row.study, name_in_sheet=row.name, remark=row.remark, notes=notes)


def _for_a_missing_sample(known: _KnownRun, held: Sequence[ManifestEntry]) -> ManifestEntry:
    row, run = known.row, known.run
    status = row.status.lower().replace(PARTIAL, "unfinished")  # a run with --until
    entry = _described(ManifestEntry(row.label, "", run=row.run, status=status, workflow=row.workflow), row)
    earlier = next((each.run for each in held if each.status != PARTIAL), None)
    if earlier:
        entry = entry._replace(remark=f"Its files here are from another run, {earlier}.")
    return entry._replace(project=project_of(run), submitted=run.record.submission) if run else entry
