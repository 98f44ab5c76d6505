"""Cromwell's server mode, which can pick its workflows up again. Servers and leaders use it.

There is one Cromwell for this machine and the clusters, and one for each cloud. A cloud makes every workflow in its
process sign in, so it shares that process with no other backend.
"""

import functools
import math
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from caper_like.base.errors import LauncherError, Unavailable
from caper_like.base.reporter import Reporter
from caper_like.cromwell import rest
from caper_like.cromwell.call_cache import CallCache, FinishedCall
from caper_like.cromwell.database import Database
from caper_like.cromwell.execution import CromwellExecution
from caper_like.cromwell.guarded_server import GuardedServer
from caper_like.cromwell.installation import Installation
from caper_like.cromwell.instance import log_to
from caper_like.cromwell.log import Listening, Stall
from caper_like.cromwell.routing import Router
from caper_like.engine import Ending, Execution, News
from caper_like.jobs.environments.chooser import Environments
from caper_like.runs import submitted
from caper_like.runs.events import FINAL, WorkflowState
from caper_like.runs.hosts import engine_folder
from caper_like.runs.record import Run
from caper_like.settings import loading
from caper_like.settings.catalogue import CLOUDS, Settings


class ServerExecution(CromwellExecution):
    session: "ServerSession"
    server: GuardedServer
    _submitted_to = 0
    """The generation of the last Cromwell that was given it."""
    _is_released = False
    is_suspect = False
    """It was one of several that were starting when Cromwell crashed. These are then started one at a time."""

    @property
    def id(self) -> str:
        return self.run.record.id or self.workflow.id or ""

    @property
    def is_unfinished(self) -> bool:
        return self.workflow.status not in FINAL

    def news(self) -> Iterator[News]:
        yield from super().news()
        is_due = self.server.is_ready and self._submitted_to != self.server.generation
        if is_due and self.session.submits and self.is_unfinished and not self.is_aborting and self._may_start:
            self._submit()

    @property
    def is_starting(self) -> bool:
        is_given = self._submitted_to == self.server.generation
        return is_given and not (self.workflow.root or self.workflow.status == "On Hold" or self.is_aborting)

    @property
    def _may_start(self) -> bool:
        if not self.is_suspect or self.workflow.root:
            return True
        others = self.session.executions_in(self.server)
        return not any(each.is_starting and each.is_unfinished for each in others)

    def release(self) -> None:
        self._is_released = True
        if self.workflow.status == "On Hold":
            self.server.request("POST", f"{rest.API}/{self.id}/releaseHold")

    def close(self) -> None:
        self.session.detach(self)

    def _submit(self) -> None:
        """Every Cromwell is given every run. One that it already has is refused, and one that it lost starts again."""
        run = self.run
        files = rest.files_of(run.staged, submitted.main_of(run), rest.our_options(run.record.backend))
        body, content_type = rest.submission(files, self.id, run.record.hold and not self._is_released)
        answer = self.server.request("POST", rest.API, body, {"Content-Type": content_type})
        if answer:
            if answer.status >= 400 and rest.ALREADY_SUBMITTED not in answer.body:
                message = f"Cromwell refuses the workflow: {rest.error_message(answer.body)}"
                raise LauncherError(message, "Correct that.")
            self._submitted_to = self.server.generation


