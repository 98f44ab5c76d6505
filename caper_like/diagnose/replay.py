"""Running one task again, here, in a scratch copy of its folder."""

import os
import shlex
import signal
import tempfile
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from caper_like.base.errors import Refused, Unavailable
from caper_like.base.reporter import Reporter
from caper_like.base.writing import write_text
from caper_like.diagnose.replay_folder import copy_task, fetch_task, write_script
from caper_like.diagnose.subject import Subject
from caper_like.jobs.environments.chooser import IMAGE_ATTRIBUTES, ON_A_SERVICE, Environments
from caper_like.jobs.job_variables import tool_environment
from caper_like.jobs.node.starting import start_with
from caper_like.jobs.node.temporary import Temporary
from caper_like.jobs.plain_path import plain_path
from caper_like.jobs.protection.links import note_links
from caper_like.jobs.protection.planner import plan_for
from caper_like.jobs.protection.protector import InputProtector
from caper_like.jobs.record import Environment, Job, Try
from caper_like.jobs.task import Task
from caper_like.runs import submitted
from caper_like.runs.document import Shard
from caper_like.runs.record import Run
from caper_like.settings.catalogue import HIDDEN_FOLDER, Settings

LayOut = Callable[[Job, str], Task]
"""Writes a task like a job's, but from another WDL, inside an empty folder."""


class Replay:
    def __init__(
        self, subject: Subject, shard: Shard, current: Settings, reporter: Reporter, lay_out: LayOut | None = None
    ) -> None:
        """`current` are this command's settings. They choose the runtime for a task that ran on another machine."""
        run, original = _run_and_job(subject, shard)
        if not lay_out and not original.task.script.exists():
            message = f"The files of {shard} are gone from {shard.last.call_root}."
            raise Refused(message, "Run the workflow again instead.")
        self._settings = submitted.settings_of(run)
        self._environments = submitted.environments_of(run, self._settings, reporter)
        chooser = self._environments
        if original.task.remote:
            self._environments = Environments(_for_this_machine(self._settings, current), {}, reporter)
            self._here(original.environment)  # before anything is downloaded

        replays = plain_path(Path(run.record.out_dir)) / HIDDEN_FOLDER / "replays"
        replays.mkdir(exist_ok=True)
        scratch = tempfile.mkdtemp(prefix=f"{original.task.name}-", dir=replays)
        environment = original.environment
        if lay_out:
            task = lay_out(original, scratch)
            task = replace(task, attributes=original.task.attributes | task.attributes, script_file=None)
            write_script(task, Path(task.work_dir, "script").read_text())
            environment = chooser.choose(task.attributes)
        elif original.task.remote:
            task = fetch_task(original, scratch, run, self._settings, reporter)
        else:
            task = copy_task(original, scratch, run)

        self.environment = self._here(environment)
        self._job = replace(original, task=task, environment=self.environment, tries=[Try(os.path.basename(scratch))])
        self.folder = run.locate(task.work_dir)
        note_links(self._job)
        self._environments.note_inputs(submitted.localized_inputs(run))
        self._environments.prepare(self.environment).result()

    def _here(self, environment: Environment) -> Environment:
        if environment.kind != ON_A_SERVICE:
            return environment
        try:
            return self._environments.choose_here({"docker": environment.image})
        except Refused as refusal:
            advice = (
                "Install Docker, Podman or Apptainer. If its tools are on this machine, set LAUNCHER_ENVIRONMENT=host."
            )
            raise Refused(refusal.problems[0].message, advice) from None

    def run(self, shell: bool, output_to_stderr: bool) -> int:
        """Run the task, or a shell in its place, on this terminal. Returns the exit code."""
        job = replace(self._job, task=replace(self._job.task, scratch=None))  # that folder is the node's
        if shell:
            job.task.script.rename(Path(job.task.work_dir, "task.sh"))
            script = f'cd {shlex.quote(job.task.work_dir)} && TMPDIR="$1" exec /bin/bash --norc -i\n'
            write_text(job.task.script, script)
        inputs = self._environments.inputs_of(job)
        plan = plan_for(job, inputs)
        launch = self._environments.launch(job, interactive=shell, protection=(inputs, plan))
        environment = dict(tool_environment(self._settings))
        protector = InputProtector(plan)
        temporary = Temporary(job.task.work_dir, environment.get("TMPDIR"))
        try:
            lines = [f"cd {shlex.quote(job.task.work_dir)} || exit", *launch.preamble]
            command = ["/bin/bash", "-c", "\n".join([*lines, f"exec {temporary.filled_in(launch.line)}"])]
            streams = {1: 2} if output_to_stderr else {}
            pid = start_with(streams, command, environment, protector if job.links else None, (temporary.folder,))
            code = _wait(pid)
        finally:
            temporary.remove()
            protector.finish()
        changed = protector.changed_input()
        if changed:
            advice = "If the task did that, restore the file, and have the command work on a copy."
            raise Unavailable(f"The input {changed} changed while {job.task.name} ran.", advice)
        return code


def _run_and_job(subject: Subject, shard: Shard) -> tuple[Run, Job]:
    job = subject.job_of(shard.last)
    if subject.run and job:
        return subject.run, job
    advice = "Run its execution/script by hand."
    if subject.run:
        advice = "If it was reused, `launcher inspect` names the run that it ran in."
    raise Refused(f"launcher did not run {shard} in {subject.source}, so it cannot run it again.", advice)


def _for_this_machine(of_the_run: Settings, current: Settings) -> Settings:
    """The run's own choice of images is already in its job."""
    given = {key: value for key, value in of_the_run.given.items() if key not in ("backend", *IMAGE_ATTRIBUTES)}
    given.pop("environment", None)
    if "environment" in current.given:
        given["environment"] = current.given["environment"]
    return Settings(given)


def _wait(pid: int) -> int:
    try:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except KeyboardInterrupt:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        raise
