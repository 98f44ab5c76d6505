"""Matching a failure against the table of causes."""

import re
from collections.abc import Iterable

from caper_like.diagnose.causes import CAUSES, OF_THE_JOB, OF_THE_TASK, OF_THE_WORKFLOW, UNKNOWN, VAGUE, Cause, Match
from caper_like.diagnose.clues import from_its_files
from caper_like.diagnose.evidence import Case
from caper_like.jobs.record import Verdict

# Verdicts that only say which step failed, and the causes that can say more about that step.
_REFINEMENTS = {
    Verdict.REFUSED: ("wrong-account-or-partition", "no-submit-host", "submit-syntax"),
    Verdict.NOT_STARTED: ("image-unavailable", "image-without-bash", "job-setup", "disk-full", "shell-syntax"),
    Verdict.NO_ENVIRONMENT: ("disk-full",),
    Verdict.NO_SCRATCH: ("scratch",),
    Verdict.INPUT_CHANGED: ("input-changed",),
    Verdict.KILLED: ("disk-full",),
}
_SIGNALLED = (137, 143)
_LAST_LINES = 3
_WARNING = re.compile(r"\bwarn(ing)?\b|\bretrying\b|\bignor", re.IGNORECASE)


def identify(case: Case) -> Match:
    verdict = case.verdict
    if verdict in (None, Verdict.EXITED):
        match = _of_a_command(case) or _by_verdict(Verdict.KILLED if case.exit_code in _SIGNALLED else None)
        return from_its_files(case, match) or match
    refinements = (cause for cause in CAUSES if verdict and cause.name in _REFINEMENTS.get(verdict, ()))
    return _first(refinements, case.text) or _by_verdict(verdict)


def _of_a_command(case: Case) -> Match | None:
    causes = OF_THE_TASK if case.verdict else OF_THE_JOB + OF_THE_TASK
    possible = [cause for cause in causes if not cause.exit_codes or case.exit_code in cause.exit_codes]
    if told := _first((cause for cause in possible if cause.signature), case.told):
        return told
    if told := _first(OF_THE_WORKFLOW, case.told):
        # A command without `set -e` goes on after an error, and so fails only for lack of an output.
        if why := _first((cause for cause in causes if cause.signature), case.logged):
            explanation = f"{told.explanation} Its log suggests why. {why.explanation}"
            return told._replace(explanation=explanation, advice=why.advice, signature=why.signature)
        return told
    if logged := _first(possible, case.logged):
        return logged if _is_the_last_word(logged, case) else _as_a_guess(logged)
    return _first(VAGUE, case.text)


def _first(causes: Iterable[Cause], text: str) -> Match | None:
    for cause in causes:
        if found := re.search(cause.signature, text, re.MULTILINE):
            names, signature = found.groupdict(""), found.re if cause.signature else None
            return Match(cause, cause.explanation.format_map(names), cause.advice.format_map(names), signature)
    return None


def _by_verdict(verdict: Verdict | None) -> Match:
    cause = next((cause for cause in CAUSES if verdict and cause.verdict is verdict), UNKNOWN)
    return Match(cause, cause.explanation, cause.advice, re.compile(cause.signature) if cause.signature else None)


def _is_the_last_word(match: Match, case: Case) -> bool:
    """A task may get over what it complained of, and fail later for another reason."""
    last = (line for lines in case.logs.values() for line in lines[-_LAST_LINES:] if not _WARNING.search(line))
    return not match.signature or bool(match.cause.exit_codes) or any(map(match.signature.search, last))


def _as_a_guess(match: Match) -> Match:
    return match._replace(
        explanation=f"The cause is not certain, but a line of its log suggests this: {match.explanation}"
    )
