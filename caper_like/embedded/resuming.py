"""What a later owner of a run makes of an earlier attempt at a call: it keeps its result, adopts its job, or starts anew."""

from collections.abc import Set
from typing import NamedTuple

from msgspec.structs import replace

from caper_like.base.debug_log import log_ignored
from caper_like.base.records import FORMAT, Damaged
from caper_like.embedded.attempt import Attempt, PendingAttempt, folder_of, typed_outputs
from caper_like.embedded.past import Past, PastAttempt
from caper_like.embedded.results import Result
from caper_like.embedded.reuse import Identity, Reuse
from caper_like.embedded.steps import CallPlace, Step
from caper_like.jobs.node_records import note_own_records
from caper_like.jobs.record import Job, Verdict, read_job
from caper_like.runs.dependencies import dependencies_of
from caper_like.wdl.evaluation.values import BadValue, Value, as_json


class ResumeDecision(NamedTuple):
    pending: PendingAttempt
    overtaken: PastAttempt | None = None
    """The call's own last attempt, if that no longer fits."""
    has_a_job: bool = False
    """Which may have been submitted, so its script must be left alone."""
    result: Result | None = None
    outputs: dict[str, Value] | None = None


class Resumption:
    def __init__(self, past: Past, reuse: Reuse, output_folder: str, watched: Set[str] | None = None) -> None:
        """In a further pass by the same owner, `watched` has the folders of the jobs that it has handed over."""
        self.is_a_further_pass = watched is not None
        self.watched = watched or set()
        self.past, self._reuse, self._output_folder = past, reuse, output_folder
        self._undecided: dict[CallPlace, PastAttempt | None] = {}
        """Taken from the past by a call that then had to wait."""
        self._unchecked: set[CallPlace] = set()
        self._unfit: list[str] = []
        self._has_named_the_untaken = False

    def first_attempt(self, call: Step) -> PendingAttempt:
        self._unchecked.add(call.place)
        own = self.past.latest.get(call.place)
        if not own:
            return PendingAttempt(call)
        return _as_a_retry_like(own, PendingAttempt(call, own.number))

    def is_to_check(self, call: Step) -> bool:
        return call.place in self._unchecked

    def give_up(self, call: Step) -> None:
        self._unchecked.discard(call.place)

    def decision_for(self, attempt: Attempt, identity: Identity) -> ResumeDecision:
        """If this raises, it can be called again."""
        place = attempt.call.place
        if place not in self._undecided:
            self._undecided[place] = self.past.take(identity.key, identity.replicate, place, as_json(attempt.values))
        decision = self._decide(attempt, identity, self._undecided[place])
        del self._undecided[place]
        self._unchecked.discard(place)
        return decision

    def unwanted_jobs(self, is_at_rest: bool) -> list[str]:
        """The folder of each, once. When nothing is left to evaluate, every call that had a job has come again."""
        folders, self._unfit = self._unfit, []
        if is_at_rest and not self._unchecked and not self._has_named_the_untaken:
            self._has_named_the_untaken = True
            folders += self.past.abandon_the_untaken()
        return folders

    def _decide(self, attempt: Attempt, identity: Identity, before: PastAttempt | None) -> ResumeDecision:
        call = attempt.call
        own = self.past.latest.get(call.place)
        overtaken = own if own and own.has_begun else None
        next_number = attempt.number + 1 if overtaken else attempt.number
        anew = ResumeDecision(PendingAttempt(call, next_number), overtaken)
        if not before:
            return anew
        if before.status == "RetryableFailure":
            retry = replace(anew.pending, retries=_retries_of(before) + 1, retry_of=before.folder)
            return ResumeDecision(retry, None if before is own else overtaken)
        same = ResumeDecision(attempt.pending) if before is own else anew
        unbegun = _as_a_retry_like(before, same.pending)
        pending = replace(unbegun, folder=before.folder)
        if before.status == "Done":
            result = (before.note and before.note.result) or _result_of_format_1(before, self._output_folder)
            outputs = self._outputs_that_hold(before, result, attempt, identity)
            return anew if outputs is None else same._replace(result=result, outputs=outputs)
        if before.folder in self.watched:
            return same._replace(pending=pending, has_a_job=True)
        try:
            job = read_job(before.folder)
        except Damaged as error:
            log_ignored(error)
            return same._replace(pending=pending, has_a_job=True)
        if not job:
            return same._replace(pending=unbegun)
        if self._no_longer_fits(job, before is own):
            self._unfit.append(before.folder)
            return anew
        return same._replace(pending=pending, has_a_job=True)

    def _outputs_that_hold(
        self, before: PastAttempt, result: Result, attempt: Attempt, identity: Identity
    ) -> dict[str, Value] | None:
        try:
            outputs = typed_outputs(attempt.task, before.outputs)
        except BadValue:
            return None
        return outputs if self._reuse.take_over(result, outputs, attempt, identity) else None

    def _no_longer_fits(self, job: Job, is_own: bool) -> bool:
        if not is_own and Verdict.ABORTED in (job.verdict, job.withdrawn):
            return True
        note_own_records(job)
        dependencies = dependencies_of(job, was_watched=False) if job.last.started else None
        return bool(dependencies and self._reuse.current_versions.changed(dependencies))


def _retries_of(attempt: PastAttempt) -> int:
    return attempt.note.retries if attempt.note else attempt.number - 1


def _as_a_retry_like(attempt: PastAttempt, pending: PendingAttempt) -> PendingAttempt:
    """One that was only queued has no note, and follows the attempt before it."""
    retries = _retries_of(attempt)
    noted = attempt.note.retry_of if attempt.note else None
    retry_of = (noted or folder_of(pending.call, attempt.number - 1)) if retries else None
    return replace(pending, retries=retries, retry_of=retry_of)


def _result_of_format_1(attempt: PastAttempt, output_folder: str) -> Result:
    return Result(FORMAT, "", output_folder, "", attempt.folder, attempt.outputs, time=attempt.time)
