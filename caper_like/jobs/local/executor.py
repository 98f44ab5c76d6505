"""Runs jobs as processes of this machine. One starts once its cores, memory and GPUs are free."""

import heapq
import itertools
import math
import time
from collections.abc import Iterator, Sequence

from caper_like.base.commands import Reply
from caper_like.base.debug_log import ignoring
from caper_like.base.hostname import this_host
from caper_like.base.records import read_json_if_whole
from caper_like.base.reporter import Reporter
from caper_like.jobs.command_log import CommandLog
from caper_like.jobs.executor import Change, Executor, Remaining
from caper_like.jobs.local import processes
from caper_like.jobs.local.children import Children, ChildReport
from caper_like.jobs.local.ledger import Waiter
from caper_like.jobs.local.machine import SHORT_SECONDS, CohortLanes, this_machine
from caper_like.jobs.local.room import Room
from caper_like.jobs.local.runner_link import LOST
from caper_like.jobs.local.turns import waiter_of
from caper_like.jobs.node import messages
from caper_like.jobs.node_records import note_start, verdict_by
from caper_like.jobs.queues import UNDER_THE_CAP, Queue
from caper_like.jobs.record import Ended, Job, Phase, Verdict
from caper_like.settings.catalogue import Settings

_STARTING_SECONDS = 0.02
"""After this long of starting jobs, look at the running ones again. So too if one ends, as it may have been short."""
_MOST_AHEAD = 48
_PAUSE_AT_THE_LIMIT = 1.0
_GONE_SECONDS = 10.0
_LOG_SECONDS = 0.25
"""How long the log of starts may lag."""
_DIED_WITH_LAUNCHER = "it was killed while launcher was not running, as by a reboot"


