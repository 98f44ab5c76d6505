"""What the other launcher processes of this user hold of this machine, and wait for.

Each process keeps an entry in a folder of the home. A task counts for as long as it lives, also after its launcher has
died. No result depends on this: where the folder or its lock does not work, each process goes by what it can see.

A process that is alone does not write its entry for every short task. It marks the entry as provisional, and a newcomer
then counts all that is in it.
"""

import functools
import os
import time
from collections.abc import Iterator

from msgspec import Struct

from caper_like.base.brief_lock import BriefLock
from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.hostname import this_host
from caper_like.base.records import read_json_if_whole, write_json
from caper_like.jobs.job_variables import allocation
from caper_like.jobs.local.processes import is_marked
from caper_like.jobs.node.processes import MARK
from caper_like.jobs.resources import Resources
from caper_like.settings.catalogue import home

_RENEW_SECONDS, _EXPIRY_SECONDS = 2.0, 6.0
"""Room is kept only for a process that keeps saying that it waits."""
_PROVISIONAL_SECONDS = 0.25
"""How long a provisional entry may lag. Others believe it for `_RENEW_SECONDS`."""


class Waiter(Struct, frozen=True, array_like=True):
    since: float
    resources: Resources
    cohort: str = ""
    rank: tuple[float, ...] = ()
    """In its cohort, the lowest goes first."""


class Held(Struct, frozen=True, omit_defaults=True):
    pid: str
    name: str
    resources: Resources
    gpus: tuple[str, ...] = ()


class _LedgerEntry(Struct):
    running: list[Held]
    waiter: Waiter | None
    written: float
    is_provisional: bool = False


class Ledger:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._own = f"{os.getpid()}-{time.time_ns()}"
        self._lock = BriefLock(f"{folder}/.lock", functools.partial(os.makedirs, exist_ok=True))
        self._told = _LedgerEntry([], None, 0)
        self.is_alone = True
        """As of the last look at the others."""

    def lock(self) -> None:
        self._lock.take()

    def unlock(self) -> None:
        self._lock.release()

    def of_the_others(self) -> tuple[list[Held], list[Waiter]]:
        running = []
        waiters = []
        self.is_alone = True
        with ignoring(OSError):
            for path, entry in self._entries():
                age = time.time() - entry.written
                alive = entry.running if entry.is_provisional and age < _RENEW_SECONDS else _alive(entry.running)
                running += alive
                if entry.waiter and age < _EXPIRY_SECONDS:
                    waiters.append(entry.waiter)
                if not alive and age >= _EXPIRY_SECONDS:
                    os.unlink(path)
                self.is_alone &= not alive and not entry.waiter
        return running, waiters

    def tell(self, running: list[Held], waiter: Waiter | None, is_busy: bool) -> None:
        """While `is_busy`, short tasks follow each other quickly. Call it again and again."""
        told = self._told
        age = time.time() - self._told.written
        if told.is_provisional:
            is_due = age > _PROVISIONAL_SECONDS or not self.is_alone or not _covers(told.running, running)
        else:
            # The end of a task needs no telling, since the others see it.
            is_due = waiter != told.waiter or bool(waiter and age > _RENEW_SECONDS) or not {*running} <= {*told.running}
        if is_due:
            is_provisional = (is_busy and self.is_alone) or any(not each.pid for each in running)
            self._told = _LedgerEntry(running, waiter, time.time(), is_provisional)
            with ignoring(OSError):
                write_json(f"{self._folder}/{self._own}", self._told)

    def leave(self) -> None:
        if self._told.written:
            with ignoring(OSError):
                os.unlink(f"{self._folder}/{self._own}")
        self._told = _LedgerEntry([], None, 0)

    def _entries(self) -> Iterator[tuple[str, _LedgerEntry]]:
        for name in os.listdir(self._folder):
            path = f"{self._folder}/{name}"
            entry = read_json_if_whole(path, _LedgerEntry) if name != self._own and "." not in name else None
            if entry:
                yield path, entry


def folder_of_this_machine() -> str:
    """A scheduler's job, a task of ours and a set of pinned cores are each a machine of their own."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    return f"{home()}/machines/{digest(this_host(), allocation(), os.environ.get(MARK), str(cores))}"


def _alive(running: list[Held]) -> list[Held]:
    return [each for each in running if is_marked(each.pid, each.name)]


def _covers(told: list[Held], running: list[Held]) -> bool:
    """Whether as much of each request has been told of."""
    left = [(each.resources, each.gpus) for each in told]
    for request in ((each.resources, each.gpus) for each in running):
        if request not in left:
            return False
        left.remove(request)
    return True
