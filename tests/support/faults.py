"""Making launcher's own file operations and spawns fail, as they do on a troubled cluster.

    with failing(errno.ESTALE, "open", "run.json") as fault: ...
    assert fault.hits

An operation is named by a `Point`: what it does, and the two lines of launcher's code above `base/` that asked for it.
"""

import builtins
import io
import math
import os
import sys
import sysconfig
import threading
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import caper_like

_OURS = f"{Path(caper_like.__file__).parent}/"
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib")} | {"<"})
_AUDITED = {"open": "open", "subprocess.Popen": "spawn"} | {
    f"os.{name}": name
    for name in ("listdir", "scandir", "mkdir", "rmdir", "rename", "remove", "link", "symlink", "truncate", "utime")
}
_NOT_AUDITED = ("stat", "lstat", "statvfs", "readlink", "fsync", "read", "write")
_deciders = []
_busy = threading.local()


class Point(NamedTuple):
    operation: str
    callers: tuple[str, ...]


def _offer(operation, target):
    """Raises the error that the decider in force chooses, if any."""
    if not _deciders or getattr(_busy, "now", False):
        return
    _busy.now = True
    try:
        path = os.readlink(f"/proc/self/fd/{target}") if isinstance(target, int) else os.fsdecode(target or ".")
        is_the_tests = os.path.abspath(path).startswith(f"{Path.home().parent}/") and not path.startswith("pipe:")
        callers = _callers() if is_the_tests or operation == "spawn" else ()
        code = _deciders[-1](Point(operation, callers), path) if callers else None
    finally:
        _busy.now = False
    if code:
        raise OSError(code, os.strerror(code), *([] if operation in ("spawn", "read", "write", "fsync") else [path]))


def _callers():
    """Empty for an operation of the test's own."""
    frame, lines = sys._getframe(), []
    while frame and len(lines) < 2:
        file = frame.f_code.co_filename
        if file.startswith(_OURS):
            if not file.startswith(f"{_OURS}base/"):
                lines.append(f"{file.removeprefix(_OURS)}:{frame.f_lineno}")
        elif file != __file__ and not file.startswith(_LIBRARIES):
            break
        frame = frame.f_back
    return tuple(lines)


def _audit(event, arguments):
    if _deciders and event in _AUDITED and not (event == "open" and isinstance(arguments[0], int)):
        _offer(_AUDITED[event], arguments[1 if event in ("os.rename", "os.link", "os.symlink") else 0])


sys.addaudithook(_audit)


class _File:
    """An open file whose reads and writes can fail."""

    def __init__(self, stream):
        self._stream = stream

    def __getattr__(self, name):
        if name in ("read", "readline", "write"):
            _offer(name.removesuffix("line"), self._stream.fileno())
        return getattr(self._stream, name)

    def __iter__(self):
        _offer("read", self._stream.fileno())
        return iter(self._stream)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stream.close()


@contextmanager
def deciding(decide):
    """`decide(point, path)` returns the error number with which an operation fails, or None."""

    def offered(name, real):
        def function(target, *arguments, **options):
            _offer(name, target)
            return real(target, *arguments, **options)

        return function

    def open_(file, mode="r", *arguments, real=io.open, **options):
        stream = real(file, mode, *arguments, **options)
        return _File(stream) if "b" in mode and _callers() else stream

    with (
        mock.patch.multiple(os, **{name: offered(name, getattr(os, name)) for name in _NOT_AUDITED}),
        mock.patch.object(io, "open", open_),
        mock.patch.object(builtins, "open", open_),
    ):
        _deciders.append(decide)
        try:
            yield decide
        finally:
            _deciders.pop()


class Fault:
    """Fails the operations that `matches` picks, until it has done so `times` or is mended."""

    def __init__(self, code, matches, times):
        self._code, self._matches, self._times, self.hits = code, matches, times, 0

    def __call__(self, point, path):
        if self.hits < self._times and self._matches(point, path):
            self.hits += 1
            return self._code
        return None

    def mend(self):
        self._times = 0


def failing(code, operation, ending="", times=math.inf):
    """Fail one kind of operation on the paths, or programs, with this ending."""
    return deciding(Fault(code, lambda point, path: point.operation == operation and path.endswith(ending), times))


def failing_at(code, chosen, times):
    return deciding(Fault(code, lambda point, path: point == chosen, times))


class EachOnce:
    """Fails every point the first time that it is reached, also over several runs."""

    def __init__(self, code):
        self._code, self.points = code, {}

    def __call__(self, point, path):
        is_new = point not in self.points
        self.points[point] = path
        return self._code if is_new else None
