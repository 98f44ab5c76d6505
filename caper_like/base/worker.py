"""Work of unknown length in a thread of its own, so that whoever waits can say what it is doing, and stop it."""

import contextvars
import errno
import mmap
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


class Worker:
    def __init__(self, work: Callable[[], None]) -> None:
        self.activity: Activity = lambda: "evaluating the workflow"
        self.began = time.monotonic()
        self.is_stopped = False
        self._error: BaseException | None = None
        self._done = threading.Event()
        self._lock = threading.Lock()
        self._is_running = True
        in_context = contextvars.copy_context().run
        self._thread = threading.Thread(target=in_context, args=(self._run, work), name="worker", daemon=True)
        try:
            self._thread.start()
        except RuntimeError:
            raise OSError(errno.EAGAIN, "no thread can be started") from None

    def wait(self, seconds: float) -> bool:
        """Returns whether the work has ended."""
        return self._done.wait(seconds)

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

        with self._lock:  # once the thread has ended, its number may be another's
            if self._is_running:
                thread = ctypes.c_ulong(self._thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(error))

    def _run(self, work: Callable[[], None]) -> None:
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

        self._done.set()


def _reserve() -> mmap.mmap:
    """Address space that is never touched. If the work uses up the rest, this is left for saying so."""
    try:
        return mmap.mmap(-1, _RESERVE_BYTES, flags=mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError from None
