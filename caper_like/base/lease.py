"""A lock that dies with its holder, on any host.

It only saves duplicate work. A stalled holder can lose it, so whatever it guards must be safe to do twice.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from caper_like.base.files import read_json
from caper_like.base.processes import Process

BEAT_SECONDS = 3.0
STALE_SECONDS = 20.0


@contextmanager
def heartbeat(path: Path) -> Iterator[None]:
    """Keep a file's time fresh while the block runs."""
    done = threading.Event()

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            with suppress(OSError):
                os.utime(path)

    path.touch()
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()


@contextmanager
def lease(path: Path, on_wait: Callable[[str], None]) -> Iterator[None]:
    """Hold `path`. If someone else does, `on_wait` is told who, once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    me = Process.current()
    _acquire(path, me, on_wait)
    try:
        with heartbeat(path):
            yield
    finally:
        if read_json(path, Process) in (me, None):
            path.unlink(missing_ok=True)


def _acquire(path: Path, me: Process, on_wait: Callable[[str], None]) -> None:
    last_beat, seen_at, announced = None, 0.0, False
    while True:
        with suppress(FileExistsError), path.open("xb") as stream:
            stream.write(msgspec.json.encode(me))
            return
        holder = read_json(path, Process)  # opening the file also refreshes NFS's cached times
        with suppress(FileNotFoundError):
            # Clocks differ between hosts, so silence is measured on ours alone.
            if (beat := path.stat().st_mtime_ns) != last_beat:
                last_beat, seen_at = beat, time.monotonic()
            if (holder and holder.is_alive() is False) or time.monotonic() - seen_at > STALE_SECONDS:
                path.unlink()
                continue
        if holder and not announced:
            announced = True
            on_wait(f"process {holder.pid} on {holder.host}")
        time.sleep(0.1)
