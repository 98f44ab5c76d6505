"""Seeing each ready call of a task to its result: by reusing one, or through attempts that the dispatcher runs."""

import os
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Any, NamedTuple

from caper_like.base.errors import LauncherError
from caper_like.base.files import Damaged
from caper_like.embedded.attempt import Attempt, Setting, typed_outputs
from caper_like.embedded.graph import Graph, Step
from caper_like.embedded.options import Options
from caper_like.embedded.results import Results
from caper_like.embedded.reuse_key import Hasher, key_of
from caper_like.embedded.telling import CallKey, Teller
from caper_like.embedded.under_way import UnderWay
from caper_like.jobs import retries
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Environment, Job, read_job
from caper_like.jobs.resources import BadAttribute, Resources, from_attributes
from caper_like.reuse.inputs import is_spoilt
from caper_like.runs.events import CallState
from caper_like.settings.catalogue import CLUSTERS, Settings
from caper_like.wdl.evaluation.evaluator import EvaluationError
from caper_like.wdl.evaluation.values import BadValue
from caper_like.wdl.reading.syntax import Call, Task

_LOOK_SECONDS = 0.2


class Turn(NamedTuple):
    """An attempt that is yet to be made."""

    call: Step
    number: int
    request: Resources | None = None
    """For a retry, which may ask for more."""


class Past(NamedTuple):
    """What earlier owners of the run left."""

    calls: dict[CallKey, CallState]
    outputs: dict[CallKey, dict[str, Any]]


class Reuse(NamedTuple):
    hasher: Hasher
    results: Results
    under_way: UnderWay


