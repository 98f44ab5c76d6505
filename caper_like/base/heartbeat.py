"""Showing other hosts that a process lives, by a file whose time it keeps fresh."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.files import ABSENT
from caper_like.base.processes import Process
from caper_like.base.records import read_json_if_whole, write_json

BEAT_SECONDS = 3.0
LOST_AFTER_SECONDS = 90
"""Silence after which a process on another host counts as dead. NFS may show a file's time a minute late."""


@contextmanager
def heartbeat(path: Path) -> Iterator[None]:
    """Keep a file's time fresh while the block runs."""
    done = threading.Event()

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            with ignoring(OSError):
                os.utime(path)

    retrying(path.touch)
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def last_beat(*files: Path) -> float:
    """The time of the freshest. Zero if all are absent."""
    latest = 0.0
    for file in files:
        with expecting(*ABSENT):
            status = retrying(file.stat)
            changed = min(status.st_mtime, status.st_ctime)  # a time can be set by hand, but not the time of setting it
            is_in_the_future = changed >= time.time() + BEAT_SECONDS
            latest = max(latest, _first_seen(file, changed) if is_in_the_future else changed)
    return latest


def _first_seen(file: Path, future: float) -> float:
    """A time in the future is from another clock, and tells only whether it changes. So note when it was first seen."""
    note = file.with_name(f"{file.name}.seen")
    with ignoring(OSError):  # a reader may have no right to write here
        seen = read_json_if_whole(note, tuple[float, float])
        if seen and seen[0] == future and seen[1] <= time.time():
            return seen[1]
        write_json(note, (future, time.time()))
    return time.time()


def lives(owner: Process | None, last_sign: float, lost_after: float = LOST_AFTER_SECONDS) -> bool:
    alive = owner.is_alive() if owner else None
    if alive is not None:
        return alive
    return time.time() - last_sign < lost_after
