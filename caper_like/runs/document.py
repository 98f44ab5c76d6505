"""Cromwell's metadata, as far as a diagnosis needs it. The rest is skipped without being built, which keeps it fast."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from caper_like.base.errors import Place, Refused
from caper_like.jobs.record import Job
from caper_like.wdl.dialects import is_an_inner_scatter

LARGEST = 4 * 2**30
_DEEPEST = 200


class Failure(Struct, rename="camel", gc=False):
    message: str = ""
    caused_by: list["Failure"] | None = None


class CallAttempt(Struct, rename="camel", gc=False):
    execution_status: str = ""
    shard_index: int = -1
    attempt: int = 1
    return_code: int | str | None = None
    job_id: str | int | None = None
    backend: str | None = None
    backend_status: str | None = None
    call_root: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    start: str | None = None
    end: str | None = None
    vm_start_time: str | None = None
    vm_end_time: str | None = None
    vm_cost_per_hour: float | None = None
    monitoring_log: str | None = None
    backend_logs: dict[str, str] = {}
    failures: list[Failure] = []
    sub_workflow_id: str | None = None
    sub_workflow_metadata: "WorkflowMetadata | None" = None
    # These stay undecoded until one task is looked at.
    launcher_job: Raw = Raw(b"null")
    runtime_attributes: Raw = Raw(b"{}")
    command_line: Raw = Raw(b"null")
    inputs: Raw = Raw(b"{}")
    outputs: Raw = Raw(b"{}")
    call_caching: Raw = Raw(b"{}")

    def job(self) -> Job | None:
        return msgspec.json.decode(self.launcher_job, type=Job | None)


class WorkflowMetadata(Struct, rename="camel"):
    status: str = ""
    id: str | None = None
    workflow_name: str | None = None
    workflow_root: Any = None
    submission: str | None = None
    start: str | None = None
    end: str | None = None
    calls: dict[str, list[CallAttempt]] = {}
    failures: list[Failure] = []
    submitted_files: Raw = Raw(b"{}")
    inputs: Raw = Raw(b"{}")
    outputs: Raw = Raw(b"{}")


class _Caching(Struct):
    hit: bool = False


class PathStep(NamedTuple):
    name: str
    shard: int


class Shard(NamedTuple):
    """One shard of one call, at any depth."""

    name: str
    """As Cromwell names it: `workflow.call`."""
    path: tuple[PathStep, ...]
    attempts: list[CallAttempt]

    @property
    def last(self) -> CallAttempt:
        return self.attempts[-1]

    @property
    def indexes(self) -> tuple[str, ...]:
        """In each scatter around it, from the outermost."""
        return tuple([str(index) for _, index in self.path if index >= 0])

    def __str__(self) -> str:
        return spell(self.path)


def spell(path: Iterable[tuple[str, int | str]]) -> str:
    steps = ((f".{name}" if name else "") + ("" if str(index) == "-1" else f"[{index}]") for name, index in path)
    return "".join(steps).removeprefix(".")


def decoded(raw: Raw) -> dict[str, Any]:
    """An object that `parse` passed over. Anything else in its place counts as an empty one."""
    value = _leniently(raw)
    return value if isinstance(value, dict) else {}


def is_a_hit(attempt: CallAttempt) -> bool:
    """Without building the hashes beside it."""
    try:
        return msgspec.json.decode(attempt.call_caching, type=_Caching).hit
    except msgspec.DecodeError:
        return False


def command_of(attempt: CallAttempt) -> str | None:
    value = _leniently(attempt.command_line)
    return value if isinstance(value, str) else None


def _leniently(raw: Raw) -> object:
    try:
        return msgspec.json.decode(bytes(raw).decode(errors="replace"))
    except (msgspec.DecodeError, RecursionError):
        return None


def parse(data: bytes | memoryview, name: str) -> WorkflowMetadata:
    advice = "Give the metadata.json that launcher, Caper or Cromwell wrote, or a run from `launcher list`."
    start = bytes(data[:4096])
    if not start.strip():
        advice = (
            "Cromwell fills it only when a workflow ends in good order. Look for `stderr` files in its call folders."
        )
        raise Refused("This file is empty.", advice, Place(name))
    try:
        workflow = msgspec.json.decode(data[3:] if start.startswith(b"\xef\xbb\xbf") else data, type=WorkflowMetadata)
        _check_depth(workflow)
    except msgspec.ValidationError as error:
        raise Refused(f"This is JSON, but not a workflow's metadata: {error}.", advice, Place(name)) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if "truncated" in str(error):
            advice = "It was cut off while being written or copied. Copy it again, or run the workflow again to have a new one."
            raise Refused("This file ends in the middle of its JSON.", advice, Place(name)) from None
        raise Refused(f"This is not JSON in UTF-8: {error}.", advice, Place(name)) from None
    except RecursionError:
        raise Refused("This file is nested too deeply to be a workflow's metadata.", advice, Place(name)) from None
    if not workflow.status or not (workflow.id or workflow.calls or workflow.failures or workflow.workflow_name):
        raise Refused("This is JSON, but not a workflow's metadata: it has no id and status.", advice, Place(name))
    return workflow


def _check_depth(workflow: WorkflowMetadata) -> None:
    """Our walks recurse, and the decoder of a newer Python goes deeper than they can."""
    workflows = [workflow]
    failures = list[Failure]()
    for _ in range(_DEEPEST):
        attempts = [attempt for each in workflows for of_call in each.calls.values() for attempt in of_call]
        failures = [cause for failure in failures for cause in failure.caused_by or ()]
        failures += [failure for each in workflows for failure in each.failures]
        failures += [failure for each in attempts for failure in each.failures]
        workflows = [attempt.sub_workflow_metadata for attempt in attempts if attempt.sub_workflow_metadata]
    if workflows or failures:
        raise RecursionError


def shards(workflow: WorkflowMetadata, above: tuple[PathStep, ...] = ()) -> Iterator[Shard]:
    """Every shard, each call of a subworkflow after the shards within it."""
    above = above or (PathStep(workflow.workflow_name or next(iter(workflow.calls), "").partition(".")[0], -1),)
    for name, attempts in workflow.calls.items():
        # Cromwell turns a nested scatter into a subworkflow. To the user it is only one more index.
        short = "" if is_an_inner_scatter(name.rpartition(".")[2]) else name.rpartition(".")[2]
        by_shard: dict[int, list[CallAttempt]] = {}
        for attempt in attempts:
            by_shard.setdefault(attempt.shard_index, []).append(attempt)
        for index, of_shard in by_shard.items():
            if len(of_shard) > 1:
                of_shard.sort(key=lambda attempt: attempt.attempt)
            shard = Shard(name, (*above, PathStep(short, index)), of_shard)
            inner = of_shard[-1].sub_workflow_metadata
            if inner:
                yield from shards(inner, shard.path)
            yield shard


def is_task(shard: Shard) -> bool:
    last = shard.last
    return not (last.sub_workflow_metadata or last.sub_workflow_id)


def leaves(failures: list[Failure], context: str = "") -> Iterator[str]:
    """The innermost messages, each after its parent's where that says something."""
    for failure in failures:
        says_nothing = failure.message in ("Workflow failed", "Workflow input processing failed", "")
        if failure.caused_by:
            yield from leaves(failure.caused_by, context if says_nothing else failure.message)
        elif failure.message:
            adds_to_it = context and failure.message not in context
            yield f"{context.rstrip(':')}: {failure.message}" if adds_to_it else context or failure.message