class Calls:
    graph: Graph

    def __init__(
        self,
        settings: Settings,
        setting: Setting,
        options: Options,
        environments: Environments,
        reuse: Reuse | None,
        teller: Teller,
        past: Past | None,
    ) -> None:
        self._settings, self._setting, self._options, self._environments = settings, setting, options, environments
        self._reuse, self._teller, self._past = reuse, teller, past
        self._turns: dict[int, deque[Turn]] = {}
        self._open = Counter[int]()
        """How many turns of each call have begun and not ended."""
        self._filling: dict[int, None] = {}
        self._running: dict[str, Attempt] = {}
        self._early: dict[str, tuple[Job, bool]] = {}
        self.verdicts: deque[tuple[Job, bool]] = deque()
        self._claims: dict[CallKey, str] = {}
        self._behind_others: dict[str, list[Turn]] = {}
        """By key, the turns that wait for another run to compute the same."""
        self._to_take_again: deque[Turn] = deque()
        self._next_look = 0.0
        # A call has at most this many shards laid out on disk at a time, so a wide scatter costs little memory.
        most = settings.max_concurrent_tasks + 1
        self._window = most if settings.backend in CLUSTERS else min(most, max(32, 4 * (os.cpu_count() or 1)))

    def may_have_begun(self, step: Step) -> bool:
        """Under an earlier owner. A failure can come sooner the second time, and must not cut off running jobs."""
        return self._past is not None and (not isinstance(step.node, Call) or _key_of(step) in self._past.calls)

    def add(self, call: Step) -> None:
        key, number = _key_of(call), 1
        if self._past and (before := self._past.calls.get(key)):
            if before.status == "Done" and key in self._past.outputs:
                assert isinstance(call.node, Call) and isinstance(call.node.callee, Task)
                self.graph.finish(call, typed_outputs(call.node.callee, self._past.outputs.pop(key)))
                return
            number = before.attempt + (before.status == "RetryableFailure")
        self._queue(Turn(call, number))

    def next_turn(self) -> Turn | None:
        """The caller must see that it is taken. Calls take turns, and each is filled up once half of its window is free."""
        if self._to_take_again:
            return self._to_take_again.popleft()
        while self._filling:
            del self._filling[call := next(iter(self._filling))]
            if self._turns[call] and self._open[call] < self._window:
                self._filling[call] = None
                self._open[call] += 1
                return self._turns[call].popleft()
        return None

    @property
    def has_work(self) -> bool:
        return bool(self._filling or self.verdicts or self._to_take_again)

    def look_at_other_runs(self) -> None:
        """A turn that has waited is taken again once the other run has finished the task, failed or died."""
        if self._behind_others and self._reuse and time.monotonic() > self._next_look:
            for key in [key for key in self._behind_others if not self._reuse.under_way.rival_for(key)]:
                self._to_take_again += self._behind_others.pop(key)
            self._next_look = time.monotonic() + _LOOK_SECONDS

    def take(self, turn: Turn) -> None:
        """If this raises, it can be called again."""
        try:
            self._begin(Attempt(turn.call, turn.number, self._setting), turn)
        except (EvaluationError, BadValue) as error:
            message = str(error) if isinstance(error, EvaluationError) else f"In {turn.call.title}, {error}."
            self._fail(turn.call, turn.number, message)

    def judge(self, job: Job, may_retry: bool) -> None:
        """If this raises, it can be called again."""
        if not (attempt := self._running.get(job.task.folder)):
            self._early[job.task.folder] = job, may_retry  # it was begun by an earlier owner, and its turn will come
            return
        call, number = attempt.call, attempt.number
        if complaint := attempt.complaint_about(job):
            if may_retry and number <= attempt.rules.max_retries and not self.graph.has_given_up(call.scope.instance):
                request = retries.next_request(job, self._settings)
                self._teller.task_failed(call, number, complaint, is_retried=True)
                self._queue(Turn(call, number + 1, request), deque.appendleft)
                self._close(call)
            else:
                self._fail(call, number, complaint)
        else:
            self._succeed(attempt, job)
        del self._running[job.task.folder]

    def _queue(self, turn: Turn, put: Callable[[deque[Turn], Turn], None] = deque.append) -> None:
        put(self._turns.setdefault(call := id(turn.call.node), deque()), turn)
        self._teller.task_is_queued(turn.call, turn.number)
        if self._open[call] < self._window:
            self._filling[call] = None

    def _close(self, call: Step) -> None:
        self._open[key := id(call.node)] -= 1
        # On a cluster the window is the user's cap on jobs, which should stay filled.
        if self._turns[key] and (
            self._open[key] <= self._window // 2 or self._window > self._settings.max_concurrent_tasks
        ):
            self._filling[key] = None

    def _begin(self, attempt: Attempt, turn: Turn) -> None:
        environment, request = self._foresee(attempt, turn.request)
        reuse = None if attempt.is_volatile else self._reuse
        reads, writes = bool(reuse) and self._options.reads_cache, bool(reuse) and self._options.writes_cache
        reads &= attempt.number == 1
        caching: dict[str, Any] = {"effectiveCallCachingMode": _MODES[reads, writes], "allowResultReuse": writes}
        key = None
        if reuse and environment:
            caching["hashes"] = reuse.hasher.hashes(attempt, environment)
            key = key_of(caching["hashes"])
        has_begun = self._has_begun(attempt)
        may_be_spared = reads and not has_begun
        if reuse and key:
            if may_be_spared and self._is_reused(attempt, key, caching, reuse.results):
                return
            rival = reuse.under_way.claim(key, attempt.folder) if writes else reuse.under_way.rival_for(key)
            if may_be_spared and rival:
                self._behind_others.setdefault(key, []).append(turn)
                self._teller.task_waits_for(rival, attempt)
                return
            self._claims[_key_of(attempt.call)] = key
            if may_be_spared and self._is_reused(attempt, key, caching, reuse.results):  # it has finished just now
                return
        attempt.describe_itself(request, environment or Environment())
        command = attempt.command()
        if not has_begun:
            attempt.lay_out(command)
        self._teller.task_began(attempt, command, caching | ({"hit": False, "result": "Cache Miss"} if reads else {}))
        self._teller.news.append(attempt.for_the_dispatcher(key if writes else None))
        self._running[attempt.folder] = attempt
        if verdict := self._early.pop(attempt.folder, None):
            self.verdicts.append(verdict)

    def _is_reused(self, attempt: Attempt, key: str, caching: dict[str, Any], results: Results) -> bool:
        if (
            not (result := results.find(key))
            or (outputs := results.link(result, attempt, self._setting.workflow_folder)) is None
        ):
            return False
        self._release(attempt.call)
        caching["result"] = f"Cache Hit: {result.call}"
        self._teller.task_was_reused(attempt, result.folder, result.return_code, caching, outputs)
        self._close(attempt.call)
        self.graph.finish(attempt.call, outputs)
        return True

    def _release(self, call: Step) -> None:
        if self._reuse and (key := self._claims.get(_key_of(call))):
            self._reuse.under_way.release(key)
            del self._claims[_key_of(call)]

    def _foresee(self, attempt: Attempt, request: Resources | None) -> tuple[Environment | None, Resources]:
        """What the dispatcher will give the task. If it will refuse it, that is for the dispatcher to say."""
        try:
            request = request or from_attributes(attempt.attributes, self._settings.backend).capped(self._settings)
            return self._environments.choose(attempt.attributes), request
        except (BadAttribute, LauncherError):
            return None, Resources()

    def _has_begun(self, attempt: Attempt) -> bool:
        """Whether an earlier owner may have submitted it. Its script must then be left alone."""
        try:
            return self._past is not None and read_job(attempt.folder) is not None
        except Damaged:
            return True

    def _succeed(self, attempt: Attempt, job: Job) -> None:
        try:
            outputs = attempt.outputs(job.last.exit_code or 0)
        except EvaluationError as error:
            self._fail(attempt.call, attempt.number, str(error))
            return
        if self._reuse and job.task.reuse_key and not (job.inputs and is_spoilt(attempt.folder)):
            self._reuse.results.add(job.task.reuse_key, attempt, job, outputs)  # by its inputs when the job began
        self._release(attempt.call)
        self._teller.task_succeeded(attempt, outputs)
        self._close(attempt.call)
        self.graph.finish(attempt.call, outputs)

    def _fail(self, call: Step, number: int, message: str) -> None:
        self._release(call)
        self._teller.task_failed(call, number, message, is_retried=False)
        self._close(call)
        self.graph.fail(call, message)


def _key_of(call: Step) -> CallKey:
    return call.scope.instance.id, call.name, call.scope.shard


_MODES = {
    (True, True): "ReadAndWriteCache",
    (True, False): "ReadCache",
    (False, True): "WriteCache",
    (False, False): "CallCachingOff",
}
