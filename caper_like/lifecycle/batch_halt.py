"""Halting a batch whose first samples all fail in one task for one cause, while none has passed it.

The first are those of the sheet, not those that fail soonest: empty samples anywhere in it would outrun the good ones.
Nothing that is running is stopped, and a single sample that passes the task lets all go on.

It reads only the conductors' calls and jobs, and holds work back as `pause` does, so it is the same on both engines.
"""

import itertools
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError, Problem
from caper_like.base.files import exists
from caper_like.base.reporter import Reporter
from caper_like.diagnose.causes import TRANSIENT_CAUSES
from caper_like.diagnose.likeness import Likeness, same_causes
from caper_like.diagnose.report import finding_for
from caper_like.diagnose.subject import Subject
from caper_like.engine import Ending
from caper_like.jobs.record import Phase, Verdict
from caper_like.lifecycle.conductor import Conductor
from caper_like.lifecycle.earlier_runs import EarlierRuns
from caper_like.lifecycle.host import Host
from caper_like.runs.events import JUDGED, UNFINISHED
from caper_like.runs.record import ENDED, NOT_STARTED, Run
from caper_like.settings.backends import is_dispatched

FIRST_SAMPLES = 5
_THE_CLUSTERS_FAULT = (*TRANSIENT_CAUSES, "scheduler-fault")
_LOOK_SECONDS = 0.05
_REST_FOR_EACH_LOOK = 20
_QUIET_SECONDS = 1.0
"""A job may have been on its way to the scheduler when its run was held back."""
_SUBMITTING_SECONDS = 30.0
"""First samples that go longer without a job may need the room, or a shared step, of those that are held back."""


class _CallOutcomes(NamedTuple):
    """The names of one sample's calls, by how they have fared in all their shards."""

    passed: set[str]
    failed: set[str]
    retried: set[str]
    """Those that are being tried again just as they were. A retry with more memory may well succeed."""
    submitted: set[str]
    """Those that have a job with the scheduler."""


class _Hold(NamedTuple):
    call: str
    spared: frozenset[str] | None
    """The runs that may start tasks. None for all that are in progress."""
    is_final: bool = False
    """Unless a task that is running passes."""


