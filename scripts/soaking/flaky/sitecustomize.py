"""Makes launcher's file operations in the output folder fail while the file `flaky` is in its home, as NFS can."""

import errno
import os
import random
import sys

_FLAG, _FOLDER = f"{os.environ['LAUNCHER_HOME']}/flaky", os.environ["LAUNCHER_LOCAL_OUT_DIR"]
_EVENTS = {"open", "os.listdir", "os.scandir", "os.mkdir", "os.rename", "os.remove", "os.symlink", "os.utime"}
_stat = os.stat


def _fail_at_times(path: object) -> None:
    if str(path).startswith(_FOLDER) and os.access(_FLAG, os.F_OK) and random.random() < 0.7:
        code = random.choice((errno.ESTALE, errno.EIO))
        raise OSError(code, os.strerror(code), str(path))


def _flaky_stat(path: str, **options: bool) -> os.stat_result:
    _fail_at_times(path)
    return _stat(path, **options)


sys.addaudithook(lambda event, arguments: event in _EVENTS and _fail_at_times(arguments[0]))
os.stat = _flaky_stat
