"""This machine's cores, memory and GPUs, which all the runs of a process share, and all the processes of a user."""

import functools
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from caper_like.jobs import capacity
from caper_like.jobs.local.ledger import Held, Ledger, Waiter, folder_of_this_machine
from caper_like.jobs.local.processes import is_running
from caper_like.jobs.local.room import Room
from caper_like.jobs.local.turns import RecentStarts, next_in_turn
from caper_like.jobs.record import Job
from caper_like.jobs.resources import Resources

SHORT_SECONDS = 0.1
"""A task that takes less is short."""

_MOST_COHORTS = 64

_numbers = itertools.count()


class Lane:
    """Jobs of one cohort that ask for the same. No more than `width` run at once, and the rest wait in the runner."""

    def __init__(self, request: Resources, gpus: tuple[str, ...] = ()) -> None:
        self.number = next(_numbers)
        self.request = request
        self.gpus = gpus
        self.width = 0
        self.pids: dict[str, str] = {}
        """By each job's name, in their order. Empty for one that is not known to have started."""

    @property
    def held(self) -> list[Held]:
        first = itertools.islice(self.pids.copy().items(), self.width)
        return [Held(pid, name, self.request, self.gpus) for name, pid in first]


class CohortLanes:
    """What the samples of a sheet share. Any other run is a cohort by itself."""

    def __init__(self) -> None:
        self.short_tasks: set[str] = set()
        """The names of those whose last job was short."""
        self._lanes: dict[Resources, Lane] = {}

    def lane_for(self, request: Resources) -> Lane:
        if request not in self._lanes:
            self._lanes[request] = Lane(request)
        return self._lanes[request]


class Machine:
    def __init__(self, folder: str) -> None:
        self._ledger = Ledger(folder)
        self._admitting = threading.RLock()
        self.lanes: set[Lane] = set()
        self.adopted: dict[str, Job] = {}
        """By name, the jobs of earlier owners."""
        self.starts = RecentStarts()
        self._waiters: dict[Callable[[], None], Waiter] = {}
        """The first job of each run that has an obstacle, by what wakes that run."""
        self._theirs: list[Held] = []
        self._busy_until = 0.0
        self.cohort_named: Callable[[str], CohortLanes] = functools.lru_cache(_MOST_COHORTS)(lambda name: CohortLanes())

    @contextmanager
    def admitting(self) -> Iterator[None]:
        """Held from `obstacle` until the job is in a lane, since several runs could each take the same room."""
        with self._admitting:
            try:
                yield
            finally:
                self._ledger.unlock()

    def obstacle(self, waiter: Waiter, before_it: Waiter | None, room: Room, wake: Callable[[], None]) -> str | None:
        """Why a job cannot start just now. `before_it` is the first of its own run that has an obstacle."""
        own = self._held()
        lacking = room.lacks(waiter.resources, [each.resources for each in own])
        if lacking:
            return f"for {lacking}"
        self._ledger.lock()
        theirs, waiters = self._ledger.of_the_others()
        names = {each.name for each in own}  # an adopted job is still in its last owner's entry
        self._theirs = list({each.name: each for each in theirs if each.name not in names}.values())
        running = [each.resources for each in (*own, *self._theirs)]
        lacking = room.lacks(waiter.resources, running) if self._theirs else None
        if lacking:
            return f"for {lacking}, while another run of yours uses this machine"
        waiters += [each for run, each in self._waiters.items() if run != wake]
        first = next_in_turn([waiter, *filter(None, [before_it]), *waiters])
        if first is not waiter and room.lacks(waiter.resources, [*running, first.resources]):
            return "for an earlier task to get its turn"
        return None

    def free_gpus(self) -> list[str]:
        """Just after `obstacle`."""
        taken = {gpu for each in (*self._held(), *self._theirs) for gpu in each.gpus}
        return [gpu for gpu in capacity.gpus() if gpu not in taken]

    def width_for(self, lane: Lane, room: Room, wake: Callable[[], None]) -> int:
        """How many of a lane's jobs may run at once. None if another run, of this process or not, wants room too."""
        if self._waiters.keys() - {wake}:
            return 0
        self._ledger.lock()
        self._ledger.of_the_others()
        if not self._ledger.is_alone:
            return 0
        return room.how_many_fit(lane.request, [each.resources for each in self._held() if each.name not in lane.pids])

    def keep_room_for(self, waiter: Waiter | None, wake: Callable[[], None]) -> None:
        """Name a run's first job that has an obstacle, so that later ones do not starve it."""
        with self._admitting:
            if waiter:
                self._waiters[wake] = waiter
            else:
                self._waiters.pop(wake, None)
            self.tell_the_others()

    def note_end(self, seconds: float) -> None:
        """From any thread. Any other run that waits finds the room at its next look, and need not compete for it."""
        if seconds < SHORT_SECONDS:
            self._busy_until = time.monotonic() + SHORT_SECONDS
        waiters = self._waiters.copy()
        if waiters:
            wakes = {waiter: wake for wake, waiter in waiters.items()}
            wakes[next_in_turn(wakes)]()

    def tell_the_others(self) -> None:
        first = next_in_turn(self._waiters.values()) if self._waiters else None
        self._ledger.tell(self._held(), first, is_busy=time.monotonic() < self._busy_until)

    def leave(self, wake: Callable[[], None]) -> None:
        with self._admitting:
            self._waiters.pop(wake, None)
            if self._held() or self._waiters:
                self.tell_the_others()
            else:
                self._ledger.leave()

    def _held(self) -> list[Held]:
        self.lanes -= {lane for lane in self.lanes if not lane.pids}
        held = [each for lane in self.lanes for each in lane.held]
        if self.adopted:
            names = {each.name for each in held}
            adopted = (job for name, job in self.adopted.copy().items() if name not in names and is_running(job))
            held += [Held(job.last.job_id or "", job.last.name, job.request) for job in adopted]
        return held


_machine_in = functools.cache(Machine)


def this_machine() -> Machine:
    return _machine_in(folder_of_this_machine())
