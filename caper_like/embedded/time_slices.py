"""Evaluating in time slices. Most are over at once. One that is not goes on by itself, while its host does other things.

A slice takes steps for up to 50 ms, in another thread. If one step makes it last over 0.25 s, the host stops waiting,
and only collects its news until it ends. So no expression can hold up an abort or another run. A step announces what
it is doing, which `lifecycle/slow_engine.py` tells the user.

An abort or a shortage of memory stops a slice by raising an error in its thread. That cannot interrupt a match, so
patterns have a time limit instead. `plan` and the size check before a run on Cromwell use slices too.
"""

import functools
import resource
import time
from collections.abc import Callable

from caper_like.base.errors import out_of_memory
from caper_like.base.quantities import format_duration
from caper_like.base.reporter import Reporter
from caper_like.base.worker import Worker
from caper_like.jobs import capacity
from caper_like.runs.engine_activity import WORTH_TELLING_SECONDS, Occupation

_WAIT_SECONDS = 0.25
_LOOK_SECONDS = 0.02
_NEARLY_ALL, _ENOUGH_TO_BLAME = 0.9, 0.05
"""Shares of the memory that the process may have."""

_overrunning: set["TimeSlices"] = set()


class TimeSlices:
    """Those of one workflow, one at a time. Only the host's thread calls this."""

    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._most_memory = capacity.measure().memory_mb * 2**20
        self._memory_seen = self._memory_taken = 0

    @property
    def is_under_way(self) -> bool:
        return self._worker is not None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._worker.began if self._worker else 0.0

    @property
    def occupation(self) -> Occupation | None:
        return Occupation(self._worker.activity(), time.time() - self.seconds) if self._worker else None

    def begin(self, work: Callable[[], None]) -> None:
        """Waits a moment for it. That is shorter as more runs stall, so that a whole cohort cannot hold up its host."""
        self._memory_seen = self._memory_in_use()
        self._worker = Worker(work)
        if not self._worker.wait(_WAIT_SECONDS / (1 + len(_overrunning))):
            _overrunning.add(self)

    def is_over(self) -> bool:
        """Once it is, this raises what the time slice raised."""
        worker = self._worker
        if not worker:
            return True
        is_short_of_memory = self._is_short_of_memory()
        if not worker.wait(0):
            if is_short_of_memory:
                worker.interrupt(MemoryError)
            return False
        self.stop()
        worker.raise_if_failed()
        if is_short_of_memory and self._is_short_of_memory():
            raise out_of_memory(worker.activity())
        return True

    def stop(self) -> None:
        """The step that it is taking stays half done."""
        worker, self._worker = self._worker, None
        _overrunning.discard(self)
        if worker and not worker.wait(0):
            worker.stop()

    def _is_short_of_memory(self) -> bool:
        """Past a limit of the machine or of a job, the system kills the process, and nobody learns why."""
        in_use = self._memory_in_use()
        self._memory_taken += in_use - self._memory_seen
        self._memory_seen = in_use
        return in_use > _NEARLY_ALL * self._most_memory and self._memory_taken > _ENOUGH_TO_BLAME * self._most_memory

    def _memory_in_use(self) -> int:
        """Never less than half of the most, which spares nearly every run the import of psutil."""
        half = self._most_memory // 2
        if _peak_memory(time.monotonic() // _LOOK_SECONDS) < half:
            return half
        import psutil

        return max(psutil.Process().memory_info().rss, half)


@functools.lru_cache(maxsize=1)
def _peak_memory(moment: float) -> int:
    """Asking takes longer than most slices."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def run_to_the_end(work: Callable[[], None], reporter: Reporter, cpu_seconds: float = float("inf")) -> None:
    """For a command that has nothing else to do meanwhile. After `cpu_seconds` the work is left unfinished."""
    slices = TimeSlices()
    until = time.process_time() + cpu_seconds
    next_note = WORTH_TELLING_SECONDS
    try:
        slices.begin(work)
        while not slices.is_over() and time.process_time() < until:
            occupation = slices.occupation
            if occupation and occupation.seconds > next_note:
                next_note = 4 * occupation.seconds
                reporter.note(f"After {format_duration(occupation.seconds)}, launcher is {occupation.words}.")
            time.sleep(0.02)
    finally:
        slices.stop()
