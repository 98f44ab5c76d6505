"""Asking a scheduler how jobs stand: for one run, or for all the runs of a batch in one query.

After a lost answer to a submission, an array is looked for once for all its runs.
"""

import itertools
import math
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from caper_like.base.debug_log import ignoring
from caper_like.jobs.schedulers.base import (
    GONE,
    Accounting,
    QueueState,
    Scheduler,
    SchedulerTicket,
    SchedulerUnavailable,
    Submission,
)

EAGER_POLL = 2.0
"""The shortest time between two queries, used while a job that has failed waits for its verdict."""
ENDINGS_AT_A_TIME = 50
"""Grid Engine is asked about each job apart, and the others wait meanwhile."""
_SEARCH_SECONDS = 5.0
"""How long the result of a search for an array serves the other runs that have jobs in it."""


class QueueAnswer(NamedTuple):
    asked_at: float
    states: dict[str, QueueState]
    """Of each job that was asked about."""
    outage: str | None = None
    """The scheduler's words, if it did not answer."""


class Queries:
    """A run's own, which it waits for."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._last_poll = time.monotonic()
        self._has_polled = False

    def is_due(self, tickets: Sequence[SchedulerTicket], is_urgent: bool) -> bool:
        """Whether it is time to call `states`."""
        usual = self._scheduler.settings.scheduler_poll_interval
        interval = min(usual, EAGER_POLL) if is_urgent or not self._has_polled else usual
        return bool(tickets) and time.monotonic() - self._last_poll >= interval

    def states(self, tickets: Sequence[SchedulerTicket]) -> QueueAnswer:
        asked_at = time.time()
        try:
            known = self._scheduler.states(tickets)
            answer = QueueAnswer(asked_at, {ticket.job_id: known.get(ticket.job_id, GONE) for ticket in tickets})
        except SchedulerUnavailable as outage:
            answer = QueueAnswer(asked_at, {}, str(outage))
        self._last_poll = time.monotonic()
        self._has_polled = True
        return answer

    def endings(self, tickets: Sequence[SchedulerTicket]) -> dict[str, Accounting | None]:
        """Of those that have been asked about. None where the scheduler cannot say yet."""
        known: dict[str, Accounting] = {}
        with ignoring(SchedulerUnavailable):
            known = self._scheduler.endings(tickets)
        return {ticket.job_id: known.get(ticket.job_id) for ticket in tickets}

    def find(self, submission: Submission) -> str | None:
        return self._scheduler.find(submission)


class Poller:
    """Asks for all the runs that share it, in a thread of its own, so that no run waits for the scheduler."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.lock = threading.Lock()
        self.runs: dict[SharedQueries, None] = {}
        """Those that have jobs to ask about, in the order of their turns to learn why jobs ended."""
        self._queries = Queries(scheduler)
        self._thread: threading.Thread | None = None
        self._searching = threading.Lock()
        self._searches: dict[str, tuple[float, str | SchedulerUnavailable | None]] = {}

    def ask_if_due(self, tickets: Sequence[SchedulerTicket], is_urgent: bool) -> None:
        with self.lock:
            is_busy = self._thread is not None and self._thread.is_alive()
            if not is_busy and not self.scheduler.stop.is_set() and self._queries.is_due(tickets, is_urgent):
                thread = threading.Thread(target=self._ask, args=[list(self.runs)], daemon=True)
                thread.start()
                self._thread = thread

    def find(self, submission: Submission) -> str | None:
        with self._searching:
            asked, result = self._searches.get(submission.name, (-math.inf, None))
            if time.monotonic() - asked > _SEARCH_SECONDS:
                try:
                    result = self.scheduler.find(submission)
                except SchedulerUnavailable as outage:
                    result = outage
                self._searches[submission.name] = time.monotonic(), result
        if isinstance(result, SchedulerUnavailable):
            raise SchedulerUnavailable(str(result))
        return result

    def forget_search_for(self, name: str) -> None:
        """It is submitted again, so it may be there now."""
        with self._searching:
            self._searches.pop(name, None)

    def join(self) -> None:
        if self._thread:
            self._thread.join()

    def _ask(self, runs: list["SharedQueries"]) -> None:
        try:
            answer = self._queries.states([ticket for run in runs for ticket in run.tickets])
            if self.scheduler.stop.is_set():
                return
            for run in runs:
                run.answer = answer
            self._ask_why(runs)
        except Exception as error:
            for run in runs:
                run.error = error

    def _ask_why(self, runs: list["SharedQueries"]) -> None:
        with self.lock:
            questions = ((run, ticket) for run in runs for ticket in run.unexplained.values())
            asked = list(itertools.islice(questions, ENDINGS_AT_A_TIME))
        if asked:
            endings = self._queries.endings([ticket for _, ticket in asked])
            with self.lock:
                for run, ticket in asked:
                    del run.unexplained[ticket.job_id]
                    run.explained[ticket.job_id] = endings[ticket.job_id]
                    self.runs.pop(run, None)  # at its next look it joins the end of the line


class SharedQueries(Queries):
    """One run's part in a poller's. It leaves its questions here, and collects the answers at a later look."""

    def __init__(self, poller: Poller) -> None:
        super().__init__(poller.scheduler)
        self._poller = poller
        self.tickets: Sequence[SchedulerTicket] = ()
        self.answer: QueueAnswer | None = None
        self.error: Exception | None = None
        self.unexplained: dict[str, SchedulerTicket] = {}
        self.explained: dict[str, Accounting | None] = {}

    def is_due(self, tickets: Sequence[SchedulerTicket], is_urgent: bool) -> bool:
        error, self.error = self.error, None
        if error:
            raise error
        self.follow(tickets)
        self._poller.ask_if_due(tickets, is_urgent)
        return self.answer is not None

    def follow(self, tickets: Sequence[SchedulerTicket]) -> None:
        with self._poller.lock:
            self.tickets = tickets
            if tickets:
                self._poller.runs.setdefault(self)
            else:
                self._poller.runs.pop(self, None)

    def states(self, tickets: Sequence[SchedulerTicket]) -> QueueAnswer:
        answer, self.answer = self.answer, None
        assert answer
        return answer

    def endings(self, tickets: Sequence[SchedulerTicket]) -> dict[str, Accounting | None]:
        with self._poller.lock:
            self.unexplained |= {each.job_id: each for each in tickets if each.job_id not in self.explained}
            return {each.job_id: self.explained.pop(each.job_id) for each in tickets if each.job_id in self.explained}

    def find(self, submission: Submission) -> str | None:
        return self._poller.find(submission)
