"""One status query and one rate limit for all the runs of this process that use the same service."""

import threading
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

from caper_like.jobs.remote.service import NoAnswer, Rejected, Service, Status, Ticket
from caper_like.jobs.remote.threads import Pause, RateLimit


class Answer(NamedTuple):
    statuses: Mapping[str, Status]
    names: frozenset[str]
    """Those that were asked about."""
    error: NoAnswer | Rejected | None = None


class ServiceQueries:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.rate_limit = RateLimit(service.submissions_per_second)
        self._tickets: WeakKeyDictionary[object, Sequence[Ticket]] = WeakKeyDictionary()
        self._asking = threading.Lock()
        self._listing = threading.Lock()
        self._answer = Answer({}, frozenset())
        self._fresh_until = 0.0
        self._pause = Pause()

    def follow(self, asker: object, tickets: Sequence[Ticket]) -> None:
        with self._listing:
            self._tickets[asker] = tickets

    def answer(self) -> Answer:
        """The last one, if that is fresh or the service wants a rest."""
        with self._asking:
            began = time.monotonic()
            if began >= self._fresh_until and not self._pause.is_on:
                self._answer = self._ask()
                now = time.monotonic()
                self._fresh_until = now + max(0.9 * self._service.query_pauses[0], now - began)
            return self._answer

    def _ask(self) -> Answer:
        with self._listing:
            tickets = {ticket.name: ticket for each in self._tickets.values() for ticket in each}
        try:
            statuses = self._service.statuses(list(tickets.values()))
        except (NoAnswer, Rejected) as error:
            self._pause.begin(error.retry_after if isinstance(error, NoAnswer) else None)
            return Answer({}, frozenset(), error)
        self._pause.reset()
        return Answer(statuses, frozenset(tickets))


_shared: WeakValueDictionary[tuple[type, str], ServiceQueries] = WeakValueDictionary()
_sharing = threading.Lock()


def queries_for(service: Service, site: str) -> ServiceQueries:
    """Without a site, nothing shows that two services are the same."""
    if not site:
        return ServiceQueries(service)
    with _sharing:
        return _shared.setdefault((type(service), site), ServiceQueries(service))
