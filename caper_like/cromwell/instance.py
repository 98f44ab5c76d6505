"""One Cromwell process, with its log, its database and the tasks that it hands over."""

import functools
import os
import shutil
import signal
import socket
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.errors import LauncherError
from caper_like.base.files import LineFollower, names_in, unused_name
from caper_like.base.processes import Process
from caper_like.base.records import read_json_if_whole, write_json
from caper_like.cromwell import config, database, java
from caper_like.cromwell.advisor import Advisor
from caper_like.cromwell.call_cache import FinishedCall
from caper_like.cromwell.installation import Installation
from caper_like.cromwell.jvm import Jvm
from caper_like.cromwell.log import CromwellLog, Listening, Stall
from caper_like.cromwell.reuse_check import ReuseCheck
from caper_like.cromwell.single_task import inputs_file
from caper_like.cromwell.warm_up import ARCHIVE, SCHEMA, main_arguments
from caper_like.engine import Withdrawal
from caper_like.jobs.clouds import cloud_for
from caper_like.runs import start_folder
from caper_like.runs.events import Event

_LAST_JVM = "jvm.json"
_NO_REQUEST_TIMEOUT = "-Dakka.http.server.request-timeout=7d"
"""At this limit Cromwell hangs up, which costs us a slot. It must be finite, and as a property it beats any file."""


class _RunningJvm(Struct):
    jvm: Process
    folder: str


class TaskHandoff(NamedTuple):
    """Cromwell wants this task run."""

    submit_script: Path

    @property
    def folder(self) -> str:
        return str(self.submit_script.parents[1])


InstanceNews = Event | FinishedCall | TaskHandoff | Withdrawal | Stall | Listening


def configure(installation: Installation, root: Path, folder: Path, single_run: bool = True) -> list[str]:
    """Write the configuration of a Cromwell that keeps its files in `folder`. Returns Java's options for it."""
    settings = installation.settings
    layout = config.Layout(root, folder, database.url_of(folder / "database"))
    return config.write(settings, installation.version, layout, settings.backend_file, single_run)


