"""A run's calls, shards and subworkflows, each with its job."""

import functools
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

from msgspec import Struct

from caper_like.base.quantities import seconds_of
from caper_like.base.urls import is_remote
from caper_like.diagnose.report import has_failed
from caper_like.diagnose.subject import Subject
from caper_like.jobs.clouds.base import LOST_MACHINE
from caper_like.jobs.record import Job, Phase, Verdict
from caper_like.runs import document
from caper_like.runs.document import CallAttempt, PathStep, Shard, spell
from caper_like.runs.events import QUEUED_ON_A_CLOUD, UNFINISHED, wait_for_a_run

STATES_BY_URGENCY = ("failed", "running", "pulling", "queued", "waiting", "aborted", "done", "reused")


class JobSpan(Struct, gc=False):
    """One job of a task: an attempt, or a try within it."""

    ready: float | None
    started: float | None
    ended: float | None

    @property
    def queued_seconds(self) -> float | None:
        until = self.started or self.ended or time.time()
        return max(until - self.ready, 0) if self.ready else None

    @property
    def running_seconds(self) -> float | None:
        return max((self.ended or time.time()) - self.started, 0) if self.started else None


class TaskStatus(Struct, kw_only=True, gc=False):
    task: str
    call: str
    state: str
    attempt: int
    reason: str = ""
    job_id: str | None = None
    host: str | None = None
    ready: float | None = None
    """When it had its inputs, and began to wait for room on this machine or for the scheduler."""
    submitted: float | None = None
    started: float | None = None
    ended: float | None = None
    earlier: tuple[JobSpan, ...] = ()
    """The jobs that failed, before the one whose times are above."""

    @property
    def spans(self) -> tuple[JobSpan, ...]:
        return (*self.earlier, JobSpan(self.ready, self.started, self.ended))

    @property
    def queued_seconds(self) -> float | None:
        return sum_of_known(span.queued_seconds for span in self.spans)

    @property
    def running_seconds(self) -> float | None:
        return sum_of_known(span.running_seconds for span in self.spans)


class StatusNode(Struct, omit_defaults=True):
    """A call, one of its shards, or a subworkflow."""

    name: str
    state: str = ""
    counts: dict[str, int] = {}
    task: TaskStatus | None = None
    children: list["StatusNode"] = []
    sample: str = ""


