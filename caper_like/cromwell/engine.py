"""Cromwell behind the interface of an engine."""

import functools
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path

from caper_like.base.errors import Problem, Unavailable
from caper_like.base.files import exists
from caper_like.base.reporter import Reporter
from caper_like.cromwell import config, dialect, instance, staging, validation
from caper_like.cromwell.foreground import ForegroundSession
from caper_like.cromwell.installation import Installation
from caper_like.cromwell.single_run import SingleRunSession
from caper_like.engine import Role, Session, Work
from caper_like.inputs.coerce import InputRules
from caper_like.jobs.plain_path import plain_path
from caper_like.runs.events import WorkflowState
from caper_like.runs.record import Run
from caper_like.settings.backends import can_be_taken_up
from caper_like.settings.catalogue import Settings
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.interface import Interface


class Cromwell:
    name = "cromwell"
    input_rules = InputRules(int_bits=32, takes_overrides=False)

    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self.settings, self._reporter = settings, reporter
        self.installation = Installation(settings, reporter)
        self._check_pins = functools.cache(self.installation.check_pins)  # so that it warns once

    def load(self, bundle: Bundle) -> tuple[Interface | None, list[Problem]]:
        self._check_pins()
        return validation.read(bundle, self.installation, self._reporter)

    def check_attributes(self, attributes: Mapping[str, str]) -> None:
        if not self.settings.ignore_womtool:
            dialect.check_attributes(attributes)

    def check(self) -> None:
        self._check_pins()
        self.check_database()

    def check_database(self) -> None:
        """Name a dead database at once. Cromwell would try it for as long as db-timeout says."""
        settings = self.settings
        shared = config.shared_database(settings)
        if shared:
            try:
                socket.create_connection(shared.address, timeout=5).close()
            except OSError as error:
                host, port = shared.address
                raise Unavailable(
                    f"The database at {host}:{port} cannot be reached: {error.strerror or error}.",
                    f"Start it, or correct {settings.db}-db-ip and {settings.db}-db-port.",
                    settings.place_of(f"{settings.db}-db-ip") or settings.place_of("db"),
                ) from None

    def prepare(self) -> None:
        _ = self.installation.prepared

    def stage(self, work: Work, folder: Path) -> None:
        staging.stage(work, self.settings, self.installation.version, folder)

    def preview(self, folder: Path, role: Role) -> None:
        single_run = role == "run" or not self.can_reattach(role)
        instance.configure(self.installation, self._root, self._plainly(folder), single_run)

    def can_reattach(self, role: Role) -> bool:
        """It takes server mode. Leaders on one shared database would take each other's workflows in that mode."""
        if role == "run":
            return can_be_taken_up(self.settings, self.name)
        return role == "server" or not config.shared_database(self.settings)

    def can_resume(self, run: Run) -> bool:
        from caper_like.cromwell.resume_check import obstacle_to_resuming

        return not run.has_begun or not obstacle_to_resuming(run, WorkflowState.from_file(run.events), self.settings)

    def open(self, folder: Path, role: Role) -> Session:
        if not self.can_reattach(role):
            return SingleRunSession(self.installation, self._root, self._plainly(folder), self._reporter)
        if role == "run":
            return ForegroundSession(self.installation, self._root, self._plainly(folder), self._reporter)
        from caper_like.cromwell.server_session import ServerSession

        return ServerSession(
            self.installation, self._root, plain_path(folder), self._reporter, for_one_run=role == "leader"
        )

    def cache_files(self, run: Run) -> Iterator[str]:
        return filter(exists, [f"{self.settings.calls_dir}/{run.record.run}.jsonl"])

    def sweep(self, folder: Path) -> None:
        instance.discard_working_files(folder)

    @property
    def _root(self) -> Path:
        return plain_path(self.settings.local_out_dir)

    def _plainly(self, folder: Path) -> Path:
        """A folder inside the output folder, by a path that needs no quoting."""
        return self._root / folder.relative_to(self.settings.local_out_dir)
