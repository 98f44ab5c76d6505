"""What a batch tells the user: a row for each task over all samples, and each message once."""

import threading
import time
from collections import Counter

from caper_like.base.errors import Problem
from caper_like.base.reporter import STATES, Reporter, Row
from caper_like.runs.progress import STATE_OF_AN_ENDED_SAMPLE, summed
from caper_like.runs.record import Run

_SECONDS = 0.25
_MOST_MESSAGES = 50


class BatchProgress(Reporter):
    def __init__(self, reporter: Reporter, samples: int, finished_before: int = 0) -> None:
        self._reporter = reporter
        self._samples = samples
        self._lock = threading.Lock()
        self._live: dict[str, list[Row]] = {}
        self._ended: dict[str, Counter[str]] = {}
        self._endings: Counter[str] = Counter(reused=finished_before)
        self._notes = 0
        self._next_showing = 0.0

    def note(self, message: str) -> None:
        self.note_of("", message)

    def note_once(self, message: str) -> None:
        self.note(message)  # which drops repeats

    def warn(self, problem: Problem) -> None:
        self._reporter.warn(problem)

    def note_of(self, prefix: str, message: str) -> None:
        """Only the first sample that has it is named."""
        if self._notes < _MOST_MESSAGES and self.is_new(message):
            self._notes += 1
            self._reporter.note(prefix + message)

    def warn_of(self, prefix: str, problem: Problem) -> None:
        if self.is_new(problem.message):
            self._reporter.warn(Problem(prefix + problem.message, problem.advice, problem.place, problem.excerpt))

    def of_sample(self, run: Run) -> Reporter:
        self.keep(run, [])
        return _OfSample(run, self)

    def keep(self, run: Run, rows: list[Row]) -> None:
        with self._lock:
            self._live[run.record.run] = rows

    def on_end(self, run: Run, rows: list[Row]) -> None:
        with self._lock:
            self._live.pop(run.record.run, None)
            self._endings[STATE_OF_AN_ENDED_SAMPLE[run.record.status]] += 1
            for row in rows:
                self._ended.setdefault(row.name, Counter()).update(row.counts)
        if run.record.status == "Failed" and self._endings["failed"] <= _MOST_MESSAGES:
            self._reporter.note(f"{run.record.str_label} has failed. See why: launcher troubleshoot {run.record.run}")

    def show(self, at_last: bool = False) -> None:
        if at_last or time.monotonic() > self._next_showing:
            self._next_showing = time.monotonic() + _SECONDS
            with self._lock:
                ended = (Row(name, dict(counts)) for name, counts in self._ended.items())
                rows = summed([*ended, *(row for rows in self._live.values() for row in rows)])
                counts = dict.fromkeys(STATES, 0) | self._endings | {"running": len(self._live)}
            counts["waiting"] = max(self._samples - sum(counts.values()), 0)
            total = Row("samples", counts, follows_the_others=bool(self._ended))
            self._reporter.progress([total, *rows])


class _OfSample(Reporter):
    def __init__(self, run: Run, batch: BatchProgress) -> None:
        self._run, self._batch, self._prefix = run, batch, f"{run.record.str_label}: "

    def note(self, message: str) -> None:
        self._batch.note_of(self._prefix, message)

    def warn(self, problem: Problem) -> None:
        self._batch.warn_of(self._prefix, problem)

    def progress(self, rows: list[Row]) -> None:
        self._batch.keep(self._run, rows)
