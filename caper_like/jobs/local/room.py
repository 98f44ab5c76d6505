"""Whether one more job fits on this machine."""

from collections.abc import Iterable
from typing import NamedTuple

from caper_like.base.quantities import count, format_megabytes
from caper_like.jobs import capacity
from caper_like.jobs.resources import Resources


class Room(NamedTuple):
    cpu: int
    memory_mb: int
    gpus: int

    @classmethod
    def of_this_process(cls) -> "Room":
        # Where no GPU can be counted, tasks that want one still take turns.
        given = capacity.measure()
        return cls(given.cpu, given.memory_mb, max(len(capacity.gpus()), 1))

    def within(self, size: capacity.Capacity) -> "Room":
        return Room(min(self.cpu, size.cpu), min(self.memory_mb, size.memory_mb), self.gpus)

    def __str__(self) -> str:
        return f"{count(self.cpu, 'CPU')} and {format_megabytes(self.memory_mb)}"

    def is_too_small_for(self, request: Resources) -> bool:
        return request.cpu > self.cpu or (request.memory_mb or 0) > self.memory_mb

    def lacks(self, request: Resources, beside: Iterable[Resources]) -> str | None:
        """What a request must wait for, if anything. A resource that it does not ask for never holds it up."""
        wanted = self._share_of(request)
        held = [self._share_of(each) for each in beside]
        names = (count(request.cpu, "free CPU"), "free memory", count(request.gpus, "free GPU"))
        for name, total, amount, *others in zip(names, self, wanted, *held, strict=True):
            if amount and amount + sum(others) > total:
                return str(name)
        return None

    def how_many_fit(self, request: Resources, beside: Iterable[Resources]) -> int:
        shares = zip(self, self._share_of(request), *map(self._share_of, beside), strict=True)
        return max(min((total - sum(others)) // amount for total, amount, *others in shares if amount), 0)

    def _share_of(self, request: Resources) -> "Room":
        """A request that is larger than the machine takes all of it."""
        if self.is_too_small_for(request):
            return self
        return Room(request.cpu, request.memory_mb or 0, min(request.gpus, self.gpus))
