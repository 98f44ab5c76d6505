"""Being the one process that keeps a server's folder, and knowing when and why to stop."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from caper_like.base import debug_log, locks
from caper_like.base.claims import Claim, FolderGone, Superseded
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError, Unavailable
from caper_like.base.heartbeat import BEAT_SECONDS, LOST_AFTER_SECONDS, heartbeat, last_beat
from caper_like.base.processes import Process
from caper_like.base.quantities import format_duration
from caper_like.base.records import Damaged
from caper_like.base.reporter import Reporter
from caper_like.base.signals import on_stop_signal
from caper_like.runs import batches, hosts, submitted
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
        self._claim: Claim | None = None
        self._judged = False
        self._hand_over_at = float("inf")
        self.has_a_successor = False

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Raises Unavailable, naming the holder, if another live process keeps this folder."""
        with ignoring(Damaged):
            hosts.read(self.folder)  # it refuses the folder of a newer release
        with ExitStack() as stack:
            stack.enter_context(locks.holding(self.folder / "lease", self._on_held))
            self._claim = Claim(self.folder)
            stack.enter_context(heartbeat(self.folder / "heartbeat"))
            stack.enter_context(debug_log.kept_in(self.folder))
            stack.enter_context(on_stop_signal(lambda: self._on_signal("stop")))
            if self.record.job:
                self._await_own_id()
                self._watch_the_clock(stack)
            self.record.owner = Process.current()
            self.enter("starting")
            try:
                yield
            finally:
                self._let_go()

    def check(self) -> None:
        """Raises Superseded once another process has taken the folder over."""
        assert self._claim
        self._claim.check()

    def enter(self, state: Literal["queued", "starting", "ready", "stopped"]) -> None:
        self.record.state = "queued" if self.has_a_successor else state
        self.record.save(self.folder, self._claim)

    def _let_go(self) -> None:
        """A host that cannot say that it has stopped is soon seen to be dead."""
        self.record.owner = None
        with ignoring(OSError, Superseded, FolderGone):
            self.check()
            if not self.has_a_successor:
                submitted.delete_secrets(self.folder)
            self.enter("stopped")

    def reason_to_stop(self) -> Reason | None:
        if self._signalled == "stop" and self.record.job and not self._judged:
            self._judged = True
            time.sleep(_LOG_DELAY)
            scheduler, ticket = hosts.job_of(self.folder, self.record, logged=True)
            self._signalled = "hand over" if scheduler.was_displaced(ticket) else "stop"
        return self._signalled or ("hand over" if time.monotonic() > self._hand_over_at else None)

    def queue_successor(self, most_handovers: int) -> None:
        """Raises if there may be, or can be, no successor."""
        job = self.record.job
        assert job
        if job.handovers >= most_handovers:
            advice = "Raise max-handovers or the leader's time, and submit again: finished tasks are reused."
            message = f"The leader's time ran out, and max-handovers ({most_handovers}) allows no successor."
            raise LauncherError(message, advice)
        job.handovers += 1
        queueing.queue(self.folder, self.record, self._claim)
        self.has_a_successor = True
        self._reporter.note(f"Handing over to job {job.job_id}.")

    def _on_held(self, holder: str) -> None:
        if not self.record.job and _is_at_work(self.folder):
            if batches.is_folder(self.folder):
                advice = f"Follow it with: launcher watch {self.folder.name}"
                raise Unavailable(f"These samples are already being run, by {holder}.", advice)
            advice = "Use that server, stop it, or give this one another local-out-dir or file-db."
            raise Unavailable(f"The database in {self.folder} is in use by {holder}.", advice)
        self._reporter.note(f"Waiting for {holder} to let go of {self.folder}.")

    def _await_own_id(self) -> None:
        """A job can start before its submitter has written its id down."""
        deadline = time.monotonic() + LOST_AFTER_SECONDS
        record = hosts.read(self.folder)
        while record and record.job and not record.job.job_id and time.monotonic() < deadline:
            time.sleep(0.1)
            record = hosts.read(self.folder)
        self.record = record or self.record

    def _on_signal(self, reason: Reason) -> None:
        self._signalled = self._signalled or reason

    def _watch_the_clock(self, stack: ExitStack) -> None:
        scheduler, ticket = hosts.job_of(self.folder, self.record, logged=True)
        others = {signal.SIGUSR1, signal.SIGUSR2} - set(scheduler.warning_signals)
        stack.enter_context(on_stop_signal(lambda: self._on_signal("hand over"), scheduler.warning_signals))
        stack.enter_context(on_stop_signal(lambda: self._on_signal("stop"), others))
        left = scheduler.seconds_left(ticket)
        if left:
            margin = min(_LONGEST_MARGIN, left / 4)
            self._hand_over_at = time.monotonic() + left - margin
            self._reporter.note(
                f"Job {ticket.job_id} has {format_duration(left)}, and hands over {format_duration(margin)} before that."
            )


def _is_at_work(folder: Path) -> bool:
    """Whether the holder of a lease will keep it. On another host, only its next beat can show that."""
    record = hosts.read(folder)
    before = last_beat(folder / "heartbeat")
    if not record or not record.owner or time.time() - before > locks.LEASE_SECONDS:
        return False
    is_alive = record.owner.is_alive()
    if is_alive is not None:
        return is_alive
    time.sleep(2 * BEAT_SECONDS)
    return last_beat(folder / "heartbeat") != before
