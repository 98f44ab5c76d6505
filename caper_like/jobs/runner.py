"""Runs one task on its node, and records how it went.

    python -I -S runner.py [--OPTION=VALUE]... RECORD_PREFIX JOB_ID STOP_COMMAND COMMAND...

It starts for every job, so it imports only a few built-in modules, and of this package only what does the same.
"""

import errno
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import resource
    import signal
    from collections.abc import Callable
    from typing import TypeVar

    from caper_like.jobs.protection.shield import Shield

    T = TypeVar("T")
    Result = dict[str, str | float | None]
else:
    import _signal as signal  # the same without its enums, whose import is a third of the start-up time

SCRATCH = "<launcher-scratch>"
"""In a command, this stands for the folder that is made on the node."""
CUT_OFF = "launcher: stopped an idle process that was reading a pipe."
"""A task's script says this on its own stderr."""
DUPLICATE = 75
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU)
GRACE_SECONDS = 2.0
FIRST_SAMPLE_SECONDS, SAMPLE_SECONDS = 0.2, 2.0
_PAUSES = (0.1, 0.5, 1, 2, 4, 8, 15)
KEPT_OUTPUT = 32 * 1024
_LEAST_FREE = 2**20
_SET_CHILD_SUBREAPER = 36
_FULL = (errno.ENOSPC, errno.EDQUOT)


class Runner:
    def __init__(self, stop_command: str, prefix: str) -> None:
        self.stop_command, self.prefix = stop_command, prefix
        self.shield: Shield | None = None
        self.disk_was_full = False
        self.received: int | None = None
        self.child = 0
        self.output = b""
        self.peak_bytes = 0
        for number in STOP_SIGNALS:
            signal.signal(number, self.on_signal)

    def run(self, command: list[str], own_folders: tuple[str, ...] = ()) -> "Result":
        from caper_like.jobs.starting import start

        pipe, writing_end = os.pipe()
        wake, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        if not self.stop_command:  # a container bounds its own processes, and its runtime's helpers serve others too
            adopt_orphans()
        self.child = persisting(lambda: start(command, dict(os.environ), writing_end, self.shield, own_folders))
        os.close(writing_end)

        sources, next_sample, kill_at = [pipe, wake], time.monotonic() + FIRST_SAMPLE_SECONDS, None
        while (finished := os.wait4(-1, os.WNOHANG))[0] != self.child:
            if finished[0]:
                continue  # an orphan
            now = time.monotonic()
            if self.received and kill_at is None:
                kill_at = now + GRACE_SECONDS
                self.terminate()
            elif kill_at and now > kill_at:
                os.kill(self.child, signal.SIGKILL)
            if now > next_sample:
                next_sample = now + SAMPLE_SECONDS
                self.peak_bytes = max(self.peak_bytes, resident_bytes(self.child))
                self.disk_was_full = self.disk_was_full or lacks_room(self.prefix)
            self.read(sources, pipe, 0.25)
        # The pipe closes once the script's `tee`s have written all; a daemon that the task left would hold it for ever.
        give_up = time.monotonic() + GRACE_SECONDS
        while pipe in sources and time.monotonic() < give_up:
            self.read(sources, pipe, 0.1)
        signal_group(signal.SIGTERM)
        if not self.stop_command:
            end_orphans()

        result = result_of(finished[1], finished[2], self.received, self.peak_bytes)
        result |= findings(self.disk_was_full or lacks_room(self.prefix), self.output)
        # A container daemon's processes are not our children, so they were not measured.
        return {**result, "peak_memory_mb": None, "cpu_seconds": None} if self.stop_command else result

    def settle(self) -> "Result":
        shield = self.shield
        return persisting(lambda: settle(shield)) if shield else {}

    def read(self, sources: list[int], pipe: int, timeout: float) -> None:
        for source in select.select(sources, [], [], timeout)[0]:
            data = os.read(source, 2**16)
            if not data:
                sources.remove(source)
            elif source == pipe:
                self.output = (self.output + data)[-KEPT_OUTPUT:]

    def on_signal(self, number: int, frame: object) -> None:
        self.received = self.received or number

    def terminate(self) -> None:
        signal_group(signal.SIGTERM)
        os.kill(self.child, signal.SIGTERM)
        if self.stop_command:
            os.system(f"{self.stop_command} >/dev/null 2>&1")


