"""Following runs that other processes keep, from their files alone."""

import time
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from caper_like.base.debug_log import ignoring
from caper_like.base.disk import lacks_room
from caper_like.base.errors import Problem
from caper_like.base.files import LineFollower
from caper_like.base.records import Damaged
from caper_like.base.reporter import STATES, Reporter, Row
from caper_like.jobs.record import Job, Phase
from caper_like.runs.events import WorkflowState, read_events
from caper_like.runs.jobs import job_in
from caper_like.runs.progress import STATE_OF_AN_ENDED_SAMPLE, rows_of, summed
from caper_like.runs.record import ENDED, LOST, Run

_SECONDS = 0.5
_LONGEST_LAG = 30.0


class _View:
    def __init__(self, run: Run) -> None:
        self.run, self.status = run, ""
        self._events = LineFollower(run.events)
        self._workflow = WorkflowState()
        self._jobs: dict[str, Job] = {}
        self._next_look: dict[str, float] = {}

    def rows(self) -> list[Row]:
        if self._workflow.id not in (None, self.run.record.id):  # a leader on a shared database has started afresh
            self._events = LineFollower(self.run.events)
            self._workflow = WorkflowState()
        for event in read_events(self._events):
            self._workflow.apply(event)
        now = time.time()
        for folder, call in self._workflow.by_folder.items():
            settled = call.status == "Done" or (folder in self._jobs and self._jobs[folder].phase is Phase.ENDED)
            if not settled and now >= self._next_look.get(folder, 0):
                self._read_job(folder, now)
        return rows_of(self._workflow, self._jobs)

    def _read_job(self, folder: str, now: float) -> None:
        """The longer a job has stayed as it is, the less often its record is read."""
        with ignoring(Damaged):
            job = job_in(self.run, folder)
            if job:
                self._jobs[folder] = job
                self._next_look[folder] = now + min((now - job.since) / 10, _LONGEST_LAG)


def _of_samples(views: list[_View]) -> Row:
    states = {"Running": "running", LOST: "failed", **STATE_OF_AN_ENDED_SAMPLE}
    return Row("samples", dict.fromkeys(STATES, 0) | Counter(states.get(view.status, "waiting") for view in views))


def _say_status(run: Run, status: str, reporter: Reporter, is_a_cohort: bool) -> None:
    if is_a_cohort and status not in ("Failed", "Paused", LOST):
        return
    awaits_its_server = status == "Paused" and run.host_state() == "stopped"
    until = ", until its server is started again" if awaits_its_server else ""
    name = run.record.str_label if is_a_cohort else run.record.name
    reporter.note(f"Run {run.record.run} ({name}): {status}{until}.")


def watch(runs: Sequence[Run], reporter: Reporter, is_a_cohort: bool = False) -> None:
    """Return when every run has ended or is lost. A cohort has one row for each task, over the samples under way."""
    views = [_View(run) for run in runs]
    while True:
        rows = []
        for view in views:
            run = view.run
            if view.status in ENDED:
                continue
            run.refresh()
            status = run.status
            if status != view.status:
                view.status = status
                _say_status(run, status, reporter, is_a_cohort)
            if is_a_cohort:
                if status == "Running":
                    rows += view.rows()
            elif status not in ENDED:
                if lacks_room(run.folder):
                    reporter.warn(Problem(f"The disk of {run.record.out_dir} is full.", "Free some space."))
                prefix = f"{run.record.run} " if len(runs) > 1 else ""
                rows += [replace(row, name=prefix + row.name) for row in view.rows()]
        if all(view.status in (*ENDED, LOST) for view in views):
            reporter.progress([])
            return
        reporter.progress([_of_samples(views), *summed(rows)] if is_a_cohort else rows)
        time.sleep(_SECONDS)
