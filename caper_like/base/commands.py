"""Running the programs of a site (schedulers, container runtimes, Java) without ever hanging on one."""

import errno
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import ignoring

TIMED_OUT = 124
NOT_FOUND = 127
_NO_SUCH_PROGRAM = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ENOEXEC)


class Reply(Struct, frozen=True):
    code: int
    out: str
    err: str

    @property
    def ok(self) -> bool:
        return self.code == 0

    @property
    def words(self) -> str:
        """Its stderr and stdout together."""
        return f"{self.err.strip()}\n{self.out.strip()}".strip()


def spawn(command: Sequence[str | Path], **options: Any) -> "subprocess.Popen[bytes]":
    """Start a program in a session of its own, where a terminal's Ctrl-C does not reach it."""
    try:
        return retrying(lambda: subprocess.Popen(command, start_new_session=True, **options))
    except OSError as error:
        error.filename = str(error.filename or command[0])
        raise


def call(
    command: Sequence[str | Path],
    *,
    timeout: float,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stop: threading.Event | None = None,
) -> Reply:
    """Run a command to its end, its time-out, or `stop`. A program that is not there is a reply, with the shell's code.

    Raises OSError if it could not be started for another reason, which says nothing about the program.
    """
    pipe = subprocess.PIPE
    try:
        process = spawn(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=env, cwd=cwd)
    except OSError as error:
        if error.errno not in _NO_SUCH_PROGRAM or error.filename != str(command[0]):
            raise
        return Reply(NOT_FOUND, "", f"{command[0]}: {error.strerror}")
    deadline = time.monotonic() + timeout
    last_stderr = ""
    with process:
        try:
            while time.monotonic() < deadline and not (stop and stop.is_set()):
                try:
                    out, err = process.communicate(timeout=0.2)
                    return Reply(process.returncode, out.decode(errors="replace"), err.decode(errors="replace"))
                except subprocess.TimeoutExpired as unfinished:
                    last_stderr = (unfinished.stderr or b"")[-1000:].decode(errors="replace")
        finally:
            if process.returncode is None:
                with ignoring(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
    return Reply(TIMED_OUT, "", f"{command[0]}: no answer within {timeout:g} s\n{last_stderr}".strip())
