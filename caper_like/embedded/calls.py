"""Seeing each ready call of a task to its result: by reusing one, or through attempts that the dispatcher runs."""

import functools
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from caper_like.base.worker import announce
from caper_like.embedded.attempt import Attempt, PendingAttempt, RunContext, files_of
from caper_like.embedded.attempt_queue import AttemptQueue
from caper_like.embedded.deleted import FilesNeeded
from caper_like.embedded.events import EventWriter
from caper_like.embedded.graph import Graph
from caper_like.embedded.past import Note
from caper_like.embedded.results import Result
from caper_like.embedded.reuse import Identity, Lookup, Reuse
from caper_like.embedded.steps import CallPlace, Step
from caper_like.engine import Withdrawal
from caper_like.jobs import retries
from caper_like.jobs.record import Job, Verdict, has_lost_its_record, read_job
from caper_like.jobs.resources import BadAttribute, Resources
from caper_like.runs.dependencies import RunDependencies
from caper_like.settings.catalogue import Settings
from caper_like.wdl.evaluation.evaluator import EvaluationError
from caper_like.wdl.evaluation.values import BadValue, Value
from caper_like.wdl.reading.program import Call

if TYPE_CHECKING:
    from caper_like.embedded.intermediates import Intermediates
    from caper_like.embedded.resuming import Resumption

_LOOK_SECONDS = 0.2
_MODES = {
    (True, True): "ReadAndWriteCache",
    (True, False): "ReadCache",
    (False, True): "WriteCache",
    (False, False): "CallCachingOff",
}


class _RunningCall(Struct, frozen=True):
    attempt: Attempt
    key: str
    note: Note
    was_watched: bool


