"""Building one job array from the ready jobs of all the runs of a batch, which wait a little for each other.

A run only offers a number of jobs, and goes on with its work. So until it is invited, it can be paused or stopped as if
it were alone. Once invited, it writes the jobs' scripts, hands them over, and waits for the scheduler's answer.
"""

import itertools
import threading
import time
from collections.abc import Callable, Hashable

from caper_like.base.debug_log import ignoring
from caper_like.jobs.cluster import arrays
from caper_like.jobs.cluster.shared_arrays import ArrayLimits, ArraySender, ArrayShare, Regroup
from caper_like.jobs.schedulers.base import Scheduler, SchedulerUnavailable

QUIET_SECONDS, LONGEST_SECONDS = 5.0, 20.0
SECONDS_FOR_EACH_RUN = 0.5
_ABSENT_SECONDS = 3.0
"""When no run has answered its call for this long, the array goes without the rest."""
_LOOK_SECONDS = 0.1


def time_to_go(first: float, last: float, others: int) -> float:
    """From when the first and the last run came, and how many others are at work and might yet come."""
    return min(last + QUIET_SECONDS, first + min(SECONDS_FOR_EACH_RUN * others, LONGEST_SECONDS))


class _ArrayOffer:
    def __init__(self, client: "ArrayClient", count: int) -> None:
        self.client, self.count = client, count
        self.since = time.monotonic()
        self.has_waited_enough = False
        """It stays so, though the runs that go before it then count as others that might come."""
        self.places = 0
        """Of the array that is about to go."""
        self.share: ArrayShare | None = None
        self.is_settled = threading.Event()


class _OfferGroup:
    """Of the jobs that ask for the same."""

    def __init__(self) -> None:
        self.offers: dict[ArrayClient, _ArrayOffer] = {}
        self.limits = ArrayLimits()


