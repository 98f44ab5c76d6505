"""Calling the layers directly, without a process or a JVM."""

from pathlib import Path

import pytest

from caper_like.base.backoff import Backoff
from caper_like.base.errors import LauncherError
from caper_like.base.reporter import Reporter
from caper_like.jobs.cancel import cancel_jobs
from caper_like.jobs.dispatcher import Dispatcher
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.executors import executor_for
from caper_like.jobs.task import CallId, Task
from caper_like.localize.cache import Cache
from caper_like.planning.check import check
from caper_like.planning.request import Request
from caper_like.runs.finder import Finder, Purpose
from caper_like.settings import loading
from tests.support.cli import eventually, write


class Heard(Reporter):
    def __init__(self):
        self.notes, self.warnings = [], []

    def note(self, message):
        self.notes.append(message)

    def warn(self, problem):
        self.warnings.append(problem)


def settings_with(**flags):
    return loading.load(None, {key.replace("_", "-"): str(value) for key, value in flags.items()}, Reporter())


def finder(purpose=Purpose.SHOW, reporter=None, **flags):
    return Finder(lambda: settings_with(**flags), purpose, reporter or Reporter())


def run_named(name):
    return finder().one(name)


def checked(wdl="w.wdl", inputs=None, *assignments, settings=None, inputs_needed=True, **files):
    settings = settings or settings_with()
    request = Request(str(wdl), inputs and str(inputs), assignments, **files)
    return check(request, settings, Cache(settings, Reporter()), Reporter(), inputs_needed)


def problems_of(function, *arguments, **options):
    with pytest.raises(LauncherError) as raised:
        function(*arguments, **options)
    return raised.value.problems


class Jobs:
    """A dispatcher with tasks made by hand, in place of an engine's."""

    def __init__(self, pool=None, cohort="", **flags):
        self.settings = settings_with(**{"scheduler_poll_interval": 1, "shared_fs_wait": 0, **flags})
        self.heard, self.told = Heard(), []
        self.executor = executor_for(self.settings, self.heard, pool=pool)
        self.environments = Environments(self.settings, {}, self.heard)
        self.dispatcher = Dispatcher(
            self.executor,
            self.environments,
            Path("jobs").absolute(),
            self.told.append,
            Backoff(60, self.heard),
            lambda: self.check_owner(),
            cohort=cohort,
        )

    def check_owner(self):
        """A test may replace it."""

    @property
    def scheduler(self):
        return self.executor.scheduler

    def scatter(self, *commands, **attributes):
        """They become ready together."""
        self.dispatcher.paused = True
        jobs = [self.submit(command, shard=n, **attributes) for n, command in enumerate(commands)]
        self.dispatcher.paused = False
        return jobs

    def submit(self, command, name="t", retry_of=None, shard=None, scratch=None, priority=0, **attributes):
        folder = Path(f"call-{name}", "" if shard is None else f"shard-{shard}").absolute()
        work = folder / "execution"
        work.mkdir(parents=True, exist_ok=True)
        attributes = {key: str(value) for key, value in attributes.items()}
        task = Task(
            str(folder),
            name,
            str(work),
            f"{work}/rc.tmp",
            attributes,
            str(Path.cwd()),
            retry_of and retry_of.task.folder,
            scratch=scratch and str(scratch),
            priority=priority,
            call=CallId(name, () if shard is None else (shard,)),
        )
        write(task.script, f"cd {work}\n(\n{command}\n) >stdout 2>stderr\ncode=$?\necho $code >rc.tmp\nexit $code\n")
        self.dispatcher.run(task)
        return self._until(lambda: self.dispatcher.jobs.get(task.folder))

    def run(self, command, **options):
        return self.wait(self.submit(command, **options))

    def wait(self, job, phase="ended"):
        """The dispatcher tells of an end only once the record is saved."""
        self._until(lambda: job.phase == phase != "ended" or any(each is job for each in self.told))
        assert job.phase == phase, job
        return job

    def _until(self, condition):
        value = eventually(lambda: self.dispatcher.failure or condition(), seconds=180)
        assert not self.dispatcher.failure
        return value

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.dispatcher.stop()
        self.refusal = cancel_jobs(list(self.dispatcher.jobs.values()), self.executor)


def stdout_of(job):
    return Path(job.task.work_dir, "stdout").read_text()