class LocalExecutor(Executor):
    runs_here = True

    def __init__(self, settings: Settings, log: CommandLog, reporter: Reporter) -> None:
        super().__init__(settings, log, reporter)
        self._machine = this_machine()
        self._room = self._given = Room.of_this_process()
        self._children = Children(self, self._machine, self._wake)
        self._overdue: set[Queue] = set()
        self._priority_ahead = math.inf
        """Of the jobs that were last sent ahead."""
        self._adopted: dict[str, tuple[Job, bool]] = {}
        """By name, each with whether it had been killed by the time that it was adopted."""
        self._setting_up: dict[str, Job] = {}
        """Those with a job script, whose runners have yet to record their start."""
        self._cohort = CohortLanes()
        """Its queues tell which it is in."""
        self._start_after = 0.0
        self._unlogged: list[tuple[float, list[str], str]] = []

    def _wake(self) -> None:
        self.wake()

    # Starting jobs.

    def submit(self, queues: Sequence[Queue]) -> None:
        until = time.monotonic() + _STARTING_SECONDS
        first_waiter = None
        has_started_one = False
        if queues:
            self._cohort = self._machine.cohort_named(queues[0].cohort)
            self._send_ahead_or_recall(queues)
        queues = [queue for queue in queues if queue.jobs]
        self._overdue = self._machine.starts.overdue_among(queues, self._room.cpu)
        turns = [self._turn_of(queue, number) for number, queue in enumerate(queues)]
        heapq.heapify(turns)
        while turns:
            *_, number, waiter, queue = heapq.heappop(turns)
            if queue.may_be_outranked and queue not in self._overdue:
                continue
            is_time_to_look = time.monotonic() > until or (has_started_one and self._children.has_news_of_an_end)
            if self.stop.is_set() or is_time_to_look:
                first_waiter = first_waiter or waiter
                self.wake()
                break
            obstacle = self._start_first_of(queue, waiter, first_waiter)
            if obstacle:
                queue.wait(obstacle)
                first_waiter = first_waiter or (None if obstacle == UNDER_THE_CAP else waiter)
                continue
            has_started_one = True
            queues = [each for each in queues if each.jobs]
            is_any_overdue = self._overdue or self._machine.starts.overdue_among(queues, self._room.cpu)
            if is_any_overdue or (queue.is_paced and queue.jobs):  # the order must be worked out again
                until = 0.0
            if queue.jobs:
                heapq.heappush(turns, self._turn_of(queue, number))
        self._machine.keep_room_for(first_waiter, self._wake)

    def _turn_of(self, queue: Queue, number: int) -> tuple[tuple[float, ...], float, int, Waiter, Queue]:
        waiter = waiter_of(queue, queue in self._overdue)
        return waiter.rank, waiter.since, number, waiter, queue

    def _start_first_of(self, queue: Queue, waiter: Waiter, before_it: Waiter | None) -> str | None:
        """Returns what it waits for, if it must."""
        job = queue.first
        if job.is_in_doubt and self._has_begun(job):
            queue.hand_over(job, Phase.RUNNING)
            self.adopt(job)
            return None
        if time.monotonic() < self._start_after:
            return "for room under the limit on processes"
        self._note_size_of(job, queue)
        with self._machine.admitting(), queue.reserving(min(queue.room, 1)) as room:
            obstacle = self._machine.obstacle(waiter, before_it, self._room, self._wake) if room else UNDER_THE_CAP
            if obstacle:
                return obstacle
            queue.check_owner()
            try:
                self._children.start(job, queue, is_short=self._may_go_ahead(job))
            except BlockingIOError:
                if not any(lane.pids for lane in self._machine.lanes):
                    raise  # no task of ours will end and make room
                self.reporter.note_once("This user may start no more processes (ulimit -u). Tasks will wait for room.")
                job.last.submitted = None
                self._start_after = time.monotonic() + _PAUSE_AT_THE_LIMIT
                return None
            self._machine.starts.add(job, queue in self._overdue, self._room.cpu)
            self._machine.tell_the_others()
        if not job.last.is_plain:
            self._setting_up[job.last.name] = job
        return None

    def _has_begun(self, job: Job) -> bool:
        note_start(job)
        job.last.job_id = job.last.job_id or processes.find(job)
        if not job.last.job_id:
            job.last.submitted = None
        return bool(job.last.job_id)

    def _note_size_of(self, job: Job, queue: Queue) -> None:
        size = queue.environments.capacity_for(job.environment)
        request = job.request
        if size:
            self._room = self._room.within(size)
        if job.task.retry_of or not self._room.is_too_small_for(request):
            return
        if self._given.is_too_small_for(request):
            limit = f"this process was given {self._given}, so it runs alone"
        else:
            limit = (
                f"the virtual machine that runs containers has {self._room}, so it runs alone. "
                "Enlarge that in Docker Desktop's settings, or with `podman machine set`"
            )
        self.reporter.warn_once(f"{job.task.name} asks for {request}, but {limit}.")

    def _send_ahead_or_recall(self, queues: Sequence[Queue]) -> None:
        """What waits in the runner must keep no room from a job of another size, or from a long and more urgent one."""
        first = queues[0].first
        are_alike = all(queue.first.request == first.request for queue in queues[1:])
        if not are_alike or (first.task.priority > self._priority_ahead and not self._may_go_ahead(first)):
            with self._machine.admitting():
                self._children.recall()
            return
        for queue in queues:
            if queue.may_be_outranked or not self._send_ahead(queue) or queue.jobs:
                break

    def _send_ahead(self, queue: Queue) -> bool:
        """Short tasks would otherwise leave their cores idle while launcher finds the next. Returns whether any went."""
        request = queue.first.request
        if request.gpus or queue.is_paced or time.monotonic() < self._start_after:
            return False
        lane = self._cohort.lane_for(request)
        wanted = min(_MOST_AHEAD + lane.width - len(lane.pids), queue.room)
        jobs = list(itertools.takewhile(self._may_go_ahead, queue.front(max(wanted, 0))))
        if not jobs:
            return False
        with self._machine.admitting(), queue.reserving(len(jobs)) as room:
            width = self._machine.width_for(lane, self._room, self._wake) if room else 0
            if width:
                queue.check_owner()
                self._children.send_ahead(jobs[:room], queue, lane, width)
                self._priority_ahead = jobs[0].task.priority
                self._machine.tell_the_others()
        return bool(width)

    def _may_go_ahead(self, job: Job) -> bool:
        return job.task.name in self._cohort.short_tasks and not job.is_in_doubt and self._children.is_plain(job)

    # Following them.

    def adopt(self, job: Job) -> None:
        was_killed = not processes.is_running(job) and not _has_ended_by_itself(job)
        self._adopted[job.last.name] = job, was_killed
        self._machine.adopted[job.last.name] = job

    def changes(self) -> Iterator[Change]:
        reports = self._children.reports
        while reports:
            change = None if reports[0].job.withdrawn else self._change_by(reports[0])
            reports.popleft()
            if change:
                yield change
        if self._unlogged and time.time() > self._unlogged[0][0] + _LOG_SECONDS:
            self.write_log()
        for name, job in list(self._setting_up.items()):
            if note_start(job):
                del self._setting_up[name]
                yield Change(job, "noted")
        if self._adopted:
            yield from self._changes_of_the_adopted()

    def write_log(self) -> None:
        if self._unlogged:
            self.log.add_starts(self._unlogged)
            self._unlogged = []

    def _change_by(self, report: ChildReport) -> Change:
        job, kind, detail = report.job, report.kind, report.detail
        attempt = job.last
        if kind == messages.STARTED:
            attempt.job_id = str(detail[0])
            attempt.host = this_host()
            attempt.started = detail[1]
            job.phase = Phase.RUNNING
            job.since = attempt.started
            job.reason = ""
            self._unlogged.append((attempt.started, attempt.command, attempt.job_id))
            return Change(job, "noted")
        self._cohort.short_tasks.discard(job.task.name)
        if kind in (messages.RETURNED, messages.FAILED) or (kind == LOST and not note_start(job)):
            return Change(job, "returned")
        self._start_after = 0.0
        self._setting_up.pop(attempt.name, None)
        if kind == messages.TAKEN and self._has_begun(job):
            self.adopt(job)
            return Change(job, "noted")
        if kind == messages.ENDED and detail:
            if detail["time"] - (attempt.started or 0) < SHORT_SECONDS:
                self._cohort.short_tasks.add(job.task.name)
            return self._end(job, Ended(**detail))
        return self._end_by_its_files(job, detail if kind == LOST else "")

    def _changes_of_the_adopted(self) -> Iterator[Change]:
        for name, (job, was_killed) in list(self._adopted.items()):
            if job.withdrawn:
                continue
            if processes.is_running(job):
                if not job.last.started and note_start(job):
                    yield Change(job, "noted")
                continue
            change = self._end_by_its_files(job, _DIED_WITH_LAUNCHER if was_killed else "")
            if was_killed:
                job.last.verdict = Verdict.NODE_FAILURE
            self._forget(name)
            yield change

    def _end_by_its_files(self, job: Job, detail: str) -> Change:
        if not job.last.started:
            note_start(job)
        ended = read_json_if_whole(f"{job.prefix}.ended", Ended)
        if not ended or ended.signal:
            job.last.detail = detail
        return self._end(job, ended)

    def _end(self, job: Job, ended: Ended | None) -> Change:
        attempt = job.last
        if not ended or ended.signal:
            self._stop([job])  # what is left of it
        if ended:
            attempt.verdict = verdict_by(ended, job)
            attempt.note(ended)
        else:
            attempt.verdict = Verdict.KILLED if attempt.started else Verdict.NOT_STARTED
            attempt.ended = time.time()
        return Change(job, "ended")

    def _forget(self, name: str) -> None:
        self._setting_up.pop(name, None)
        self._adopted.pop(name, None)
        self._machine.adopted.pop(name, None)

    # Stopping them.

    def hold(self, jobs: Sequence[Job], is_paused: bool) -> bool:
        with self._machine.admitting():
            self._children.recall()
        return True

    def cancel(self, jobs: Sequence[Job]) -> Remaining:
        if not jobs:
            return Remaining()
        self.hold(jobs, is_paused=True)
        for job in jobs:
            with ignoring(OSError):
                if not job.last.started:
                    note_start(job)
            job.last.job_id = job.last.job_id or (None if job.last.is_plain else processes.find(job))
        self._stop(jobs)
        left = list(jobs)
        deadline = time.monotonic() + _GONE_SECONDS
        while True:
            left = [job for job in left if processes.is_running(job)]
            if not left or time.monotonic() > deadline or self.stop.wait(0.05):
                break
        for name in {job.last.name for job in jobs} - {job.last.name for job in left}:
            self._forget(name)
        return Remaining(left, "this machine still runs them after it was told to stop.")

    def _stop(self, jobs: Sequence[Job]) -> None:
        began = time.monotonic()
        pids = processes.stop(jobs)
        if pids:
            self.write_log()
            self.log.add(["kill", *map(str, pids)], Reply(0, "", ""), time.monotonic() - began)

    def has_any(self, jobs: Sequence[Job]) -> bool:
        is_known = all(job.last.job_id and job.last.host in (None, this_host()) for job in jobs)
        return not is_known or any(map(processes.is_running, jobs))

    def close(self) -> None:
        with self._machine.admitting():
            self._children.close()
        self._machine.leave(self._wake)


def _has_ended_by_itself(job: Job) -> bool:
    ended = read_json_if_whole(f"{job.prefix}.ended", Ended)
    return ended is not None and not ended.signal
