"""Runs all the plain tasks of one launcher on this machine, and keeps the same records of each as `runner.py`.

It saves a start of Python for each task, and outlives launcher until the last of them has ended. Requests come on
stdin and are answered on stdout. The pid of each task that has ended, and is on record, goes to a third pipe.
"""

import marshal
import os
import select
import sys
import time

from caper_like.jobs import runner
from caper_like.jobs.protection.plan import decoded
from caper_like.jobs.protection.shield import Shield
from caper_like.jobs.starting import start
from caper_like.jobs.temporary import Temporary

TYPE_CHECKING = False
if TYPE_CHECKING:
    import resource
    import signal
    from collections.abc import Callable
else:
    import _signal as signal

MARK = "LAUNCHER_JOB"
"""Every process of a job inherits this variable, so it is found after its parent has died and never by a reused pid."""
_LONGEST_OUTAGE = 30.0
WITHDRAWN = 0
"""The answer, in place of a pid, for a task that must not run."""


class _Task:
    def __init__(self, prefix: str, pid: int, pipe: int, temporary: Temporary, shield: Shield | None) -> None:
        self.temporary, self.shield, self.disk_was_full = temporary, shield, False
        self.prefix, self.pid, self.pipe, self.output, self.peak_bytes = prefix, pid, pipe, b"", 0
        self.received: int | None = None
        self.result: runner.Result | None = None
        self.mark = b""
        self.kill_at: float | None = None
        """For the processes that it has left behind."""
        self.due = time.monotonic() + runner.FIRST_SAMPLE_SECONDS
        """When to measure its memory, or if it is ending, to stop waiting."""

    def signal_group(self, number: int) -> None:
        try:  # noqa: SIM105 (contextlib would add to the start-up time)
            os.killpg(self.pid, number)
        except OSError:
            pass


