"""The ways of telling a run's process to stop: Ctrl-C, SIGTERM, a hang-up, and `launcher abort` from any host."""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def on_stop_signal(action: Callable[[], None], signals: Iterable[int] = _SIGNALS) -> Iterator[None]:
    # Under nohup a hang-up is ignored, and must stay so.
    wanted = [number for number in signals if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, lambda *_: action()) for number in wanted if _in_main_thread()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _in_main_thread() -> bool:
    """Signals are the whole process's, so work in another thread neither takes nor sends them."""
    return threading.current_thread() is threading.main_thread()


def interrupt() -> None:
    raise KeyboardInterrupt


@contextmanager
def heeding(request: Path) -> Iterator[None]:
    """Turn the appearance of a file into a SIGTERM."""
    done = threading.Event()
    if not _in_main_thread():
        done.set()

    def watch() -> None:
        while not done.wait(0.5):
            with suppress(OSError):
                if request.name in os.listdir(request.parent):
                    os.kill(os.getpid(), signal.SIGTERM)
                    return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