class CromwellInstance:
    def __init__(self, installation: Installation, root: Path, folder: Path) -> None:
        """Both paths must need no quoting."""
        self._installation, self._root, self._folder = installation, root, folder
        self.database = database.Database(folder / "database", retrying((installation.prepared / SCHEMA).read_text))
        self._stop_previous_jvm()
        # A new Cromwell hands every unfinished task over again. The last one, if it lives, has an inbox of its own.
        _delete_inboxes(folder)
        self._inbox_path = folder / f"inbox-{os.urandom(4).hex()}"
        self._inbox = LineFollower(self._inbox_path)
        self._log = CromwellLog(folder / "cromwell.log")
        self.jvm: Jvm | None = None
        self.runs: list[ReuseCheck] = []
        """Those whose questions about reuse are answered."""

    def _stop_previous_jvm(self) -> None:
        """The Cromwell of an owner that is only frozen goes on writing."""
        last = read_json_if_whole(self._folder / _LAST_JVM, _RunningJvm)
        if last and last.folder == os.path.realpath(self._folder):  # in a copy, it names the original's
            is_alive = last.jvm.is_alive()
            if is_alive:
                with expecting(ProcessLookupError):
                    os.kill(last.jvm.pid, signal.SIGKILL)
            if is_alive is not False:
                self.database.replace_journal()

    def run(self, wdl: Path, finished: Iterable[FinishedCall]) -> None:
        """Start single-run mode, which opens no port, on the files that were written into the folder."""
        self.database.create(finished)
        files = ["--inputs", str(inputs_file(self._folder))]
        files += ["--options", f"{self._folder}/options.json", "--labels", f"{self._folder}/labels.json"]
        options = configure(self._installation, self._root, self._folder)
        self._start(options, self._installation.settings.java_heap_run, ["run", str(wdl), *files])

    def serve(self, heap_mb: int, callers: Sequence[socket.socket]) -> None:
        """Start server mode, on a database that was created or reopened. Gate.java admits only the `callers`."""
        self._log = CromwellLog(self._log.path)
        options = configure(self._installation, self._root, self._folder, single_run=False)
        ports = ",".join(str(each.getsockname()[1]) for each in callers)
        options += _NO_REQUEST_TIMEOUT, f"-Dlauncher.ports={ports}"
        self._start(options, heap_mb, ["server"], [each.fileno() for each in callers])

    def starting_news(self) -> Iterator[Stall | Listening]:
        """Until a server listens, its database's journal is still the last one's."""
        return self._log.news()

    def _start(self, options: list[str], heap_mb: int, arguments: Sequence[str], inherited: Sequence[int] = ()) -> None:
        installation, settings = self._installation, self._installation.settings
        environment = java.environment() | {"LAUNCHER_INBOX": str(self._inbox_path)}
        shared = config.shared_database(settings)
        if shared:
            environment[config.PASSWORD_VARIABLE] = shared.password
        cloud = cloud_for(settings)
        if cloud:
            environment |= cloud.environment
        # A workflow's own write_lines goes into Java's temporary folder, where every node must find it.
        (self._folder / "written").mkdir(exist_ok=True)
        options = [*options, f"-Djava.io.tmpdir={self._folder}/written", "-Dlauncher.advisor=true"]
        command = installation.java.command(heap_mb, optimise=settings.local_hash_strat in ("file", "xxh64"))
        archive = installation.prepared / ARCHIVE
        if archive.exists():
            command += [f"-XX:SharedArchiveFile={archive}", "-Xshare:auto"]
        main = main_arguments(installation.jar("cromwell"), installation.prepared, not settings.stock_timers)
        command += [*options, *main, *arguments]
        # Relative paths in a WDL's own defaults resolve against the working folder, as they do in Caper.
        cwd = start_folder.of_engine(self._folder)
        with Advisor(settings, self.runs) as questions:
            self.jvm = Jvm(command, environment, self._log.path, cwd, questions, inherited)
        with ignoring(OSError):  # it runs by now, so this step cannot be repeated
            write_json(self._folder / _LAST_JVM, _RunningJvm(Process.of(self.jvm.pid), os.path.realpath(self._folder)))

    def news(self) -> Iterator[InstanceNews]:
        for line in self._inbox.lines():
            verb, _, script = line.decode().strip().partition(" ")
            handed_over = TaskHandoff(Path(script))
            yield handed_over if verb == "submit" else Withdrawal(handed_over.folder)
        yield from self._log.news()
        if self.fatal_error:
            self.stop(0)
        yield from self.database.news()

    @property
    def fatal_error(self) -> str | None:
        return self._log.fatal_error

    def has_exited(self) -> bool:
        return self.jvm is not None and self.jvm.exit_code() is not None

    def death(self) -> LauncherError | None:
        """Why the process has ended, if it has."""
        code = self.jvm.exit_code() if self.jvm else None
        return None if code is None else self._log.explain_exit(code)

    def was_killed(self) -> bool:
        return bool(self.jvm and (self.jvm.exit_code() or 0) < 0 and not self.fatal_error)

    def stop(self, grace: float) -> None:
        if self.jvm:
            self.jvm.stop(grace)


def log_to(path: Path, folder: Path) -> None:
    """Send the log of the Cromwell in `folder` to a path of the user's. As in Caper, an old log there is kept."""
    for parent in (path.parent, folder):
        parent.mkdir(parents=True, exist_ok=True)
    (folder / "cromwell.log").unlink(missing_ok=True)
    (folder / "cromwell.log").symlink_to(unused_name(path))


def discard_working_files(folder: Path) -> None:
    """Remove what only a live Cromwell needs."""
    for name in ("database", "workflow-logs"):
        shutil.rmtree(folder / name, ignore_errors=True)
    for name in (_LAST_JVM, "logback.xml"):
        (folder / name).unlink(missing_ok=True)
    _delete_inboxes(folder)


def _delete_inboxes(folder: Path) -> None:
    for name in names_in(folder):
        if name.startswith("inbox"):
            retrying(functools.partial((folder / name).unlink, missing_ok=True))
