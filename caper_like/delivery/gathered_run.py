"""Which run may take over a sample's place in a gathered folder: only a later one of the same project."""

import os
from pathlib import Path
from typing import NamedTuple

from caper_like.base.digests import digest
from caper_like.base.errors import Problem
from caper_like.delivery.manifest import ManifestEntry
from caper_like.runs import lineage
from caper_like.runs.record import Run
from caper_like.settings.catalogue import HIDDEN_FOLDER


def project_of(run: Run) -> str:
    """A code, because the manifest is handed on and names no folder of this site."""
    return digest(os.path.realpath(run.record.out_dir))


class GatheredRun(NamedTuple):
    """The run that an entry is from, as seen from a run that is to be gathered."""

    run: str
    is_of_this_project: bool
    is_newer: bool
    study: str = ""

    @classmethod
    def of(cls, entry: ManifestEntry, run: Run) -> "GatheredRun":
        if entry.run == run.record.run:
            return cls(entry.run, True, False)
        submission = entry.submitted if entry.project == project_of(run) else _submission_in_the_project(entry, run)
        return cls(entry.run, bool(submission), submission > run.record.submission, entry.study)

    def objection(self, run: Run, place: Path) -> Problem | None:
        sample = run.record.str_label
        if not self.is_of_this_project:
            message = f"{place} holds {sample} from run {self.run}, which is not a run of {run.record.out_dir}."
        elif self.is_newer:
            message = f"{place} holds {sample} from run {self.run}, which is newer than run {run.record.run}."
        elif self.study and run.record.study not in (None, self.study):
            message = f"{place} holds {sample} of the study {self.study}, and this one is of {run.record.study}."
        else:
            return None
        return Problem(message, "Give --to another folder. To replace those results, move their files away first.")


def _submission_in_the_project(entry: ManifestEntry, run: Run) -> str:
    """For a project that has moved, or a manifest that names none. Empty if the entry's run was never in it."""
    if not entry.run.isalnum():
        return ""
    earlier = Run.open(Path(run.record.out_dir, HIDDEN_FOLDER, "runs", entry.run))
    if earlier:
        return "" if earlier.is_copy else earlier.record.submission
    removed = lineage.removed_run(run.record.out_dir, entry.run)
    return removed.submission if removed else ""
