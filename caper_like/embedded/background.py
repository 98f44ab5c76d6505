"""Work that is too slow for the host's thread: downloading, reading a large file, copying outputs."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

from caper_like.base.backoff import Backoff
from caper_like.base.reporter import Relay, Reporter

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")

_AT_A_TIME = 4
_WORTH_A_NOTE_SECONDS = 5.0


class NotYet(Exception):
    """Try the step again once this is done."""

    def __init__(self, future: "Future[Any]") -> None:
        self.future = future

    @classmethod
    def until_the_next_slice(cls) -> "NotYet":
        from concurrent.futures import Future

        done = Future[None]()
        done.set_result(None)
        return cls(done)


class _BackgroundWork(Struct, frozen=True):
    work: Callable[[], Any]
    future: "Future[Any]"
    note: str
    since: float


class Background:
    def __init__(self, file_error_wait: float, reporter: Reporter) -> None:
        self._file_error_wait = file_error_wait
        self._reporter = Relay(reporter)
        self._futures: dict[Hashable, Future[Any]] = {}
        self._queue: deque[_BackgroundWork] = deque()
        self._untold: deque[_BackgroundWork] = deque()
        self._lock = threading.Lock()
        self._workers = 0

    def result(self, name: Hashable, work: Callable[[], T], note: str = "") -> T:
        """Of work that is done once for each name. Raises NotYet until then, and what the work raised.

        The user is told `note` if the work takes long.
        """
        future = self._futures.get(name)
        if not future:
            from concurrent.futures import Future

            future = Future()
            self._start(_BackgroundWork(work, future, note, time.monotonic()))
            self._futures[name] = future
        if not future.done():
            raise NotYet(future)
        result: T = future.result()
        return result

    def has(self, name: Hashable) -> bool:
        return name in self._futures

    def forget(self, name: Hashable) -> None:
        self._futures.pop(name, None)

    def tell_of_slow_work(self) -> None:
        while self._untold and time.monotonic() - self._untold[0].since >= _WORTH_A_NOTE_SECONDS:
            item = self._untold.popleft()
            if not item.future.done():
                self.tell(item.note)

    def tell(self, note: str) -> None:
        if note:
            self._reporter.note_once(note)

    def drop_what_waits(self) -> None:
        with self._lock:
            self._queue.clear()

    def _start(self, item: _BackgroundWork) -> None:
        with self._lock:
            if self._workers < _AT_A_TIME:
                threading.Thread(target=self._work, daemon=True).start()  # an abort must not wait for it
                self._workers += 1
            self._queue.append(item)
        self._untold.append(item)

    def _work(self) -> None:
        while item := self._next_work():
            backoff = Backoff(self._file_error_wait, self._reporter, refusal_seconds=0)
            try:
                item.future.set_result(backoff.insist(item.work))
            except Exception as error:
                item.future.set_exception(error)

    def _next_work(self) -> _BackgroundWork | None:
        with self._lock:
            if self._queue:
                return self._queue.popleft()
            self._workers -= 1
            return None


@contextmanager
def side_by_side(items: Callable[[], Iterable[T]], begin: Callable[[T], object]) -> Iterator[None]:
    """If the block has to wait for one item, begin them all, so that it is not repeated for each."""
    try:
        yield
    except NotYet as first:
        last = first
        for item in items():
            try:
                begin(item)
            except NotYet as waiting:
                last = waiting
        raise last from None