def lacks_room(prefix: str) -> bool:
    try:
        status = os.statvfs(os.path.dirname(prefix))
    except OSError:
        return False
    return bool(status.f_blocks) and status.f_bavail * status.f_frsize < _LEAST_FREE  # some file systems tell no size


def findings(disk_was_full: bool, output: bytes) -> "Result":
    found = {"disk_was_full": disk_was_full, "cut_off": CUT_OFF.encode() in output}
    return {name: True for name, is_so in found.items() if is_so}


def settle(shield: "Shield") -> "Result":
    """Once the task's files are in its work folder. A copy that cannot be seen to must not pass for unaltered."""
    result: Result = {"protection": shield.kind}
    try:
        result["changed_input"] = shield.changed_input()
        shield.finish()
    except OSError as error:
        if error.errno not in _FULL:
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


def signal_group(number: int) -> None:
    """Signal the rest of our process group, unless it belongs to a scheduler's wrapper.

    The task stays in this group because Grid Engine kills nothing outside it.
    """
    if os.getpgrp() == os.getpid():
        signal.signal(number, signal.SIG_IGN)
        os.killpg(0, number)


def adopt_orphans() -> None:
    """Have a process whose parent dies become our child, so that none can slip away. Only Linux can."""
    try:
        import ctypes

        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    except (ImportError, AttributeError, OSError):
        pass


def end_orphans() -> None:
    signal_trees(children_of(os.getpid()), signal.SIGTERM)
    began = time.monotonic()
    while (orphans := children_of(os.getpid())) and time.monotonic() < began + 2 * GRACE_SECONDS:
        if time.monotonic() > began + GRACE_SECONDS:
            signal_trees(orphans, signal.SIGKILL)
        if not os.waitpid(-1, os.WNOHANG)[0]:
            time.sleep(0.02)


def signal_trees(pids: list[int], number: int) -> None:
    for each in [each for pid in pids for each in tree_of(pid)]:
        try:  # noqa: SIM105 (contextlib would add to the start-up time)
            os.kill(each, number)
        except OSError:
            pass


def tree_of(pid: int) -> list[int]:
    tree = [pid]
    for each in tree:
        tree += children_of(each)
    return tree


def children_of(pid: int) -> list[int]:
    """Empty where there is no /proc."""
    found: list[int] = []
    try:
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/children") as children:
                found += map(int, children.read().split())
    except OSError:
        pass
    return found


def resident_bytes(pid: int) -> int:
    """The memory of a process and its descendants. Zero where there is no /proc."""
    total = 0
    for each in tree_of(pid):
        try:
            with open(f"/proc/{each}/statm") as statm:
                total += int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        except OSError:
            continue
    return total


def as_json(values: "Result") -> str:
    """Importing json would double the start-up time. The only text here is names and a short sentence."""

    def literal(value: str | float | None) -> str:
        if isinstance(value, str):
            return '"' + "".join(c for c in value if c.isprintable() and c not in '"\\') + '"'
        return "null" if value is None else str(value).lower()

    return "{" + ", ".join(f'"{key}": {literal(value)}' for key, value in values.items()) + "}\n"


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


def write(path: str, data: bytes, mode: str = "wb") -> None:
    with open(path, mode) as file:
        file.write(data)


def claim(prefix: str) -> bool:
    """Whoever creates this file runs the task, so a job that was queued twice still runs once."""
    try:
        persisting(lambda: os.close(os.open(f"{prefix}.started", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)))
    except FileExistsError:
        return False
    return True


def record_start(prefix: str, job_id: str, at: float, runner: str | None = None) -> None:
    from caper_like.base.host import this_host

    started = as_json({"host": this_host(), "time": at, "job_id": job_id or None, "runner": runner})
    persisting(lambda: write(f"{prefix}.started", started.encode(), "r+b"))


