"""A lock that dies with its holder, on any host.

A holder that stalls can lose it. So what it guards is either safe to do twice, or also guarded by a `Claim`.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.heartbeat import BEAT_SECONDS, LOST_AFTER_SECONDS
from caper_like.base.writing import in_new_folder

if TYPE_CHECKING:
    import filelock

LEASE_SECONDS = 30.0
"""filelock refuses a lock whose holder chose another duration, so no release may change this."""
_POLL_SECONDS = 0.1


def lock_file(path: Path) -> Path:
    """Format 1 may have left a lock of its own making at `path` itself."""
    return path.with_name(f"{path.name}.lock")


@contextmanager
def holding(path: Path, on_wait: Callable[[str], None]) -> Iterator[None]:
    """Hold the lock named `path`. If someone else does, `on_wait` is told who, once."""
    import filelock

    lease = _lease(in_new_folder(lock_file(path)))
    announced = False
    while True:
        with expecting(filelock.Timeout):
            retrying(lambda: lease.acquire(timeout=_POLL_SECONDS))
            break
        if not announced and _clear_if_abandoned(lock_file(path)):
            continue
        owner = lease.owner
        if owner and not announced:
            announced = True
            on_wait(f"process {owner.pid} on {owner.hostname}")
        time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        with ignoring(OSError):  # it expires by itself
            lease.release()


def _lease(file: Path) -> "filelock.SoftFileLease":
    import filelock

    return filelock.SoftFileLease(
        file, lease_duration=LEASE_SECONDS, heartbeat_interval=BEAT_SECONDS, thread_local=False
    )


def _clear_if_abandoned(file: Path) -> bool:
    """filelock counts a holder's silence only from when it first looks, even if that holder died a week ago."""
    import tempfile

    with ignoring(OSError):  # a Timeout is one. The lease then expires in the usual way
        with tempfile.TemporaryFile(dir=file.parent) as fresh:
            now = os.fstat(fresh.fileno()).st_mtime  # by the file server's clock, which may not be ours
        if now - file.stat().st_mtime > LOST_AFTER_SECONDS:
            # One at a time, or the second would delete the lease that the first has just taken.
            with _lease(file.with_suffix(".clearing")).acquire(timeout=_POLL_SECONDS):
                if now - file.stat().st_mtime > LOST_AFTER_SECONDS:
                    file.unlink()
                    return True
    return False
