"""The script that a scheduler is given."""

import shlex
import sys
from pathlib import Path

from caper_like.base.files import write_text
from caper_like.base.templates import render
from caper_like.jobs.environments.base import Launch
from caper_like.jobs.record import Job


def write_job_script(job: Job, launch: Launch, setup: str | None, job_id_variable: str) -> None:
    script = render(
        "job.sh",
        name=job.last.name,
        work_dir=job.task.work_dir,
        setup=setup,
        preamble=launch.preamble,
        python=sys.executable,
        runner=Path(__file__).with_name("runner.py"),
        prefix=job.prefix,
        job_id=f"${job_id_variable}",
        stop=shlex.join(launch.stop),
        command=launch.command,
    )
    write_text(job.file("sh"), script, mode=0o777)
