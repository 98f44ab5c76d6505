"""Following submitted jobs to their end, by their own files first and one scheduler query second."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from caper_like.base.files import exists, names_in, read_json_if_whole, tail
from caper_like.jobs.record import Ended, Job, Phase, Started, Verdict
from caper_like.jobs.schedulers.base import GONE, Ending, NoAnswer, Scheduler, State, Submission, Ticket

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
    doomed: Ending | None = None
    """Why we are cancelling it. That becomes its ending once it is gone."""


@dataclass
class Watcher:
    scheduler: Scheduler
    on_silence: Callable[[str | None], None]
    """Told the scheduler's words when it stops answering, and None when it answers."""
    on_change: Callable[[Job], None]
    """Told of each job whose record is to be saved."""
    _watched: dict[str, _Watched] = field(default_factory=dict)
    _last_poll: float = field(default_factory=time.monotonic)
    _last_look: float = 0.0
    _polls: int = 0
    _asked_why: bool = False
    _trouble: OSError | None = None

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
        now, cluster = time.monotonic(), self.scheduler.is_cluster
        if not cluster or now - self._last_look >= max(0.2, len(self._watched) / _FILES_PER_SECOND):
            self._last_look, self._trouble = now, None
            # The query comes first: a job that it shows as gone has written its files by then.
            if not cluster or (self._watched and now - self._last_poll >= self._poll_interval()):
                self._poll()
            yield from self._look()
        if self._trouble:
            raise self._trouble

    def _look(self) -> Iterator[Job]:
        readable = []
        for watched in self._watched.values():
            with self._noting_trouble():
                self._read_files(watched)
                readable.append(watched)
        self._ask_why(readable)
        for watched in readable:
            with self._noting_trouble():
                if verdict := self._verdict(watched):
                    self.drop(watched.job)
                    yield _closed(watched, verdict)

    @contextmanager
    def _noting_trouble(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._trouble = error

    def _poll_interval(self) -> float:
        usual = self.scheduler.settings.scheduler_poll_interval
        in_doubt = any(each.gone_since or (each.ended and each.ended.exit_code) for each in self._watched.values())
        return min(usual, _EAGER_POLL) if in_doubt or not self._polls else usual

    def _poll(self) -> None:
        try:
            states = self.scheduler.states([ticket_of(watched.job) for watched in self._watched.values()])
            self.on_silence(None)
            for watched in self._watched.values():
                self._apply(watched, states.get(watched.job.last.job_id or "", GONE))
        except NoAnswer as silence:
            self.on_silence(str(silence))
        self._last_poll, self._polls, self._asked_why = time.monotonic(), self._polls + 1, False

    def _apply(self, watched: _Watched, state: State) -> None:
        job, reason = watched.job, state.reason
        if state.stage == "stuck":
            watched.doomed = Ending(Verdict.REFUSED, state.reason)
        elif state.stage == "queued" and job.last.started and time.time() - job.since > 2 * _EAGER_POLL:
            watched.doomed = Ending(Verdict.PREEMPTED, "requeued")
        if watched.doomed and not state.needs_no_cancel:
            if complaint := self.scheduler.cancel([ticket_of(job)]):
                reason = f"{watched.doomed.detail}, and cancelling it is refused: {complaint}"
            else:
                state = self.scheduler.states([ticket_of(job)]).get(job.last.job_id or "", GONE)
        if watched.doomed and state.needs_no_cancel:
            watched.ending = watched.doomed
        elif (watched.doomed or (state.stage == "queued" and job.phase is Phase.QUEUED)) and job.reason != reason:
            job.reason = reason
            self.on_change(job)
        watched.gone_since = (watched.gone_since or time.monotonic()) if state.stage == "ended" else None

    def _read_files(self, watched: _Watched) -> None:
        job = watched.job
        if watched.ended:
            return
        names = names_in(job.task.own_dir)
        if not job.last.started and job.file("started").name in names and note_start(job):
            self.on_change(job)
        if job.file("ended").name in names and (ended := read_json_if_whole(job.file("ended"), Ended)):
            watched.ended, watched.ended_seen = ended, time.monotonic()

    def _ask_why(self, readable: list[_Watched]) -> None:
        unexplained = [w for w in readable if w.gone_since and not w.ending and not _succeeded(w)]
        if unexplained and not self._asked_why:
            with suppress(NoAnswer):
                endings = self.scheduler.endings([ticket_of(watched.job) for watched in unexplained])
                for watched in unexplained:
                    watched.ending = endings.get(watched.job.last.job_id or "")
            self._asked_why = True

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
            return Verdict.EXITED if exists(watched.job.task.exit_file) else Verdict.NOT_STARTED
        # It left no record. On a cluster the record may only be late, unless the job never got as far as the runner.
        setup_failed = ending and not watched.job.last.started and "job-setup failed" in tail(watched.job.file("log"))
        if waited_out or setup_failed or (ending and not self.scheduler.is_cluster):
            return Verdict.KILLED if watched.job.last.started or not ending else Verdict.NOT_STARTED
        return None


def note_start(job: Job) -> bool:
    """Whether the runner has begun. If so, the job in memory says where and when."""
    if not (started := read_json_if_whole(job.file("started"), Started)):
        return False
    last = job.last
    if started.job_id and re.split(r"[.;]", last.job_id or "")[0] != started.job_id.partition(".")[0]:
        last.job_id = started.job_id  # of two jobs for one try, this is the one that runs
    last.host, last.started = started.host, started.time
    job.phase, job.since, job.reason = Phase.RUNNING, time.time(), ""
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
