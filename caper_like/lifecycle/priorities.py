"""The priority of a task is the longest way from its start to its workflow's end, by the graph and by earlier times."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from caper_like.jobs.record import Job
from caper_like.jobs.task import Task
from caper_like.runs.task_times import TaskTimes
from caper_like.wdl.call_graph import TimeToEnd, times_to_end
from caper_like.wdl.interface import Interface

_LEAST_SECONDS = 0.01
"""So that a task always has a longer way than those that wait for it."""
_SHARE_OF_A_SHARD = 0.9
"""Other things being equal, a lone task goes first, because shards can share out whatever cores are left."""
_UNKNOWN = TimeToEnd(0, 0)


class ProjectTimes:
    """The times of all the workflows that a host runs."""

    def __init__(self) -> None:
        self._times: dict[tuple[Path, str], TaskTimes] = {}
        self._last_asked: tuple[Interface, TaskTimes] | None = None
        self._last_ways: dict[str, TimeToEnd] = {}

    def of(self, own_dir: Path, workflow: str) -> TaskTimes:
        if (own_dir, workflow) not in self._times:
            self._times[own_dir, workflow] = TaskTimes(own_dir, workflow)
        return self._times[own_dir, workflow]

    def ways_of(self, interface: Interface, times: TaskTimes) -> dict[str, TimeToEnd]:
        """The samples of a sheet have the same."""
        if self._last_asked != (interface, times):
            self._last_ways = times_to_end(interface.calls, _estimator(interface, times.earlier))
            self._last_asked = interface, times
        return self._last_ways

    def save(self) -> None:
        while self._times:
            _, times = self._times.popitem()
            times.save()


class Priorities:
    """Those of one run. They are worked out once, for each call and not for each shard."""

    def __init__(self, interface: Interface | None, own_dir: Path, project_times: ProjectTimes) -> None:
        self._times: TaskTimes | None = None
        self._ways: dict[str, TimeToEnd] = {}
        if interface and len(interface.calls) > 1:
            self._times = project_times.of(own_dir, interface.name)
            self._ways = project_times.ways_of(interface, self._times)

    @property
    def highest(self) -> float:
        return max((way.from_its_start for way in self._ways.values()), default=0)

    def of(self, task: Task) -> float:
        return self._ways.get(task.call.name, _UNKNOWN).from_its_start

    def after(self, job: Job) -> float:
        """The highest among the tasks that this job's end may make ready, its own retry included."""
        way = self._ways.get(job.task.call.name, _UNKNOWN)
        return way.from_its_end if job.has_succeeded else way.from_its_start

    def learn_from(self, job: Job) -> None:
        started, ended = job.last.started, job.last.ended
        if self._times and job.has_succeeded and started and ended and job.task.call.name in self._ways:
            self._times.add(job.task.call.name, ended - started)


def _estimator(interface: Interface, known: Mapping[str, float]) -> Callable[[str], float]:
    """Of the seconds that a call takes. One that has never run counts as a usual one."""
    usual = _median(known.values()) if known else 1.0
    scattered = tuple(f"{call.key}." for call in interface.calls if call.scatters)

    def seconds_of(call: str) -> float:
        guess = usual * _SHARE_OF_A_SHARD if f"{call}.".startswith(scattered) else usual
        return max(known.get(call, guess), _LEAST_SECONDS)

    return seconds_of


def _median(values: Iterable[float]) -> float:
    import statistics  # it is slow to import, and a first run has no times

    return statistics.median(values)
