"""What a task finds when launcher runs it again."""

import os
from pathlib import Path

import pytest

from caper_like.jobs.retries import set_aside_leftovers
from caper_like.runs import index
from caper_like.runs.jobs import jobs_of
from tests.support.cli import one_task, write


@pytest.mark.usefixtures("embedded")
def test_a_rerun_leaves_the_scripts_by_which_cromwell_looks_for_its_job_or_ends_it(launcher):
    """A restarted Cromwell may be about to run one, and takes the job for dead if it is gone."""
    launcher("run", one_task("touch half.bam own.check"))
    (job,) = jobs_of(*index.all_runs())
    cromwells = {f"{name}.{purpose}" for name in ("script", "stdout", "stderr") for purpose in ("check", "kill")}
    for name in cromwells:
        write(Path(job.task.work_dir, name), "")
    set_aside_leftovers(job)
    assert set(os.listdir(job.task.work_dir)) - set(job.engine_files) == cromwells
    assert {"half.bam", "own.check", "rc"} <= set(os.listdir(job.file("files")))
