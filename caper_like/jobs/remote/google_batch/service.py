"""Submitting, finding, following and deleting jobs."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import msgspec
import requests
from google.auth.exceptions import RefreshError, TransportError
from msgspec import Struct

from caper_like.base.debug_log import expecting
from caper_like.base.errors import Problem, Unavailable
from caper_like.jobs.clouds.base import API_SECONDS
from caper_like.jobs.clouds.google import SIGN_IN, Google
from caper_like.jobs.record import Verdict
from caper_like.jobs.remote.batch import login_failure, retry_after
from caper_like.jobs.remote.google_batch.job import OUR_LABEL, job_for, location_of
from caper_like.jobs.remote.google_batch.states import GoogleJob, status_of
from caper_like.jobs.remote.service import Busy, JobRequest, NoAnswer, Rejected, Service, Status, Ticket
from caper_like.settings.catalogue import Settings

T = TypeVar("T")

_PAGE = {
    "filter": 'labels."{}" = "{}"'.format(*OUR_LABEL),
    "pageSize": 500,
    "fields": "jobs(name,uid,status),nextPageToken,unreachable",
}
_ROLES = (
    "Enable the Batch API in gcp-prj. You need roles/batch.jobsEditor on the project, and "
    "roles/iam.serviceAccountUser on the account that jobs run as."
)


class _JobPage(Struct, rename="camel"):
    jobs: list[GoogleJob] = []
    next_page_token: str = ""
    unreachable: list[str] = []


class _NotFound(Rejected):
    pass


class _AlreadyExists(Rejected):
    pass


class GoogleBatch(Service):
    title = Google.title
    bucket_advice = (
        "Give the account that jobs run as (gcp-compute-service-account) roles/storage.objectAdmin on the output "
        "bucket, and read access to the inputs."
    )
    submissions_per_second = 50.0  # half of a project's quota
    query_pauses = (3.0, 30.0)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._cloud = Google(settings)
        self._has_worked = False

    def site(self) -> str:
        return f"the project {self.settings.gcp_prj}, region {self._cloud.region}"

    def check(self) -> list[Problem]:
        try:
            self._ask("GET", self._jobs_of({}), _JobPage, _PAGE | {"pageSize": 1})
        except Rejected as rejection:
            return [rejection.problem]
        except NoAnswer as silence:
            return [Problem(f"{self.title} does not answer: {silence}.", "Check that `gcloud batch jobs list` works.")]
        return []

    def submit(self, request: JobRequest) -> str:
        jobs = self._jobs_of(request.job.task.attributes)
        with expecting(_AlreadyExists):
            self._ask("POST", jobs, GoogleJob, {"jobId": request.name}, job_for(request, self.settings))
        return request.name

    def find(self, ticket: Ticket) -> str | None:
        return ticket.name if self._get(ticket) else None

    def statuses(self, tickets: Sequence[Ticket]) -> Mapping[str, Status]:
        """One listing for each region. It stays short, because a job is deleted once its verdict is recorded."""
        listing = functools.cache(self._listing)
        statuses = {}
        for ticket in tickets:
            listed, is_whole = listing(self._jobs_of(ticket.attributes))
            if ticket.name not in listed and not is_whole:
                statuses[ticket.name] = Status("unknown", f"for {self.title} to reach the job's region")
                continue
            job = listed.get(ticket.name) or self._get(ticket)  # a new job may not be listed yet
            if job:
                statuses[ticket.name] = status_of(job, self.settings.gcp_prj or "")
        return statuses

    def cancel(self, ticket: Ticket) -> None:
        """Its log stays in Cloud Logging."""
        with expecting(_NotFound):
            self._ask("DELETE", self._path_of(ticket), object)

    def remove(self, ticket: Ticket) -> None:
        self.cancel(ticket)

    def _jobs_of(self, attributes: Mapping[str, str]) -> str:
        return f"projects/{self.settings.gcp_prj}/locations/{location_of(attributes, self.settings).region}/jobs"

    def _path_of(self, ticket: Ticket) -> str:
        return f"{self._jobs_of(ticket.attributes)}/{ticket.name}"

    def _get(self, ticket: Ticket) -> GoogleJob | None:
        with expecting(_NotFound):
            return self._ask("GET", self._path_of(ticket), GoogleJob)
        return None

    def _listing(self, path: str) -> tuple[dict[str, GoogleJob], bool]:
        """The jobs by name, and whether that is all of them."""
        jobs: dict[str, GoogleJob] = {}
        is_whole, token = True, None
        while token != "":
            page = self._ask("GET", path, _JobPage, _PAGE | {"pageToken": token})
            jobs |= {job.name.rpartition("/")[2]: job for job in page.jobs}
            if page.unreachable:
                is_whole = False
            token = page.next_page_token
        return jobs, is_whole

    @functools.cached_property
    def _session(self) -> Any:
        return self._cloud.session()

    def _ask(
        self, method: str, path: str, kind: type[T], query: Mapping[str, object] | None = None, body: object = None
    ) -> T:
        url = f"{self._cloud.endpoint}/v1/{path}"
        try:
            reply = self._session.request(method, url, params=query, json=body, timeout=3 * API_SECONDS)
        except (Unavailable, RefreshError) as error:
            if getattr(error, "retryable", False):
                raise NoAnswer("Google's sign-in does not answer") from None
            raise self._login_failure() from None
        except (requests.RequestException, TransportError):
            raise NoAnswer("it cannot be reached") from None
        if not reply.ok:
            raise self._error_of(reply)
        self._has_worked = True
        try:
            return msgspec.json.decode(reply.content, type=kind)
        except msgspec.DecodeError:
            raise NoAnswer("its answer cannot be read") from None

    def _login_failure(self) -> NoAnswer | Rejected:
        self.__dict__.pop("_session", None)  # so that a new login is read
        problem = Problem("Your login to Google Cloud is missing or has expired.", SIGN_IN)
        return login_failure(problem, self._has_worked)

    def _error_of(self, reply: requests.Response) -> NoAnswer | Rejected:
        code = reply.status_code
        try:
            error = reply.json()["error"]
            words = str(error["message"])
            status = error.get("status")
        except (ValueError, KeyError, TypeError):  # a proxy's page says nothing of the job
            return NoAnswer(f"it answered {code}", retry_after(reply.headers))
        if code == 401:
            return self._login_failure()
        if code == 429:
            return Busy(words, retry_after(reply.headers))
        if code >= 500 or status in ("ABORTED", "CANCELLED"):
            return NoAnswer(words, retry_after(reply.headers))
        message = f"{self.title} refuses: {words}"
        if code == 403:
            return Rejected(Problem(message, _ROLES), Verdict.NOT_PERMITTED)
        kind = {404: _NotFound, 409: _AlreadyExists}.get(code, Rejected)
        return kind(Problem(message, "Check gcp-prj, gcp-region, and the task's cpu, memory, gpu, disks and zones."))