class Calls:
    graph: Graph

    def __init__(
        self,
        settings: Settings,
        context: RunContext,
        reuse: Reuse,
        events: EventWriter,
        resumption: "Resumption | None",
        intermediates: "Intermediates | None",
        dependencies: RunDependencies,
    ) -> None:
        self._settings, self._context, self._reuse, self._events = settings, context, reuse, events
        self._resumption, self._intermediates, self.dependencies = resumption, intermediates, dependencies
        self._untold: list[Callable[[], None]] = []
        """Reuses of tasks whose files are deleted. Most that must run after all are known before anything is told."""
        self.queue = AttemptQueue(settings)
        self._running: dict[str, _RunningCall] = {}
        self._unclaimed_verdicts: dict[str, tuple[Job, bool]] = {}
        self.verdicts: deque[tuple[Job, bool]] = deque()
        self._claims: dict[CallPlace, str] = {}
        self._adoptions: set[CallPlace] = set()
        self._waiting_for_other_runs: dict[tuple[str, float], list[PendingAttempt]] = {}
        """By key and the time that --force sets, the attempts that wait for another run to compute the same."""
        self._next_look = 0.0

    def may_have_begun(self, step: Step) -> bool:
        """Under an earlier owner. A failure can come sooner the second time, and must not cut off running jobs."""
        if not self._resumption:
            return False
        return not isinstance(step.node, Call) or step.place in self._resumption.past.latest

    def add(self, call: Step) -> None:
        pending = self._resumption.first_attempt(call) if self._resumption else PendingAttempt(call)
        self.queue.add(pending)
        if not self.may_have_begun(call):
            self._events.task_is_queued(call, pending.number)

    @property
    def has_work(self) -> bool:
        return bool(self.queue or self.verdicts)

    def look_at_other_runs(self) -> None:
        """An attempt that has waited is taken again once the other run has finished the task, failed or died."""
        if self._waiting_for_other_runs and time.monotonic() > self._next_look:
            for key, forced_at in list(self._waiting_for_other_runs):
                if not self._reuse.claims.rival_for(key, forced_at):
                    self.queue.take_again(self._waiting_for_other_runs.pop((key, forced_at)))
            self._next_look = time.monotonic() + _LOOK_SECONDS

    def tell_of_deleted_results(self) -> None:
        while self._untold:
            self._untold.pop()()

    @property
    def handed_over(self) -> set[str]:
        return {*self._running, *self._unclaimed_verdicts}

    def take_verdicts_from(self, earlier: "Calls") -> None:
        """Those of the last pass. The dispatcher tells of each job's end only once."""
        self._unclaimed_verdicts |= earlier._unclaimed_verdicts
        self.verdicts += earlier.verdicts

    def withdraw_unwanted_jobs(self, is_at_rest: bool) -> None:
        if self._resumption:
            self._events.news += map(Withdrawal, self._resumption.unwanted_jobs(is_at_rest))

    def take(self, pending: PendingAttempt) -> None:
        """If this raises, it can be called again."""
        announce(lambda: f"preparing {pending.call.description}")
        try:
            attempt = Attempt(pending, self._context)
            if self._resumption and self._resumption.is_to_check(pending.call):
                self._resume(attempt, self._resumption)
            else:
                self._begin(attempt)
        except FilesNeeded:
            self._release(pending.call)
            self.queue.close(pending.call)  # it comes again in the next pass
        except (EvaluationError, BadValue) as error:
            message = str(error) if isinstance(error, EvaluationError) else f"In {pending.call.title}, {error}."
            self._fail(pending.call, self._number_of_a_failure(pending), message)

    def judge(self, job: Job, may_retry: bool) -> None:
        """If this raises, it can be called again."""
        running = self._running.get(job.task.folder)
        if not running:
            self._unclaimed_verdicts[job.task.folder] = (
                job,
                may_retry,
            )  # it was begun by an earlier owner, and its turn will come
            return
        attempt = running.attempt
        call, pending = attempt.call, attempt.pending
        announce(lambda: f"reading the outputs of {call.description}")
        complaint = attempt.complaint_about(job)
        has_retries_left = pending.retries < attempt.rules.max_retries
        may_go_on = has_retries_left and not self.graph.has_given_up(call.scope.instance)
        retry = PendingAttempt(call, pending.number + 1, pending.retries + 1, attempt.folder)
        if not complaint:
            self._succeed(running, job)
        elif may_go_on and (may_retry or self._asks_for_more(retry, job)):
            self._events.task_failed(call, pending.number, complaint, is_retried=True)
            self.queue.add(retry, is_urgent=True)
            self._events.task_is_queued(call, pending.number + 1)
            self.queue.close(call)
        else:
            self._fail(call, pending.number, complaint)
        if attempt.call in self.graph.unfinished:  # it has failed, and a further pass will want to know
            self._unclaimed_verdicts[job.task.folder] = job, may_retry
        del self._running[job.task.folder]

    def _asks_for_more(self, retry: PendingAttempt, failed: Job) -> bool:
        """Where the multipliers cannot help a task that ran out of memory or time, its own requirements still may."""
        if failed.verdict not in (Verdict.OUT_OF_MEMORY, Verdict.TIMEOUT):
            return False
        try:
            attributes = Attempt(retry, self._context).attributes
            return retries.request_for(attributes, failed, self._settings) != failed.request
        except FilesNeeded:
            return False
        except (EvaluationError, BadAttribute):
            return True  # so that the retry names the mistake

    def _resume(self, attempt: Attempt, resumption: "Resumption") -> None:
        call = attempt.call
        identity = self._reuse.identify(attempt, resumption.past.replicate_at(call.place))
        decision = resumption.decision_for(attempt, identity)
        overtaken = decision.overtaken
        if overtaken:
            is_news = not resumption.is_a_further_pass
            self._events.attempt_was_overtaken(call, overtaken.number, overtaken.has_ended, is_news)
        own = resumption.past.latest.get(call.place)
        is_new = own is not None and own.number != decision.pending.number
        if is_new:
            self._events.task_is_queued(call, decision.pending.number)
        if decision.result is None or decision.outputs is None:
            if decision.has_a_job:
                self._adoptions.add(call.place)
            self.queue.take_again([decision.pending])
        elif own and own.has_begun and not is_new:
            self._finish(attempt, identity.own_key, decision.result, decision.outputs, own.folder)
        else:  # the list has changed, and it finished as another shard
            self._take_result(attempt, decision.pending.number, identity, Lookup(decision.result, decision.outputs))

    def _begin(self, attempt: Attempt) -> None:
        reuse, place = self._reuse, attempt.call.place
        identity = reuse.identify(attempt)
        is_adopted = place in self._adoptions
        may_be_reused = reuse.reads(attempt) and not is_adopted
        lookup = reuse.look_up(attempt, identity) if may_be_reused else Lookup()
        if not lookup.result and place not in self._claims:
            rival = reuse.rival_for(attempt, identity)
            if may_be_reused and rival:
                self._waiting_for_other_runs.setdefault((identity.own_key, reuse.forced_at(attempt)), []).append(
                    attempt.pending
                )
                self._events.task_waits_for(rival, attempt)
                return
            self._claims[place] = identity.own_key
            if may_be_reused and reuse.has_a_result(identity):  # it may have finished just now
                lookup = reuse.look_up(attempt, identity)
        if lookup.result:
            self._take_result(attempt, attempt.number, identity, lookup)
        else:
            self._hand_over(attempt, identity, lookup.changed, is_adopted)

    def _hand_over(self, attempt: Attempt, identity: Identity, changed: list[str], is_adopted: bool) -> None:
        if not is_adopted and has_lost_its_record(attempt.folder):
            self._events.attempt_was_overtaken(attempt.call, attempt.number, has_ended=False, is_news=False)
            self._events.task_is_queued(attempt.call, attempt.number + 1)
            self.queue.take_again([replace(attempt.pending, number=attempt.number + 1, folder=None)])
            return
        attempt.describe_itself(self._request_of(attempt, identity), identity.environment)
        command = attempt.command()
        task = attempt.for_the_dispatcher(identity.own_key if self._reuse.writes(attempt) else None)
        if not is_adopted:
            task.dependencies = self._reuse.dependencies_of(attempt, command, identity)
            task.changed = changed
            task.can_run_bare = attempt.lay_out(command)
        if self._intermediates:
            task.depth = self._intermediates.depth_after(attempt.files.originals.values())
        caching = self._caching(attempt, identity)
        if self._reuse.reads(attempt):
            caching |= {"hit": False, "result": "Cache Miss"}
        note = Note(identity.key, identity.replicate, attempt.pending.retries, retry_of=attempt.pending.retry_of)
        self._events.task_began(attempt, command, caching, note)
        self._events.news.append(task)
        self._adoptions.discard(attempt.call.place)
        was_watched = not is_adopted or bool(self._resumption and attempt.folder in self._resumption.watched)
        self._running[attempt.folder] = _RunningCall(attempt, identity.own_key, note, was_watched)
        verdict = self._unclaimed_verdicts.pop(attempt.folder, None)
        if verdict:
            self.verdicts.append(verdict)

    def _request_of(self, attempt: Attempt, identity: Identity) -> Resources:
        failed = read_job(attempt.pending.retry_of) if attempt.pending.retry_of else None
        return retries.request_for(attempt.attributes, failed, self._settings) if failed else identity.request

    def _caching(self, attempt: Attempt, identity: Identity) -> dict[str, Any]:
        reads = self._reuse.reads(attempt)
        writes = self._reuse.writes(attempt)
        caching: dict[str, Any] = {"effectiveCallCachingMode": _MODES[reads, writes], "allowResultReuse": writes}
        if reads or writes:
            caching["hashes"] = identity.hashes
        return caching

    def _take_result(self, attempt: Attempt, number: int, identity: Identity, lookup: Lookup) -> None:
        result = lookup.result
        assert result
        caching = self._caching(attempt, identity) | {"result": f"Cache Hit: {result.call}"}
        note = Note(identity.key, identity.replicate, result=result)
        self._release(attempt.call)
        attempt.number = number
        folder = self._reuse.linker.folder_of(result)
        tell = functools.partial(self._events.task_was_reused, attempt, folder, caching, lookup.outputs, note)
        if any(file in self._context.locator.deleted.files for file in files_of(lookup.outputs)):
            self._untold.append(tell)
        else:
            tell()
        self._finish(attempt, identity.own_key, result, lookup.outputs, attempt.folder)

    def _succeed(self, running: _RunningCall, job: Job) -> None:
        attempt = running.attempt
        try:
            outputs = attempt.outputs(job)
        except EvaluationError as error:
            self._fail(attempt.call, attempt.number, str(error))
            return
        result = self._reuse.result_of(attempt, running.key, job, outputs, running.was_watched)
        self._release(attempt.call)
        self._events.task_succeeded(attempt, job, replace(running.note, result=result))
        self._finish(attempt, running.key, result, outputs, attempt.folder, job.task.depth)

    def _finish(
        self,
        attempt: Attempt,
        key: str,
        result: Result,
        outputs: dict[str, Value],
        folder: str,
        depth: int = 0,
    ) -> None:
        self.dependencies.add(result.dependencies or {})
        if self._intermediates:
            is_kept = self._reuse.is_needed_often(key)
            self._intermediates.task_ended(attempt.call, folder, outputs, depth, is_kept)
        self._close(attempt.call)
        self.graph.finish(attempt.call, outputs)

    def _fail(self, call: Step, number: int, message: str) -> None:
        self._release(call)
        self._events.task_failed(call, number, message, is_retried=False)
        self._close(call)
        self.graph.fail(call, message)

    def _number_of_a_failure(self, pending: PendingAttempt) -> int:
        """An attempt that is on record as done stays so."""
        if not self._resumption or not self._resumption.is_to_check(pending.call):
            return pending.number
        self._resumption.give_up(pending.call)
        own = self._resumption.past.latest.get(pending.call.place)
        is_on_record = own and own.status in ("Done", "RetryableFailure")
        return pending.number + 1 if is_on_record else pending.number

    def _close(self, call: Step) -> None:
        self._reuse.close(call)
        self.queue.close(call)

    def _release(self, call: Step) -> None:
        key = self._claims.get(call.place)
        if key:
            self._reuse.claims.release(key)
            del self._claims[call.place]
