"""Writing down that a try has started, and how it has ended."""

import errno
import os
import sys
import time

from caper_like.base.hostname import this_host

TYPE_CHECKING = False
if TYPE_CHECKING:
    import resource
    from collections.abc import Callable
    from typing import TypeVar

    from caper_like.jobs.protection.protector import InputProtector

    T = TypeVar("T")
    Result = dict[str, str | float | None]

CUT_OFF = "launcher: stopped an idle process that was reading a pipe."
"""A task's script says this on its own stderr."""
BARE = "command"
"""As its third argument, this has a script run only its command. The rest of its work is then the runner's."""
OWN_RC = "own-rc"
KEPT_OUTPUT = 32 * 1024
_PAUSES = (0.1, 0.5, 1, 2, 4, 8, 15)
_LEAST_FREE = 2**20
FULL = (errno.ENOSPC, errno.EDQUOT)


def lacks_room(prefix: str) -> bool:
    try:
        status = os.statvfs(os.path.dirname(prefix))
    except OSError:
        return False
    return bool(status.f_blocks) and status.f_bavail * status.f_frsize < _LEAST_FREE  # some file systems tell no size


def findings(disk_was_full: bool, output: bytes) -> "Result":
    found = {"disk_was_full": disk_was_full, "cut_off": CUT_OFF.encode() in output}
    return {name: True for name, is_so in found.items() if is_so}


def settle(protector: "InputProtector") -> "Result":
    """Once the task's files are in its work folder. A copy that cannot be seen to must not pass for unaltered."""
    result: Result = {"protection": protector.kind}
    try:
        result["changed_input"] = protector.changed_input()
        protector.finish()
    except OSError as error:
        if error.errno not in FULL:
            raise
        result["disk_was_full"] = True
    return result


def result_of(status: int, usage: "resource.struct_rusage", received: int | None, peak_bytes: int) -> "Result":
    code = os.waitstatus_to_exitcode(status)
    largest_process = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "time": time.time(),
        "exit_code": code if code >= 0 else 128 - code,
        "signal": received or (-code if code < 0 else None),
        "peak_memory_mb": round(max(peak_bytes, largest_process) / 2**20, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
    }


def as_json(values: "Result") -> str:
    """Importing json would double the start-up time. The only text here is names and a short sentence."""

    members = [f'"{key}": {_literal(value)}' for key, value in values.items()]
    return "{" + ", ".join(members) + "}\n"


def _literal(value: str | float | None) -> str:
    if isinstance(value, str):
        printable = value if value.isprintable() else "".join(filter(str.isprintable, value))
        return '"' + printable.replace('"', "").replace("\\", "") + '"'
    return "null" if value is None else str(value).lower()


def persisting(step: "Callable[[], T]") -> "T":
    """A record that is lost to a passing error would have a finished task taken for a killed one."""
    for pause in _PAUSES:
        try:
            return step()
        except (FileExistsError, FileNotFoundError, PermissionError):
            raise
        except OSError:
            time.sleep(pause)
    return step()


def write(path: str, data: bytes, flags: int = os.O_CREAT | os.O_TRUNC) -> None:
    descriptor = os.open(path, os.O_WRONLY | flags, 0o666)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)


def claim(prefix: str) -> bool:
    """Whoever creates this file runs the task, so a job that was queued twice still runs once."""
    try:
        persisting(lambda: os.close(os.open(f"{prefix}.started", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)))
    except FileExistsError:
        return False
    return True


def record_start(prefix: str, job_id: str, at: float = 0.0, runner: str | None = None, job: bytes = b"") -> None:
    """`job` is the job's whole record, where launcher has not saved that.

    Without `at`, the task begins once this is written. A wait for room on the disk is then no part of its time.
    """

    def write_it() -> None:
        facts: Result = {"host": this_host(), "time": at or time.time(), "job_id": job_id or None, "runner": runner}
        started = as_json(facts).encode()
        if job:
            started = b'%s, "job": %s}\n' % (started.removesuffix(b"}\n"), job)
        write(f"{prefix}.started", started, 0)

    persisting(write_it)


def record_end(prefix: str, result: "Result", output: bytes) -> None:
    try:
        if result["exit_code"]:
            write(f"{prefix}.stderr", output)
        write(f"{prefix}.ending", as_json(result).encode())
        os.replace(f"{prefix}.ending", f"{prefix}.ended")
    except OSError as error:
        if error.errno in FULL:
            result["disk_was_full"] = True  # for when there is room to say so
        raise


def waits_for_room(result: "Result", error: OSError) -> bool:
    """The record of a success is worth any wait. Without one, the task would run again."""
    return error.errno in FULL and not result["exit_code"] and not result["signal"]


def failure(code: int) -> "Result":
    return {"time": time.time(), "exit_code": code, "signal": None, "peak_memory_mb": None, "cpu_seconds": None}
