"""The jobs that one run has started on this machine: starting each, and hearing of its end.

A plain task goes to the shared runner. Any other has a job script, and a runner of its own.
"""

import functools
import os
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from caper_like.base.commands import spawn
from caper_like.base.files import exists
from caper_like.jobs.executor import Executor
from caper_like.jobs.job_variables import task_shell, without_secrets
from caper_like.jobs.local.machine import Lane, Machine
from caper_like.jobs.local.runner_link import LOST, RunnerLink
from caper_like.jobs.node import messages
from caper_like.jobs.node.processes import MARK
from caper_like.jobs.queues import Queue
from caper_like.jobs.record import Job, Phase, record_in
from caper_like.jobs.task import script_in

if TYPE_CHECKING:
    from caper_like.jobs.node.shared_task import Request


class ChildReport(Struct, frozen=True):
    job: Job
    kind: str
    """As the shared runner names them."""
    detail: Any


class Children:
    def __init__(self, executor: Executor, machine: Machine, wake: Callable[[], None]) -> None:
        self._executor, self._machine, self._wake = executor, machine, wake
        self._jobs: dict[str, tuple[Job, Lane]] = {}
        """By name, until the last report of each."""
        self._link: RunnerLink | None = None
        self._unanswered: set[str] = set()
        """The names of those that the runner has, and has not yet started or returned."""
        self._answered = threading.Condition()
        self._awaits_an_answer = False
        self.reports: deque[ChildReport] = deque()

    @functools.cached_property
    def _environment(self) -> dict[str, str]:
        return without_secrets()

    @property
    def has_news_of_an_end(self) -> bool:
        return any(each.kind == messages.ENDED for each in self.reports.copy())

    def is_plain(self, job: Job) -> bool:
        """Copying large inputs would hold up the shared runner's other tasks."""
        has_more_to_do = job.task.scratch or job.refusal or self._executor.settings.job_setup
        return job.environment.kind == "host" and not has_more_to_do

    def start(self, job: Job, queue: Queue, is_short: bool) -> None:
        """In room that is free. Unless it is short, it has begun when this returns, or has a report. Raises OSError."""
        gpus = tuple(self._machine.free_gpus()[: job.request.gpus]) if job.request.gpus else ()
        environment = self._environment
        if gpus:
            environment = environment | {"CUDA_VISIBLE_DEVICES": ",".join(gpus)}
        if not self.is_plain(job):
            self._start_job_script(job, queue, Lane(job.request, gpus), environment)
            return
        cohort = self._machine.cohort_named(queue.cohort)
        lane = Lane(job.request, gpus) if job.request.gpus else cohort.lane_for(job.request)
        request = self._request_for(job, queue)
        link = self._link = RunnerLink.for_user(self)
        lane.width = min(lane.width, len(lane.pids)) + 1
        self._send([job], [request], lane, environment, is_short)
        if not is_short:
            self._await_the_start_of(job, link)
        queue.hand_over(job, Phase.WAITING)

    def _await_the_start_of(self, job: Job, link: RunnerLink) -> None:
        self._await(lambda: job.last.name not in self._unanswered)
        refusal = next((each for each in reversed(self.reports.copy()) if each.job is job), None)
        if refusal and refusal.kind == messages.FAILED:
            self.reports.remove(refusal)
            job.last.submitted = None
            raise OSError(refusal.detail, os.strerror(refusal.detail), job.task.work_dir)
        if refusal and refusal.kind == LOST and not exists(f"{job.prefix}.started"):
            link.check_can_restart()

    def send_ahead(self, jobs: Sequence[Job], queue: Queue, lane: Lane, width: int) -> None:
        """Each starts as soon as fewer than `width` of its lane run, or comes back."""
        requests = [self._request_for(job, queue) for job in jobs]
        self._link = RunnerLink.for_user(self)
        lane.width = min(width, len(lane.pids) + len(jobs))
        self._send(jobs, requests, lane, self._environment, is_short=True)
        for job in jobs:
            queue.hand_over(job, Phase.WAITING)

    def recall(self) -> None:
        """Afterwards none waits in the runner."""
        if self._link and self._unanswered:
            self._link.recall()
            self._await(lambda: not self._unanswered)

    def close(self) -> None:
        self.recall()
        if self._link:
            self._link.leave(self)

    def _request_for(self, job: Job, queue: Queue) -> "Request":
        task = job.task
        attempt = queue.begin_try(job)
        protection = queue.environments.protection_of(job)
        attempt.command = [task_shell(), task.script_file or script_in(task.folder)]
        attempt.is_plain = True
        attempt.submitted = time.time()
        record = b""
        # Cromwell cannot move to another folder, so its tasks' records must outlast a power cut.
        if task.reserves_rc or len(job.tries) > 1 or exists(record_in(task.folder)):
            job.save(sync=task.reserves_rc)
        else:
            record = msgspec.json.encode(job)
        plan = protection[1].encoded() if protection else b""
        return attempt.name, job.prefix, task.work_dir, attempt.command, task.can_run_bare, plan, record

    def _send(
        self, jobs: Sequence[Job], requests: list["Request"], lane: Lane, environment: dict[str, str], is_short: bool
    ) -> None:
        assert self._link
        for job in jobs:
            self._add(job, lane)
            self._unanswered.add(job.last.name)
        self._link.start(lane, requests, environment, self._hear, is_short)

    def _add(self, job: Job, lane: Lane) -> None:
        lane.pids[job.last.name] = ""
        self._jobs[job.last.name] = job, lane
        self._machine.lanes.add(lane)

    def _start_job_script(self, job: Job, queue: Queue, lane: Lane, environment: dict[str, str]) -> None:
        from caper_like.jobs.script import write_job_script

        attempt = queue.begin_try(job)
        write_job_script(job, queue.environments, self._executor.settings.job_setup, "$")
        attempt.command = ["/bin/bash", str(job.file("sh"))]
        attempt.submitted = time.time()
        job.save(sync=True)
        queue.check_owner()
        environment = environment | {MARK: attempt.name}
        with job.file("log").open("ab") as log:
            process = spawn(attempt.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
        lane.width = 1
        self._add(job, lane)
        attempt.job_id = lane.pids[attempt.name] = str(process.pid)
        queue.hand_over(job, Phase.RUNNING)
        self._executor.log.add_starts([(attempt.submitted, attempt.command, attempt.job_id)])

        def wait() -> None:
            process.wait()
            self._hear(messages.ENDED, attempt.name, {})

        threading.Thread(target=wait, daemon=True).start()

    def _hear(self, kind: str, name: str, detail: Any) -> None:
        """In another thread."""
        job, lane = self._jobs[name]
        self.reports.append(ChildReport(job, kind, detail))
        if kind == messages.STARTED:
            lane.pids[name] = str(detail[0])
        else:
            del self._jobs[name], lane.pids[name]
            self._machine.note_end(time.time() - (job.last.started or job.last.submitted or 0))
        self._unanswered.discard(name)
        if self._awaits_an_answer:
            with self._answered:
                self._answered.notify()
        self._wake()

    def _await(self, is_answered: Callable[[], bool]) -> None:
        with self._answered:
            self._awaits_an_answer = True
            self._answered.wait_for(is_answered)
            self._awaits_an_answer = False