def record_end(prefix: str, result: "Result", output: bytes) -> None:
    try:
        if result["exit_code"]:
            write(f"{prefix}.stderr", output)
        write(f"{prefix}.ending", as_json(result).encode())
        os.replace(f"{prefix}.ending", f"{prefix}.ended")
    except OSError as error:
        if error.errno in _FULL:
            result["disk_was_full"] = True  # for when there is room to say so
        raise


def waits_for_room(result: "Result", error: OSError) -> bool:
    """The record of a success is worth any wait. Without one, the task would run again."""
    return error.errno in _FULL and not result["exit_code"] and not result["signal"]


def failure(code: int) -> "Result":
    return {"time": time.time(), "exit_code": code, "signal": None, "peak_memory_mb": None, "cpu_seconds": None}


def run_with_a_tmpdir(runner: Runner, command: list[str], work_dir: str, site: str | None) -> "Result":
    from caper_like.jobs.temporary import Temporary

    temporary = persisting(lambda: Temporary(work_dir, site))
    try:
        return runner.run([temporary.filled_in(word) for word in command], (work_dir, temporary.folder))
    finally:
        temporary.remove()


def run_in_scratch(runner: Runner, command: list[str], prefix: str, options: dict[str, str]) -> "Result":
    from caper_like.jobs.scratch import Scratch, Unusable

    work_dir, result = options["work-dir"], failure(1)
    try:
        scratch = Scratch(options["scratch"], work_dir, options["link"], f"{prefix}.files")
        try:
            command = [word.replace(SCRATCH, scratch.folder) for word in command]
            result = run_with_a_tmpdir(runner, command, f"{scratch.folder}/work", scratch.folder)
            is_accepted = options["accepted"] == "*" or str(result["exit_code"]) in options["accepted"].split()
            scratch.bring_back(is_accepted and not result["signal"], lambda: runner.received)
        finally:
            scratch.remove()
            result |= runner.settle()
        if is_accepted and not result["signal"] and options.get("then"):
            os.system(options["then"])
    except Unusable as error:
        result |= {"exit_code": result["exit_code"] or 1, "scratch_problem": str(error)}
    return result | {"command_ended": result["time"], "time": time.time()}


def main(options: dict[str, str], prefix: str, job_id: str, stop_command: str, *command: str) -> int:
    """A job that an earlier release queued has no options."""
    if not claim(prefix):
        print("launcher: another job has run this task, or it was withdrawn.", file=sys.stderr)
        return DUPLICATE
    record_start(prefix, job_id, time.time())
    runner = Runner(stop_command, prefix)
    try:
        if "inputs" in options:
            from caper_like.jobs.protection.shield import shield_from

            runner.shield = persisting(lambda: shield_from(options["inputs"]))
        if "scratch" in options:
            result = run_in_scratch(runner, list(command), prefix, options)
        elif "work-dir" in options:
            result = run_with_a_tmpdir(runner, list(command), options["work-dir"], os.environ.get("TMPDIR"))
            result |= runner.settle()
        else:
            result = runner.run(list(command))
    except OSError as error:
        runner.output += os.fsencode(f"{error.filename or command[0]}: {error.strerror}\n")
        result = failure(127)
    while True:
        try:
            persisting(lambda: record_end(prefix, result, runner.output))
            break
        except OSError as error:
            if runner.received or not waits_for_room(result, error):
                raise
    code = int(result["exit_code"] or 0)
    # To Grid Engine these two mean "requeue me" and "hold me in an error state".
    return 1 if code in (99, 100) and "SGE_JOB_SPOOL_DIR" in os.environ else code


if __name__ == "__main__":
    sys.path.append(os.path.abspath(f"{__file__}/../../.."))
    flags = next(number for number, word in enumerate(sys.argv[1:]) if not word.startswith("--"))
    given = dict(word[2:].partition("=")[::2] for word in sys.argv[1 : flags + 1])
    os._exit(main(given, *sys.argv[flags + 1 :]))  # all is written and closed, so the interpreter need not tidy up
