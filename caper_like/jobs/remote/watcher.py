"""Following submitted jobs to their end, by one query for all. The bucket is read only when a job has ended."""

import time
from collections import deque
from concurrent.futures import Future, wait

from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.errors import Problem
from caper_like.jobs.executor import Change
from caper_like.jobs.record import Job, Phase, Verdict
from caper_like.jobs.remote import endings
from caper_like.jobs.remote.link import TROUBLES, ServiceLink, ticket_of
from caper_like.jobs.remote.queries import Answer
from caper_like.jobs.remote.service import NoAnswer, Rejected, Status, Ticket
from caper_like.jobs.remote.steps import Exit
from caper_like.jobs.remote.threads import AT_A_TIME, Pause, in_thread, wait_for

_DELETED = Status("ended", "its job was deleted", Verdict.CANCELLED)
_FORGOTTEN = Status("ended", "its job ended unseen, and has left no result", Verdict.NODE_FAILURE)
_CLOSING_SECONDS = 5.0


class _Followed:
    def __init__(self, job: Job, is_adopted: bool) -> None:
        self.job = job
        self.ticket = ticket_of(job)
        self.was_seen = not is_adopted
        self.ending: Status | None = None
        self.evidence: Future[endings.Gathered | str] | None = None
        """Or the id of another job, which has claimed the same try."""


class RemoteWatcher:
    def __init__(self, link: ServiceLink) -> None:
        self._link = link
        self._open: dict[str, _Followed] = {}
        self._ended: dict[str, _Followed] = {}
        self._last_change, self._last_query = 0.0, 0.0
        self._answer: Answer | None = None
        self._pause = Pause()
        self._to_remove: deque[Ticket] = deque()
        self._removing: list[Future[None]] = []

    def add(self, job: Job, is_adopted: bool = False) -> None:
        self._open[job.task.folder] = _Followed(job, is_adopted)
        self._last_change = time.monotonic()

    def drop(self, job: Job) -> None:
        self._open.pop(job.task.folder, None)
        self._ended.pop(job.task.folder, None)

    def look(self) -> None:
        self._remove_some()  # their verdicts were saved after the last look
        if self._open and self._is_due():
            self._query()
        self._collect()

    def close(self) -> None:
        if self._answer:
            with ignoring(NoAnswer, Rejected):
                self._link.queries.follow(self, ())
        self._remove_some()
        wait(self._removing, _CLOSING_SECONDS)

    def elsewhere(self, job: Job) -> Problem:
        message = f"This run has jobs in {job.last.site}, but launcher now looks in {self._link.site}."
        return Problem(message, "Choose that one again, and start launcher anew.")

    def _is_due(self) -> bool:
        """The longer nothing has changed, the less often it asks."""
        shortest, longest = self._link.service.query_pauses
        now = time.monotonic()
        pause = min((now - self._last_change) / 10, longest, self._link.settings.scheduler_poll_interval)
        return now - self._last_query >= max(pause, shortest)

    def _query(self) -> None:
        link = self._link
        self._last_query = time.monotonic()
        try:
            link.queries.follow(self, [each.ticket for each in self._open.values()])
        except (NoAnswer, Rejected) as error:
            answer = Answer({}, frozenset(), error)
        else:
            asking = in_thread(link.queries.answer)
            if not wait_for([asking], link.executor.stop):
                return
            answer = asking.result()
        if answer is self._answer:
            return
        self._answer = answer
        if answer.error:
            reason = link.report(answer.error)
            for followed in self._open.values():
                link.say_why(followed.job, reason)
            return
        link.service_outage.note(None)
        for followed in [each for each in self._open.values() if each.ticket.name in answer.names]:
            self._apply(followed, answer.statuses.get(followed.ticket.name))
        link.queries.follow(self, [each.ticket for each in self._open.values()])

    def _apply(self, followed: _Followed, status: Status | None) -> None:
        job, link = followed.job, self._link
        if status is None and link.is_elsewhere(job):
            link.say_why(job, link.report(Rejected(self.elsewhere(job))))
            return
        status = status or (_DELETED if followed.was_seen else _FORGOTTEN)
        followed.was_seen = True
        if status.state in ("ended", "stuck"):
            followed.ending = status
            self._last_change = time.monotonic()
            job.last.started = job.last.started or status.started
            self._ended[job.task.folder] = self._open.pop(job.task.folder)
        elif status.state == "running" and job.phase is not Phase.RUNNING:
            self._last_change = time.monotonic()
            job.last.host = status.host
            job.last.started = status.started or time.time()
            job.phase = Phase.RUNNING
            job.since = time.time()
            job.reason = ""
            link.changes.append(Change(job, "noted"))
        elif status.state == "unknown":
            link.say_why(job, status.detail or f"for {link.service.title} to say what has become of it")
        else:
            link.say_why(job, status.detail)
            if status.state == "running" and status.detail:
                advice = "Check that jobs can reach the bucket. They keep trying for a while."
                link.executor.reporter.warn_once(f"{job.task.name} waits {status.detail}.", advice)

    def _collect(self) -> None:
        for followed in list(self._ended.values()):
            if followed.evidence and followed.evidence.done():
                self._conclude(followed, followed.evidence)
        if self._pause.is_on:
            return
        waiting = [each for each in self._ended.values() if not each.evidence]
        under_way = len(self._ended) - len(waiting)
        for followed in waiting[: AT_A_TIME - under_way]:
            self._begin_to_gather(followed)

    def _begin_to_gather(self, followed: _Followed) -> None:
        link, status = self._link, followed.ending
        assert status

        def gather() -> endings.Gathered | str:
            if status.state == "stuck":
                link.cancel(followed.ticket)
            twin = link.find(followed.job) if status.exit_code == Exit.TAKEN else None
            if twin and twin != followed.ticket.job_id:
                return twin
            return endings.gather(followed.job, link.settings)

        followed.evidence = in_thread(gather, link.executor.wake)

    def _conclude(self, followed: _Followed, gathering: Future[endings.Gathered | str]) -> None:
        job, link = followed.job, self._link
        assert followed.ending
        try:
            evidence = gathering.result()
        except TROUBLES as trouble:
            followed.evidence = None
            self._pause.begin(None if isinstance(trouble, Rejected) else trouble.retry_after)
            reason = link.report(trouble)
            for each in self._ended.values():
                link.say_why(each.job, reason)
            return
        self._pause.reset()
        link.bucket_outage.note(None)
        if isinstance(evidence, str):
            self.drop(job)
            job.last.job_id = evidence
            self.add(job)
            link.changes.append(Change(job, "noted"))
            return
        endings.keep(job, evidence)
        problem = endings.judge(job, evidence, followed.ending, link.service.bucket_advice)
        self.drop(job)
        self._to_remove.append(followed.ticket)
        link.changes.append(Change(job, "ended", problem))

    def _remove_some(self) -> None:
        self._removing = [each for each in self._removing if not each.done()]
        for _ in range(min(len(self._to_remove), AT_A_TIME - len(self._removing))):
            self._removing.append(in_thread(self._remove_all))

    def _remove_all(self) -> None:
        """A job that has ended costs nothing, and its service forgets it in time. So a failure is only logged."""
        with expecting(IndexError):
            while True:
                with ignoring(NoAnswer, Rejected):
                    self._link.remove(self._to_remove.popleft())
