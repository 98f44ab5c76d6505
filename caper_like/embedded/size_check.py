"""Evaluating what follows from the inputs alone, to find before launch what would be too large for an engine."""

import contextvars
import os
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.errors import Problem, Unavailable
from caper_like.base.lazy import lazy_pattern
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote
from caper_like.embedded.evaluation import Count, Evaluation
from caper_like.embedded.program import given_by, workflow_of
from caper_like.embedded.steps import Step
from caper_like.embedded.time_slices import run_to_the_end
from caper_like.embedded.walk import Walk
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.evaluation.evaluator import Evaluator
from caper_like.wdl.evaluation.values import BEYOND_CROMWELL, INTS_ARE_CROMWELLS, File, Value
from caper_like.wdl.reading.program import Call, Section, WdlTask

_SECONDS = 0.5
_SECONDS_WITH_A_LONG_STEP = 2.0
_WIDEST_SCATTER, _LARGEST_READ = 10_000, 2**20
_PAST_A_LIMIT = lazy_pattern(r"and (a run may have [\d,]+ shards|the limit is [\d,]+)\.")


class _NotKnown(Exception):
    """Before the run, or without much work."""


def too_large_for_cromwell(bundle: Bundle, inputs: dict[str, Any]) -> Iterator[Problem]:
    """Any other failure is left to Cromwell, which may see things differently."""
    context = contextvars.copy_context()
    context.run(INTS_ARE_CROMWELLS.set, True)
    failures = context.run(lambda: _SizeCheck(bundle, inputs).failures())
    one_for_all_shards = {re.sub(r"\d+", "", each): each for each in reversed(failures)}
    for message in one_for_all_shards.values():
        if BEYOND_CROMWELL in message:
            yield Problem(message, "Use --engine embedded, whose Int has 64 bits, or make it a Float in the WDL.")
        elif _PAST_A_LIMIT.search(message):
            yield Problem(message, "Check the inputs that it follows from, or give each task more of the work.")


class _LocalFiles:
    def locate(self, path: str) -> str:
        if is_remote(path) or not os.path.isfile(path):
            raise _NotKnown
        return path

    def total_size(self, paths: Sequence[str]) -> int:
        return sum(os.path.getsize(self.locate(path)) for path in paths)

    def read(self, path: str) -> bytes:
        if self.total_size([path]) > _LARGEST_READ:
            raise _NotKnown
        with open(path, "rb") as stream:
            return stream.read()

    def write(self, name: str, content: bytes) -> File:
        return File(f"/not-written-yet/{name}")

    def glob(self, *_: object) -> NoReturn:
        raise _NotKnown

    stream = in_work_folder = in_full = path_of = is_same = glob


class _NarrowEvaluation(Evaluation):
    def items_of(self, step: Step, scatter: Section, count: Count) -> list[Value]:
        items = super().items_of(step, scatter, count)
        if len(items) > _WIDEST_SCATTER:
            raise _NotKnown
        return items


class _SizeCheck:
    def __init__(self, bundle: Bundle, inputs: dict[str, Any]) -> None:
        self._files = _LocalFiles()
        self._evaluation = _NarrowEvaluation(given_by(inputs, bundle), self._files)
        self._walk = Walk(workflow_of(bundle), self._evaluation, self._try_task)

    def failures(self) -> list[str]:
        with ignoring(Unavailable):  # that launcher lacks the memory says nothing of Cromwell
            run_to_the_end(self._take_steps, Reporter(), _SECONDS_WITH_A_LONG_STEP)
        return self._walk.failures

    def _take_steps(self) -> None:
        until = time.process_time() + _SECONDS
        for step in self._walk.ready_steps():
            if time.process_time() >= until:
                return
            with expecting(_NotKnown, OSError):
                self._walk.graph.take(step)

    def _try_task(self, call: Step) -> None:
        """It never finishes."""
        task = call.node.callee if isinstance(call.node, Call) else None
        assert isinstance(task, WdlTask)
        given = self._evaluation.inputs_of(call)
        values: dict[str, Value] = {}
        evaluator = Evaluator(task.source, values.__getitem__, self._files)
        with expecting(KeyError):  # WDL 1.2's `task`
            for each in task.declarations:
                values[each.name] = evaluator.declared(each, given, f"the declaration {each.name} of {call.title}")
            for name, expression in task.runtime.items():
                evaluator.evaluate(expression, f"the runtime attribute {name} of {call.title}")
            evaluator.command(task.command, f"the command of {call.title}")
