"""This machine as a scheduler: a job starts once its cores and memory are free."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import ClassVar

import psutil

from caper_like.base.commands import call
from caper_like.base.quantities import count, format_megabytes
from caper_like.jobs.record import Verdict
from caper_like.jobs.resources import Resources
from caper_like.jobs.schedulers import capacity
from caper_like.jobs.schedulers.base import Ending, Full, Scheduler, State, Submission, Ticket
from caper_like.jobs.site import without_secrets
from caper_like.settings.catalogue import Settings

# Every process of a job inherits this, so that it is found after its parent has died and never by a reused pid.
_MARK = "LAUNCHER_JOB"
_GRACE_SECONDS = 3
_STOP_CONTAINER_SECONDS = 30


class Local(Scheduler):
    name = "local"
    title = "This machine"
    job_id_variable = "$"
    is_cluster = False
    admitting = threading.Lock()
    _children: ClassVar[dict[str, tuple["subprocess.Popen[bytes]", Resources]]] = {}
    """Those of all the runs in this process, since they share the machine."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.capacity = capacity.measure()

    def command(self, submission: Submission) -> list[str]:
        return ["/bin/bash", str(submission.script)]

    def submit(self, submission: Submission) -> str:
        with submission.log.open("ab") as log:
            try:
                process = subprocess.Popen(
                    self.command(submission),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env={**without_secrets(os.environ), _MARK: submission.name},
                    start_new_session=True,
                )
            except BlockingIOError:
                raise Full("this user may start no more processes (ulimit -u)") from None
        self._children[str(process.pid)] = process, submission.resources
        return str(process.pid)

    def rehearse(self, submission: Submission) -> None:
        """Anything can run here, if need be alone."""

    def obstacle(self, resources: Resources) -> str | None:
        running = [used for process, used in list(self._children.values()) if process.poll() is None]
        if not running or self._fits(*running, resources):
            return None
        lacks_cpu = sum(each.cpu for each in (*running, resources)) > self.capacity.cpu
        return f"for {count(resources.cpu, 'free CPU') if lacks_cpu else 'free memory'}"

    def warning(self, resources: Resources) -> str | None:
        if self._fits(resources):
            return None
        given = f"{count(self.capacity.cpu, 'CPU')} and {format_megabytes(self.capacity.memory_mb)}"
        return f"asks for {resources}, but this process was given {given}, so it runs alone"

    def _fits(self, *requests: Resources) -> bool:
        cpu, memory_mb = sum(each.cpu for each in requests), sum(each.memory_mb or 0 for each in requests)
        return cpu <= self.capacity.cpu and memory_mb <= self.capacity.memory_mb

    def find(self, name: str) -> str | None:
        return next((str(process.pid) for process in _processes_of({name})), None)

    def states(self, tickets: Sequence[Ticket]) -> dict[str, State]:
        ours = set(self._children)
        for pid, (process, _) in list(self._children.items()):
            if process.poll() is not None:
                self._children.pop(pid, None)
        return {
            ticket.job_id: State("running")
            for ticket in tickets
            if ticket.job_id in self._children or (ticket.job_id not in ours and _is_job(ticket))
        }

    def endings(self, tickets: Sequence[Ticket]) -> dict[str, Ending]:
        self.cancel([ticket for ticket in tickets if not ticket.submission.script.with_suffix(".ended").exists()])
        return {ticket.job_id: Ending(Verdict.EXITED, "") for ticket in tickets}

    def cancel(self, tickets: Sequence[Ticket]) -> None:
        processes = self._signal(tickets, signal.SIGTERM)
        self._signal(tickets, signal.SIGCONT)
        _wait(processes)
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        self._signal(tickets, signal.SIGKILL)
        _stop_containers(tickets)

    def hold(self, tickets: Sequence[Ticket]) -> None:
        """A job here is never queued: it runs from the moment it is submitted."""

    def release(self, tickets: Sequence[Ticket]) -> None:
        """Nothing is ever held."""

    def _signal(self, tickets: Sequence[Ticket], number: int) -> list[psutil.Process]:
        processes = _processes_of({ticket.submission.name for ticket in tickets})
        for process in processes:
            with suppress(psutil.Error):
                process.send_signal(number)
        return processes


def _stop_containers(tickets: Sequence[Ticket]) -> None:
    """A runner stops its own, unless it is killed first. Stopping one that is gone does no harm."""
    with ThreadPoolExecutor() as pool:
        for ticket in tickets:
            if ticket.stop_command:
                pool.submit(call, ticket.stop_command, timeout=_STOP_CONTAINER_SECONDS)


def _wait(processes: list[psutil.Process]) -> None:
    """psutil's own wait would count a zombie that nobody has reaped as alive."""

    def lives(process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + _GRACE_SECONDS
    while any(map(lives, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)


def _is_job(ticket: Ticket) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(int(ticket.job_id)).environ().get(_MARK) == ticket.submission.name
    return False


def _processes_of(names: set[str]) -> list[psutil.Process]:
    found: dict[psutil.Process, None] = {}
    for process in psutil.process_iter() if names else ():
        with suppress(psutil.Error, OSError):
            if process not in found and process.environ().get(_MARK) in names:
                found |= dict.fromkeys([process, *process.children(recursive=True)])
    return list(found)
