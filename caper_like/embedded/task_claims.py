"""Which run is computing which task, so that another that needs the same task can wait for it.

A task is claimed by a link, named by its key. A claim counts only while its run is at work, so none outlives a crash.
"""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError
from caper_like.base.files import ABSENT, exists
from caper_like.base.heartbeat import lives
from caper_like.base.quantities import seconds_of
from caper_like.jobs.record import Job, Phase, read_job
from caper_like.reuse.store import Store
from caper_like.runs.record import ENDED, Run
from caper_like.settings.catalogue import Settings

_CACHED_SECONDS = 0.4
"""How long it is remembered whether another run is at work."""


class TaskClaims:
    def __init__(self, settings: Settings, run_folder: str = "") -> None:
        self._folder, self._run_folder = f"{settings.calls_dir}/under-way", run_folder
        self._store = Store.of(settings)
        self._own: set[str] = set()
        self._runs: dict[str, tuple[float, Run | None]] = {}

    def rival_for(self, key: str, forced_at: float = 0.0) -> str | None:
        """The id of another run that is computing this task. A run from before `forced_at` is of no use."""
        with ignoring(*ABSENT, PermissionError, LauncherError):
            run_folder, call_folder = self._holder_of(key)
            run = self._if_at_work(run_folder) if run_folder != self._run_folder else None
            if run and (seconds_of(run.record.submission) or 0) >= forced_at:
                is_held_up = self._is_paused_alone(run) and not _is_running(call_folder)
                return None if is_held_up else run.record.run
        return None

    def _is_paused_alone(self, other: Run) -> bool:
        """Samples that are paused together would take the task from each other, and all compute it afterwards."""
        if other.record.status != "Paused" or not exists(other.pause_request):
            return False
        own = self._if_at_work(self._run_folder) if self._run_folder else None
        return not own or not (own.record.status == "Paused" or exists(own.pause_request))

    def job_of_a_lost_run(self, key: str) -> tuple[str, Job] | None:
        """With that run's id."""
        with ignoring(*ABSENT, PermissionError, LauncherError):
            run_folder, call_folder = self._holder_of(key)
            if run_folder == self._run_folder or self._if_at_work(run_folder):
                return None
            run = Run.open(run_folder)
            job = read_job(call_folder)
            if run and run.record.status not in ENDED and job and job.task.reuse_key == key:
                return run.record.run, job
        return None

    def _holder_of(self, key: str) -> tuple[str, str]:
        run_folder, _, call_folder = retrying(lambda: os.readlink(f"{self._folder}/{key}")).partition("\n")
        return run_folder, call_folder

    def claim(self, key: str, call_folder: str, forced_at: float = 0.0) -> str | None:
        """Returns the id of the run that has it already, if there is one."""
        link = f"{self._folder}/{key}"
        for _ in range(3):
            with _if_allowed():
                try:
                    self._store.link(f"{self._run_folder}\n{call_folder}", link)
                except FileExistsError:
                    rival = self.rival_for(key, forced_at)
                    if rival:
                        return rival
                    os.unlink(link)
                    continue
                self._own.add(key)
            break
        return None

    def release(self, key: str) -> None:
        if key in self._own:
            with _if_allowed():
                link = f"{self._folder}/{key}"
                if os.readlink(link).startswith(f"{self._run_folder}\n"):
                    os.unlink(link)
            self._own.discard(key)

    def release_all(self) -> None:
        for key in list(self._own):
            self.release(key)

    def _if_at_work(self, folder: str) -> Run | None:
        asked, run = self._runs.get(folder, (-_CACHED_SECONDS, None))
        if time.monotonic() - asked >= _CACHED_SECONDS:
            run = Run.open(folder)
            if run and (run.record.status in ENDED or not run.is_hosted or _is_silent(run)):
                run = None
            self._runs[folder] = time.monotonic(), run
        return run


def _is_silent(run: Run) -> bool:
    """As after Ctrl-Z."""
    return not lives(None, run.last_heartbeat())


def _is_running(call_folder: str) -> bool:
    job = read_job(call_folder)
    return job is not None and job.phase is Phase.RUNNING


@contextmanager
def _if_allowed() -> Iterator[None]:
    """A task runs without a claim where the folder is a colleague's own, or is gone."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.EACCES, errno.EPERM, errno.EROFS):
            raise
