"""Results that Cromwell gets wrong, because it reads a task's folder by itself. They must end the run."""

import filecmp
import os

from caper_like.base.errors import LauncherError
from caper_like.base.files import exists
from caper_like.jobs.protection.inputs import is_altered, links_of
from caper_like.jobs.record import Job, Phase, Verdict
from caper_like.jobs.words import ending_words
from caper_like.runs.events import Event


class Misreadings:
    def __init__(self) -> None:
        self._edited: dict[str, tuple[str, set[str]]] = {}
        """By a task's folder, its name and the originals whose private copies it has edited."""

    def note(self, job: Job) -> None:
        """Of a job that has ended."""
        links = links_of(job) if job.task.reserves_rc else {}
        edited = {target for link, target in links.items() if is_altered(link, target) and _differ(link, target)}
        if edited:
            self._edited[job.task.folder] = job.task.name, edited

    def shown_by(self, event: Event, folder: str, job: Job | None) -> LauncherError | None:
        """For a status or an output of the call in this folder."""
        if event.key == "executionStatus":
            if not job or not _was_judged_by_its_own_rc(job, event):
                return None
            advice = "Give that file another name, or use --engine embedded."
            return LauncherError(f"{job.task.name} {ending_words(job, Verdict.OWN_RC)}.", advice)
        name, edited = self._edited.get(folder, ("", set()))
        if event.value not in edited:
            return None
        return LauncherError(
            f"{name} edits its input {event.value} and gives it as an output, and Cromwell would pass on the unedited file.",
            "Have the command copy the edited file into its own folder, and name that as the output. "
            "Or use --engine embedded.",
        )


def _was_judged_by_its_own_rc(job: Job, event: Event) -> bool:
    """Until a job has ended, launcher writes no rc for it."""
    if not job.task.reserves_rc or event.value not in ("Done", "Failed", "RetryableFailure"):
        return False
    if job.phase is Phase.ENDED:
        return job.verdict is Verdict.OWN_RC and event.value != "Failed"
    return exists(f"{job.task.work_dir}/rc")


def _differ(copy: str, original: str) -> bool:
    if os.path.isfile(copy) and os.path.isfile(original):
        return not filecmp.cmp(copy, original, shallow=False)
    return True
