"""Many runs in guarded engines. A server is this with a gateway; a leader is this with one run.

Runs arrive as links in the `runs` folder, so a client on any host that shares the disk can hand one over.
"""

import functools
import os
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from caper_like.base.disk import Disk, is_full
from caper_like.base.errors import LauncherError, Problem, as_launcher_error
from caper_like.base.reporter import Reporter
from caper_like.cromwell import rest
from caper_like.cromwell.call_cache import CallCache, FinishedCall
from caper_like.cromwell.config import provider_name
from caper_like.cromwell.guarded import GuardedEngine
from caper_like.cromwell.installation import Installation
from caper_like.cromwell.log import Listening, Stall
from caper_like.cromwell.routing import Router
from caper_like.cromwell.servers import Engines
from caper_like.jobs.environments.chooser import Environments
from caper_like.lifecycle.conductor import Conductor
from caper_like.lifecycle.ending import conclude
from caper_like.lifecycle.execute import LAST_WORDS_SECONDS
from caper_like.lifecycle.notify import notify
from caper_like.runs import submitted
from caper_like.runs.events import FINAL
from caper_like.runs.record import ABORT, ENDED, RELEASE, Run
from caper_like.settings import loading

_LOOK_SECONDS = 0.1
_RETRY_SECONDS = 10


class _OfRun(Reporter):
    def __init__(self, run: Run, reporter: Reporter) -> None:
        self._prefix, self._reporter = f"Run {run.record.run}: ", reporter

    def note(self, message: str) -> None:
        self._reporter.note(self._prefix + message)

    def warn(self, problem: Problem) -> None:
        self._reporter.warn(Problem(self._prefix + problem.message, problem.advice, problem.place))


class _Kept:
    def __init__(self, conductor: Conductor, engine: GuardedEngine, reporter: Reporter) -> None:
        self.conductor, self.run, self.engine, self.reporter = conductor, conductor.run, engine, reporter
        self.id = conductor.run.record.id or ""
        self.submitted_to = 0
        """The generation of the last engine that was given it."""
        self.final_since: float | None = None


