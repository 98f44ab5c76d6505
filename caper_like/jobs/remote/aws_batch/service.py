"""Submitting, finding, following and terminating jobs."""

import functools
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from botocore import exceptions

from caper_like.base.errors import Problem
from caper_like.jobs.clouds.amazon import JOBS_PER_QUERY, Amazon, region_of
from caper_like.jobs.record import Verdict
from caper_like.jobs.remote.aws_batch.job import definition_for, submission_for
from caper_like.jobs.remote.aws_batch.states import status_of
from caper_like.jobs.remote.batch import login_failure, retry_after
from caper_like.jobs.remote.service import Busy, JobRequest, NoAnswer, Rejected, Service, Status, Ticket
from caper_like.settings.catalogue import Settings

_SECONDS_TO_APPEAR = 60.0
_ENDED = ("SUCCEEDED", "FAILED")
_BAD_LOGIN = ("ExpiredToken", "UnrecognizedClient", "InvalidClientTokenId", "InvalidSignature", "RequestExpired")
_NO_LOGIN = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.ProfileNotFound,
    exceptions.SSOError,
    exceptions.TokenRetrievalError,
)


class AwsBatch(Service):
    title = Amazon.title
    uploads_from_a_sidecar = True
    bucket_advice = (
        "Allow the role of the compute environment's machines s3:ListBucket and s3:GetObject on the inputs and on "
        "aws-out-dir, and s3:PutObject on aws-out-dir."
    )
    submissions_per_second = 20.0  # an account may make 50
    query_pauses = (3.0, 30.0)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._cloud = Amazon(settings)
        self._has_worked = False
        self._definitions: dict[str, str] = {}
        self._defining = threading.Lock()
        self._missing_since: dict[str, float] = {}

    def site(self) -> str:
        return f"the queue {self.settings.aws_batch_arn}"

    def check(self) -> list[Problem]:
        try:
            self._ask("list_jobs", jobQueue=self._queue_of({}), maxResults=1)
        except Rejected as rejection:
            return [rejection.problem]
        except NoAnswer as silence:
            advice = "Check that `aws batch describe-job-queues` works."
            return [Problem(f"{self.title} does not answer: {silence}.", advice)]
        return []

    def submit(self, request: JobRequest) -> str:
        queue = self._queue_of(request.job.task.attributes)
        definition = definition_for(request)
        if region_of(queue) not in (None, self._cloud.region):
            message = f"The task's queueArn is not in {self._cloud.region}, as aws-batch-arn is."
            raise Rejected(Problem(message, "Use queues of one region."))
        arn = self._registered(definition)
        try:
            reply = self._ask("submit_job", jobQueue=queue, jobDefinition=arn, **submission_for(request))
        except Rejected:
            self._definitions.pop(definition["jobDefinitionName"], None)  # somebody may have deregistered it
            raise
        return str(reply["jobId"])

    def find(self, ticket: Ticket) -> str | None:
        """Names need not be unique. If a submission was repeated, the one that has the claim has not failed."""
        jobs = sorted(self._named(ticket), key=lambda job: (job.get("status") == "FAILED", job.get("createdAt", 0)))
        return str(jobs[0]["jobId"]) if jobs else None

    def statuses(self, tickets: Sequence[Ticket]) -> Mapping[str, Status]:
        jobs: dict[str, Any] = {}
        for start in range(0, len(tickets), JOBS_PER_QUERY):
            ids = [ticket.job_id for ticket in tickets[start : start + JOBS_PER_QUERY]]
            jobs |= {job["jobId"]: job for job in self._ask("describe_jobs", jobs=ids)["jobs"]}
        now = time.monotonic()
        statuses = {}
        for ticket in tickets:
            if ticket.job_id in jobs:
                self._missing_since.pop(ticket.job_id, None)
                statuses[ticket.name] = status_of(jobs[ticket.job_id], self._cloud.region)
            elif now - self._missing_since.setdefault(ticket.job_id, now) < _SECONDS_TO_APPEAR:
                statuses[ticket.name] = Status("unknown", f"for {self.title} to list it")
        return statuses

    def cancel(self, ticket: Ticket) -> None:
        """CancelJob would do nothing to a job that has started. A repeated submission may have left a second job."""
        self._terminate(ticket.job_id)
        for job in self._named(ticket):
            if job["jobId"] != ticket.job_id and job.get("status") not in _ENDED:
                self._terminate(job["jobId"])

    def _terminate(self, job_id: str) -> None:
        try:
            self._ask("terminate_job", jobId=job_id, reason="Stopped by launcher")
        except Rejected:
            jobs = self._ask("describe_jobs", jobs=[job_id])["jobs"]
            if any(job["status"] not in _ENDED for job in jobs):
                raise

    def _queue_of(self, attributes: Mapping[str, str]) -> str:
        return attributes.get("queueArn") or self.settings.aws_batch_arn or ""

    def _named(self, ticket: Ticket) -> Iterator[Any]:
        """With a filter, jobs in every state are listed."""
        filters = [{"name": "JOB_NAME", "values": [ticket.name]}]
        return self._pages("list_jobs", "jobSummaryList", jobQueue=self._queue_of(ticket.attributes), filters=filters)

    def _registered(self, definition: dict[str, Any]) -> str:
        """Its ARN."""
        name = definition["jobDefinitionName"]
        with self._defining:
            arn = self._definitions.get(name)
            if not arn:
                active = self._pages(
                    "describe_job_definitions", "jobDefinitions", jobDefinitionName=name, status="ACTIVE"
                )
                found = next(active, None) or self._ask("register_job_definition", **definition)
                arn = found["jobDefinitionArn"]
                self._definitions[name] = arn
            return arn

    def _pages(self, operation: str, key: str, **arguments: Any) -> Iterator[Any]:
        while True:
            page = self._ask(operation, **arguments)
            yield from page.get(key, ())
            if not page.get("nextToken"):
                return
            arguments["nextToken"] = page["nextToken"]

    @functools.cached_property
    def _client(self) -> Any:
        return self._cloud.client("batch", attempts=1)  # the SDK would submit again after a lost answer

    def _ask(self, operation: str, **arguments: Any) -> Any:
        try:
            reply = getattr(self._client, operation)(**arguments)
        except _NO_LOGIN:
            raise self._login_failure() from None
        except exceptions.ClientError as error:
            raise self._error_of(error) from None
        except exceptions.BotoCoreError as error:
            raise NoAnswer(str(error).partition("\n")[0].rstrip(".")) from None
        self._has_worked = True
        return reply

    def _login_failure(self) -> NoAnswer | Rejected:
        self.__dict__.pop("_client", None)  # so that a new login is read
        problem = Problem("Your login to AWS is missing or has expired.", "Sign in again, or run `aws configure`.")
        return login_failure(problem, self._has_worked)

    def _error_of(self, error: Any) -> NoAnswer | Rejected:
        details = error.response.get("Error", {})
        reply = error.response.get("ResponseMetadata", {})
        name = details.get("Code") or ""
        code = reply.get("HTTPStatusCode", 500)
        words = details.get("Message") or name
        pause = retry_after(reply.get("HTTPHeaders", {}))
        if code == 429 or name.startswith("Throttl"):
            return Busy(words, pause)
        if code >= 500 or code == 408:
            return NoAnswer(words, pause)
        if name.startswith(_BAD_LOGIN):
            return self._login_failure()
        message = f"{self.title} refuses: {words}"
        if code in (401, 403):
            advice = f"Ask the administrator of your AWS account to allow batch:{error.operation_name}."
            return Rejected(Problem(message, advice), Verdict.NOT_PERMITTED)
        advice = "Check the task's image and resources, and that aws-batch-arn is a queue of EC2 machines."
        return Rejected(Problem(message, advice))
