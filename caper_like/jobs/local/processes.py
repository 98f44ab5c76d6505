"""Finding and stopping the processes of local jobs, whoever started them."""

import signal
import time
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from caper_like.base.commands import call
from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.files import ABSENT, exists
from caper_like.base.hostname import this_host
from caper_like.base.lazy import lazy_module
from caper_like.base.records import read_json_if_whole
from caper_like.jobs.node.processes import MARK
from caper_like.jobs.record import Job, Started

if TYPE_CHECKING:
    import psutil
else:
    psutil = lazy_module("psutil")

_GRACE_SECONDS = 3
_STOP_CONTAINER_SECONDS = 30


def is_marked(pid: str, name: str) -> bool:
    with ignoring(psutil.Error, ValueError):
        return psutil.Process(int(pid)).environ().get(MARK) == name
    return False


def is_running(job: Job) -> bool:
    return is_marked(job.last.job_id or "", job.last.name) or _awaits_its_record(job)


def find(job: Job) -> str | None:
    return next((str(process.pid) for process in _processes_of({job.last.name})), None)


def stop(jobs: Sequence[Job]) -> list[int]:
    """Returns the pids that it has found."""
    names = {job.last.name for job in jobs}
    processes = _signal(names, signal.SIGTERM)
    _signal(names, signal.SIGCONT)
    deadline = time.monotonic() + _GRACE_SECONDS
    while any(map(_lives, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in processes:
        with expecting(psutil.Error):
            process.kill()
    _signal(names, signal.SIGKILL)
    _stop_containers(jobs)
    return [process.pid for process in processes]


def _awaits_its_record(job: Job) -> bool:
    """A shared runner records the end of a task only after the task's first process is gone."""
    if exists(f"{job.prefix}.ended"):
        return False
    started = read_json_if_whole(f"{job.prefix}.started", Started)
    if not started or not started.runner or started.host != this_host():
        return False
    pid, _, token = started.runner.partition(" ")
    with ignoring(psutil.Error, ValueError):
        return token in psutil.Process(int(pid)).cmdline()
    return False


def _signal(names: Collection[str], number: int) -> list["psutil.Process"]:
    processes = _processes_of(names)
    for process in processes:
        with expecting(psutil.Error):
            process.send_signal(number)
    return processes


def _lives(process: "psutil.Process") -> bool:
    """psutil's own wait would count a zombie that nobody has reaped as alive."""
    with expecting(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _stop_containers(jobs: Sequence[Job]) -> None:
    """A runner stops its own, unless it is killed first. Stopping one that is gone does no harm."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor() as pool:
        for job in jobs:
            if job.last.stop_command:
                pool.submit(call, job.last.stop_command, timeout=_STOP_CONTAINER_SECONDS)


def _processes_of(names: Collection[str]) -> list["psutil.Process"]:
    if not names:
        return []
    found: dict[psutil.Process, None] = {}
    for process in psutil.process_iter():
        with ignoring(psutil.Error, *ABSENT, ProcessLookupError, PermissionError):
            if process not in found and process.environ().get(MARK) in names:
                found |= dict.fromkeys([process, *process.children(recursive=True)])
    return list(found)
