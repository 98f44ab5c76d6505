"""Telling whether the process that owns something still lives."""

import functools
import os
import sys

from msgspec import Struct

from caper_like.base.hostname import this_host


class Process(Struct, frozen=True):
    host: str
    pid: int
    born: float
    """Seconds from boot to the process's start, which tells it from a later one with the same pid."""

    @classmethod
    def of(cls, pid: int) -> "Process":
        return cls(this_host(), pid, _birth(pid) or 0.0)

    @classmethod
    def current(cls) -> "Process":
        return cls(this_host(), os.getpid(), _own_birth(os.getpid()))

    def is_alive(self) -> bool | None:
        """None for a process on another host, which cannot be seen from here."""
        if self.host != this_host():
            return None
        born = _birth(self.pid)
        return born is not None and abs(born - self.born) < 2


@functools.cache
def _own_birth(pid: int) -> float:
    if sys.platform != "linux":
        return _birth(pid) or 0.0
    with open("/proc/self/stat", "rb") as stat:  # importing psutil for this would be a twentieth of a short run
        ticks = int(stat.read().rpartition(b")")[2].split()[19])
    return ticks / os.sysconf("SC_CLK_TCK")


def _birth(pid: int) -> float | None:
    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time() - psutil.boot_time()
    except psutil.Error:
        return None
