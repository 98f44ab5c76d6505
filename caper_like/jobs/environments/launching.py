"""The command that starts a task's script in its environment."""

from caper_like.jobs.environments.base import Bind, Launch, Runtime
from caper_like.jobs.environments.binds import binds_for, folders_of, protecting
from caper_like.jobs.job_variables import task_shell
from caper_like.jobs.node import temporary
from caper_like.jobs.protection.inputs import ProtectedInputs
from caper_like.jobs.protection.plan import ProtectionPlan
from caper_like.jobs.record import Job


def launch_of(
    job: Job,
    runtime: Runtime | None,
    mentioned: set[str],
    interactive: bool,
    protection: tuple[ProtectedInputs, ProtectionPlan] | None,
) -> Launch:
    """`mentioned` are the folders that the run's sheets and strings name."""
    task = job.task
    binds: list[Bind] = []
    if job.environment.is_container:
        binds = binds_for(task, mentioned | folders_of(protection[0].indirect if protection else ()))
        binds = protecting(binds, protection[1]) if protection else binds
        binds.append(Bind(temporary.TMPDIR, temporary.IN_A_CONTAINER))
    if task.scratch:
        binds.append(Bind(temporary.SCRATCH, temporary.SCRATCH))
    launch = runtime.launch(job, binds, interactive) if runtime else Launch([task_shell(), str(task.script)])
    tmpdir = temporary.IN_A_CONTAINER if job.environment.is_container else temporary.SHORT_TMPDIR
    return launch._replace(command=[*launch.command, tmpdir, *([task.scratch_link] if task.scratch else ())])
