"""The button that continues a cohort's failed, aborted and lost samples.

It sends the ids of the runs that it has counted, and only those that are still their samples' current ones are taken.
So a second press finds nothing to do.
"""

import subprocess
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from caper_like.base.errors import LauncherError, Problem, as_launcher_error
from caper_like.base.quantities import some_of
from caper_like.diagnose.secrets import Secrets
from caper_like.manage.rerun import are_samples_of_a_cohort, circumstances_of, kind_of_host, number_going_on
from caper_like.runs import index
from caper_like.runs.record import LOST, Run
from caper_like.web.actions import start_command
from caper_like.web.cohorts import Cohort, host_of
from caper_like.web.command_output import CommandOutput, CommandOutputs

_ANSWER_SECONDS = 20
"""After this long the page comes back, while a large cohort is still being checked."""


class _StartedCommand(NamedTuple):
    runs: list[Run]
    output: CommandOutput
    process: "subprocess.Popen[bytes]"


class CohortRerunner:
    def __init__(self, command_outputs: CommandOutputs) -> None:
        self._command_outputs = command_outputs
        self._lock = threading.Lock()
        self.starting: frozenset[str] = frozenset()
        """The runs that a press has taken, until their samples can be seen to go on."""

    def rerun_unfinished(self, look: Callable[[], Cohort], counted: Collection[str]) -> Cohort:
        """Continue those of the runs that the dialog has counted which still need it. So a second press finds none."""
        with self._lock:
            cohort = look()
            wanted = set(counted) - self.starting
            runs = {run: status for run, status in cohort.unfinished.items() if run.record.run in wanted}
            self.starting |= {run.record.run for run in runs}
        if runs:
            self._command_outputs.forget(cohort.key)
            worker = threading.Thread(target=self._continue, args=(runs, cohort.key), daemon=True)
            worker.start()
            worker.join(_ANSWER_SECONDS)
        return cohort

    def _continue(self, runs: dict[Run, str], page: str) -> None:
        lost = [run for run, status in runs.items() if status == LOST]
        ended = [run for run, status in runs.items() if status != LOST]
        try:
            # One run stands for all that its host had. The command may first have to wait for that host's lease.
            resumes = [self._launch(["resume", each[0].record.run], each, page) for each in _grouped(lost, host_of)]
            for together in _side_by_side(ended):
                known = set(index.ids())
                names = [str(run.folder) if run.moved else run.record.run for run in together]
                _await_the_reruns(self._launch(["rerun", *names, "--partial"], together, page), known)
            for command in resumes:
                if command.process.wait() != 0:
                    _tell_the_refusal(command)
        except (LauncherError, OSError) as error:
            cause = as_launcher_error(error).problems[0]
            output = self._command_outputs.new(page, Secrets.of_runs(runs))
            output.warn(Problem(f"Not all samples were continued. {cause.message}", cause.advice, cause.place))
        finally:
            with self._lock:
                self.starting -= {run.record.run for run in runs}

    def _launch(self, arguments: list[str], runs: list[Run], page: str) -> _StartedCommand:
        output = self._command_outputs.new(page, Secrets.of_runs(runs))
        return _StartedCommand(runs, output, start_command(arguments, runs[0], output, ""))


def _side_by_side(runs: list[Run]) -> Iterator[list[Run]]:
    """As few commands as can be. One that is given runs of no common batch would take them one after another."""
    for alike in _grouped(runs, circumstances_of):
        if are_samples_of_a_cohort(alike):
            yield alike
            continue
        for of_a_host in _grouped(alike, host_of):
            if kind_of_host(of_a_host[0]) == "server" or are_samples_of_a_cohort(of_a_host):
                yield of_a_host
            else:
                yield from ([run] for run in of_a_host)


def _grouped(runs: Iterable[Run], key: Callable[[Run], object]) -> Iterable[list[Run]]:
    groups: dict[object, list[Run]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return groups.values()


def _await_the_reruns(command: _StartedCommand, known: set[str]) -> None:
    """Until each has its new run, but for those that the command has left out."""
    awaited = {run.record.run for run in command.runs}
    while True:
        has_exited = command.process.returncode is not None
        for new in filter(None, map(index.open_listed, set(index.ids()) - known)):
            known.add(new.record.run)
            awaited.discard(new.record.rerun_of or "")
        going_on = number_going_on(command.output.text) or len(command.runs)
        if len(command.runs) - len(awaited) >= going_on:
            return
        if has_exited:
            _tell_the_refusal(command._replace(runs=[run for run in command.runs if run.record.run in awaited]))
            return
        time.sleep(0.1)


def _tell_the_refusal(command: _StartedCommand) -> None:
    labels = some_of([run.record.str_label or run.record.run for run in command.runs])
    errors = "\n".join(command.output.errors) or command.output.text.strip()
    command.output.warn(Problem(f"{labels} could not be continued.\n{errors}"))
