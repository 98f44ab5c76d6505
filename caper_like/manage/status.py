"""A run's calls, shards and subworkflows, each with its job."""

import functools
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct

from caper_like.base.quantities import seconds_of
from caper_like.base.urls import is_remote
from caper_like.diagnose.report import has_failed
from caper_like.diagnose.subject import Subject
from caper_like.jobs.clouds.base import LOST_MACHINE
from caper_like.jobs.record import Job, Phase, Verdict
from caper_like.runs import document
from caper_like.runs.document import Attempt, Shard, Step, spell
from caper_like.runs.events import QUEUED_ON_A_CLOUD, UNFINISHED, wait_for_a_run

STATES_BY_URGENCY = ("failed", "running", "pulling", "queued", "waiting", "aborted", "done", "reused")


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

    @property
    def queued_seconds(self) -> float | None:
        until = self.started or self.ended or time.time()
        return max(until - self.ready, 0) if self.ready else None

    @property
    def running_seconds(self) -> float | None:
        return max((self.ended or time.time()) - self.started, 0) if self.started else None


class Node(Struct, omit_defaults=True):
    """A call, one of its shards, or a subworkflow."""

    name: str
    state: str = ""
    counts: dict[str, int] = {}
    task: TaskStatus | None = None
    children: list["Node"] = []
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
        """Those of every attempt, each with its call's name."""
        for number, shard in enumerate(self.shards):
            earlier = (self.subject.job_of(attempt) for attempt in shard.attempts[:-1])
            yield from ((shard.name, job) for job in (*earlier, self._last_job(number)) if job)

    def _last_job(self, number: int) -> Job | None:
        if number not in self._last_jobs:
            self._last_jobs[number] = self.subject.job_of(self.shards[number].last)
        return self._last_jobs[number]

    def cloud_attempts(self) -> Iterator[tuple[str, Attempt]]:
        """Those that had a job on a cloud, each with its call's name."""
        for shard in self.shards:
            yield from (
                (shard.name, each) for each in shard.attempts if each.job_id and is_remote(each.call_root or "")
            )

    def tree(self) -> list[Node]:
        root = Node("")
        nodes: dict[tuple[Step, ...], Node] = {(): root}
        ordered = sorted(zip(self.shards, self.tasks, strict=True), key=lambda pair: pair[0].attempts[0].start or "~")
        for shard, task in ordered:
            path: tuple[Step, ...] = ()
            for step in _levels(shard.path[1:]):
                parent, path = nodes[path], (*path, step)
                if path not in nodes:
                    is_outermost_shard = len(path) == 2 and step.shard >= 0
                    sample = self.subject.sample_names.of_shard(shard) if is_outermost_shard else ""
                    nodes[path] = Node(spell([step]), sample=sample)
                    parent.children.append(nodes[path])
                nodes[path].counts[task.state] = nodes[path].counts.get(task.state, 0) + 1
            nodes[path].task = task
        for node in nodes.values():
            node.state = worst(node.counts)
            if all(child.name.startswith("[") for child in node.children):
                node.children.sort(key=lambda child: int(child.name[1:-1]))
        return root.children

    def task(self, number: int) -> TaskStatus:
        shard, job = self.shards[number], self._last_job(number)
        last = shard.last
        status = TaskStatus(task=str(shard), call=shard.name, state=self.states[number], attempt=last.attempt)
        # Of a cloud's jobs, only Google's say when their machine started.
        if job or last.vm_start_time or status.state in ("waiting", "queued"):
            status.ready = job.last.submitted if job and len(job.tries) > 1 else seconds_of(last.start)
        if job:
            status.reason, status.job_id, status.host = job.reason, job.last.job_id, job.last.host
            status.submitted, status.started, status.ended = job.last.submitted, job.last.started, job.last.ended
            status.ended = status.ended or (job.since if job.phase is Phase.ENDED else None)
        elif last.job_id:  # a cloud, or another's backend: Cromwell's times are all there is
            status.job_id, status.submitted, status.ended = (
                str(last.job_id),
                seconds_of(last.start),
                seconds_of(last.end),
            )
            status.reason = _on_a_cloud(shard, status.state)
            if last.vm_start_time or status.state != "queued":
                status.started = seconds_of(last.vm_start_time or last.start)
        elif status.state == "waiting":
            status.reason = wait_for_a_run(last.backend_status)
        return status

    def _state(self, number: int) -> str:
        shard = self.shards[number]
        if (status := shard.last.execution_status) == "Done":
            return "reused" if not shard.last.job_id and document.is_a_hit(shard.last) else "done"
        job = self._last_job(number)
        if has_failed(self.subject, shard):
            return "failed"
        if status not in (*UNFINISHED, "RetryableFailure") or (job and job.verdict is Verdict.ABORTED):
            return "aborted"
        if job:
            return (
                job.phase.value
                if job.phase is not Phase.ENDED
                else "waiting"
                if status == "RetryableFailure"
                else "done"
            )
        if not shard.last.job_id or status == "RetryableFailure":
            return "waiting"
        return "queued" if shard.last.backend_status in QUEUED_ON_A_CLOUD else "running"


def _on_a_cloud(shard: Shard, state: str) -> str:
    if state == "queued":
        return QUEUED_ON_A_CLOUD[shard.last.backend_status or ""]
    failures = (message for attempt in shard.attempts[:-1] for message in document.leaves(attempt.failures))
    return next((f"rerun after {lost[0]}" for message in failures if (lost := LOST_MACHINE.search(message))), "")


def counts_of(states: Iterable[str]) -> dict[str, int]:
    counts = Counter(states)
    return {state: counts[state] for state in STATES_BY_URGENCY if counts[state]}


def worst(counts: dict[str, int]) -> str:
    return next((state for state in STATES_BY_URGENCY if counts.get(state)), "")


def _levels(path: tuple[Step, ...]) -> Iterator[Step]:
    """A scattered call is one level, and its shard the next."""
    for name, shard in path:
        if name:
            yield Step(name, -1)
        if shard >= 0:
            yield Step("", shard)
