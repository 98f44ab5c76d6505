"""What the other launcher processes of this user hold of this machine, and wait for.

Each process keeps a page in a folder of the home. A task counts for as long as it lives, also after its launcher has
died. No result depends on this: where the folder or its lock does not work, each process goes by what it can see.
"""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import ClassVar

from msgspec import Struct

from caper_like.base.files import digest, read_json_if_whole, write_json
from caper_like.base.host import this_host
from caper_like.jobs.resources import Resources
from caper_like.jobs.schedulers.base import Waiter
from caper_like.jobs.shared_runner import MARK
from caper_like.jobs.site import allocation
from caper_like.settings.catalogue import home

_LOCK_SECONDS = 1.0
"""A process that is stopped while it has the lock holds up the others for no longer."""
_RENEW_SECONDS, _EXPIRY_SECONDS = 2.0, 6.0
"""Room is kept only for a process that keeps saying that it waits."""


class Held(Struct, frozen=True, omit_defaults=True):
    pid: str
    name: str
    resources: Resources
    gpus: tuple[str, ...] = ()


class _Page(Struct):
    running: list[Held]
    waiter: Waiter | None
    written: float


class Ledger:
    _told: ClassVar[dict[str, _Page]] = {}
    """By folder. All the runs of a process write one page."""

    def __init__(self, lives: Callable[[Held], bool]) -> None:
        """A scheduler's job, a task of ours and a set of pinned cores are each a machine of their own."""
        cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        machine = digest(this_host(), allocation(), os.environ.get(MARK), str(cores))
        self._folder, self._own, self._lives = f"{home()}/machines/{machine}", f"{os.getpid()}-{_STARTED}", lives
        self._lock: int | None = None

    def lock(self) -> None:
        deadline = time.monotonic() + _LOCK_SECONDS
        with suppress(OSError):
            if self._lock is None:
                if not os.path.isdir(self._folder):
                    os.makedirs(self._folder, exist_ok=True)
                self._lock = os.open(f"{self._folder}/.lock", os.O_RDWR | os.O_CREAT, 0o600)
            while time.monotonic() < deadline:
                with suppress(BlockingIOError):
                    return fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                time.sleep(0.002)
        return None

    def unlock(self) -> None:
        if self._lock is not None:
            with suppress(OSError):
                os.close(self._lock)
            self._lock = None

    def of_the_others(self) -> tuple[list[Held], list[Waiter]]:
        running, waiters = [], []
        with suppress(OSError):
            for path, page in self._pages():
                alive, is_recent = list(filter(self._lives, page.running)), time.time() - page.written < _EXPIRY_SECONDS
                running += alive
                waiters += [page.waiter] if page.waiter and is_recent else []
                if not alive and not is_recent:
                    os.unlink(path)
        return running, waiters

    def tell(self, running: list[Held], waiter: Waiter | None) -> None:
        """The end of a task needs no telling, since the others see it."""
        told, now = self._told.get(self._folder) or _Page([], None, 0), time.time()
        is_stale = waiter != told.waiter or (waiter and now - told.written > _RENEW_SECONDS)
        if is_stale or not set(running) <= set(told.running):
            page = self._told[self._folder] = _Page(running, waiter, now)
            with suppress(OSError):
                write_json(f"{self._folder}/{self._own}", page)

    def leave(self) -> None:
        with suppress(OSError):
            os.unlink(f"{self._folder}/{self._own}")
        self._told.pop(self._folder, None)

    def _pages(self) -> Iterator[tuple[str, _Page]]:
        for name in os.listdir(self._folder):
            if name != self._own and "." not in name and (page := read_json_if_whole(f"{self._folder}/{name}", _Page)):
                yield f"{self._folder}/{name}", page


_STARTED = time.time_ns()
