"""Telling the user once that a scheduler or service does not answer, and once that it does again."""

from caper_like.base.errors import Problem
from caper_like.jobs.executor import Executor


class Outage:
    def __init__(self, executor: Executor, title: str) -> None:
        self._executor, self._title = executor, title
        self.is_on = False

    def note(self, words: str | None) -> None:
        """Takes its words when it does not answer, and None when it does."""
        reporter = self._executor.reporter
        if words and not self.is_on and not self._executor.stop.is_set():
            advice = "Nothing is lost. The run waits for it, and goes on by itself."
            reporter.warn(Problem(f"{self._title} does not answer: {words}", advice))
        elif self.is_on and not words:
            reporter.note(f"{self._title} answers again.")
        self.is_on = bool(words)
