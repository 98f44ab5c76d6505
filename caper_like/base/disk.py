"""Noticing a full disk. Cromwell does not: it drops what it cannot write, and goes on."""

import errno
import math
import os
import time
from contextlib import suppress
from pathlib import Path

_LEAST_FREE = 2**20
_PROBE_SECONDS = 3.0
_UNNOTICED_SECONDS = 5.0
"""How long the disk may have been full before and after it was seen to be."""


def is_full(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def lacks_room(folder: Path) -> bool:
    status = os.statvfs(folder)
    return bool(status.f_blocks) and status.f_bavail * status.f_frsize < _LEAST_FREE  # some file systems tell no size


class Disk:
    def __init__(self, folder: Path) -> None:
        self._probe, self._history = folder / "room", folder / "was-full"
        self._next_probe = 0.0
        self._full_since, self._full_until = math.inf, -math.inf
        with suppress(OSError, ValueError):  # an earlier owner's jobs may have failed then, and not be judged yet
            self._full_since, self._full_until = map(float, self._history.read_text().split())
        self._noted_until = self._full_until

    def check(self, thoroughly: bool = False) -> None:
        """Raises OSError if there is no room. A used-up quota shows only on writing, which is tried now and then."""
        try:
            self._check(thoroughly)
        except OSError as error:
            if is_full(error):
                self._full_since, self._full_until = min(self._full_since, time.time()), time.time()
            raise
        if self._noted_until != self._full_until:
            with suppress(OSError):
                self._history.write_text(f"{self._full_since} {self._full_until}\n")
                self._noted_until = self._full_until

    def was_full(self, start: float, end: float) -> bool:
        """Whether it may have been full at some time between these two. Any thread may ask."""
        with suppress(OSError):
            self.check(thoroughly=True)
        return start <= self._full_until + _UNNOTICED_SECONDS and end >= self._full_since - _UNNOTICED_SECONDS

    def _check(self, thoroughly: bool) -> None:
        if lacks_room(self._probe.parent):
            raise OSError(errno.ENOSPC, "", str(self._probe.parent))
        if thoroughly or time.monotonic() > self._next_probe:
            try:
                self._write_probe()
            except OSError:  # one refusal is no proof
                self._write_probe()
            self._next_probe = time.monotonic() + _PROBE_SECONDS

    def _write_probe(self) -> None:
        try:
            self._probe.write_bytes(bytes(8192))
        finally:
            self._probe.unlink(missing_ok=True)
