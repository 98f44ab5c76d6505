"""What the runs of one batch share on a cluster: job arrays, and the queries about their jobs.

Each run keeps its own dispatcher. Runs with the same settings share a pool.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from caper_like.base.backoff import retrying
from caper_like.jobs.cluster.array_builder import ArrayBuilder, ArrayClient
from caper_like.jobs.cluster.queries import Poller, SharedQueries
from caper_like.jobs.cluster.shared_arrays import ArraySender
from caper_like.jobs.command_log import CommandLog
from caper_like.jobs.plain_path import plain_path
from caper_like.jobs.schedulers.base import Scheduler
from caper_like.settings import loading

_IN_EACH_REQUEST = ("override", loading.OVERRIDE_SOURCES)
"""What these change shows in a job's request or its script, so runs may differ in them."""


class PoolMember(NamedTuple):
    array_client: ArrayClient | None
    """None if the user wants no arrays."""
    queries: SharedQueries

    def end(self) -> None:
        self.queries.follow(())
        if self.array_client:
            self.array_client.leave()


class Pool:
    def __init__(self, folder: Path, runs_at_work: Callable[[], int]) -> None:
        """`folder` is for the arrays' files. Only its host's thread may call this class."""
        self._folder, self._runs_at_work = folder, runs_at_work
        self._groups: dict[frozenset[tuple[str, str]], tuple[ArrayBuilder, Poller]] = {}

    def admit(self, scheduler: Scheduler, wake: Callable[[], None]) -> PoolMember:
        """The run that has this scheduler. It shares only with runs of the same settings."""
        settings = scheduler.settings
        key = frozenset(each for each in loading.remember(settings).items() if each[0] not in _IN_EACH_REQUEST)
        if key not in self._groups:
            self._groups[key] = self._new_group(type(scheduler)(settings))
        builder, poller = self._groups[key]
        array_client = None if settings.array_size in (0, 1) else ArrayClient(builder, wake)
        return PoolMember(array_client, SharedQueries(poller))

    def close(self) -> None:
        """Submit and ask no more. A submission that is cut off stays in doubt, as its jobs' records say."""
        for _, poller in self._groups.values():
            poller.scheduler.stop.set()
        for _, poller in self._groups.values():
            poller.join()

    def _new_group(self, scheduler: Scheduler) -> tuple[ArrayBuilder, Poller]:
        # A run with secrets is closed to other users, and so must be what names its files or describes its jobs.
        retrying(lambda: self._folder.mkdir(0o700, exist_ok=True))
        scheduler.log = CommandLog(self._folder)
        poller = Poller(scheduler)
        sender = ArraySender(scheduler, plain_path(self._folder), poller.forget_search_for)
        return ArrayBuilder(scheduler, sender, self._runs_at_work), poller
