"""All that is known of one task."""

import shlex
from typing import Any

from msgspec import Struct

from caper_like.diagnose.evidence import Evidence
from caper_like.diagnose.reuse import ReuseExplanation, reuse_of
from caper_like.diagnose.subject import Subject
from caper_like.diagnose.usage import Usage, usage_of
from caper_like.jobs.overrides import InEffect
from caper_like.jobs.resources import Resources
from caper_like.runs.document import CallAttempt, Shard, command_of, decoded


class AttemptSummary(Struct):
    attempt: int
    status: str
    folder: str | None
    request: Resources | None
    submit_command: str | None
    reruns: int
    usage: Usage


class Inspection(Struct, kw_only=True):
    run: str | None
    task: str
    status: str
    source: str | None
    folder: str | None
    bucket_folder: str | None = None
    """Where the files of a remote task are."""
    command: str | None
    inputs: dict[str, Any]
    outputs: dict[str, Any]
    runtime: dict[str, Any]
    overrides: list[InEffect]
    attempts: list[AttemptSummary]
    retries_left: int | None
    waited_on_by: list[str]
    reuse: ReuseExplanation


def inspect(subject: Subject, shard: Shard) -> Inspection:
    last = shard.last
    place = subject.place_of(shard)
    runtime = decoded(last.runtime_attributes)
    job = subject.job_of(last)
    allowed = str(runtime.get("maxRetries", ""))
    return Inspection(
        run=subject.run.record.run if subject.run else None,
        task=str(shard),
        status=last.execution_status,
        source=str(place) if place else None,
        folder=last.call_root and subject.locate(last.call_root),
        bucket_folder=job.last.location if job else None,
        command=command_of(last),
        inputs=decoded(last.inputs),
        outputs=decoded(last.outputs),
        runtime=job.task.attributes if job else runtime,
        overrides=subject.overrides.in_effect(subject.full_name_of(shard)),
        attempts=[_summary(subject, shard, attempt) for attempt in shard.attempts],
        retries_left=max(int(allowed) + 1 - last.attempt, 0) if allowed.isdecimal() else None,
        waited_on_by=_dependants(subject, shard),
        reuse=reuse_of(subject, shard),
    )


def _summary(subject: Subject, shard: Shard, attempt: CallAttempt) -> AttemptSummary:
    failure = Evidence(subject, shard._replace(attempts=[attempt]), [])
    job = failure.job
    return AttemptSummary(
        attempt=attempt.attempt,
        status=attempt.execution_status,
        folder=attempt.call_root,
        request=job.request if job else None,
        submit_command=shlex.join(job.last.command) if job and job.last.command else None,
        reruns=max(len(job.tries) - 1, 0) if job else 0,
        usage=usage_of(failure),
    )


def _dependants(subject: Subject, shard: Shard) -> list[str]:
    """The calls that take this one's outputs, or those of a subworkflow around it."""
    code = subject.source_code
    calls = code.interface.calls if code and code.interface else []
    around = {step.name for step in shard.path[1:-1]}
    subworkflows = (call.name for call in calls if call.is_workflow and call.name.rpartition(".")[2] in around)
    awaited = {shard.name, *subworkflows}
    return list(dict.fromkeys(call.name for call in calls if awaited.intersection(call.needs)))
