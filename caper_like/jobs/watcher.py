"""Following submitted jobs to their end, by their own files first and one scheduler query second."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from caper_like.base.files import read_json, tail
from caper_like.jobs.record import Ended, Job, Phase, Started, Verdict
from caper_like.jobs.schedulers.base import Ending, NoAnswer, Scheduler, State, Submission, Ticket

_ACCOUNTING_PATIENCE = 30.0
"""How long a job that has left the queue may go unexplained."""
_EAGER_POLL = 2.0
"""The shortest time between two queries, used while a job that has failed waits for its verdict."""
_FILES_PER_SECOND = 200


def submission_of(job: Job) -> Submission:
    return Submission(job.last.name, job.file("sh"), job.file("log"), job.request)


def ticket_of(job: Job) -> Ticket:
    return Ticket(job.last.job_id or "", submission_of(job), job.last.stop_command)


@dataclass
class _Watched:
    job: Job
    ended: Ended | None = None
    ended_seen: float = 0.0
    gone_since: float | None = None
    ending: Ending | None = None


@dataclass
class Watcher:
    scheduler: Scheduler
    on_silence: Callable[[str | None], None]
    """Told the scheduler's words when it stops answering, and None when it answers."""
    _watched: dict[str, _Watched] = field(default_factory=dict)
    _last_poll: float = field(default_factory=time.monotonic)
    _last_look: float = 0.0
    _polls: int = 0
    _asked_why: bool = False

    def add(self, job: Job) -> None:
        self._watched[job.task.folder] = _Watched(job)

    def drop(self, job: Job) -> None:
        self._watched.pop(job.task.folder, None)

    def finished(self) -> Iterator[Job]:
        """Jobs whose last try has come to a verdict since the previous call."""
        now, cluster = time.monotonic(), self.scheduler.is_cluster
        if cluster and now - self._last_look < max(0.2, len(self._watched) / _FILES_PER_SECOND):
            return
        self._last_look = now
        # The query comes first: a job that it shows as gone has written its files by then.
        if not cluster or (self._watched and now - self._last_poll >= self._poll_interval()):
            self._poll()
        for watched in list(self._watched.values()):
            self._read_files(watched)
        self._ask_why()
        for watched in list(self._watched.values()):
            if verdict := self._verdict(watched):
                self.drop(watched.job)
                yield _closed(watched, verdict)

    def _poll_interval(self) -> float:
        usual = self.scheduler.settings.scheduler_poll_interval
        in_doubt = any(each.gone_since or (each.ended and each.ended.exit_code) for each in self._watched.values())
        return min(usual, _EAGER_POLL) if in_doubt or not self._polls else usual

    def _poll(self) -> None:
        try:
            states = self.scheduler.states([ticket_of(watched.job) for watched in self._watched.values()])
            self.on_silence(None)
            for watched in self._watched.values():
                self._apply(watched, states.get(watched.job.last.job_id or "", State("ended")))
        except NoAnswer as silence:
            self.on_silence(str(silence))
        self._last_poll, self._polls, self._asked_why = time.monotonic(), self._polls + 1, False

    def _apply(self, watched: _Watched, state: State) -> None:
        job = watched.job
        requeued = state.stage == "queued" and job.last.started and time.time() - job.since > 2 * _EAGER_POLL
        if state.stage == "stuck" or requeued:
            self.scheduler.cancel([ticket_of(job)])
            watched.ending = (
                Ending(Verdict.PREEMPTED, "requeued") if requeued else Ending(Verdict.REFUSED, state.reason)
            )
        elif state.stage == "queued" and job.phase is Phase.QUEUED and job.reason != state.reason:
            job.reason = state.reason
            job.save()
        watched.gone_since = (watched.gone_since or time.monotonic()) if state.stage == "ended" else None

    def _read_files(self, watched: _Watched) -> None:
        job = watched.job
        if watched.ended:
            return
        names: list[str] = []
        with suppress(OSError):
            names = os.listdir(job.task.own_dir)  # listing a folder makes NFS forget that a file was absent
        if not job.last.started and job.file("started").name in names:
            note_start(job)
        if job.file("ended").name in names and (ended := read_json(job.file("ended"), Ended)):
            watched.ended, watched.ended_seen = ended, time.monotonic()

    def _ask_why(self) -> None:
        unexplained = [w for w in self._watched.values() if w.gone_since and not w.ending and not _succeeded(w)]
        if unexplained and not self._asked_why:
            self._asked_why = True
            with suppress(NoAnswer):
                endings = self.scheduler.endings([ticket_of(watched.job) for watched in unexplained])
                for watched in unexplained:
                    watched.ending = endings.get(watched.job.last.job_id or "")

    def _verdict(self, watched: _Watched) -> Verdict | None:
        now, ended, ending = time.monotonic(), watched.ended, watched.ending
        settle = self.scheduler.settings.shared_fs_wait if self.scheduler.is_cluster else 0
        if ended and now - watched.ended_seen < settle:
            return None
        if _succeeded(watched):
            return Verdict.EXITED
        if ending and ending.verdict is not Verdict.EXITED:
            return ending.verdict
        waited_out = watched.gone_since and now - watched.gone_since > max(_ACCOUNTING_PATIENCE, settle)
        if ended and (ending or waited_out or (not ended.signal and now - watched.ended_seen > _ACCOUNTING_PATIENCE)):
            if ended.signal:
                return Verdict.KILLED
            return Verdict.EXITED if Path(watched.job.task.exit_file).exists() else Verdict.NOT_STARTED
        # It left no record. On a cluster the record may only be late, unless the job never got as far as the runner.
        setup_failed = ending and not watched.job.last.started and "job-setup failed" in tail(watched.job.file("log"))
        if waited_out or setup_failed or (ending and not self.scheduler.is_cluster):
            return Verdict.KILLED if watched.job.last.started or not ending else Verdict.NOT_STARTED
        return None


def note_start(job: Job) -> bool:
    """Record that the runner has begun, if it has."""
    if not (started := read_json(job.file("started"), Started)):
        return False
    last = job.last
    if started.job_id and re.split(r"[.;]", last.job_id or "")[0] != started.job_id.partition(".")[0]:
        last.job_id = started.job_id  # of two jobs for one try, this is the one that runs
    last.host, last.started = started.host, started.time
    job.phase, job.since, job.reason = Phase.RUNNING, time.time(), ""
    job.save()
    return True


def _succeeded(watched: _Watched) -> bool:
    return watched.ended is not None and watched.ended.exit_code == 0 and not watched.ended.signal


def _closed(watched: _Watched, verdict: Verdict) -> Job:
    last, ended, ending = watched.job.last, watched.ended, watched.ending
    last.verdict, last.ended = verdict, ended.time if ended else time.time()
    if ended:
        last.exit_code, last.signal = ended.exit_code, ended.signal
        last.peak_memory_mb, last.cpu_seconds = ended.peak_memory_mb, ended.cpu_seconds
    if ending:
        last.detail, last.host, last.memory_limit_mb = ending.detail, last.host or ending.host, ending.memory_limit_mb
        if verdict is Verdict.OUT_OF_MEMORY or not last.peak_memory_mb:
            last.peak_memory_mb = max(last.peak_memory_mb or 0, ending.peak_memory_mb or 0) or None
    elif not ended:
        last.detail = "the job left the queue, and the scheduler has no account of it"
    return watched.job