class ArrayBuilder:
    """It has a thread while there are offers, which sends one array at a time."""

    def __init__(self, scheduler: Scheduler, sender: ArraySender, runs_at_work: Callable[[], int]) -> None:
        self._scheduler, self._sender, self._runs_at_work = scheduler, sender, runs_at_work
        self._settings = scheduler.settings
        self._changed = threading.Condition()
        self._groups: dict[Hashable, _OfferGroup] = {}
        self._allowed_size: int | None = None
        self.client_numbers = itertools.count()
        self._is_working = False

    def offer(self, client: "ArrayClient", kind: Hashable, count: int) -> int:
        with self._changed:
            if not self._is_working:
                threading.Thread(target=self._work, daemon=True).start()
                self._is_working = True
            if kind not in self._groups:
                self._groups[kind] = _OfferGroup()
            offers = self._groups[kind].offers
            if client not in offers:
                offers[client] = _ArrayOffer(client, count)
            offer = offers[client]
            offer.count = count
            return offer.places

    def withdraw(self, client: "ArrayClient", kind: Hashable) -> None:
        with self._changed:
            if kind in self._groups:
                self._groups[kind].offers.pop(client, None)
                self._changed.notify()

    def hand_over(self, client: "ArrayClient", kind: Hashable, share: ArrayShare) -> str:
        with self._changed:
            group = self._groups.get(kind)
            offer = group.offers.get(client) if group else None
            if not group or not offer or not offer.places:
                raise Regroup  # it came too late
            offer.share = share
            offer.is_settled.clear()
            self._changed.notify()
        offer.is_settled.wait()
        if share.error:
            raise share.error
        return group.limits.refusal_of_all_arrays

    def obstacle(self, kind: Hashable) -> str | None:
        if self._scheduler.stop.is_set():
            return "for launcher to go on with the batch"
        group = self._groups.get(kind)
        return group.limits.obstacle if group else None

    def _work(self) -> None:
        while group := self._next_due_group():
            offers = self._collect(group, self._size_for(group))
            self._sender.send([offer.share for offer in offers if offer.share], group.limits)
            self._settle(group, offers)

    def _next_due_group(self) -> _OfferGroup | None:
        with self._changed:
            while not self._scheduler.stop.is_set():
                self._groups = {
                    kind: each
                    for kind, each in self._groups.items()
                    if each.offers or each.limits.obstacle or each.limits.most < arrays.wanted_size(self._settings)
                }
                waiting = [each for each in self._groups.values() if each.offers]
                if not waiting:
                    break
                others = self._runs_at_work() - len({client for each in waiting for client in each.offers})
                due = [each for each in waiting if self._is_due(each, others)]
                if due:
                    return min(due, key=lambda each: next(iter(each.offers.values())).since)
                self._changed.wait(_LOOK_SECONDS)
            self._is_working = False
        return None

    def _is_due(self, group: _OfferGroup, others: int) -> bool:
        offers = list(group.offers.values())
        size = self._allowed_size or arrays.wanted_size(self._settings)
        is_full = sum(offer.count for offer in offers) >= min(size, group.limits.most)
        if time.monotonic() >= time_to_go(offers[0].since, offers[-1].since, others):
            for offer in offers:
                offer.has_waited_enough = True
        return (is_full or offers[0].has_waited_enough) and not group.limits.obstacle

    def _size_for(self, group: _OfferGroup) -> int:
        with self._changed:
            offered = sum(offer.count for offer in group.offers.values())
        if self._allowed_size is None and offered > 1:
            with ignoring(SchedulerUnavailable):  # a single job then meets the same silence, and its run says so
                self._allowed_size = arrays.allowed_size(self._scheduler)
        return int(min(self._allowed_size or 1, group.limits.most))

    def _collect(self, group: _OfferGroup, size: int) -> list[_ArrayOffer]:
        """Returns the offers whose jobs are handed over. A run that comes meanwhile gets a place too."""
        handed_over = 0
        give_up_at = time.monotonic() + _ABSENT_SECONDS
        with self._changed:
            while True:
                free = size - sum(offer.places for offer in group.offers.values())
                for offer in group.offers.values():
                    if free and not offer.places:
                        offer.places = min(offer.count, free)
                        free -= offer.places
                        offer.client.wake()
                invited = [offer for offer in group.offers.values() if offer.places]
                present = [offer for offer in invited if offer.share]
                if len(present) > handed_over:
                    handed_over = len(present)
                    give_up_at = time.monotonic() + _ABSENT_SECONDS
                if len(present) == len(invited) or time.monotonic() > give_up_at or self._scheduler.stop.is_set():
                    break
                self._changed.wait(_LOOK_SECONDS)
            for offer in invited:
                if not offer.share:
                    del group.offers[offer.client]
        # In the sheet's order, so that a mistake shows in the first samples before the others have run.
        return sorted(present, key=lambda offer: offer.client.number)

    def _settle(self, group: _OfferGroup, invited: list[_ArrayOffer]) -> None:
        """Jobs that did not go keep their place in line."""
        with self._changed:
            for offer in invited:
                assert offer.share
                if not isinstance(offer.share.error, Regroup):
                    offer.count -= len(offer.share.jobs)
                if offer.count < 1:
                    del group.offers[offer.client]
                offer.places = 0
                offer.share = None
                offer.is_settled.set()


class ArrayClient:
    """One run's side of an array builder. Its dispatcher's thread repeats each offer in every round."""

    def __init__(self, builder: ArrayBuilder, wake: Callable[[], None]) -> None:
        self._builder = builder
        self.wake = wake
        self.number = next(builder.client_numbers)
        self._offered: set[Hashable] = set()
        self._repeated: set[Hashable] = set()

    def obstacle(self, kind: Hashable) -> str | None:
        """Why no run's jobs of this kind can be submitted just now."""
        return self._builder.obstacle(kind)

    def offer(self, kind: Hashable, count: int) -> int:
        """Returns how many of them are invited. Unless the run then submits some in this round, it has declined."""
        self._offered.add(kind)
        places = self._builder.offer(self, kind, count)
        if places:
            self._repeated.discard(kind)
        else:
            self._repeated.add(kind)
        return places

    def submit(self, kind: Hashable, share: ArrayShare) -> str:
        """Give the jobs their ids. Raises what a scheduler does, or Regroup.

        Returns the scheduler's words if it has turned out to refuse all arrays.
        """
        return self._builder.hand_over(self, kind, share)

    def end_round(self) -> None:
        for kind in self._offered - self._repeated:
            self._builder.withdraw(self, kind)
        self._offered = self._repeated
        self._repeated = set()

    def leave(self) -> None:
        self._repeated.clear()
        self.end_round()
