"""Runs all the plain tasks of one launcher on this machine, and keeps the same records of each as `runner.py`.

It saves a start of Python for each task, and outlives launcher until the last of them has ended. Orders come on stdin,
and reports go to stdout.

Tasks that ask for the same form a *lane*. Short ones may be sent ahead, and start as others of their lane end.
"""

import os
import select
import time

from caper_like.jobs.node import messages, processes, records
from caper_like.jobs.node.shared_task import SharedTask
from caper_like.jobs.node.temporary import ShortLinks, Temporary

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any

    from caper_like.jobs.node.shared_task import Request
else:
    import _signal as signal

_LOADING_SECONDS = 3.0
_WAITING_SECONDS = 0.25
"""A task waits here no longer, since launcher may have been stopped, or have found a better use for the room."""
_REPORTING_SECONDS = 0.03
"""While tasks wait here, reports are held back this long, so that launcher takes in several at a time."""


class _RunnerLane:
    def __init__(self) -> None:
        self.width = self.running = 0
        self.waiting: list[tuple[float, Request, dict[str, str]]] = []
        self.spares: list[Temporary] = []
        """Those of the tasks that have ended in this round."""


class SharedRunner:
    def __init__(self, token: str) -> None:
        self._name = f"{os.getpid()} {token}"
        self._environment: dict[str, str] = {}
        self._await_writers = ""
        self._lanes: dict[int, _RunnerLane] = {}
        self._tasks: dict[int, SharedTask] = {}
        self._unrecorded: list[SharedTask] = []
        """Those whose processes are all gone."""
        self._lane_of: dict[int, _RunnerLane] = {}
        self._pipes: dict[int, SharedTask] = {}
        self._received: list[int] = []
        self._suspects: dict[int, set[int]] = {}
        """For each orphan, the tasks that it may have come from."""
        self._reports: list[tuple[str, str, Any]] = []
        self._report_at = 0.0
        self._short: set[str] = set()
        """The names of those whose start need not be reported before their end, if that comes soon."""
        self._load_at = time.monotonic() + _LOADING_SECONDS
        self._links = ShortLinks()
        self._wake, waker = os.pipe()
        self._poll = select.poll()
        processes.adopt_orphans()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in processes.STOP_SIGNALS:
            signal.signal(number, lambda number, _: self._received.append(number))
        for source in (0, self._wake):
            self._poll.register(source, select.POLLIN)

    def work(self) -> None:
        is_wanted = True
        while is_wanted or self._tasks or self._unrecorded:
            for source, _ in self._poll.poll(self._milliseconds_to_wait()):
                if source == self._wake:
                    os.read(source, 4096)
                    self._reap()
                elif source:
                    self._read(source)
                else:
                    is_wanted = self._take_orders()
            while self._received:
                self._stop_all(self._received.pop())
            for task in list(self._tasks.values()):
                self._tend(task)
            self._start_what_can()  # first, because recording waits for the disk, and a core would idle meanwhile
            self._record_those_due()
            self._links.delete_unused()
            self._report()
            if self._load_at and time.monotonic() >= self._load_at:
                self._load_the_rest()

    def _load_the_rest(self) -> None:
        """After an upgrade, what a later task needs would be another release's."""
        self._load_at = 0.0
        try:  # noqa: SIM105 (contextlib would add to the start-up time)
            __import__("caper_like.jobs.protection.protector")
        except ImportError:
            pass  # it has been upgraded already, which need not cost the running tasks their records

    def _milliseconds_to_wait(self) -> float | None:
        times = [task.due for task in (*self._tasks.values(), *self._unrecorded)]
        times += [lane.waiting[0][0] for lane in self._lanes.values() if lane.waiting]
        if self._reports:
            times.append(self._report_at)
        if self._load_at:
            times.append(self._load_at)
        return max(min(times) - time.monotonic(), 0) * 1000 if times else None

    # Speaking with launcher.

    def _take_orders(self) -> bool:
        """Returns whether launcher is still there."""
        orders = messages.read(0)
        if orders is None:
            self._poll.unregister(0)
            self._return_all()
            return False
        for order, *details in orders:
            if order == messages.START:
                number, width, request, is_short = details
                if is_short:
                    self._short.add(request[0])
                lane = self._lanes.setdefault(number, _RunnerLane())
                lane.width = width
                lane.waiting.append((time.monotonic() + _WAITING_SECONDS, request, self._environment))
            elif order == messages.RECALL:
                self._return_all()
                self._short.clear()
            elif order == messages.ENVIRONMENT:
                self._environment = details[0]
            else:
                self._await_writers = details[0]
        return True

    def _return_all(self) -> None:
        for lane in self._lanes.values():
            self._return_those_of(lane)

    def _return_those_of(self, lane: _RunnerLane) -> None:
        """The last first, since each goes back to the front of its queue."""
        while lane.waiting:
            _, request, _ = lane.waiting.pop()
            self._note(messages.RETURNED, request[0])

    def _note(self, report: str, name: str, detail: object = None) -> None:
        if not self._reports:
            self._report_at = time.monotonic() + _REPORTING_SECONDS
        self._reports.append((report, name, detail))

    def _report(self) -> None:
        has_work_ahead = any(len(lane.waiting) > lane.width for lane in self._lanes.values())
        tells_little = all(kind == messages.STARTED and name in self._short for kind, name, _ in self._reports)
        can_wait = has_work_ahead or tells_little
        if self._reports and (not can_wait or time.monotonic() >= self._report_at):
            reports, self._reports = self._reports, []
            self._short.difference_update(name for _, name, _ in reports)
            try:  # noqa: SIM105 (contextlib would add to the start-up time)
                messages.write(1, reports)
            except OSError:
                pass  # the death of launcher must not cost the tasks their records

    # Starting tasks.

    def _start_what_can(self) -> None:
        for number, lane in list(self._lanes.items()):
            while lane.waiting and lane.running < lane.width:
                _, request, environment = lane.waiting.pop(0)
                self._start(request, environment, lane)
            lane.spares.clear()
            if lane.waiting and time.monotonic() > lane.waiting[0][0]:
                self._return_those_of(lane)
            if not lane.running:
                del self._lanes[number]

    def _start(self, request: "Request", environment: dict[str, str], lane: _RunnerLane) -> None:
        name, prefix = request[:2]
        try:
            if os.access(f"{prefix}.ended", os.F_OK) or not records.claim(prefix):
                self._note(messages.TAKEN, name)
                return
            task = SharedTask(request, environment, self._name, self._links, lane.spares.pop() if lane.spares else None)
        except OSError as error:
            self._note(messages.FAILED, name, error.errno)
            return
        self._tasks[task.pid] = self._pipes[task.pipe] = task
        self._lane_of[task.pid] = lane
        lane.running += 1
        self._poll.register(task.pipe, select.POLLIN)
        self._note(messages.STARTED, name, (task.pid, task.began))

    # Seeing them to their ends.

    def _read(self, pipe: int) -> None:
        task = self._pipes[pipe]
        if not task.read():
            self._close_pipe(task)

    def _close_pipe(self, task: SharedTask) -> None:
        if self._pipes.pop(task.pipe, None):
            self._poll.unregister(task.pipe)
            task.close_pipe()

    def _stop_all(self, signal_received: int) -> None:
        self._return_all()
        for task in self._tasks.values():
            task.stop(signal_received)

    def _reap(self) -> None:
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            self._suspects.pop(pid, None)
            task = self._tasks.get(pid) or next((each for each in self._tasks.values() if each.waiter == pid), None)
            if task:
                task.note_exit(status, usage, self._await_writers)

    def _tend(self, task: SharedTask) -> None:
        is_due = time.monotonic() >= task.due
        if task.is_running:
            if is_due:
                task.sample()
        elif is_due or task.pipe < 0:
            self._close_pipe(task)
            if self._has_left_nothing(task):
                del self._tasks[task.pid]
                lane = self._lane_of.pop(task.pid)
                lane.running -= 1
                lane.spares.append(task.temporary)
                task.due = 0.0
                self._unrecorded.append(task)

    def _record_those_due(self) -> None:
        for task in self._unrecorded.copy():
            result = task.record() if time.monotonic() >= task.due else None
            if result is not None:
                self._unrecorded.remove(task)
                self._note(messages.ENDED, task.name, result)

    def _has_left_nothing(self, task: SharedTask) -> bool:
        """Its leftovers are told to end, and then killed."""
        now = time.monotonic()
        left = self._orphans_of_ended_tasks()
        if task.kill_at is None or now > task.kill_at:
            number = signal.SIGKILL if task.kill_at or (task.result and task.result["signal"]) else signal.SIGTERM
            task.signal_group(number)
            processes.signal_trees(left, number)
        task.kill_at = task.kill_at or now + processes.GRACE_SECONDS
        task.due = now + 0.02
        return not left or now > task.kill_at + processes.GRACE_SECONDS

    def _orphans_of_ended_tasks(self) -> list[int]:
        ours = {*self._tasks, *(task.waiter for task in self._tasks.values())}
        orphans = [pid for pid in processes.children_of_thread(os.getpid(), os.getpid()) if pid not in ours]
        for pid in orphans:
            if pid not in self._suspects:
                self._suspects[pid] = self._origins_of(pid)
        running = {pid for pid, task in self._tasks.items() if task.is_running}
        return [pid for pid in orphans if not self._suspects[pid] & running]

    def _origins_of(self, orphan: int) -> set[int]:
        """One that has left its process group and cleared its environment may be any task's."""
        try:
            with open(f"/proc/{orphan}/environ", "rb") as stream:
                variables = stream.read().split(b"\0")
                group = os.getpgid(orphan)
        except OSError:
            return set(self._tasks)
        marks = {pid: f"{processes.MARK}={task.name}".encode() for pid, task in self._tasks.items()}
        return {pid for pid, mark in marks.items() if pid == group or mark in variables} or set(self._tasks)
