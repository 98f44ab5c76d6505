"""What the parts of one remote executor share: its service, and what they have to tell."""

import functools
import time
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from caper_like.base.commands import Reply
from caper_like.base.digests import digest
from caper_like.jobs.executor import Change, Executor
from caper_like.jobs.outage import Outage
from caper_like.jobs.record import Job
from caper_like.jobs.remote.queries import ServiceQueries, queries_for
from caper_like.jobs.remote.service import NoAnswer, Rejected, Service, Ticket
from caper_like.storage.base import StorageError

T = TypeVar("T")
Trouble = NoAnswer | Rejected | StorageError
TROUBLES = (NoAnswer, Rejected, StorageError)


def ticket_of(job: Job) -> Ticket:
    assert job.task.remote
    return Ticket(job.last.name, digest(job.task.remote.run, length=20), job.last.job_id or "", job.task.attributes)


class ServiceLink:
    def __init__(self, executor: Executor, service: Service) -> None:
        self.executor, self.service, self.settings = executor, service, executor.settings
        self.changes: deque[Change] = deque()
        self.service_outage = Outage(executor, service.title)
        self.bucket_outage = Outage(executor, "The bucket")

    @functools.cached_property
    def site(self) -> str:
        """May raise what the service does."""
        return self.service.site()

    @functools.cached_property
    def queries(self) -> ServiceQueries:
        return queries_for(self.service, self.site)

    def is_elsewhere(self, job: Job) -> bool:
        return bool(job.last.site) and job.last.site != self.site

    def request(self, verb: str, name: str, call: Callable[[], T]) -> T:
        """One that concerns a single job: at the service's rate, and noted in the run's log. From any thread."""
        self.queries.rate_limit.take_turn()
        began = time.monotonic()
        reply = Reply(1, "", "")
        try:
            result = call()
            reply = Reply(0, str(result or ""), "")
            return result
        except (NoAnswer, Rejected) as error:
            reply = Reply(1, "", str(error))
            raise
        finally:
            self.executor.log.add([self.service.title, verb, name], reply, time.monotonic() - began)

    def find(self, job: Job) -> str | None:
        ticket = ticket_of(job)
        return self.request("find", ticket.name, lambda: self.service.find(ticket))

    def cancel(self, ticket: Ticket) -> None:
        self.request("cancel", ticket.name, lambda: self.service.cancel(ticket))

    def remove(self, ticket: Ticket) -> None:
        self.request("remove", ticket.name, lambda: self.service.remove(ticket))

    def say_why(self, job: Job, reason: str) -> None:
        if job.reason != reason:
            job.reason = reason
            self.changes.append(Change(job, "noted"))

    def report(self, trouble: Trouble) -> str:
        """Tells the user once. Returns what jobs wait for meanwhile."""
        title = self.service.title
        if isinstance(trouble, Rejected):
            self.executor.reporter.warn_once(str(trouble), f"{trouble.problem.advice} launcher keeps trying.")
            return f"for {title} to allow a request: {trouble}"
        if isinstance(trouble, NoAnswer):
            self.service_outage.note(str(trouble))
            return f"for {title} to answer"
        if trouble.transient:
            self.bucket_outage.note(str(trouble))
            return "for the bucket to answer"
        message = f"The bucket cannot be used: {trouble}."
        self.executor.reporter.warn_once(message, f"{trouble.advice} launcher keeps trying.")
        return f"for the bucket: {trouble}"
