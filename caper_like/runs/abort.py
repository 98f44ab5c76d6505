"""Ending a run from another process, on any host."""

import time

from caper_like.base.errors import Unavailable
from caper_like.base.processes import Process
from caper_like.jobs.cancel import cancel_jobs
from caper_like.runs import kept
from caper_like.runs.finish import finish
from caper_like.runs.jobs import open_jobs
from caper_like.runs.preflight import scheduler_for
from caper_like.runs.record import ENDED, LOST, LOST_AFTER_SECONDS, Run


def abort(run: Run) -> int:
    """Stop the run, and any job that it left behind. Returns how many such jobs there were."""
    if run.status not in (*ENDED, LOST):
        _ask_owner(run)
    leftovers = open_jobs(run)
    if leftovers and (problem := cancel_jobs(leftovers, scheduler_for(kept.settings_of(run)))):
        Unavailable.raise_any([problem])
    if run.status == LOST:
        run.record.owner = Process.current()
        finish(run, "Aborted")
    return sum(bool(job.last.job_id) for job in leftovers)


def _ask_owner(run: Run) -> None:
    run.abort_request.touch()
    deadline = time.monotonic() + LOST_AFTER_SECONDS + 30
    while run.status not in (*ENDED, LOST):
        if time.monotonic() > deadline:
            owner = run.record.owner
            who = f"process {owner.pid} on {owner.host}" if owner else "its process"
            raise Unavailable(f"Run {run.record.run} does not stop.", f"Kill {who}, then run this command again.")
        time.sleep(0.2)
        run.refresh()
