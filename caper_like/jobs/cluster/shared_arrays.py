"""Submitting the jobs of several runs together. It is one submission, so it has one outcome for them all.

Every job's record is saved with its place in the array first. If one run's cannot be saved, the rest go under another
name, so that no record leads to another run's element.
"""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from caper_like.jobs.cluster import arrays
from caper_like.jobs.cluster.watcher import submission_of
from caper_like.jobs.command_log import CommandLog
from caper_like.jobs.pending_action import LONGEST_PAUSE
from caper_like.jobs.record import Job
from caper_like.jobs.schedulers.base import (
    JobLimitReached,
    QueueClosed,
    Scheduler,
    SchedulerRefusal,
    SchedulerUnavailable,
    Submission,
)

UNDER_THE_JOB_LIMIT = "for room under the job limit"


class Regroup(Exception):
    """The jobs did not go this time, through no fault of their own. They are to be offered again."""


class ArrayShare:
    """One run's jobs, with their scripts written. The run's thread leaves them alone until the share is settled."""

    def __init__(self, jobs: list[Job], check_owner: Callable[[], None], log: CommandLog) -> None:
        self.jobs, self.check_owner, self.log = jobs, check_owner, log
        self.error: Exception | None = None
        """None if the jobs have their ids."""


class ArrayLimits:
    """What the scheduler's answers have shown about jobs of one kind."""

    def __init__(self) -> None:
        self._largest = self._at_a_time = math.inf
        self._refusal = ""
        self._pause = self._paused_until = 0.0
        self._reason = ""

    @property
    def most(self) -> float:
        return min(self._largest, self._at_a_time)

    @property
    def obstacle(self) -> str | None:
        return self._reason if time.monotonic() < self._paused_until else None

    @property
    def refusal_of_all_arrays(self) -> str:
        return self._refusal if self._largest == 1 else ""

    def note_success(self) -> None:
        self._pause = 0
        self._at_a_time *= 2

    def note_failure(self, error: Exception, size: int, title: str) -> bool:
        """Returns whether a smaller array is to be tried. Only a single job shows that a request itself is to blame."""
        if isinstance(error, QueueClosed):
            self._back_off(f"for its queue to take jobs again: {error}")
            return False
        if isinstance(error, SchedulerRefusal) and size > 1:
            self._largest = size // 2
            self._refusal = str(error)
        if isinstance(error, JobLimitReached | SchedulerUnavailable):  # a busy scheduler may manage a smaller array
            if size > 1:
                self._at_a_time = size // 2
            elif isinstance(error, JobLimitReached):
                self._at_a_time = 1
        if isinstance(error, SchedulerUnavailable):
            self._back_off(f"for {title} to answer")
        elif isinstance(error, JobLimitReached) and size == 1:
            self._back_off(UNDER_THE_JOB_LIMIT)
        return size > 1 and isinstance(error, SchedulerRefusal | JobLimitReached)

    def _back_off(self, reason: str) -> None:
        self._pause = min(max(2 * self._pause, 1), LONGEST_PAUSE)
        self._paused_until = time.monotonic() + self._pause
        self._reason = reason


class ArraySender:
    def __init__(self, scheduler: Scheduler, folder: Path, before_sending: Callable[[str], None]) -> None:
        """The arrays' files go in `folder`. `before_sending` is told each submission's name."""
        self._scheduler, self._folder, self._before_sending = scheduler, folder, before_sending

    def send(self, shares: Sequence[ArrayShare], limits: ArrayLimits) -> None:
        """Afterwards each share has its ids, or an error."""
        try:
            while shares := [share for share in shares if not share.error]:
                if self._scheduler.stop.is_set():
                    raise Regroup
                submission = self._write_files(shares)
                # The array's name follows from its jobs. So the record of a run that drops out names one that never is.
                if self._record(shares, submission):
                    self._submit(shares, submission)
                    limits.note_success()
                    return
        except Exception as error:
            jobs = [job for share in shares for job in share.jobs]
            if isinstance(error, SchedulerRefusal | JobLimitReached) and len(jobs) > 1:
                arrays.note_not_submitted(jobs)
            is_regrouped = limits.note_failure(error, len(jobs), self._scheduler.title)
            for share in shares:
                share.error = Regroup() if is_regrouped or self._scheduler.stop.is_set() else error

    def _write_files(self, shares: Sequence[ArrayShare]) -> Submission:
        jobs = [job for share in shares for job in share.jobs]
        if len(jobs) == 1:
            arrays.take_out_of_its_array(jobs[0])
            return submission_of(jobs[0])
        return arrays.array_of(jobs, self._scheduler, self._folder if len(shares) > 1 else None)

    def _record(self, shares: Sequence[ArrayShare], submission: Submission) -> bool:
        """Returns whether every run could. One that was deleted, or is another's now, must not hold up the rest."""
        command = self._scheduler.command(submission)
        for share in shares:
            try:
                share.check_owner()
                arrays.record_submission(share.jobs, command)
                share.check_owner()
            except Exception as error:
                share.error = error
        return not any(share.error for share in shares)

    def _submit(self, shares: Sequence[ArrayShare], submission: Submission) -> None:
        self._before_sending(submission.name)
        with self._scheduler.log.copying(shares[0].jobs[0].last.command, [share.log for share in shares]):
            job_id = self._scheduler.submit(submission)
        arrays.note_ids((job for share in shares for job in share.jobs), job_id, self._scheduler)
