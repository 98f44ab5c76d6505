"""Following submitted jobs to their end, by their own files first and one scheduler query second."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from caper_like.base.files import exists, names_in, tail
from caper_like.base.records import read_json_if_whole
from caper_like.jobs.cluster.queries import EAGER_POLL, ENDINGS_AT_A_TIME, Queries
from caper_like.jobs.node_records import note_start
from caper_like.jobs.record import Ended, Job, Phase, Verdict
from caper_like.jobs.schedulers.base import (
    GONE,
    Accounting,
    QueueState,
    Scheduler,
    SchedulerTicket,
    SchedulerUnavailable,
    Submission,
)

_ACCOUNTING_WAIT_SECONDS = 30.0
"""How long a job that has left the queue may go unexplained."""
_LOOK_SECONDS, _LONGEST_LOOK_SECONDS = 0.2, 600.0
_FILES_PER_LOOK = 40


def submission_of(job: Job) -> Submission:
    return Submission(job.last.array or job.last.name, job.file("sh"), job.file("log"), job.request)


def ticket_of(job: Job) -> SchedulerTicket:
    return SchedulerTicket(job.last.job_id or "", submission_of(job))


class _Watched:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.ticket = ticket_of(job)
        self.stage = ""
        self.changed = time.monotonic()
        self.next_look = self.changed + _LOOK_SECONDS / 4
        self.ended: Ended | None = None
        self.ended_seen = 0.0
        self.gone_since: float | None = None
        self.ending: Accounting | None = None
        self.was_asked_about = False
        self.cancelled_for: Accounting | None = None
        """Why we are cancelling it. That becomes its ending once it is gone."""


class Watcher:
    def __init__(
        self,
        scheduler: Scheduler,
        queries: Queries,
        on_outage: Callable[[str | None], None],
        on_change: Callable[[Job], None],
    ) -> None:
        """`on_outage` gets the scheduler's words when it stops answering, and None when it answers.

        `on_change` is told of each job whose record is to be saved.
        """
        self.scheduler, self.on_outage, self.on_change = scheduler, on_outage, on_change
        self._watched: dict[str, _Watched] = {}
        self._queries = queries
        self._last_look = 0.0
        self._is_unavailable = False
        self._read_error: OSError | None = None

    def __len__(self) -> int:
        return len(self._watched)

    def add(self, job: Job) -> None:
        self._watched[job.task.folder] = _Watched(job)

    def drop(self, job: Job) -> None:
        self._watched.pop(job.task.folder, None)

    def finished(self) -> Iterator[Job]:
        """Jobs whose last try has come to a verdict since the previous call.

        A job whose files cannot be read gets none. Its error is raised once all the others have been seen to.
        """
        now = time.monotonic()
        if now - self._last_look >= _LOOK_SECONDS:
            self._watched = {folder: each for folder, each in self._watched.items() if not each.job.withdrawn}
            self._last_look = now
            self._read_error = None
            # The query comes first: a job that it shows as gone has written its files by then.
            if self._queries.is_due(self._tickets(), self._awaits_a_verdict()):
                self._poll()
            yield from self._look()
        if self._read_error:
            raise self._read_error

    def _look(self) -> Iterator[Job]:
        """The longer a job has stayed as it is, the less often its files are read. A query tells of a change sooner."""
        now = time.monotonic()
        readable = [each for each in self._watched.values() if each.ended]
        due = [each for each in self._watched.values() if not each.ended and each.next_look <= now]
        for watched in sorted(due, key=lambda each: each.next_look)[:_FILES_PER_LOOK]:
            watched.next_look = now + min((now - watched.changed) / 10, _LONGEST_LOOK_SECONDS)
            if self._is_unavailable:
                watched.next_look = min(watched.next_look, now + self.scheduler.settings.scheduler_poll_interval)
            with self._keeping_errors():
                self._read_files(watched)
                readable.append(watched)
        self._ask_why(readable)
        for watched in readable:
            with self._keeping_errors():
                verdict = self._verdict(watched)
                if verdict:
                    self.drop(watched.job)
                    yield _closed(watched, verdict)

    @contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._read_error = error

    def _tickets(self) -> list[SchedulerTicket]:
        return [watched.ticket for watched in self._watched.values()]

    def _awaits_a_verdict(self) -> bool:
        """Whether a job has ended in a way that only the scheduler can explain."""
        return any(
            (each.gone_since and not _succeeded(each)) or (each.ended and each.ended.exit_code)
            for each in self._watched.values()
        )

    def _poll(self) -> None:
        answer = self._queries.states(self._tickets())
        outage = answer.outage
        try:
            for watched in self._watched.values():
                state = answer.states.get(watched.ticket.job_id)
                if state:  # else it was submitted after the query
                    self._apply(watched, state, answer.asked_at)
        except SchedulerUnavailable as error:
            outage = str(error)
        if outage is not None and not self._is_unavailable:
            for watched in self._watched.values():
                watched.next_look = 0
        self._is_unavailable = outage is not None
        self.on_outage(outage)

    def _apply(self, watched: _Watched, state: QueueState, asked_at: float) -> None:
        job, reason = watched.job, state.reason
        if state.stage != watched.stage:
            watched.changed = time.monotonic()
            watched.next_look = 0
        watched.stage = state.stage
        watched.was_asked_about = False
        if state.stage in ("stuck", "bounced"):
            verdict = Verdict.REFUSED if state.stage == "stuck" else Verdict.NODE_FAILURE
            watched.cancelled_for = Accounting(verdict, state.reason)
        elif state.stage == "queued" and job.last.started and asked_at - job.since > 2 * EAGER_POLL:
            watched.cancelled_for = Accounting(Verdict.PREEMPTED, "requeued")
        if watched.cancelled_for and not state.needs_no_cancel:
            complaint = self.scheduler.cancel([ticket_of(job)])
            if complaint:
                reason = f"{watched.cancelled_for.detail}, and cancelling it is refused: {complaint}"
            else:
                state = self.scheduler.states([ticket_of(job)]).get(job.last.job_id or "", GONE)
        is_queued = state.stage == "queued" and job.phase is Phase.QUEUED
        if watched.cancelled_for and state.needs_no_cancel:
            watched.ending = watched.cancelled_for
        elif (watched.cancelled_for or is_queued) and job.reason != reason:
            job.reason = reason
            self.on_change(job)
        if state.stage != "ended":
            watched.gone_since = None
        elif not watched.gone_since:
            watched.gone_since = time.monotonic()

    def _read_files(self, watched: _Watched) -> None:
        job = watched.job
        folder, name = os.path.split(job.prefix)
        names = names_in(folder)
        if not job.last.started and f"{name}.started" in names and note_start(job):
            watched.changed = watched.next_look = time.monotonic()
            watched.ticket = watched.ticket._replace(job_id=job.last.job_id or "")
            self.on_change(job)
        ended = read_json_if_whole(f"{job.prefix}.ended", Ended) if f"{name}.ended" in names else None
        if ended:
            watched.ended = ended
            watched.ended_seen = time.monotonic()

    def _ask_why(self, readable: list[_Watched]) -> None:
        """Once after each query, for each job that is gone without a success."""
        gone = (each for each in readable if each.gone_since and not (_known_ending(each) or each.was_asked_about))
        unexplained = [each for each in gone if not _succeeded(each)][:ENDINGS_AT_A_TIME]
        if unexplained:
            endings = self._queries.endings([watched.ticket for watched in unexplained])
            for watched in unexplained:
                if watched.ticket.job_id in endings:
                    watched.ending = endings[watched.ticket.job_id]
                    watched.was_asked_about = True

    def _verdict(self, watched: _Watched) -> Verdict | None:
        now = time.monotonic()
        ended = watched.ended
        ending = _known_ending(watched)
        settle = self.scheduler.settings.shared_fs_wait
        if ended and now - watched.ended_seen < settle:
            return None
        if _succeeded(watched):
            return Verdict.EXITED
        if ended and ended.scratch_problem and not ended.signal:
            return Verdict.NO_SCRATCH
        if ending and ending.verdict is not Verdict.EXITED:
            return ending.verdict
        is_explained = ending or watched.was_asked_about or self._is_unavailable
        gone_for = now - watched.gone_since if watched.gone_since else 0
        is_overdue = is_explained and gone_for > max(_ACCOUNTING_WAIT_SECONDS, settle)
        exited_long_ago = ended and not ended.signal and now - watched.ended_seen > _ACCOUNTING_WAIT_SECONDS
        if ended and (ending or is_overdue or exited_long_ago):
            if ended.signal:
                return Verdict.KILLED
            return Verdict.EXITED if exists(watched.job.task.exit_file) else Verdict.NOT_STARTED
        # It left no record. The record may only be late, unless the job never got as far as the runner.
        setup_failed = ending and not watched.job.last.started and "job-setup failed" in tail(watched.job.file("log"))
        if is_overdue and watched.ending and watched.ending.is_inferred and not watched.job.last.started:
            return watched.ending.verdict
        if is_overdue or setup_failed:
            return Verdict.KILLED if watched.job.last.started or not ending else Verdict.NOT_STARTED
        return None


def _known_ending(watched: _Watched) -> Accounting | None:
    return None if watched.ending and watched.ending.is_inferred else watched.ending


def _succeeded(watched: _Watched) -> bool:
    return watched.ended is not None and watched.ended.exit_code == 0 and not watched.ended.signal


def _closed(watched: _Watched, verdict: Verdict) -> Job:
    last, ended, ending = watched.job.last, watched.ended, watched.ending
    last.verdict = verdict
    last.ended = time.time()
    if ended:
        last.note(ended)
    if ending and verdict is not Verdict.NO_SCRATCH:
        last.detail = ending.detail
        last.memory_limit_mb = ending.memory_limit_mb
        last.host = last.host or ending.host
        if verdict is Verdict.OUT_OF_MEMORY or not last.peak_memory_mb:
            last.peak_memory_mb = max(last.peak_memory_mb or 0, ending.peak_memory_mb or 0) or None
    elif not ended:
        last.detail = "the job left the queue, and the scheduler has no account of it"
    return watched.job
