"""An engine without a workflow language, for testing a run's life quickly: it runs two commands, one after the other."""

import uuid
from collections import deque
from pathlib import Path

from caper_like.base.quantities import timestamp
from caper_like.embedded import engine
from caper_like.engine import Ending
from caper_like.jobs.record import Verdict
from caper_like.jobs.task import Task
from caper_like.lifecycle.foreground import run_here, see_through
from caper_like.lifecycle.host import Host
from caper_like.lifecycle.inbox import Inbox
from caper_like.lifecycle.run_source import SubmittedRuns
from caper_like.planning.prepare import Plan
from caper_like.planning.request import Request
from caper_like.runs import submitted
from caper_like.runs.events import Event
from caper_like.runs.record import Run
from tests.support.cli import write
from tests.support.inside import Heard, settings_with

STEPS = ["first", "second"]
RIGHT_OUTPUTS = {"w.words": "first second"}


class ScriptedExecution:
    def __init__(self, run):
        self._id = run.record.id or str(uuid.uuid5(uuid.NAMESPACE_OID, run.record.run))
        self._out = Path(run.record.out_dir)
        self._root, self._news, self._done, self._ended = self._out / "w" / self._id, deque(), [], {}
        self._tell(None, status="Running", workflowName="w", workflowRoot=str(self._root))
        self._go_on()

    def news(self):
        while self._news:
            yield self._news.popleft()

    def job_ended(self, job, may_retry):
        """A job that an earlier owner began can end before its turn has come again."""
        self._ended[job.task.name] = job
        while len(self._done) < len(STEPS) and (job := self._ended.pop(STEPS[len(self._done)], None)):
            succeeded = job.verdict is Verdict.EXITED and not job.last.exit_code
            self._tell(f"w.{job.task.name}", executionStatus="Done" if succeeded else "Failed")
            if succeeded:
                self._done.append(Path(job.task.work_dir, "word").read_text().strip())
                self._go_on()
            else:
                self._end("Failed")

    def occupation(self): ...
    def release(self): ...
    def abort(self): ...
    def close(self): ...

    def _go_on(self):
        if len(self._done) == len(STEPS):
            self._tell(None, **{"outputs:w.words": " ".join(self._done)})
            self._end("Succeeded")
            return
        name = STEPS[len(self._done)]
        folder = self._root / f"call-{name}"
        task = Task(str(folder), name, str(folder), f"{folder}/rc.tmp", {}, str(self._out))
        # A test may leave a script `NAME.sh` for a step to run.
        own = f"echo {name} >>counter; [ ! -e {name}.sh ] || . ./{name}.sh"
        if not task.script.exists():  # it may be running
            write(task.script, f"cd {Path.cwd()}; {own}\ncd {folder}; echo {name} >word; echo 0 >rc.tmp\n")
        self._tell(f"w.{name}", backend="Local", callRoot=str(folder), executionStatus="Running")
        self._news.append(task)

    def _end(self, status):
        self._tell(None, status=status, end=timestamp())
        self._news.append(Ending(status))

    def _tell(self, call, **values):
        self._news += (Event(self._id, call, -1, 1, key, text, "string", timestamp()) for key, text in values.items())


class ScriptedSession:
    is_ready = True

    def __init__(self, can_reattach):
        self.can_reattach = can_reattach

    def attach(self, run, settings, workflow, environments):
        return ScriptedExecution(run)

    def listen(self):
        return False

    def keep_up(self): ...
    def recorded(self): ...
    def roll_back(self): ...
    def close(self, at_once=False): ...


class Scripted:
    name = "embedded"  # whose place it takes

    def __init__(self, settings, reporter):
        self.settings = settings

    def load(self, bundle):
        return None, []

    def stage(self, work, folder):
        folder.mkdir(exist_ok=True)

    def can_reattach(self, role):
        return True

    def open(self, folder, role):
        return ScriptedSession(self.can_reattach(role))

    def cache_files(self, run):
        return []

    def can_resume(self, run):
        return True

    def check(self): ...
    def prepare(self): ...
    def sweep(self, folder): ...


def use(monkeypatch):
    monkeypatch.setenv("LAUNCHER_ENGINE", "embedded")
    monkeypatch.setattr(engine, "Embedded", Scripted)


def plan(heard=None, **flags):
    wdl = write("w.wdl", "version 1.0\nworkflow w {}")
    return Plan(Request(str(wdl)), settings_with(**flags), heard or Heard())


def run(heard=None, **flags):
    return run_here(plan(heard, **flags), heard or Heard())


def host_for(folder, role, settings, heard=None, check_owner=lambda: None):
    heard = heard or Heard()
    source = Inbox(Path(folder), heard, check_owner) if role == "server" else SubmittedRuns(heard)
    return Host(Scripted(settings, None), Path(folder), role, source, lambda run, rows: None, check_owner)


def take_over(left, settings=None):
    """Be the later owner of a run that was left with its jobs."""
    run = Run(left.folder, left.record)
    host = host_for(run.staged, "leader", settings or submitted.settings_of(run))
    host.add(run)
    see_through(host, run, lambda: False)
    return run
