"""Work that is too slow for the host's thread: downloading, reading a large file, copying outputs."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_AT_A_TIME = 4


class NotYet(Exception):
    """Try the step again once this is done."""

    def __init__(self, future: Future[Any]) -> None:
        self.future = future


class Background:
    def __init__(self) -> None:
        self._futures: dict[Hashable, Future[Any]] = {}
        self._turns = threading.Semaphore(_AT_A_TIME)

    def result(self, name: Hashable, work: Callable[[], T]) -> T:
        """Of work that is done once for each name. Raises NotYet until then, and what the work raised."""
        if not (future := self._futures.get(name)):
            future = self._futures[name] = Future()
            threading.Thread(target=self._do, args=(work, future), daemon=True).start()  # an abort must not wait for it
        if not future.done():
            raise NotYet(future)
        if isinstance(future.exception(), OSError):
            del self._futures[name]
        result: T = future.result()
        return result

    def _do(self, work: Callable[[], Any], future: Future[Any]) -> None:
        with self._turns:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
