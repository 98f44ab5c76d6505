"""Matching a failure against the table of causes."""

import functools
import re
from collections.abc import Iterable

from caper_like.base.lazy import lazy_pattern
from caper_like.diagnose.causes import (
    CAUSES,
    JOB_CAUSES,
    TASK_CAUSES,
    UNKNOWN,
    VAGUE_CAUSES,
    WORKFLOW_CAUSES,
    Cause,
    CauseMatch,
    remote,
)
from caper_like.diagnose.evidence import Evidence
from caper_like.diagnose.input_causes import cause_in_inputs
from caper_like.diagnose.java_heap import cause_in_java_heap
from caper_like.diagnose.missing_outputs import cause_in_work_folder
from caper_like.jobs.record import Verdict

# Verdicts that only say which step failed, and the causes that can say more about that step.
_REFINEMENTS = {
    Verdict.REFUSED: (
        "wrong-account-or-partition",
        "no-submit-host",
        "submit-syntax",
        "scheduler-fault",
        "request-refused",
    ),
    Verdict.NOT_STARTED: (
        "image-unavailable",
        "image-without-bash",
        "job-setup",
        "disk-full",
        "shell-syntax",
        "not-started",
    ),
    Verdict.NO_ENVIRONMENT: ("disk-full", "image-unavailable"),
    Verdict.NO_SCRATCH: ("scratch",),
    Verdict.INPUT_CHANGED: ("input-changed",),
    Verdict.KILLED: ("disk-full",),
}
_KILLED = (137, 143)
_SIGNALLED = (*_KILLED, 138, 140, 152)
_MAY_LEAD_TO_A_SIGNAL = ("disk-full", "signalled")
_LAST_LINES = 3
_WARNING = lazy_pattern(r"\bwarn(ing)?\b|\bretrying\b|\bignor", re.IGNORECASE)


def identify(failure: Evidence) -> CauseMatch:
    has_run_its_command = failure.verdict in (None, Verdict.EXITED)
    match = _match_command(failure) if has_run_its_command else _match_job(failure)
    if failure.remote_job:
        match = remote.for_its_service(match, failure.remote_job)
    if not has_run_its_command:
        return match
    for look_closer in (cause_in_inputs, cause_in_work_folder, cause_in_java_heap):
        better = look_closer(failure, match)
        if better:
            return better
    return match


def _match_job(failure: Evidence) -> CauseMatch:
    """Its job was ended or refused from outside."""
    assert failure.verdict
    if failure.remote_job:
        name = remote.refined_cause(failure.remote_job)
        refined = next((cause for cause in CAUSES if cause.name == name), None)
        return _as_match(refined) if refined else _by_verdict(failure.verdict)
    names = _REFINEMENTS.get(failure.verdict, ())
    refinements = (cause for cause in CAUSES if cause.name in names)
    return _first(refinements, failure.text, failure) or _by_verdict(failure.verdict)


def _match_command(failure: Evidence) -> CauseMatch:
    causes: tuple[Cause, ...] = TASK_CAUSES
    if failure.exit_code in _SIGNALLED:  # it was ended from outside, whatever it had complained of before
        causes = tuple(cause for cause in causes if cause.resource or cause.name in _MAY_LEAD_TO_A_SIGNAL)
    if not failure.verdict:
        causes = JOB_CAUSES + causes
    return (
        _in_engine_text(failure, [cause for cause in causes if cause.signature])
        or _in_logs(failure, causes)
        or _first(VAGUE_CAUSES, failure.text, failure)
        or _by_verdict(Verdict.KILLED if failure.exit_code in _KILLED else None)
    )


def _in_engine_text(failure: Evidence, causes: list[Cause]) -> CauseMatch | None:
    match = _first(causes, failure.engine_text, failure)
    if match:
        return match
    match = _first(WORKFLOW_CAUSES, failure.engine_text, failure)
    if not match:
        return None
    # A command without `set -e` goes on after an error, and so fails only for lack of an output.
    why = _first(map(_with_any_exit_code, causes), failure.log_text, failure)
    if not why:
        return match
    if failure.remote_job:
        why = remote.for_its_service(why, failure.remote_job)
    explanation = f"{match.explanation} Its log suggests why. {why.explanation}"
    return match._replace(explanation=explanation, advice=why.advice, signature=why.signature)


def _in_logs(failure: Evidence, causes: Iterable[Cause]) -> CauseMatch | None:
    match = _first(causes, failure.log_text, failure)
    return match._replace(is_a_guess=not _is_among_the_last_lines(match, failure)) if match else None


def _with_any_exit_code(cause: Cause) -> Cause:
    """The exit code of the line that failed is lost. Without it, "Permission denied" may be about any file."""
    return cause if cause.name == "not-executable" else cause._replace(exit_codes=())


@functools.cache
def _compiled(signature: str) -> re.Pattern[str]:
    return re.compile(signature, re.MULTILINE)


def _first(causes: Iterable[Cause], text: str, failure: Evidence) -> CauseMatch | None:
    for cause in causes:
        if cause.exit_codes and failure.exit_code not in cause.exit_codes:
            continue
        found = _compiled(cause.signature).search(text)
        if found and cause.when(failure):
            groups = found.groupdict("")
            signature = found.re if cause.signature else None
            return CauseMatch(cause, cause.explanation.format_map(groups), cause.advice.format_map(groups), signature)
    return None


def _by_verdict(verdict: Verdict | None) -> CauseMatch:
    causes = (cause for cause in CAUSES if verdict and cause.verdict is verdict)
    return _as_match(next(causes, UNKNOWN))


def _as_match(cause: Cause) -> CauseMatch:
    signature = re.compile(cause.signature) if cause.signature else None
    return CauseMatch(cause, cause.explanation, cause.advice, signature)


def _is_among_the_last_lines(match: CauseMatch, failure: Evidence) -> bool:
    """A task may get over what it complained of, and fail later for another reason."""
    last = (line for lines in failure.logs.values() for line in lines[-_LAST_LINES:] if not _WARNING.search(line))
    return not match.signature or bool(match.cause.exit_codes) or any(map(match.signature.search, last))
