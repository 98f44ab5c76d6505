"""Being the one process that keeps a server's folder, and knowing when and why to stop."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from caper_like.base.errors import LauncherError, Unavailable
from caper_like.base.files import read_json
from caper_like.base.lease import BEAT_SECONDS, heartbeat, lease
from caper_like.base.processes import Process
from caper_like.base.quantities import format_duration
from caper_like.base.reporter import Reporter
from caper_like.base.signals import on_stop_signal
from caper_like.runs import hosts
from caper_like.runs.hosts import HostRecord
from caper_like.server import queueing

Reason = Literal["stop", "hand over"]

_LONGEST_MARGIN = 300.0
_LOG_DELAY = 0.3
"""A scheduler writes why it is ending a job at the same moment as it sends the signal."""


class Lifetime:
    def __init__(self, folder: Path, record: HostRecord, reporter: Reporter) -> None:
        self.folder, self.record, self._reporter = folder, record, reporter
        self._signalled: Reason | None = None
        self._judged = False
        self._hand_over_at = float("inf")
        self._successor_queued = False

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Raises Unavailable, naming the holder, if another live process keeps this folder."""
        with ExitStack() as stack:
            stack.enter_context(lease(self.folder / "lease", self._on_held))
            stack.enter_context(heartbeat(self.folder / "heartbeat"))
            stack.enter_context(on_stop_signal(lambda: self._on_signal("stop")))
            if self.record.job:
                self._await_own_id()
                self._watch_the_clock(stack)
            self.record.owner = Process.current()
            self.enter("starting")
            try:
                yield
            finally:
                self.record.owner = None
                self.enter("queued" if self._successor_queued else "stopped")

    def enter(self, state: Literal["queued", "starting", "ready", "stopped"]) -> None:
        self.record.state = "queued" if self._successor_queued else state
        self.record.save(self.folder)

    def reason_to_stop(self) -> Reason | None:
        if self._signalled == "stop" and self.record.job and not self._judged:
            self._judged = True
            time.sleep(_LOG_DELAY)
            scheduler, ticket = hosts.job_of(self.folder, self.record)
            self._signalled = "hand over" if scheduler.was_displaced(ticket) else "stop"
        return self._signalled or ("hand over" if time.monotonic() > self._hand_over_at else None)

    def queue_successor(self, most_handovers: int) -> None:
        """Raises if there may be, or can be, no successor."""
        job = self.record.job
        assert job
        if job.handovers >= most_handovers:
            advice = "Raise max-handovers or the leader's time, and submit again: finished tasks are reused."
            raise LauncherError(
                f"The leader's time ran out, and max-handovers ({most_handovers}) allows no successor.", advice
            )
        job.handovers += 1
        queueing.queue(self.folder, self.record)
        self._successor_queued = True
        self._reporter.note(f"Handing over to job {job.job_id}.")

    def _on_held(self, holder: str) -> None:
        other = read_json(self.folder / "lease", Process)
        if (
            not self.record.job
            and hosts.state_of(self.folder) in ("starting", "ready")
            and other
            and _answers(self.folder / "lease", other)
        ):
            advice = "Use that server, stop it, or give this one another local-out-dir or file-db."
            raise Unavailable(f"The database in {self.folder} is in use by {holder}.", advice)
        self._reporter.note(f"Waiting for {holder} to let go of {self.folder}.")

    def _await_own_id(self) -> None:
        """A job can start before its submitter has written its id down."""
        deadline = time.monotonic() + hosts.LOST_AFTER_SECONDS
        while (
            (record := hosts.read(self.folder)) and record.job and not record.job.job_id and time.monotonic() < deadline
        ):
            time.sleep(0.1)
        self.record = record or self.record

    def _on_signal(self, reason: Reason) -> None:
        self._signalled = self._signalled or reason

    def _watch_the_clock(self, stack: ExitStack) -> None:
        scheduler, ticket = hosts.job_of(self.folder, self.record)
        others = {signal.SIGUSR1, signal.SIGUSR2} - set(scheduler.warning_signals)
        stack.enter_context(on_stop_signal(lambda: self._on_signal("hand over"), scheduler.warning_signals))
        stack.enter_context(on_stop_signal(lambda: self._on_signal("stop"), others))
        if left := scheduler.seconds_left(ticket):
            margin = min(_LONGEST_MARGIN, left / 4)
            self._hand_over_at = time.monotonic() + left - margin
            self._reporter.note(
                f"Job {ticket.job_id} has {format_duration(left)}, and hands over {format_duration(margin)} before that."
            )


def _answers(lock: Path, holder: Process) -> bool:
    """Whether a lease's holder lives. On another host, only its next beat can show that."""
    if (alive := holder.is_alive()) is not None:
        return alive
    before = lock.stat().st_mtime_ns
    time.sleep(2 * BEAT_SECONDS)
    return read_json(lock, Process) is not None and lock.stat().st_mtime_ns != before
