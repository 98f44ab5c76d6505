"""What a run's engine has been busy with for some time. Its owner keeps that in a file, for `status` and the page."""

import time

from msgspec import Struct

from caper_like.base.debug_log import ignoring
from caper_like.base.records import read_json_if_whole, write_json
from caper_like.runs.record import ENDED, Run

WORTH_TELLING_SECONDS = 3.0
_FILE = "busy.json"


class Occupation(Struct, frozen=True):
    words: str
    """They follow "the engine is"."""
    since: float

    @property
    def seconds(self) -> float:
        return max(time.time() - self.since, 0)


def occupation_of(run: Run) -> Occupation | None:
    if run.record.status in ENDED:
        return None
    occupation = read_json_if_whole(run.folder / _FILE, Occupation)
    return occupation if occupation and run.is_hosted else None


def keep(run: Run, occupation: Occupation | None) -> None:
    with ignoring(OSError):  # a run must never fail for the sake of this
        if occupation:
            write_json(run.folder / _FILE, occupation)
        else:
            (run.folder / _FILE).unlink(missing_ok=True)