class ServerSession:
    can_reattach = submits = True

    def __init__(
        self, installation: Installation, root: Path, folder: Path, reporter: Reporter, for_one_run: bool
    ) -> None:
        self._settings = settings = installation.settings
        self._root, self._folder = root, folder
        self._reporter, self._for_one_run = reporter, for_one_run
        self._heap_mb = settings.java_heap_run if for_one_run else settings.java_heap_server
        home = engine_folder(folder, settings.backend)
        if settings.cromwell_stdout and not for_one_run:
            log_to(settings.cromwell_stdout, home)
        self.default = GuardedServer(installation, root, folder if for_one_run else home, self._heap_mb, reporter)
        """That of the default backend, which answers the gateway."""
        self._servers = {home: self.default}
        self._router = Router(root, reporter)
        self._executions: list[ServerExecution] = []
        self._is_closed = False

    @property
    def is_ready(self) -> bool:
        return self.default.is_ready

    def attach(self, run: Run, settings: Settings, workflow: WorkflowState, environments: Environments) -> Execution:
        server = self._server_for(run.record.backend)
        settings = loading.changed(settings, db=server.settings.db)
        execution = ServerExecution(run, settings, workflow, environments, self._root)
        execution.session, execution.server = self, server
        if execution.id in server.aborted:
            message = "Cromwell gave this workflow up while the server could not read the run's files."
            execution.receive(Ending.of(LauncherError(message, f"Go on with: launcher rerun {run.record.run}")))
        self._executions.append(execution)
        server.runs.append(execution.reuse.check)
        self._router.add(execution)
        return execution

    def detach(self, execution: ServerExecution) -> None:
        if execution in self._executions:
            self._executions.remove(execution)
            execution.server.runs.remove(execution.reuse.check)
            self._router.drop(execution)
            if execution.is_unfinished:
                execution.server.abort(execution.id)

    def keep_up(self) -> None:
        self._is_closed = False
        for server in self._servers.values():
            executions = self.executions_in(server)
            try:
                server.check(functools.partial(_find_culprit, executions))
            except LauncherError as error:
                if server is self.default:
                    raise
                for execution in executions:
                    execution.abort()
                    execution.receive(Ending.of(error))
            is_always_up = server is self.default and not self._for_one_run
            if server.may_start and (is_always_up or any(not each.is_aborting for each in executions)):
                self._start(server, executions)

    def listen(self) -> bool:
        began = math.inf if self._is_closed else time.monotonic()
        for server in self._servers.values():
            for news in server.news():
                if isinstance(news, Stall):
                    self._end_stalled(news, server)
                elif not isinstance(news, Listening):
                    self._router.deliver(news, server)
        for execution in self._executions:
            if not execution.server.has_more_news:
                execution.mark_read(began)
        return any(server.has_more_news for server in self._servers.values())

    def recorded(self) -> None:
        for server in self._servers.values():
            if all(each.has_no_news for each in self.executions_in(server)):
                server.save_position()

    def roll_back(self) -> None:
        for execution in self._executions:
            self._router.drop(execution)
            execution.server.runs.remove(execution.reuse.check)
        self._executions.clear()
        self.close(at_once=True)
        for server in self._servers.values():
            server.roll_back()

    def close(self, at_once: bool = False) -> None:
        self._is_closed = True
        for server in self._servers.values():
            server.stop(at_once)

    def _start(self, server: GuardedServer, executions: list[ServerExecution]) -> None:
        """With nothing to pick up, the database starts afresh, which keeps it small."""
        live = (each for each in executions if each.is_unfinished and not each.is_aborting)
        unfinished = [each.id for each in live if each.workflow.root or not each.is_suspect]

        def prepare(database: Database) -> None:
            if unfinished and database.exists():
                database.reopen(unfinished)
            else:
                database.create(call for call in self._finished_calls(server) if call.workflow not in unfinished)

        server.start(prepare)

    def _server_for(self, backend: str) -> GuardedServer:
        folder = engine_folder(self._folder, backend)
        if folder not in self._servers:
            # Servers on one shared database would take each other's workflows.
            settings = loading.changed(self._settings, backend=backend if backend in CLOUDS else "local", db="file")
            installation = Installation(settings, self._reporter)
            self._servers[folder] = GuardedServer(installation, self._root, folder, self._heap_mb, self._reporter)
        return self._servers[folder]

    def executions_in(self, server: GuardedServer) -> list[ServerExecution]:
        return [each for each in self._executions if each.server is server]

    def _end_stalled(self, stall: Stall, server: GuardedServer) -> None:
        for each in self.executions_in(server):
            if stall.short_id:
                is_stalled = each.id.startswith(stall.short_id)
            else:  # the log does not say which, so it is any that is being initialised
                is_stalled = each.workflow.status == "Running" and not each.workflow.root
            if is_stalled:
                each.receive(Ending.of(LauncherError(stall.problem.message, stall.problem.advice)))

    def _finished_calls(self, server: GuardedServer) -> Iterable[FinishedCall]:
        if self._for_one_run:
            return (call for each in self._executions for call in each.reuse.reusable_calls())
        cache = CallCache.for_settings(server.settings, "", {})
        return cache.reusable(Environments(self._settings, {}, self._reporter).stamp) if cache else ()


def _find_culprit(executions: list[ServerExecution], java_error: str, crash: LauncherError) -> bool:
    """Fail the run that crashed Cromwell, or begin to find out which did. Cromwell itself does not say."""
    live = [each for each in executions if each.is_unfinished and not each.is_aborting]
    starting = [each for each in live if each.is_starting]
    if len(starting) > 1:
        for each in starting:
            each.is_suspect = True
        return True
    if not live:
        return False
    # A workflow is read at its start. Later, the one that has just made a step is the one that was being worked on.
    culprit = starting[0] if starting else max(live, key=lambda each: each.last_news_at)
    problem = crash.problems[0]
    guess = " This run is the likely cause, since Cromwell worked on it last." if len(live) > 1 else ""
    culprit.abort()
    culprit.receive(Ending.of(Unavailable(problem.message + guess, problem.advice)))
    return True
