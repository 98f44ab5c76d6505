"""Running the programs of a site (schedulers, container runtimes, Java) without ever hanging on one."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

TIMED_OUT = 124
NOT_FOUND = 127


class Reply(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def ok(self) -> bool:
        return self.code == 0

    @property
    def words(self) -> str:
        """All that the program said."""
        return f"{self.err.strip()}\n{self.out.strip()}".strip()


def call(
    command: Sequence[str | Path],
    *,
    timeout: float,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stop: threading.Event | None = None,
) -> Reply:
    """Run a command to its end, its time-out, or `stop`. Failing to run is a reply too, with the shell's codes."""
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=env, cwd=cwd, start_new_session=True
        )
    except OSError as error:
        return Reply(NOT_FOUND, "", f"{command[0]}: {error.strerror}")
    deadline = time.monotonic() + timeout
    with process:
        try:
            while time.monotonic() < deadline and not (stop and stop.is_set()):
                with suppress(subprocess.TimeoutExpired):
                    out, err = process.communicate(timeout=0.2)
                    return Reply(process.returncode, out.decode(errors="replace"), err.decode(errors="replace"))
        finally:
            if process.returncode is None:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
    return Reply(TIMED_OUT, "", f"{command[0]}: no answer within {timeout:g} s")
