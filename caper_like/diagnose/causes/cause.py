"""A row of the catalogue, and a row that fits a failure."""

import re
from typing import NamedTuple

from caper_like.jobs.record import Verdict

MORE_MEMORY = "Give it more memory."


class Cause(NamedTuple):
    name: str
    signature: str
    explanation: str
    advice: str
    verdict: Verdict | None = None
    exit_codes: tuple[int, ...] = ()
    """If any are given, the signature counts only with one of them."""
    raises: str = ""
    """The runtime attribute to raise."""
    on_embedded: str = ""
    """Why the embedded engine is a way out, if Cromwell failed like this."""


class Match(NamedTuple):
    cause: Cause
    explanation: str
    advice: str
    signature: re.Pattern[str] | None = None
    """What finds the evidence in a log."""


UNKNOWN = Cause("unknown", "", "", "")
