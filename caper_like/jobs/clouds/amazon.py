"""AWS Batch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Problem, Unavailable
from caper_like.base.lazy import lazy_pattern
from caper_like.jobs.clouds.base import API_SECONDS, Cloud, with_log

_QUEUE = lazy_pattern(r"arn:aws[\w-]*:batch:([a-z0-9-]+):\d{12}:job-queue/[\w-]+")
JOBS_PER_QUERY = 100
_DEFAULT_LOG_GROUP = "/aws/batch/job"
_BROWSER_LOGINS = ("sso", "login")
_THROUGH_THE_CLI = (
    "Add a profile to ~/.aws/config with the line `credential_process = aws configure export-credentials --profile "
    "YOUR_PROFILE --format process`, and set AWS_PROFILE to the new one."
)


def region_of(queue_arn: str) -> str | None:
    queue = _QUEUE.fullmatch(queue_arn)
    return queue[1] if queue else None


def log_command(container: Mapping[str, Any], region: str) -> list[str]:
    """Empty for a container that never started."""
    stream = container.get("logStreamName", "")
    group = container.get("logConfiguration", {}).get("options", {}).get("awslogs-group", _DEFAULT_LOG_GROUP)
    place = ["--region", region, "--log-group-name", group, "--log-stream-name", stream]
    return ["aws", "logs", "get-log-events", *place] if stream else []


class Amazon(Cloud):
    name = "aws"
    title = "AWS Batch"
    scheme = "s3"
    required = ("aws-batch-arn", "aws-out-dir")

    @property
    def region(self) -> str:
        return region_of(self.settings.aws_batch_arn or "") or self.settings.aws_region or ""

    @property
    def bucket(self) -> str:
        return self.out_dir.split("/")[2]

    @property
    def environment(self) -> dict[str, str]:
        """Cromwell builds its client for S3 paths from the environment, not from its configuration."""
        return {"AWS_REGION": self.region}

    def setting_problems(self) -> Iterator[Problem]:
        yield from super().setting_problems()
        arn = self.settings.aws_batch_arn
        place_of = self.settings.place_of
        if arn and not _QUEUE.fullmatch(arn):
            advice = (
                "Expected arn:aws:batch:REGION:ACCOUNT:job-queue/NAME. List them with: aws batch describe-job-queues"
            )
            yield Problem("aws-batch-arn is not the ARN of a job queue.", advice, place_of("aws-batch-arn"))
        elif self.settings.aws_region not in (None, self.region):
            message = f"The job queue is in {self.region}."
            yield Problem(message, "Correct aws-region, or remove it.", place_of("aws-region"))
        if self.settings.s3_requester_pays:
            message = "Jobs on AWS Batch cannot read requester-pays buckets."
            advice = "Copy those files to a bucket of your own, and turn s3-requester-pays off."
            yield Problem(message, advice, place_of("s3-requester-pays"))

    def credential_problem(self) -> Problem | None:
        import botocore.session

        advice = "Run `aws configure`, or set AWS_PROFILE."
        try:
            with _translated_errors():
                session = botocore.session.Session()
                credentials = session.get_credentials()
                if not credentials:
                    return Problem("There are no credentials for AWS.", advice)
                assumes_a_role = credentials.method == "assume-role"
                if credentials.method in _BROWSER_LOGINS or (assumes_a_role and _starts_in_a_browser(session)):
                    return Problem("Cromwell cannot use a login from `aws sso login` or `aws login`.", _THROUGH_THE_CLI)
        except Unavailable as error:
            return Problem(f"There are no credentials for AWS: {error}", advice)
        return None

    def permission_problem(self, own_file: str) -> Problem | None:
        """Cromwell reads the ACL of each object that it looks at, and lists all buckets before it makes a folder."""
        s3 = self.client("s3")
        key = own_file.split("/", 3)[3]
        calls = {
            "s3:GetObjectAcl": lambda: s3.get_object_acl(Bucket=self.bucket, Key=key),
            "s3:ListAllMyBuckets": s3.list_buckets,
        }
        denied = [action for action, call in calls.items() if _is_denied(call)]
        if denied:
            message = f"Cromwell needs {' and '.join(denied)}, which your AWS login is denied."
            advice = "Ask the administrator of your AWS account to allow that."
            return Problem(message, advice, self.settings.place_of("aws-out-dir"))
        return None

    def cancel(self, job_ids: Sequence[str]) -> None:
        with _translated_errors(), ThreadPoolExecutor(8) as pool:
            batch = self.client("batch")
            list(pool.map(lambda job: batch.terminate_job(jobId=job, reason="Aborted by launcher"), job_ids))

    def reasons(self, job_ids: Sequence[str]) -> dict[str, str]:
        reasons = {}
        with ignoring(Unavailable), _translated_errors():
            batch = self.client("batch")
            for start in range(0, len(job_ids), JOBS_PER_QUERY):
                for job in batch.describe_jobs(jobs=list(job_ids[start : start + JOBS_PER_QUERY]))["jobs"]:
                    reasons[job["jobId"]] = self._reason(job)
        return reasons

    def _reason(self, job: dict[str, Any]) -> str:
        """A job that fails to copy a file stops before it uploads its stderr, so only CloudWatch has the cause."""
        last_attempt = (job.get("attempts") or [{}])[-1]
        container = job.get("container", {}) | last_attempt.get("container", {})
        reason = " ".join(filter(None, (job.get("statusReason"), container.get("reason"))))
        command = log_command(container, self.region)
        return with_log(reason, command) if command else reason

    def client(self, service: str, attempts: int = 2) -> Any:
        import boto3
        from botocore.config import Config

        config = Config(connect_timeout=API_SECONDS, read_timeout=API_SECONDS, retries={"total_max_attempts": attempts})
        return boto3.session.Session().client(service, region_name=self.region or None, config=config)


def _starts_in_a_browser(session: Any) -> bool:
    """Whether the chain of roles that a profile assumes leads back to such a login."""
    profiles = session.full_config["profiles"]
    name = session.profile or "default"
    seen = set()
    while name in profiles and name not in seen:
        seen.add(name)
        if profiles[name].keys() & {"sso_account_id", "login_session"}:
            return True
        name = profiles[name].get("source_profile")
    return False


def _is_denied(call: Callable[[], object]) -> bool:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        call()
    except (BotoCoreError, ClientError) as error:
        return isinstance(error, ClientError) and error.response["Error"]["Code"] == "AccessDenied"
    return False


@contextmanager
def _translated_errors() -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise Unavailable(str(error).partition("\n")[0]) from None
