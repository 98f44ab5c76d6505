"""The script that a scheduler is given."""

import re
import shlex
import sys
from pathlib import Path

from caper_like.base.files import exists
from caper_like.base.templates import of_this_release, render
from caper_like.base.writing import write_bytes, write_text
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Job

RUNNER = Path(__file__).with_name("runner.py")


def write_job_script(job: Job, environments: Environments, setup: str | None, job_id_variable: str) -> None:
    """For its last try, with the plan that protects its inputs."""
    protection = environments.protection_of(job)
    if protection:
        write_bytes(job.plan_file, protection[1].encoded())
    launch = environments.launch(job, protection=protection)
    job.last.stop_command = list(launch.stop)
    job.last.is_plain = False
    script = render(
        "job.sh",
        name=job.last.name,
        work_dir=job.task.work_dir,
        on_slurm=job.scheduler == "slurm",
        setup=setup,
        preamble=launch.preamble,
        python=sys.executable,
        runner=of_this_release(RUNNER),
        options=_options_for_the_runner(job),
        prefix=job.prefix,
        job_id=f"${job_id_variable}",
        stop=shlex.join(launch.stop),
        command=launch.line,
    )
    write_text(job.file("sh"), script, mode=0o777)


def _options_for_the_runner(job: Job) -> list[str]:
    task = job.task
    options = {"work-dir": task.work_dir}
    if job.plan_file:
        options["inputs"] = job.plan_file
    if task.scratch:
        codes = task.accepted_codes  # where they are unknown, no file may be lost
        accepted = "*"
        if codes is not None and codes != "true":
            accepted = " ".join(re.findall(r"\d+", codes)) or "0"
        options |= {"scratch": task.scratch, "link": task.scratch_link, "accepted": accepted}
        if exists(task.collecting_script):
            order = "LC_ALL=C " if job.environment.is_container else ""
            options["then"] = f"{order}/bin/bash {shlex.quote(str(task.collecting_script))}"
    return [f"--{name}={value}" for name, value in options.items()]
