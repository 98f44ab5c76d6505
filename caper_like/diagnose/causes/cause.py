"""A row of the catalogue."""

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


UNKNOWN = Cause("unknown", "", "", "")
