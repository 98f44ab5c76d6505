"""Retrying after transient errors, such as a stale NFS handle or a fork that finds no memory."""

import errno
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from caper_like.base.errors import Problem, StorageOutage, as_launcher_error
from caper_like.base.reporter import Reporter

T = TypeVar("T")

QUICK_PAUSES = (0.01, 0.1, 0.5)
_TRANSIENT = (errno.ESTALE, errno.EIO, errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ETIMEDOUT)
_PERSISTENT = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.EROFS)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 2.0
_WARN_AFTER_SECONDS = 2.0


def retrying(operation: Callable[[], T]) -> T:
    """Do one operation that is safe to repeat, and repeat it for half a second if its error is often transient."""
    for pause in QUICK_PAUSES:
        try:
            return operation()
        except OSError as error:
            if error.errno not in _TRANSIENT:
                raise
        time.sleep(pause)
    return operation()


class Backoff:
    """For a loop whose step is safe to repeat: when to try it again after an OSError, and when to give up."""

    def __init__(self, seconds: float, reporter: Reporter, refusal_seconds: float = math.inf) -> None:
        """`refusal_seconds` is a shorter limit for errors that seldom pass, such as a deleted folder."""
        self.seconds, self._reporter, self._refusal_seconds = seconds, reporter, refusal_seconds
        self._failing_since: float | None = None
        self._refused_since: float | None = None
        self._pause = self._next_try = 0.0
        self._has_warned = False

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_try

    @contextmanager
    def trying(self) -> Iterator[None]:
        """Swallows the block's OSError, unless it has failed for `seconds` without a success."""
        try:
            yield
        except OSError as error:
            self.failed(error)
        else:
            self.succeeded()

    def failed(self, error: OSError) -> None:
        now = time.monotonic()
        self._failing_since = self._failing_since or now
        self._refused_since = (self._refused_since or now) if error.errno in _PERSISTENT else None
        is_refused = self._refused_since is not None and now - self._refused_since >= self._refusal_seconds
        if is_refused or now - self._failing_since > self.seconds:
            raise error
        if now - self._failing_since > _WARN_AFTER_SECONDS and not self._has_warned:
            self._has_warned = True
            remedy = "If this lasts, ask whether the file system is well."
            if isinstance(error, StorageOutage):
                remedy = error.advice
            advice = f"launcher keeps trying, and jobs go on. {remedy}"
            self._reporter.warn(Problem(str(as_launcher_error(error)), advice))
        self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)
        self._next_try = now + self._pause

    def succeeded(self) -> None:
        if self._has_warned:
            self._reporter.note("The error has passed. Going on.")
        self._failing_since = self._refused_since = None
        self._pause = 0.0
        self._has_warned = False

    def insist(self, step: Callable[[], T]) -> T:
        """Wait here until the step succeeds."""
        while True:
            time.sleep(max(self._next_try - time.monotonic(), 0))
            with self.trying():
                return step()
