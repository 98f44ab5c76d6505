"""Cromwell's single-run mode: a process for one workflow, which opens no port and stores nothing to go on from."""

import time
from pathlib import Path

from caper_like.base.errors import LauncherError, Problem
from caper_like.base.reporter import Reporter
from caper_like.cromwell.execution import CromwellExecution
from caper_like.cromwell.installation import Installation
from caper_like.cromwell.instance import CromwellInstance, log_to
from caper_like.cromwell.log import Listening, Stall
from caper_like.engine import Ending, EngineKilled, Execution
from caper_like.jobs.environments.chooser import Environments
from caper_like.runs import submitted
from caper_like.runs.events import WorkflowState
from caper_like.runs.record import Run
from caper_like.settings.catalogue import CLOUDS, Settings

_SLOW_START_SECONDS = 90.0
_SHUTDOWN_SECONDS = 2.0


class _SingleRunExecution(CromwellExecution):
    session: "SingleRunSession"
    ends_with_its_workflow = True

    def release(self) -> None:
        """This mode has no hold."""

    def close(self) -> None:
        self.session.close()
        # On a cloud, its last words hold the ids of the last jobs that it submitted.
        while self.run.record.backend in CLOUDS and self.session.listen():
            pass


class SingleRunSession:
    can_reattach = False

    def __init__(
        self, installation: Installation, root: Path, folder: Path, reporter: Reporter, can_restart: bool = False
    ) -> None:
        """With `can_restart`, a Cromwell that is killed does not end the run."""
        self._can_restart = can_restart
        if installation.settings.cromwell_stdout:
            log_to(installation.settings.cromwell_stdout, folder)
        self._root, self._folder, self._reporter = root, folder, reporter
        self._instance = CromwellInstance(installation, root, folder)
        self._execution: _SingleRunExecution | None = None
        self._slow_after = time.monotonic() + _SLOW_START_SECONDS

    @property
    def is_ready(self) -> bool:
        return self._instance.jvm is not None

    @property
    def _needs_restart(self) -> bool:
        """One that is killed before it has said anything, as by a limit on memory, would only be killed again."""
        execution = self._execution
        has_spoken = execution is not None and execution.workflow.id is not None and not execution.is_aborting
        return self._can_restart and has_spoken and self._instance.was_killed()

    def attach(self, run: Run, settings: Settings, workflow: WorkflowState, environments: Environments) -> Execution:
        self._execution = _SingleRunExecution(run, settings, workflow, environments, self._root)
        self._execution.session = self
        self._instance.runs[:] = [self._execution.reuse.check]
        return self._execution

    def keep_up(self) -> None:
        execution = self._execution
        if not execution or execution.is_aborting:
            return
        death = self._instance.death() if self._needs_restart else None
        if death:
            raise EngineKilled(death.problems[0].message)
        if not self.is_ready:
            wdl = self._folder / "wdl" / submitted.main_of(execution.run)
            self._instance.run(wdl, execution.reuse.reusable_calls())
        elif not execution.workflow.root and time.monotonic() > self._slow_after:
            self._slow_after = float("inf")
            advice = (
                f"A busy machine, a slow disk or a locked database can do that. Its log is {execution.run.engine_log}."
            )
            self._reporter.warn(Problem("Cromwell is slow to start the workflow.", advice))

    def listen(self) -> bool:
        execution = self._execution
        if not execution or not self.is_ready:
            return False
        began = time.monotonic()
        has_exited = self._instance.has_exited()  # first, so that all that it wrote is read
        for news in self._instance.news():
            if isinstance(news, Stall):
                execution.receive(Ending.of(LauncherError(news.problem.message, news.problem.advice)))
            elif not isinstance(news, Listening):
                execution.receive(news)
        if self._instance.database.is_read:
            has_died = has_exited and not self._needs_restart
            execution.mark_read(began, self._instance.death() if has_died else None)
        return not self._instance.database.is_read

    def recorded(self) -> None:
        """Nothing will ever go on from here."""

    def roll_back(self) -> None:
        self.close(at_once=True)

    def close(self, at_once: bool = False) -> None:
        """In this mode, a Cromwell that is given time aborts its jobs."""
        self._instance.stop(0 if at_once else _SHUTDOWN_SECONDS)