class SharedRunner:
    def __init__(self, token: str, ends: int) -> None:
        self._token, self._ends = token, ends
        self._tasks: dict[int, _Task] = {}
        self._pipes: dict[int, _Task] = {}
        self._received: list[int] = []
        self._suspects: dict[int, set[int]] = {}
        """For each orphan, the tasks that it may have come from."""
        self._wake, waker = os.pipe()
        self._poll = select.poll()
        runner.adopt_orphans()
        os.set_inheritable(ends, False)
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in runner.STOP_SIGNALS:
            signal.signal(number, lambda number, _: self._received.append(number))
        for source in (0, self._wake):
            self._poll.register(source, select.POLLIN)

    def work(self) -> None:
        is_wanted = True
        while is_wanted or self._tasks:
            due = min((task.due for task in self._tasks.values()), default=None)
            for source, _ in self._poll.poll(due and max(due - time.monotonic(), 0) * 1000):
                if source == self._wake:
                    os.read(source, 4096)
                elif source:
                    self._read(source)
                elif not (is_wanted := self._answer()):
                    self._poll.unregister(0)
            self._pass_signals_on()
            self._reap()
            for task in list(self._tasks.values()):
                self._tend(task)

    def _answer(self) -> bool:
        """Returns whether launcher is still there."""
        try:
            request = marshal.loads(sys.stdin.buffer.read(int.from_bytes(sys.stdin.buffer.read(4))))
        except EOFError:
            return False
        try:
            answer = str(self._start(*request))
        except OSError as error:
            answer = f"-{error.errno}"
        _tell(1, answer)
        return True

    def _start(self, prefix: str, work_dir: str, plan: bytes, command: list[str], environment: dict[str, str]) -> int:
        if os.path.exists(f"{prefix}.ended") or not runner.claim(prefix):
            return WITHDRAWN
        started = time.time()
        pipe = writing_end = -1
        temporary = None
        try:
            os.chdir(work_dir)
            temporary = Temporary(work_dir, environment.get("TMPDIR"))
            command = [*command, temporary.short_path()]
            pipe, writing_end = os.pipe()
            shield = Shield(decoded(plan)) if plan else None
            pid = start(command, environment, writing_end, shield, (temporary.folder,), apart=True)
        except OSError:
            _close(pipe)
            if temporary:
                temporary.remove()
            os.unlink(f"{prefix}.started")
            raise
        finally:
            _close(writing_end)
            os.chdir("/")
        self._tasks[pid] = self._pipes[pipe] = _Task(prefix, pid, pipe, temporary, shield)
        self._tasks[pid].mark = f"{MARK}={environment[MARK]}".encode()
        self._poll.register(pipe, select.POLLIN)
        _if_possible(lambda: runner.record_start(prefix, str(pid), started, f"{os.getpid()} {self._token}"))
        return pid

    def _read(self, pipe: int) -> None:
        task = self._pipes[pipe]
        if data := os.read(pipe, 2**16):
            task.output = (task.output + data)[-runner.KEPT_OUTPUT :]
        else:
            self._close_pipe(task)

    def _close_pipe(self, task: _Task) -> None:
        if self._pipes.pop(task.pipe, None):
            self._poll.unregister(task.pipe)
            os.close(task.pipe)
        task.pipe = -1

    def _pass_signals_on(self) -> None:
        while self._received:
            number = self._received.pop()
            for task in self._tasks.values():
                if not task.result and not task.received:
                    task.received, task.due = number, time.monotonic() + runner.GRACE_SECONDS
                    task.signal_group(signal.SIGTERM)

    def _reap(self) -> None:
        while ended := _next_to_end():
            self._suspects.pop(ended[0], None)
            if not (task := self._tasks.get(ended[0])):
                continue
            task.result = runner.result_of(ended[1], ended[2], task.received, task.peak_bytes)
            task.disk_was_full = task.disk_was_full or runner.lacks_room(task.prefix)
            task.due = time.monotonic() + runner.GRACE_SECONDS  # for what still copies its streams
            if task.result["signal"]:
                task.signal_group(signal.SIGTERM)

    def _tend(self, task: _Task) -> None:
        is_due = time.monotonic() >= task.due
        if (result := task.result) and (is_due or task.pipe < 0):
            self._close_pipe(task)
            if self._has_left_nothing(task) and self._is_recorded(task, result):
                del self._tasks[task.pid]
                _tell(self._ends, str(task.pid))
        elif is_due:
            if task.received:
                task.signal_group(signal.SIGKILL)
            task.peak_bytes = max(task.peak_bytes, runner.resident_bytes(task.pid))
            task.disk_was_full = task.disk_was_full or runner.lacks_room(task.prefix)
            task.due = time.monotonic() + runner.SAMPLE_SECONDS

    def _has_left_nothing(self, task: _Task) -> bool:
        """Its leftovers are told to end, and then killed."""
        now, left = time.monotonic(), self._orphans_of_ended_tasks()
        if task.kill_at is None or now > task.kill_at:
            number = signal.SIGKILL if task.kill_at or (task.result and task.result["signal"]) else signal.SIGTERM
            task.signal_group(number)
            runner.signal_trees(left, number)
        task.kill_at, task.due = task.kill_at or now + runner.GRACE_SECONDS, now + 0.02
        return not left or now > task.kill_at + runner.GRACE_SECONDS

    def _orphans_of_ended_tasks(self) -> list[int]:
        running = {pid for pid, task in self._tasks.items() if not task.result}
        orphans = [pid for pid in runner.children_of(os.getpid()) if pid not in self._tasks]
        for pid in orphans:
            if pid not in self._suspects:
                self._suspects[pid] = self._origins_of(pid)
        return [pid for pid in orphans if not self._suspects[pid] & running]

    def _origins_of(self, orphan: int) -> set[int]:
        """One that has left its process group and cleared its environment may be any task's."""
        try:
            with open(f"/proc/{orphan}/environ", "rb") as stream:
                variables, group = stream.read().split(b"\0"), os.getpgid(orphan)
        except OSError:
            return set(self._tasks)
        return {pid for pid, task in self._tasks.items() if pid == group or task.mark in variables} or set(self._tasks)

    def _is_recorded(self, task: _Task, result: "runner.Result") -> bool:
        """Or given up on. It never waits here, since that would hold up the other tasks."""
        task.temporary.remove()
        result |= runner.findings(task.disk_was_full, task.output)
        try:
            if task.shield:
                result |= runner.settle(task.shield)
                task.shield = None
            runner.record_end(task.prefix, result, task.output)
        except (FileNotFoundError, PermissionError):
            pass
        except OSError as error:
            task.due = time.monotonic() + 0.5
            return time.time() > float(result["time"] or 0) + _LONGEST_OUTAGE and not runner.waits_for_room(
                result, error
            )
        return True


def _next_to_end() -> "tuple[int, int, resource.struct_rusage] | None":
    try:
        return ended if (ended := os.wait4(-1, os.WNOHANG))[0] else None
    except ChildProcessError:
        return None


def _close(descriptor: int) -> None:
    if descriptor >= 0:
        os.close(descriptor)


def _if_possible(write: "Callable[[], object]") -> None:
    """Neither one task's deleted folder, nor the death of launcher, may cost the other tasks their records."""
    try:  # noqa: SIM105
        write()
    except OSError:
        pass


def _tell(pipe: int, line: str) -> None:
    _if_possible(lambda: os.write(pipe, f"{line}\n".encode()))
