"""One Cromwell process, and all that it has to tell."""

import shutil
import socket
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from caper_like.base.errors import LauncherError, Unavailable
from caper_like.base.files import Follower, unused_name
from caper_like.cromwell import config, database, handoff, java
from caper_like.cromwell.call_cache import FinishedCall
from caper_like.cromwell.installation import Installation
from caper_like.cromwell.log import Listening, Log, Stall
from caper_like.cromwell.process import Jvm
from caper_like.cromwell.warm_up import ARCHIVE, SCHEMA, main_arguments
from caper_like.jobs.clouds import cloud_for
from caper_like.jobs.record import Task
from caper_like.runs.events import Event
from caper_like.settings.catalogue import Settings


class Withdrawal(NamedTuple):
    """Cromwell no longer wants the task in this folder."""

    folder: str


News = Event | FinishedCall | Task | Withdrawal | Stall | Listening


def configure(engine: Installation, root: Path, folder: Path, single_run: bool = True) -> list[str]:
    """Write the configuration of an engine that keeps its files in `folder`. Returns Java's options for it."""
    layout = config.Layout(root, folder, database.url_of(folder / "database"))
    return config.write(engine.settings, engine.version, layout, engine.settings.backend_file, single_run)


class Session:
    def __init__(self, engine: Installation, root: Path, folder: Path) -> None:
        """Both paths must need no quoting."""
        self._engine, self._root, self._folder = engine, root, folder
        self.database = database.Database(folder / "database", (engine.prepared / SCHEMA).read_text())
        (folder / "inbox").unlink(missing_ok=True)  # a new engine hands every unfinished task over again
        self._inbox = Follower(folder / "inbox")
        self._log = Log(folder / "cromwell.log")
        self.jvm: Jvm | None = None

    def run(self, wdl: Path, finished: Iterable[FinishedCall]) -> None:
        """Start single-run mode, which opens no port, on the files that were written into the folder."""
        self.database.create(finished)
        files = [
            part for name in ("inputs", "options", "labels") for part in (f"--{name}", f"{self._folder}/{name}.json")
        ]
        self._start(
            configure(self._engine, self._root, self._folder),
            self._engine.settings.java_heap_run,
            ["run", str(wdl), *files],
        )

    def serve(self, heap_mb: int) -> None:
        """Start server mode, on a database that was created or reopened."""
        self._log = Log(self._log.path)
        self._start(configure(self._engine, self._root, self._folder, single_run=False), heap_mb, ["server"])

    def starting_news(self) -> Iterator[Stall | Listening]:
        """Until a server listens, its database's journal is still the last engine's."""
        return self._log.news()

    def _start(self, options: list[str], heap_mb: int, arguments: Sequence[str]) -> None:
        engine, settings = self._engine, self._engine.settings
        environment = java.environment() | {"LAUNCHER_INBOX": str(self._folder / "inbox")}
        if shared := config.shared_database(settings):
            environment[config.PASSWORD_VARIABLE] = shared.password
        if cloud := cloud_for(settings):
            environment |= cloud.environment
        # A workflow's own write_lines goes into Java's temporary folder, where every node must find it.
        (self._folder / "written").mkdir(exist_ok=True)
        options = [*options, f"-Djava.io.tmpdir={self._folder}/written"]
        archive = engine.prepared / ARCHIVE
        command = [
            *engine.java.command(heap_mb, optimise=settings.local_hash_strat in ("file", "xxh64")),
            *([f"-XX:SharedArchiveFile={archive}", "-Xshare:auto"] if archive.exists() else []),
            *options,
            *main_arguments(engine.jar("cromwell"), engine.prepared, short_timers=not settings.stock_timers),
            *arguments,
        ]
        # Relative paths in a WDL's own defaults resolve against the working folder, as they do in Caper.
        self.jvm = Jvm(command, environment, self._log.path, Path.cwd())

    def tasks(self) -> Iterator[Task | Withdrawal]:
        for line in self._inbox.lines():
            verb, _, script = line.decode().strip().partition(" ")
            yield (
                handoff.take(Path(script), self._root) if verb == "submit" else Withdrawal(str(Path(script).parents[1]))
            )

    def news(self) -> Iterator[News]:
        yield from self.tasks()
        yield from self.database.news()
        yield from self._log.news()

    def death(self) -> LauncherError | None:
        """Why the process has ended, if it has."""
        code = self.jvm.exit_code() if self.jvm else None
        return None if code is None else self._log.explain_exit(code)

    def was_killed(self) -> bool:
        return bool(self.jvm and (self.jvm.exit_code() or 0) < 0)

    def stop(self, grace: float) -> None:
        if self.jvm:
            self.jvm.stop(grace)


def log_to(path: Path, folder: Path) -> None:
    """Send the log of the engine in `folder` to a path of the user's. As in Caper, an old log there is kept."""
    for parent in (path.parent, folder):
        parent.mkdir(parents=True, exist_ok=True)
    (folder / "cromwell.log").unlink(missing_ok=True)
    (folder / "cromwell.log").symlink_to(unused_name(path))


def discard_working_files(folder: Path) -> None:
    """Remove what only a live engine needs."""
    for name in ("database", "workflow-logs"):
        shutil.rmtree(folder / name, ignore_errors=True)
    for name in ("inbox", "logback.xml"):
        (folder / name).unlink(missing_ok=True)


def check_database(settings: Settings) -> None:
    """Name a dead host at once. Cromwell would try it for as long as db-timeout says."""
    if shared := config.shared_database(settings):
        try:
            socket.create_connection(shared.address, timeout=5).close()
        except OSError as error:
            message = (
                f"The database at {shared.address[0]}:{shared.address[1]} cannot be reached: {error.strerror or error}."
            )
            advice = f"Start it, or correct {settings.db}-db-ip and {settings.db}-db-port."
            raise Unavailable(
                message, advice, settings.place_of(f"{settings.db}-db-ip") or settings.place_of("db")
            ) from None
