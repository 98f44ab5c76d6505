"""Noticing a full disk. Cromwell does not: it drops what it cannot write, and goes on."""

import errno
import os
import time
from pathlib import Path

_LEAST_FREE = 2**20
_PROBE_SECONDS = 3.0


def is_full(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def lacks_room(folder: Path) -> bool:
    status = os.statvfs(folder)
    return bool(status.f_blocks) and status.f_bavail * status.f_frsize < _LEAST_FREE  # some file systems tell no size


class Disk:
    def __init__(self, folder: Path) -> None:
        self._probe = folder / "room"
        self._next_probe = 0.0

    def check(self, thoroughly: bool = False) -> None:
        """Raises OSError if there is no room. A used-up quota shows only on writing, which is tried now and then."""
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
