"""Runs one task on its node, and records how it went.

    python -I -S runner.py [--OPTION=VALUE]... RECORD_PREFIX JOB_ID STOP_COMMAND COMMAND...

Job scripts that wait in a queue name this file, so it keeps its path. Its parts are in `node/`.
"""

import os
import select
import sys
import time

if __name__ == "__main__":
    sys.path.append(os.path.abspath(f"{__file__}/../../.."))

from caper_like.jobs.node.processes import (
    FIRST_SAMPLE_SECONDS,
    GRACE_SECONDS,
    SAMPLE_SECONDS,
    STOP_SIGNALS,
    adopt_orphans,
    end_orphans,
    resident_bytes,
)
from caper_like.jobs.node.records import (
    KEPT_OUTPUT,
    claim,
    failure,
    findings,
    lacks_room,
    persisting,
    record_end,
    record_start,
    result_of,
    settle,
    waits_for_room,
)
from caper_like.jobs.node.starting import start
from caper_like.jobs.node.temporary import SCRATCH, Temporary

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal

    from caper_like.jobs.node.records import Result
    from caper_like.jobs.protection.protector import InputProtector
else:
    import _signal as signal

DUPLICATE = 75


class Runner:
    def __init__(self, stop_command: str, prefix: str) -> None:
        self.stop_command, self.prefix = stop_command, prefix
        self.protector: InputProtector | None = None
        self.disk_was_full = False
        self.received: int | None = None
        self.child = 0
        self.output = b""
        self.peak_bytes = 0
        for number in STOP_SIGNALS:
            signal.signal(number, self.on_signal)

    def run(self, command: list[str], own_folders: tuple[str, ...]) -> "Result":
        pipe, writing_end = os.pipe()
        wake, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        if not self.stop_command:  # a container bounds its own processes, and its runtime's helpers serve others too
            adopt_orphans()
        self.child = persisting(lambda: start(command, dict(os.environ), writing_end, self.protector, own_folders))
        os.close(writing_end)

        sources = [pipe, wake]
        next_sample = time.monotonic() + FIRST_SAMPLE_SECONDS
        kill_at = None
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
        protector = self.protector
        return persisting(lambda: settle(protector)) if protector else {}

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


def signal_group(number: int) -> None:
    """Signal the rest of our process group, unless it belongs to a scheduler's wrapper.

    The task stays in this group because Grid Engine kills nothing outside it.
    """
    if os.getpgrp() == os.getpid():
        signal.signal(number, signal.SIG_IGN)
        os.killpg(0, number)


def run_with_a_tmpdir(runner: Runner, command: list[str], work_dir: str, site: str | None) -> "Result":
    temporary = persisting(lambda: Temporary(work_dir, site))
    try:
        return runner.run([temporary.filled_in(word) for word in command], (work_dir, temporary.folder))
    finally:
        temporary.remove()


def run_in_scratch(runner: Runner, command: list[str], prefix: str, options: dict[str, str]) -> "Result":
    from caper_like.jobs.node.scratch import Scratch, Unusable

    work_dir = options["work-dir"]
    result = failure(1)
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
    if not claim(prefix):
        print("launcher: another job has run this task, or it was withdrawn.", file=sys.stderr)
        return DUPLICATE
    record_start(prefix, job_id)
    runner = Runner(stop_command, prefix)
    try:
        if "inputs" in options:
            from caper_like.jobs.protection.protector import protector_from

            runner.protector = persisting(lambda: protector_from(options["inputs"]))
        if "scratch" in options:
            result = run_in_scratch(runner, list(command), prefix, options)
        else:
            result = run_with_a_tmpdir(runner, list(command), options["work-dir"], os.environ.get("TMPDIR"))
            result |= runner.settle()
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
    flags = next(number for number, word in enumerate(sys.argv[1:]) if not word.startswith("--"))
    given = dict(word[2:].partition("=")[::2] for word in sys.argv[1 : flags + 1])
    os._exit(main(given, *sys.argv[flags + 1 :]))  # all is written and closed, so the interpreter need not tidy up
