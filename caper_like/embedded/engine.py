"""The embedded engine behind the interface of an engine."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from caper_like.base.errors import Problem
from caper_like.base.records import write_json
from caper_like.base.reporter import Reporter
from caper_like.base.writing import in_new_folder
from caper_like.embedded import results
from caper_like.embedded.attributes import rules_of
from caper_like.embedded.execution import EmbeddedExecution
from caper_like.embedded.staged import Staged
from caper_like.engine import Execution, Role, Session, Work
from caper_like.inputs.coerce import InputRules
from caper_like.jobs.environments.chooser import Environments
from caper_like.runs.events import WorkflowState
from caper_like.runs.jobs import jobs_of
from caper_like.runs.record import Run
from caper_like.runs.submitted import EMBEDDED_WORK
from caper_like.settings.catalogue import Settings
from caper_like.wdl import parser
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.interface import Interface


class Embedded:
    name = "embedded"
    input_rules = InputRules(int_bits=64, takes_overrides=True)

    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self.settings, self._reporter = settings, reporter

    def load(self, bundle: Bundle) -> tuple[Interface | None, list[Problem]]:
        reading = parser.read(bundle)
        return reading.interface, reading.problems

    def check_attributes(self, attributes: Mapping[str, str]) -> None:
        rules_of(attributes)

    def stage(self, work: Work, folder: Path) -> None:
        staged = Staged(work.bundle, work.options, work.labels, work.until)
        write_json(in_new_folder(folder / "inputs.json"), work.inputs, sync="content" if work.is_synced else False)
        write_json(f"{folder}/{EMBEDDED_WORK}", staged, sync=work.is_synced)

    def can_reattach(self, role: Role) -> bool:
        return True

    def can_resume(self, run: Run) -> bool:
        return True  # it redoes by itself what no longer holds

    def open(self, folder: Path, role: Role) -> Session:
        return _EmbeddedSession(self.settings, self._reporter)

    def cache_files(self, run: Run) -> Iterator[str]:
        keys = {job.task.reuse_key for job in jobs_of(run) if job.task.reuse_key}
        return results.files_from(run.record.run, keys, self.settings)

    # It has no process, no configuration and no working files.

    def check(self) -> None: ...
    def prepare(self) -> None: ...
    def preview(self, folder: Path, role: Role) -> None: ...
    def sweep(self, folder: Path) -> None: ...


class _EmbeddedSession:
    is_ready = can_reattach = True

    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self._settings, self._reporter = settings, reporter
        self._executions: list[EmbeddedExecution] = []

    def attach(self, run: Run, settings: Settings, workflow: WorkflowState, environments: Environments) -> Execution:
        self._executions.append(EmbeddedExecution(run, settings, workflow, environments, self._reporter))
        return self._executions[-1]

    def keep_up(self) -> None:
        self._executions = [each for each in self._executions if not each.is_stopped]
        room = self._settings.max_concurrent_workflows - sum(each.has_begun for each in self._executions)
        for execution in [each for each in self._executions if not each.has_begun and not each.is_held][: max(room, 0)]:
            execution.begin()

    def listen(self) -> bool:
        return any(each.has_work for each in self._executions)

    def recorded(self) -> None:
        """The run's events are all that it goes on from."""

    def roll_back(self) -> None:
        self.close()

    def close(self, at_once: bool = False) -> None:
        while self._executions:
            self._executions.pop().let_go()
