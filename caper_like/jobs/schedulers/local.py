"""This machine as a scheduler: a job starts once its cores, memory and GPUs are free."""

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

from caper_like.base.commands import Reply, call, spawn
from caper_like.base.files import ABSENT, exists
from caper_like.jobs.record import Verdict
from caper_like.jobs.resources import Resources
from caper_like.jobs.schedulers.base import Ending, Full, Scheduler, State, Submission, Ticket, Waiter
from caper_like.jobs.schedulers.room import Room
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
    # The runs of one process share the machine, and so these.
    _children: ClassVar[dict[str, tuple["subprocess.Popen[bytes]", Resources]]] = {}
    _adopted: ClassVar[dict[str, Ticket]] = {}
    _oldest_waiters: ClassVar[dict["Local", Waiter]] = {}

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._room = Room.of_this_process()

    def command(self, submission: Submission) -> list[str]:
        return ["/bin/bash", str(submission.script)]

    def submit(self, submission: Submission) -> str:
        command, began = self.command(submission), time.monotonic()
        environment = {**without_secrets(os.environ), _MARK: submission.name}
        with submission.log.open("ab") as log:
            try:
                process = spawn(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
            except BlockingIOError:
                raise Full("this user may start no more processes (ulimit -u)") from None
        self._children[str(process.pid)] = process, submission.resources
        self.log.add(command, Reply(0, f"started as process {process.pid}", ""), time.monotonic() - began)
        return str(process.pid)

    def rehearse(self, submission: Submission) -> None:
        """Anything can run here, if need be alone."""

    def adopt(self, ticket: Ticket) -> None:
        if ticket.job_id not in self._children:
            self._adopted[ticket.job_id] = ticket

    def keep_room_for(self, waiter: Waiter | None) -> None:
        if waiter:
            self._oldest_waiters[self] = waiter
        else:
            self._oldest_waiters.pop(self, None)

    def obstacle(self, waiter: Waiter) -> str | None:
        running = [used for process, used in list(self._children.values()) if process.poll() is None]
        running += [ticket.submission.resources for ticket in list(self._adopted.values()) if _is_job(ticket)]
        if lacking := self._room.lacks(waiter.resources, running):
            return f"for {lacking}"
        oldest = min([waiter, *self._oldest_waiters.values()], key=lambda each: each.since)
        if oldest is not waiter and self._room.lacks(waiter.resources, [*running, oldest.resources]):
            return "for an earlier task to get its turn"
        return None

    def warning(self, resources: Resources) -> str | None:
        if self._room.is_too_small_for(resources):
            return f"asks for {resources}, but this process was given {self._room}, so it runs alone"
        return None

    def find(self, name: str) -> str | None:
        return next((str(process.pid) for process in _processes_of({name})), None)

    def states(self, tickets: Sequence[Ticket]) -> dict[str, State]:
        ours = set(self._children)
        for pid, (process, _) in list(self._children.items()):
            if process.poll() is not None:
                self._children.pop(pid, None)
        states = {}
        for ticket in tickets:
            if ticket.job_id in self._children or (ticket.job_id not in ours and _is_job(ticket)):
                states[ticket.job_id] = State("running")
            else:
                self._adopted.pop(ticket.job_id, None)
        return states

    def endings(self, tickets: Sequence[Ticket]) -> dict[str, Ending]:
        self.cancel([ticket for ticket in tickets if not exists(ticket.submission.script.with_suffix(".ended"))])
        return {ticket.job_id: Ending(Verdict.EXITED, "") for ticket in tickets}

    def cancel(self, tickets: Sequence[Ticket]) -> str:
        began, processes = time.monotonic(), self._signal(tickets, signal.SIGTERM)
        self._signal(tickets, signal.SIGCONT)
        _wait(processes)
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        self._signal(tickets, signal.SIGKILL)
        _stop_containers(tickets)
        if processes:
            self.log.add(["kill", *(str(each.pid) for each in processes)], Reply(0, "", ""), time.monotonic() - began)
        return ""

    def hold(self, tickets: Sequence[Ticket]) -> str:
        """A job here is never queued: it runs from the moment it is submitted."""
        return ""

    release = hold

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
        with suppress(psutil.Error, *ABSENT, ProcessLookupError, PermissionError):
            if process not in found and process.environ().get(_MARK) in names:
                found |= dict.fromkeys([process, *process.children(recursive=True)])
    return list(found)