class BatchHalt:
    def __init__(self, host: Host, reporter: Reporter) -> None:
        self._host = host
        self._reporter = reporter
        self._earlier_runs = EarlierRuns(host.settings)
        self._is_off = host.settings.try_every_sample
        self._runs: dict[str, Run] = {}
        """In the order of their turns."""
        self._live: dict[str, Conductor] = {}
        self._ended: dict[str, _CallOutcomes] = {}
        self._cleared: set[str] = set()
        """The calls that can halt nothing any more."""
        self._likenesses: dict[tuple[str, str], Likeness | None] = {}
        self._last_job: dict[str, float] = {}
        self._hold: _Hold | None = None
        self._next_look = self._last_work = 0.0

    def step(self) -> Ending | None:
        """After each step of the host. Once the batch is halted, returns the ending of the runs that are left."""
        began = time.monotonic()
        if self._is_off or (began < self._next_look and self._live == self._host.conductors):
            return None
        self._update_runs()
        hold = None
        with ignoring(LauncherError, OSError):  # doubt halts nothing
            hold = None if self._is_off else self._strictest_hold()
        self._apply(hold)
        if not (hold and hold.is_final) or any(map(_has_an_active_job, self._live.values())):
            self._last_work = time.monotonic()
        self._next_look = began + max(_LOOK_SECONDS, _REST_FOR_EACH_LOOK * (time.monotonic() - began))
        if hold and began - self._last_work > _QUIET_SECONDS:
            return self._halt(hold.call)
        return None

    def _update_runs(self) -> None:
        for name, conductor in self._live.items():
            if name not in self._host.conductors and conductor.run.record.status in ENDED:
                self._ended[name] = _calls_of(conductor)
                self._cleared |= self._ended[name].passed
                self._is_off |= conductor.run.record.status == "Succeeded"
        self._live = dict(self._host.conductors)
        self._runs |= {name: conductor.run for name, conductor in self._live.items()} | self._host.waiting

    def _strictest_hold(self) -> _Hold | None:
        live = {name: _calls_of(conductor) for name, conductor in self._live.items()}
        if not self._host.waiting and all(each.failed for each in live.values()):  # there is nothing to save
            return None
        calls = self._ended | live
        passed = self._cleared.union(*(each.passed for each in live.values()))
        failures = Counter(call for each in calls.values() for call in (each.failed | each.retried) - passed)
        holds = (self._hold_for(call, calls) for call, samples in failures.items() if samples >= FIRST_SAMPLES)
        return max(filter(None, holds), key=lambda hold: (hold.is_final, hold.spared is not None), default=None)

    def _hold_for(self, call: str, calls: dict[str, _CallOutcomes]) -> _Hold | None:
        first = list(itertools.islice(self._relevant_runs(call, calls), FIRST_SAMPLES))
        if len(first) < FIRST_SAMPLES or not calls.keys() >= set(first):  # some have yet to get their turn
            return None
        known = ((name, self._likenesses.get((name, call))) for name in first)
        likenesses = [(name, likeness) for name, likeness in known if likeness]
        if len(same_causes(likenesses)) > 1 or self._earlier_runs.have_passed(call, self._runs[first[0]]):
            self._cleared.add(call)
            return None
        if len(likenesses) == FIRST_SAMPLES:
            return _Hold(call, frozenset(), is_final=True)
        failing = sum(call in calls[name].failed | calls[name].retried for name in first)
        if failing < FIRST_SAMPLES / 2:
            return _Hold(call, None)
        # Most have failed. In a cluster's queue, their retries and the latecomers would come after all other samples.
        now = time.monotonic()
        if call not in self._last_job or any(calls[name].submitted for name in first):
            self._last_job[call] = now
        return _Hold(call, frozenset(first) if now - self._last_job[call] < _SUBMITTING_SECONDS else None)

    def _relevant_runs(self, call: str, calls: dict[str, _CallOutcomes]) -> Iterator[str]:
        """The runs that tell something about the call by failing in it, or yet may."""
        waiting = self._host.waiting
        for name, run in self._runs.items():
            has_failed = name in calls and call in calls[name].failed
            may_reach_it = name in waiting or (name in self._live and not self._live[name].is_paused)
            if not (has_failed or may_reach_it) or self._earlier_runs.has_failed_before(run):
                continue
            if has_failed and (name, call) not in self._likenesses:
                self._likenesses[name, call] = self._likeness_of(run, call)
            if not has_failed or self._likenesses[name, call]:
                yield name

    def _likeness_of(self, run: Run, call: str) -> Likeness | None:
        """None for a failure that is not the task's own."""
        subject = Subject.of_run(Run.open(run.folder) or run, self._host.settings)  # another thread may be ending it
        failed = ("Failed", "RetryableFailure")
        shards = (shard for shard in subject.tasks if shard.name == call and shard.last.execution_status in failed)
        finding = next((finding_for(subject, shard) for shard in shards), None)
        return finding.likeness if finding and finding.cause not in _THE_CLUSTERS_FAULT else None

    def _apply(self, hold: _Hold | None) -> None:
        self._host.hold_the_line(hold is not None)
        for name, conductor in self._live.items():
            is_held = hold and hold.spared is not None and name not in hold.spared
            conductor.hold_back(f"for a sample to pass {hold.call}" if hold and is_held else None)
        was_final = self._hold and self._hold.is_final
        if hold and hold.is_final and not was_final:
            advice = "Tasks that are running will finish. If one of them passes it, the samples go on."
            self._reporter.warn(Problem(f"Starting no more tasks, because {_reason(hold.call)}.", advice))
        elif self._hold and was_final and not hold and self._has_been_passed(self._hold.call):
            self._reporter.note(f"A sample has passed {self._hold.call} after all, so the others go on.")
        self._hold = hold

    def _has_been_passed(self, call: str) -> bool:
        return call in self._cleared or any(call in _calls_of(each).passed for each in self._live.values())

    def _halt(self, call: str) -> Ending:
        for conductor in self._live.values():
            tasks = (each for each in conductor.workflow.calls.values() if each.is_task and not each.reused)
            if _calls_of(conductor).failed:
                conductor.stop(Ending("Failed"))
            elif any(each.status in JUDGED or each.attempt > 1 for each in tasks):
                conductor.stop(Ending("Aborted", halted=_reason(call)))
        return Ending(NOT_STARTED, halted=_reason(call))


def _reason(call: str) -> str:
    return f"the first {FIRST_SAMPLES} samples failed in {call} for one cause, and none passed it"


def _calls_of(conductor: Conductor) -> _CallOutcomes:
    """By the engine's word. A job that has exited with 0 may still lack an output."""
    calls = _CallOutcomes(set(), set(), set(), set())
    undone = set[str]()
    jobs = conductor.jobs
    has_failed = conductor.run.record.status == "Failed"
    for call in (each for each in conductor.workflow.calls.values() if each.is_task):
        if call.status == "Done":
            calls.passed.add(call.name)
        else:
            undone.add(call.name)
        job = jobs.get(call.folder)
        if job and job.phase in (Phase.QUEUED, Phase.RUNNING):
            calls.submitted.add(call.name)
        if call.status == "Failed" or (call.status == "RetryableFailure" and has_failed):
            calls.failed.add(call.name)
        elif call.status == "RetryableFailure" or (call.attempt > 1 and call.status != "Done"):
            before = jobs.get(job.task.retry_of or "") if job else None
            if not (job and before and job.request != before.request):
                calls.retried.add(call.name)
    calls.passed.difference_update(undone)
    return calls


def _has_an_active_job(conductor: Conductor) -> bool:
    """Whether it has a job that has begun, and that the engine has not judged. A cloud's jobs cannot be held back."""
    if not is_dispatched(conductor.settings.backend, conductor.run.record.engine):
        return True
    jobs = (conductor.jobs.get(call.folder) for call in conductor.workflow.calls.values() if call.status in UNFINISHED)
    for job in filter(None, jobs):
        if job.phase in (Phase.RUNNING, Phase.ENDED) and job.verdict is not Verdict.ABORTED:
            return True
        with ignoring(OSError):
            if job.phase is not Phase.QUEUED or not exists(job.file("started")):  # the watcher may not know yet
                continue
        return True
    return False
