"""Work of unknown length in a thread of its own, so that whoever waits can say what it is doing, and stop it."""

import contextvars
import errno
import functools
import mmap
import os
import threading
import time
from collections.abc import Callable

from caper_like.base.errors import out_of_memory

Activity = Callable[[], str]
"""Gives words such as "evaluating w.x at w.wdl:3". They are rarely wanted, and so are put together only then."""

_RESERVE_BYTES = 32 * 2**20
_current: contextvars.ContextVar["Worker | None"] = contextvars.ContextVar("worker", default=None)


class _WorkerStopped(BaseException):
    pass


def announce(activity: Activity) -> Activity:
    """Say what this thread does from now on. Returns what it did until now."""
    worker = _current.get()
    if not worker:
        return activity
    if worker.is_stopped:  # Python drops an error that it raises inside a finalizer
        raise _WorkerStopped
    before, worker.activity = worker.activity, activity
    return before


class _WorkerThread(threading.Thread):
    """Starting a thread costs more than most work, so one that has done its work waits for more."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._works: list[Callable[[], bool]] = []
        self._has_work = threading.Lock()
        self._has_work.acquire()
        try:
            self.start()
        except RuntimeError:
            raise OSError(errno.EAGAIN, "no thread can be started") from None

    def take(self, work: Callable[[], bool]) -> None:
        """The work returns whether the thread is fit for more."""
        self.name = "worker"
        self._works.append(work)
        self._has_work.release()

    def rest(self) -> None:
        self.name = "idle worker"
        _idle.append(self)

    def run(self) -> None:
        is_fit = True
        while is_fit:
            self._has_work.acquire()
            is_fit = self._works.pop()()


_idle: list[_WorkerThread] = []
os.register_at_fork(after_in_child=_idle.clear)


def _a_thread() -> _WorkerThread:
    try:
        return _idle.pop()
    except IndexError:
        return _WorkerThread()


class Worker:
    def __init__(self, work: Callable[[], None]) -> None:
        self.activity: Activity = lambda: "evaluating the workflow"
        self.began = time.monotonic()
        self.is_stopped = False
        self._error: BaseException | None = None
        self._has_ended = False
        self._until_its_end = threading.Lock()
        self._until_its_end.acquire()
        self._lock = threading.Lock()
        self._is_running = True
        self._was_interrupted = False
        self._thread = _a_thread()
        self._thread.take(functools.partial(contextvars.copy_context().run, self._run, work))

    def wait(self, seconds: float) -> bool:
        """Returns whether the work has ended."""
        return self._has_ended or self._until_its_end.acquire(timeout=seconds)

    def raise_if_failed(self) -> None:
        if isinstance(self._error, MemoryError):
            raise out_of_memory(self.activity())
        if self._error:
            raise self._error

    def stop(self) -> None:
        self.is_stopped = True
        self.interrupt(_WorkerStopped)

    def interrupt(self, error: type[BaseException]) -> None:
        """Raise `error` in the work, as Ctrl-C does in the main thread. A system call must return first."""
        import ctypes

        with self._lock:  # once the work has ended, its thread may be another's
            if self._is_running:
                self._was_interrupted = True
                thread = ctypes.c_ulong(self._thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(error))

    def _run(self, work: Callable[[], None]) -> bool:
        try:
            try:
                _current.set(self)
                with _reserve():
                    work()
            finally:
                with self._lock:
                    self._is_running = False
        except BaseException as error:
            self._is_running = False
            self._error = MemoryError() if isinstance(error, MemoryError) else error  # its frames hold the memory
        is_fit = not (self._error or self._was_interrupted)
        if is_fit:
            self._thread.rest()
        self._has_ended = True
        self._until_its_end.release()
        return is_fit


def _reserve() -> mmap.mmap:
    """Address space that is never touched. If the work uses up the rest, this is left for saying so."""
    try:
        return mmap.mmap(-1, _RESERVE_BYTES, flags=mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError from None
