"""A model of one store: which tasks have finished and need not run. A task is a tuple of all that went into it."""

import itertools

_KEY = {"build": 2, "align": 4}
"""How many of a task's traits are in its key. The others are its dependencies."""


class FinishedTasks:
    def __init__(self):
        self.results = {}
        """For each task, a number that stands for its result."""
        self.uncollected = set()
        """They finished after their run was killed."""
        self._deleted, self._removed, self._serials = set(), set(), itertools.count()

    def files_may_be_deleted(self):
        self._deleted = set(self.results)

    def runs_may_be_removed(self):
        self._removed = set(self.results)

    def forget(self, tasks):
        for task in set(tasks):
            self.results.pop(task, None)
            self.uncollected.discard(task)

    def note(self, task, times_run, force, is_file_wanted, has_ended):
        must_run = task not in self.results or force == task[0]
        is_gone = task in self._removed or (task in self._deleted and is_file_wanted)
        assert times_run <= (must_run or is_gone or task in self.uncollected), f"{task} ran needlessly"
        assert times_run or not (must_run and has_ended), f"{task} did not run"
        if times_run and (must_run or task in self.uncollected):
            self.results[task] = next(self._serials)
        if force == task[0]:  # its results with another tool or variable are replaced too
            self.forget(each for each in self.results if each != task and each[: _KEY[force]] == task[: _KEY[force]])
        if times_run and has_ended:
            self._deleted.discard(task), self._removed.discard(task)
        if has_ended:
            self.uncollected.discard(task)


def check_foresight(foreseen, ran, shared=()):
    """Of a task that all samples share, `plan` counts one for each."""
    for task in ("build", "align", "merge"):
        calls = [call for call in foreseen if call["name"].endswith(f".{task}")]
        sure, possible = (
            sum(call["count"] for call in calls if call["action"] in actions) for actions in (["run"], ["run", "wait"])
        )
        assert (min(sure, 1) if task in shared else sure) <= ran[task] <= possible, (task, ran, calls)