class Overview:
    """The record of a task that has finished is read only when more than its state is asked for."""

    def __init__(self, subject: Subject, only: list[Shard] | None = None) -> None:
        self.subject = subject
        self.shards = only or subject.tasks
        self._last_jobs: dict[int, Job | None] = {}
        self.states = [self._state(number) for number in range(len(self.shards))]
        self.counts = counts_of(self.states)

    @functools.cached_property
    def tasks(self) -> list[TaskStatus]:
        return [self.task(number) for number in range(len(self.shards))]

    def jobs(self) -> Iterator[tuple[str, Job]]:
        """Those of every attempt, each with its call's full name."""
        for number, shard in enumerate(self.shards):
            earlier = (self.subject.job_of(attempt) for attempt in shard.attempts[:-1])
            name = self.subject.full_name_of(shard)
            yield from ((name, job) for job in (*earlier, self._last_job(number)) if job)

    def _last_job(self, number: int) -> Job | None:
        if number not in self._last_jobs:
            self._last_jobs[number] = self.subject.job_of(self.shards[number].last)
        return self._last_jobs[number]

    def cloud_attempts(self) -> Iterator[tuple[str, CallAttempt]]:
        """Those that had a job on a cloud, each with its call's full name."""
        for shard in self.shards:
            attempts = (each for each in shard.attempts if each.job_id and is_remote(each.call_root or ""))
            yield from ((self.subject.full_name_of(shard), each) for each in attempts)

    def tree(self) -> list[StatusNode]:
        root = StatusNode("")
        nodes: dict[tuple[PathStep, ...], StatusNode] = {(): root}
        ordered = sorted(zip(self.shards, self.tasks, strict=True), key=lambda pair: pair[0].attempts[0].start or "~")
        for shard, task in ordered:
            path: tuple[PathStep, ...] = ()
            for step in _levels(shard.path[1:]):
                parent = nodes[path]
                path = (*path, step)
                if path not in nodes:
                    is_outermost_shard = len(path) == 2 and step.shard >= 0
                    sample = self.subject.sample_names.of_shard(shard) if is_outermost_shard else ""
                    nodes[path] = StatusNode(spell([step]), sample=sample)
                    parent.children.append(nodes[path])
                nodes[path].counts[task.state] = nodes[path].counts.get(task.state, 0) + 1
            nodes[path].task = task
        for node in nodes.values():
            node.state = most_urgent_state(node.counts)
            if all(child.name.startswith("[") for child in node.children):
                node.children.sort(key=lambda child: int(child.name[1:-1]))
        return root.children

    def task(self, number: int) -> TaskStatus:
        shard = self.shards[number]
        job = self._last_job(number)
        last = shard.last
        status = TaskStatus(task=str(shard), call=shard.name, state=self.states[number], attempt=last.attempt)
        spans = [span for each in shard.attempts[:-1] for span in _spans_of(each, self.subject.job_of(each), "failed")]
        spans += _spans_of(last, job, status.state)
        *earlier, latest = spans
        status.earlier = tuple(earlier)
        status.ready, status.started, status.ended = latest.ready, latest.started, latest.ended
        if job:
            status.reason, status.job_id, status.host = job.reason, job.last.job_id, job.last.host
            status.submitted = job.last.submitted
        elif last.job_id:
            status.job_id = str(last.job_id)
            status.submitted = seconds_of(last.start)
            status.reason = _on_a_cloud(shard, status.state)
        elif status.state == "waiting":
            status.reason = wait_for_a_run(last.backend_status)
        return status

    def _state(self, number: int) -> str:
        shard = self.shards[number]
        status = shard.last.execution_status
        if status == "Done":
            return "reused" if not shard.last.job_id and document.is_a_hit(shard.last) else "done"
        job = self._last_job(number)
        if has_failed(self.subject, shard):
            return "failed"
        if status not in (*UNFINISHED, "RetryableFailure") or (job and job.verdict is Verdict.ABORTED):
            return "aborted"
        if job and job.phase is not Phase.ENDED:
            return job.phase.value
        if job:
            return "waiting" if status == "RetryableFailure" else "done"
        if not shard.last.job_id or status == "RetryableFailure":
            return "waiting"
        return "queued" if shard.last.backend_status in QUEUED_ON_A_CLOUD else "running"


def _spans_of(attempt: CallAttempt, job: Job | None, state: str) -> list[JobSpan]:
    """At least one."""
    start = seconds_of(attempt.start)
    if job:
        spans = [JobSpan(each.submitted, each.started, each.ended) for each in job.tries or [job.last]]
        spans[0].ready = start
        for span, following in pairwise(spans):
            span.ended = span.ended or following.ready or job.since
        if job.phase is Phase.ENDED:
            spans[-1].ended = spans[-1].ended or job.since
        return spans
    # On a cloud or another's backend, Cromwell's times are all there is. Only Google's say when the machine started.
    ready = start if attempt.vm_start_time or state in ("waiting", "queued") else None
    if not attempt.job_id:
        return [JobSpan(ready, None, None)]
    started = seconds_of(attempt.vm_start_time) or (None if state == "queued" else start)
    return [JobSpan(ready, started, seconds_of(attempt.end))]


def sum_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _on_a_cloud(shard: Shard, state: str) -> str:
    if state == "queued":
        return QUEUED_ON_A_CLOUD[shard.last.backend_status or ""]
    failures = (message for attempt in shard.attempts[:-1] for message in document.leaves(attempt.failures))
    lost = next(filter(None, map(LOST_MACHINE.search, failures)), None)
    return f"rerun after {lost[0]}" if lost else ""


def counts_of(states: Iterable[str]) -> dict[str, int]:
    counts = Counter(states)
    return {state: counts[state] for state in STATES_BY_URGENCY if counts[state]}


def most_urgent_state(counts: dict[str, int]) -> str:
    return next((state for state in STATES_BY_URGENCY if counts.get(state)), "")


def _levels(path: tuple[PathStep, ...]) -> Iterator[PathStep]:
    """A scattered call is one level, and its shard the next."""
    for name, shard in path:
        if name:
            yield PathStep(name, -1)
        if shard >= 0:
            yield PathStep("", shard)
