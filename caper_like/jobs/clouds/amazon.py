"""AWS Batch."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from caper_like.base.errors import Problem, Unavailable
from caper_like.jobs.clouds.base import API_SECONDS, Cloud

_QUEUE = re.compile(r"arn:aws[\w-]*:batch:([a-z0-9-]+):\d{12}:job-queue/[\w-]+")
_JOBS_PER_QUERY = 100


class Amazon(Cloud):
    name = "aws"
    title = "AWS Batch"
    scheme = "s3"
    required = ("aws-batch-arn", "aws-out-dir")

    @property
    def region(self) -> str:
        queue = _QUEUE.fullmatch(self.settings.aws_batch_arn or "")
        return queue[1] if queue else self.settings.aws_region or ""

    @property
    def bucket(self) -> str:
        return self.out_dir.split("/")[2]

    @property
    def environment(self) -> dict[str, str]:
        """Cromwell builds its client for S3 paths from the environment, not from its configuration."""
        return {"AWS_REGION": self.region}

    def setting_problems(self) -> Iterator[Problem]:
        yield from super().setting_problems()
        arn, place_of = self.settings.aws_batch_arn, self.settings.place_of
        if arn and not _QUEUE.fullmatch(arn):
            advice = (
                "Expected arn:aws:batch:REGION:ACCOUNT:job-queue/NAME. List them with: aws batch describe-job-queues"
            )
            yield Problem("aws-batch-arn is not the ARN of a job queue.", advice, place_of("aws-batch-arn"))
        elif self.settings.aws_region not in (None, self.region):
            yield Problem(
                f"The job queue is in {self.region}.", "Correct aws-region, or remove it.", place_of("aws-region")
            )

    def credential_problem(self) -> Problem | None:
        import boto3

        with suppress(Unavailable), _translated_errors():
            if boto3.session.Session().get_credentials():
                return None
        return Problem("There are no credentials for AWS.", "Run `aws configure`, or set AWS_PROFILE.")

    def cancel(self, job_ids: Sequence[str]) -> None:
        with _translated_errors(), ThreadPoolExecutor(8) as pool:
            batch = self._batch()
            list(pool.map(lambda job: batch.terminate_job(jobId=job, reason="Aborted by launcher"), job_ids))

    def reasons(self, job_ids: Sequence[str]) -> dict[str, str]:
        reasons = {}
        with suppress(Unavailable), _translated_errors():
            batch = self._batch()
            for start in range(0, len(job_ids), _JOBS_PER_QUERY):
                for job in batch.describe_jobs(jobs=list(job_ids[start : start + _JOBS_PER_QUERY]))["jobs"]:
                    parts = (job.get("statusReason"), job.get("container", {}).get("reason"))
                    reasons[job["jobId"]] = " ".join(filter(None, parts))
        return reasons

    def _batch(self) -> Any:
        import boto3
        from botocore.config import Config

        config = Config(connect_timeout=API_SECONDS, read_timeout=API_SECONDS, retries={"total_max_attempts": 2})
        return boto3.session.Session().client("batch", region_name=self.region, config=config)


@contextmanager
def _translated_errors() -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise Unavailable(str(error).partition("\n")[0]) from None
