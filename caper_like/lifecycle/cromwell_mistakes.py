"""Results that Cromwell gets wrong, because it reads a task's folder by itself. They must end the run."""

import os
import re
from pathlib import Path

from caper_like.base.errors import LauncherError
from caper_like.base.files import exists, walk
from caper_like.jobs.protection.links import is_altered, links_of
from caper_like.jobs.record import Job, Phase, Verdict
from caper_like.jobs.verdict_text import describe_ending
from caper_like.runs import submitted
from caper_like.runs.events import Event
from caper_like.runs.record import Run
from caper_like.wdl.reading.document_parser import parse
from caper_like.wdl.reading.expressions import Apply
from caper_like.wdl.reading.tree import TaskDefinition


class CromwellMistakes:
    def __init__(self, run: Run) -> None:
        self._run = run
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
        if job and event.key == "executionStatus" and _was_judged_by_its_own_rc(job, event):
            advice = "Give that file another name, or use --engine embedded."
            return LauncherError(f"{job.task.name} {describe_ending(job, Verdict.OWN_RC)}.", advice)
        name, edited = self._edited.get(folder, ("", set()))
        if not edited or not event.key.startswith("outputs:"):
            return None
        if event.value not in edited and not self._reads_an_input(event.call or ""):
            return None
        file = event.value if event.value in edited else min(edited)
        return LauncherError(
            f"{name} edits its input {file} and names an input in its outputs, where Cromwell would use the unedited file.",
            "Have the command copy the edited file into its own folder, and name that as the output. "
            "Or use --engine embedded.",
        )

    def _reads_an_input(self, call_name: str) -> bool:
        """Whether one of the call's outputs is, say, read_string of an input."""
        workflow = submitted.workflow_of(self._run)
        call = workflow.interface.call(call_name) if workflow and workflow.interface else None
        if not call:
            return False
        for folder, _, names in walk(self._run.submitted / "wdl"):
            tasks = [task for name in names for task in _tasks_in(Path(folder, name)) if task.name == call.task]
            if any(map(_has_an_output_read_from_an_input, tasks)):
                return True
        return False


def _tasks_in(file: Path) -> list[TaskDefinition]:
    try:
        return parse(file.read_text()).tasks
    except UnicodeError:
        return []


def _has_an_output_read_from_an_input(task: TaskDefinition) -> bool:
    files = {each.name for each in task.declarations if each.is_input and re.search("File|Directory", str(each.type))}
    parts = (part for output in task.outputs if output.expression for part in output.expression.walk())
    readings = (part for part in parts if isinstance(part, Apply) and part.function.startswith(("read_", "size")))
    return any(str(reading.arguments[0]).partition("[")[0] in files for reading in readings if reading.arguments)


def _was_judged_by_its_own_rc(job: Job, event: Event) -> bool:
    """Until a job has ended, launcher writes no rc for it."""
    if not job.task.reserves_rc or event.value not in ("Done", "Failed", "RetryableFailure"):
        return False
    if job.phase is Phase.ENDED:
        return job.verdict is Verdict.OWN_RC and event.value != "Failed"
    return exists(f"{job.task.work_dir}/rc")


def _differ(copy: str, original: str) -> bool:
    if os.path.isfile(copy) and os.path.isfile(original):
        import filecmp

        return not filecmp.cmp(copy, original, shallow=False)
    return True
