"""What a run's dispatcher tells the user. Five hundred shards make one message."""

from caper_like.base.errors import Problem
from caper_like.base.reporter import Reporter
from caper_like.jobs.schedulers.base import Scheduler


class Voice:
    def __init__(self, scheduler: Scheduler, reporter: Reporter) -> None:
        self._scheduler, self._reporter = scheduler, reporter
        self._said: set[str] = set()
        self.scheduler_is_silent = False

    def on_silence(self, words: str | None) -> None:
        """Takes the scheduler's words when it does not answer, and None when it does."""
        if words and not self.scheduler_is_silent and not self._scheduler.stop.is_set():
            message = f"{self._scheduler.title} does not answer: {words}"
            self._reporter.warn(Problem(message, "Nothing is lost. The run waits for it, and goes on by itself."))
        elif self.scheduler_is_silent and not words:
            self._reporter.note(f"{self._scheduler.title} answers again.")
        self.scheduler_is_silent = bool(words)

    def say_once(self, message: str) -> None:
        if self._is_new(message):
            self._reporter.note(message)

    def warn_once(self, message: str, advice: str = "", topic: str = "") -> None:
        if self._is_new(topic or message):
            self._reporter.warn(Problem(message, advice))

    def _is_new(self, topic: str) -> bool:
        is_new = topic not in self._said
        self._said.add(topic)
        return is_new
