"""Matching a failure against the table of causes."""

import functools
import re
from typing import NamedTuple

from caper_like.diagnose.causes import CAUSES, OF_THE_TASK, UNKNOWN, Cause
from caper_like.diagnose.evidence import Case
from caper_like.jobs.record import Verdict

# Verdicts that only say which step failed, and the causes that can say more about that step.
_REFINEMENTS = {
    Verdict.REFUSED: ("wrong-account-or-partition", "no-submit-host", "submit-syntax"),
    Verdict.NOT_STARTED: ("image-unavailable", "image-without-bash", "job-setup", "disk-full", "shell-syntax"),
    Verdict.NO_ENVIRONMENT: ("disk-full",),
    Verdict.NO_SCRATCH: ("scratch",),
    Verdict.KILLED: ("disk-full",),
}
_SIGNALLED = (137, 143)


class Match(NamedTuple):
    cause: Cause
    explanation: str
    advice: str
    signature: re.Pattern[str] | None


def identify(case: Case) -> Match:
    return _identify(case.verdict, case.exit_code, case.text)


def _identify(verdict: Verdict | None, exit_code: int | None, text: str) -> Match:
    for cause, signature in _candidates(verdict, exit_code):
        if found := signature.search(text):
            names = found.groupdict("")
            return Match(cause, cause.explanation.format_map(names), cause.advice.format_map(names), signature)
    if verdict in (None, Verdict.EXITED) and exit_code in _SIGNALLED:
        verdict = Verdict.KILLED
    cause = next((cause for cause in CAUSES if verdict and cause.verdict is verdict), UNKNOWN)
    return Match(cause, cause.explanation, cause.advice, re.compile(cause.signature) if cause.signature else None)


@functools.cache
def _candidates(verdict: Verdict | None, exit_code: int | None) -> list[tuple[Cause, re.Pattern[str]]]:
    if verdict in (None, Verdict.EXITED):
        causes = list(OF_THE_TASK if verdict else CAUSES)
    else:
        causes = [cause for cause in CAUSES if verdict and cause.name in _REFINEMENTS.get(verdict, ())]
    return [(c, re.compile(c.signature, re.MULTILINE)) for c in causes if not c.exit_codes or exit_code in c.exit_codes]
