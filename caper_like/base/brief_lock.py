"""A lock for a moment's work that is better not done twice at once. No result may depend on it."""

import fcntl
import os
import time
from collections.abc import Callable

from caper_like.base.debug_log import expecting, ignoring

_LONGEST_WAIT = 1.0
"""A process that is stopped while it has the lock holds up the others for no longer."""


class BriefLock:
    """It dies with its holder. Where it cannot be had, the work goes on without it."""

    def __init__(self, file: str, make_folder: Callable[[str], None]) -> None:
        self._file, self._make_folder = file, make_folder
        self._descriptor: int | None = None

    def take(self) -> None:
        """Its holder may take it again."""
        deadline = time.monotonic() + _LONGEST_WAIT
        with ignoring(OSError):
            if self._descriptor is None:
                self._descriptor = self._open()
            while time.monotonic() < deadline:
                with expecting(BlockingIOError):
                    return fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                time.sleep(0.002)
        return None

    def release(self) -> None:
        if self._descriptor is not None:
            with ignoring(OSError):
                os.close(self._descriptor)
            self._descriptor = None

    def __enter__(self) -> None:
        self.take()

    def __exit__(self, *_: object) -> None:
        self.release()

    def _open(self) -> int:
        try:
            return os.open(self._file, os.O_RDWR | os.O_CREAT, 0o666)  # NFS locks only what is open for writing
        except PermissionError:  # a colleague has made it
            return os.open(self._file, os.O_RDONLY)
        except FileNotFoundError:
            self._make_folder(os.path.dirname(self._file))
            return os.open(self._file, os.O_RDWR | os.O_CREAT, 0o666)
