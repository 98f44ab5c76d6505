"""A run's jobs in memory: which are with the executor, and what is still to be saved or told of each."""

import functools
import os
import time
from collections import deque
from collections.abc import Callable

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Problem
from caper_like.base.reporter import Reporter
from caper_like.jobs.record import Job, Phase, Verdict
from caper_like.jobs.record_writer import RecordWriter
from caper_like.jobs.verdict_text import describe_ending


class JobBook:
    def __init__(
        self, records: RecordWriter, reporter: Reporter, on_end: Callable[[Job], None], check_owner: Callable[[], None]
    ) -> None:
        self.records, self._reporter, self._on_end, self.check_owner = records, reporter, on_end, check_owner
        self.jobs: dict[str, Job] = {}
        self.submitted: set[str] = set()
        """The folders of the jobs that the executor has, which count against max-concurrent-tasks."""
        self.steps: deque[Callable[[], None]] = deque()
        """Each is taken until it succeeds. Any thread may add one."""
        self.last_step = 0.0

    def take_steps(self) -> None:
        if self.steps:
            self.check_owner()  # a scheduler's command may have taken long
            self.last_step = time.monotonic()
        while self.steps:
            self.steps[0]()
            self.steps.popleft()

    def enter(self, job: Job, phase: Phase, reason: str = "") -> None:
        if (job.phase, job.reason) != (phase, reason):
            if job.phase is not phase:
                job.since = time.time()
            job.phase, job.reason = phase, reason
            self.records.save_soon(job)

    def end(self, job: Job, verdict: Verdict, problem: Problem | None = None) -> None:
        self.submitted.discard(job.task.folder)
        job.close(verdict, problem)
        if verdict not in (Verdict.EXITED, Verdict.ABORTED):
            message = f"{named(job)} {describe_ending(job, verdict)}."
            self._reporter.warn_once(message, topic=f"{job.task.name} {verdict}")
        self.save(job)
        self.tell_of_the_end(job)
        if verdict is Verdict.EXITED and job.last.is_plain:
            self.steps.append(functools.partial(_delete, f"{job.prefix}.started"))  # the record has all that it said

    def tell_of_the_end(self, job: Job) -> None:
        self.steps.append(functools.partial(self._on_end, job))

    def save(self, job: Job) -> None:
        self.records.unsaved[job.task.folder] = job
        self.steps.append(functools.partial(self.records.save, job))

    def save_those_due(self, now: float) -> None:
        for job in self.records.take_those_due(now):
            self.save(job)


def named(job: Job) -> str:
    return f"{job.task.name} (job {job.last.job_id})" if job.last.job_id else job.task.name


def _delete(file: str) -> None:
    with ignoring(OSError):
        os.unlink(file)