class Service:
    def __init__(
        self, engine: Installation, folder: Path, heap_mb: int, reporter: Reporter, one_run: bool = False
    ) -> None:
        self.settings, self._folder, self._reporter, self._one_run = engine.settings, folder, reporter, one_run
        self._engines = Engines(engine, folder, heap_mb, reporter, only_one=one_run)
        self.engine, self._router = self._engines.default, Router(self._engines.root, reporter)
        self._runs: dict[str, _Kept] = {}  # by run id
        self._endings = ThreadPoolExecutor(4)
        self._ending: set[str] = set()
        self._next_look = 0.0
        self._disk, self._awaiting_room = Disk(folder), False
        self.last_news = self.idle_since = time.monotonic()
        (folder / "runs").mkdir(parents=True, exist_ok=True)

    @property
    def is_idle(self) -> bool:
        return not self._runs and not self._ending and not self._awaiting_room

    def step(self) -> None:
        """Do what is due. Raises only when the engine cannot be kept up."""
        try:
            self._disk.check()
            self._step()
        except OSError as error:
            if not is_full(error):
                raise
            self._stand_still(error)
        else:
            if self._awaiting_room:
                self._awaiting_room = False
                self._reporter.note("There is room again. Going on.")

    def _stand_still(self, error: OSError) -> None:
        """Let go of everything, as a server that is stopped does. The first step that finds room reattaches."""
        for engine in self._engines:
            engine.roll_back()
        for kept_run in self._runs.values():
            kept_run.conductor.dispatcher.stop()
            self._router.drop(kept_run.conductor)
        self._runs.clear()
        if not self._awaiting_room:
            self._awaiting_room = True
            advice = "Free some space. Jobs go on, and so will their runs, by themselves."
            self._reporter.warn(Problem(str(as_launcher_error(error)), advice))

    def _step(self) -> None:
        if looking := self._awaiting_room or time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + _LOOK_SECONDS
            self._admit()
        for engine in self._engines:
            self._check(engine)
        self._listen()
        for kept_run in list(self._runs.values()) if looking else ():
            try:
                self._tend(kept_run)
            except Exception as error:  # one run's trouble is not the others'
                if is_full(error):
                    raise
                self._end(kept_run, error)
        for engine in self._engines:
            if not engine.is_running and (self._runs_in(engine) or (engine is self.engine and not self._one_run)):
                unfinished = [each.id for each in self._runs_in(engine) if each.conductor.workflow.status not in FINAL]
                engine.start(unfinished, functools.partial(self._finished_calls, engine))
        if not self.is_idle:
            self.idle_since = time.monotonic()

    def close(self, ending: str | BaseException | None = None, allocation_ends: bool = False) -> None:
        """End every run with `ending`, or without one, leave them and their jobs to the next server."""
        try:
            for kept_run in list(self._runs.values()) if ending else ():
                self._end(kept_run, ending or "")
        finally:
            for engine in self._engines:
                engine.stop()
            self._listen()
            for kept_run in list(self._runs.values()):
                if (status := kept_run.conductor.workflow.status) in FINAL:
                    self._end(kept_run, status)
                else:
                    kept_run.conductor.leave(allocation_ends)
            self._endings.shutdown()

    def _runs_in(self, engine: GuardedEngine) -> list[_Kept]:
        return [each for each in self._runs.values() if each.engine is engine]

    def _check(self, engine: GuardedEngine) -> None:
        try:
            engine.check()
        except LauncherError as error:
            if engine is self.engine:
                raise
            for kept_run in self._runs_in(engine):
                self._end(kept_run, error)

    def _admit(self) -> None:
        for name in sorted(set(os.listdir(self._folder / "runs")) - self._runs.keys() - set(self._ending)):
            link = self._folder / "runs" / name
            run = Run.open(link.resolve())
            if not run or run.record.status in ENDED:
                link.unlink(missing_ok=True)
                continue
            reporter = self._reporter if self._one_run else _OfRun(run, self._reporter)
            try:
                engine = self._engines.for_backend(run.record.backend)
                settings = loading.changed(submitted.settings_of(run), db=engine.settings.db)
                kept_run = self._runs[name] = _Kept(Conductor(run, settings, reporter), engine, reporter)
            except (LauncherError, OSError) as error:
                if is_full(error):
                    raise
                conclude(run, error)
                continue
            self._router.add(kept_run.conductor)
            reporter.note(
                f"{'Reattaching to' if run.record.start else 'Received'} {run.record.name}, workflow {kept_run.id}."
            )

    def _listen(self) -> None:
        for engine in self._engines:
            touched: set[Conductor] = set()
            for news in engine.news():
                self.last_news = time.monotonic()
                if isinstance(news, Stall):
                    self._end_stalled(news, engine)
                elif not isinstance(news, Listening):
                    touched.update(self._router.deliver(news, engine))
            for conductor in touched:
                if conductor.run.record.run in self._runs:
                    conductor.flush()
            if touched:
                engine.note_position()

    def _end_stalled(self, stall: Stall, engine: GuardedEngine) -> None:
        for each in self._runs_in(engine):
            initialising = each.conductor.workflow.status == "Running" and not each.conductor.workflow.root
            if each.id.startswith(stall.short_id) if stall.short_id else initialising:
                self._end(each, LauncherError(stall.problem.message, stall.problem.advice))

    def _tend(self, kept_run: _Kept) -> None:
        conductor, asked = kept_run.conductor, kept_run.conductor.heed()
        conductor.flush()
        if conductor.workflow.status in FINAL:
            kept_run.final_since = kept_run.final_since or time.monotonic()
            if time.monotonic() - kept_run.final_since > LAST_WORDS_SECONDS:
                self._end(kept_run, conductor.workflow.status)
        elif ABORT in asked:
            self._end(kept_run, "Aborted")
        elif conductor.dispatcher.failure:
            raise conductor.dispatcher.failure
        elif kept_run.engine.is_ready and kept_run.submitted_to != kept_run.engine.generation:
            self._submit(kept_run, hold=kept_run.run.record.hold and RELEASE not in asked)
        elif RELEASE in asked and conductor.workflow.status == "On Hold":
            kept_run.engine.request("POST", f"{rest.API}/{kept_run.id}/releaseHold")

    def _submit(self, kept_run: _Kept, hold: bool) -> None:
        """Every engine is given every run. One that it already has is refused, and one that it lost starts again."""
        run, workflow = kept_run.run, submitted.workflow_of(kept_run.run)
        assert workflow
        # Cromwell starts workflows of one hog group at a time, and by default each is a group of its own.
        options = {"hogGroup": "launcher", "backend": provider_name(run.record.backend)}
        body, content_type = rest.submission(run.staged, workflow.main, kept_run.id, hold, options)
        if answer := kept_run.engine.request("POST", rest.API, body, {"Content-Type": content_type}):
            if answer.status >= 400 and rest.ALREADY_SUBMITTED not in answer.body:
                raise LauncherError(f"Cromwell refuses the workflow: {rest.complaint(answer.body)}", "Correct that.")
            kept_run.submitted_to = kept_run.engine.generation

    def _end(self, kept_run: _Kept, ending: str | BaseException) -> None:
        name = kept_run.run.record.run
        self._ending.add(name)
        del self._runs[name]
        self._router.drop(kept_run.conductor)
        self._endings.submit(self._wind_up, kept_run, ending).add_done_callback(lambda done: self._wound_up(name, done))

    def _wound_up(self, name: str, done: Future[None]) -> None:
        if error := done.exception():  # its link stays, so the next look takes it up again
            first = as_launcher_error(error).problems[0]
            self._reporter.warn(Problem(f"Run {name} cannot be ended yet. {first.message}", first.advice))
            time.sleep(_RETRY_SECONDS)
        self._ending.discard(name)

    def _wind_up(self, kept_run: _Kept, ending: str | BaseException) -> None:
        """In a thread, because cancelling jobs and notifying can be slow."""
        run, conductor = kept_run.run, kept_run.conductor
        conductor.cancel_jobs()
        if conductor.workflow.status not in FINAL:
            kept_run.engine.request("POST", f"{rest.API}/{kept_run.id}/abort")
        conductor.cancel_cloud_jobs()
        with suppress(OSError):
            conductor.flush()
            conductor.show_progress()
        conclude(run, ending)
        (self._folder / "runs" / run.record.run).unlink(missing_ok=True)
        kept_run.reporter.note(f"{run.record.status}. {run.record.metadata}")
        notify(run, kept_run.reporter)

    def _finished_calls(self, engine: GuardedEngine) -> Iterator[FinishedCall]:
        if self._one_run:
            yield from (call for each in self._runs.values() for call in each.conductor.reusable_calls())
        elif cache := CallCache.for_settings(engine.settings, "", {}):
            yield from cache.reusable(Environments(self.settings, {}, self._reporter).stamp)
