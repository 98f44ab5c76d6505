"""A task's private folder on its node: making it, bringing its files back, and removing it whatever happens.

The task reaches it by a link in its call's folder. Afterwards that link leads to the work folder, so a path that the
task made from $PWD is still right.

The runner passes the folder and TMPDIR to the task's script as arguments, which reach into any container. A small
guard process removes the folder if the runner is killed. The part of Cromwell's script that links the matches of globs
runs once the files are back.
"""

import errno
import fcntl
import os
import re
import shutil
import signal
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from caper_like.base.hostname import this_host
from caper_like.jobs.node.processes import STOP_SIGNALS
from caper_like.jobs.node.records import persisting
from caper_like.jobs.node.temporary import is_bindable, make_writable, remove_tree

SMALL_FILE, SMALL_FILES = 2**20, 32 * 2**20
"""Of a task that failed, files up to the first size are kept, up to the second in all."""
_MOST_SMALL_FILES = 1000
_LEAST_ROOM = 256 * 1024
_FULL = (errno.ENOSPC, errno.EDQUOT)
_OUTAGES, _LONGEST_OUTAGE = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN), 3600
_GUARD = (
    "import sys; sys.path.append(sys.argv[1]); from caper_like.jobs.node.scratch import guard; guard(*sys.argv[2:])"
)


class Unusable(Exception):
    """Its text says which folder, and what is wrong with it."""


class Scratch:
    def __init__(self, setting: str, work_dir: str, link: str, rerun_mark: str) -> None:
        """Raises Unusable. `rerun_mark` exists once the work folder belongs to a later try."""
        self._root = _expanded(setting)
        self._work_dir = work_dir
        self._link = link
        prefix = f"launcher-{os.getuid()}-{this_host()}."
        self.folder = f"{self._root}/{prefix}{os.urandom(5).hex()}"
        _sweep(self._root, prefix)
        try:
            os.mkdir(self.folder, 0o700)
            self._lock = _locked(self.folder, "lock.new")
            os.rename(f"{self.folder}/lock.new", f"{self.folder}/lock")
            os.mkdir(f"{self.folder}/work")
            _probe(self.folder)
        except OSError as error:
            remove_tree(self.folder)
            words = {errno.ENOENT: "does not exist", **dict.fromkeys(_FULL, "is full")}
            raise self._unusable(words.get(error.errno or 0, f"cannot be written ({error.strerror})")) from None
        _start_guard(self.folder, work_dir, rerun_mark)
        persisting(lambda: _point(link, f"{self.folder}/work"))

    def bring_back(self, has_succeeded: bool, is_stopping: Callable[[], object]) -> None:
        """All its files, or after a failure the small ones. Raises Unusable."""
        is_full = not _has_room(self.folder)
        try:
            if has_succeeded and not is_full:
                self._move_all(is_stopping)
            else:
                _keep_small_files(f"{self.folder}/work", self._work_dir)
            persisting(lambda: _point(self._link, os.path.basename(self._work_dir)))
        except OSError as error:
            if has_succeeded:
                raise self._unusable(f"has files that could not be moved back ({error})") from None
        if is_full:  # even a command that went on to its end may have written only a part of its files
            raise self._unusable("is full")

    def remove(self) -> None:
        os.close(self._lock)  # NFS cannot remove a file that is open
        remove_tree(self.folder)

    def _move_all(self, is_stopping: Callable[[], object]) -> None:
        """Finished work is worth the wait for the shared disk. The run meets the same error, and tells the user."""
        make_writable(self.folder)
        began = time.monotonic()
        while True:
            try:
                return persisting(lambda: _move(f"{self.folder}/work", self._work_dir, self._work_dir, self.folder))
            except OSError as error:
                may_pass = error.errno in _OUTAGES and time.monotonic() - began < _LONGEST_OUTAGE
                if is_stopping() or not (may_pass or error.errno in _FULL):
                    raise

    def _unusable(self, words: str) -> Unusable:
        return Unusable(f"the scratch folder {self._root} on {this_host()} {words}")


def _expanded(setting: str) -> str:
    """Not by a shell, so the setting stays text. A machine without a TMPDIR has /tmp, as every program assumes."""

    def value(variable: re.Match[str]) -> str:
        name = variable[1] or variable[2]
        text = os.environ.get(name) or ("/tmp" if name == "TMPDIR" else "")
        if not text:
            raise Unusable(f"the scratch folder {setting} does not exist on {this_host()}: ${name} is not set")
        return text

    folder = re.sub(r"\$(\w+)|\$\{(\w+)\}", value, os.path.expanduser(setting))
    real = os.path.realpath(folder)
    if not folder.startswith("/") or not is_bindable(real):
        raise Unusable(f"the scratch folder {folder} is not a full path, or has a colon, comma or quote in it")
    return real


def _locked(folder: str, name: str) -> int:
    lock = os.open(f"{folder}/{name}", os.O_RDWR | os.O_CREAT, 0o600)
    with suppress(OSError):  # where locks do not work, `_sweep` gets none either
        fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def _sweep(root: str, prefix: str) -> None:
    """Remove the folders of jobs that were killed together with their guards, as by a cgroup or a reboot."""
    with suppress(OSError):
        for folder in [f"{root}/{name}" for name in os.listdir(root) if name.startswith(prefix)]:
            with suppress(OSError), open(f"{folder}/lock", "r+b") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.lstat(folder).st_uid == os.getuid() and not os.path.islink(folder):
                    remove_tree(folder)


def _probe(folder: str) -> None:
    """A used-up quota shows only on writing."""
    path = f"{folder}/.room-{os.getpid()}"
    try:
        with open(path, "wb") as probe:
            probe.write(bytes(_LEAST_ROOM))
    finally:
        with suppress(OSError):
            os.unlink(path)


def _has_room(folder: str) -> bool:
    try:
        _probe(folder)
    except OSError as error:
        return error.errno not in _FULL
    return True


def _point(link: str, target: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(link)
    os.symlink(target, link)


def _move(source: str, target: str, work_dir: str, scratch: str) -> None:
    """A folder's content. Each file leaves the source once it has arrived, so this can be repeated after an error."""
    for entry in list(os.scandir(source)):
        there = f"{target}/{entry.name}"
        if entry.is_symlink():
            _point(there, _target_from_there(entry.path, f"{scratch}/work", work_dir))
            os.unlink(entry)
        elif entry.is_dir():
            os.makedirs(there, exist_ok=True)
            _move(entry.path, there, work_dir, scratch)
            os.rmdir(entry)
        elif entry.is_file():
            os.chmod(entry, entry.stat().st_mode | stat.S_IRUSR)
            with suppress(FileNotFoundError):
                os.unlink(there)
            shutil.move(entry, there)
        else:  # a pipe or a socket means nothing once its task has ended
            os.unlink(entry)


def _target_from_there(link: str, old: str, new: str) -> str:
    """What a link must say once the folder `old` has become `new`."""
    target = os.readlink(link)
    whole = os.path.normpath(os.path.join(os.path.dirname(link), target))
    if not f"{whole}/".startswith(f"{old}/"):
        return target if target.startswith("/") else whole
    return new + whole.removeprefix(old) if target.startswith("/") else os.path.relpath(whole, os.path.dirname(link))


def _keep_small_files(source: str, target: str) -> None:
    sizes = {}
    for path in (f"{folder}/{name}" for folder, _, names in os.walk(source) for name in names):
        with suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) and status.st_size <= SMALL_FILE:
                sizes[path] = status.st_size
    left = SMALL_FILES
    for path in sorted(sizes, key=lambda path: (path.count("/"), sizes[path]))[:_MOST_SMALL_FILES]:
        left -= sizes[path]
        there = target + path.removeprefix(source)
        if left >= 0 and os.path.isdir(target):
            with suppress(OSError):
                os.makedirs(os.path.dirname(there), exist_ok=True)
                shutil.copy2(path, there)


def _start_guard(*arguments: str) -> None:
    """It is nobody's child and has none of the job's variables, so a kill of the job passes it by."""
    ours_is_closed, _ = os.pipe()
    child = os.fork()
    if child:
        os.waitpid(child, 0)
        os.close(ours_is_closed)
        return
    try:
        quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
        command = [sys.executable, "-I", "-S", "-c", _GUARD, os.path.abspath(f"{__file__}/../../../.."), *arguments]
        libraries = {name: value for name, value in os.environ.items() if name.endswith("LIBRARY_PATH")}
        streams = [(os.POSIX_SPAWN_DUP2, ours_is_closed, 0), *quiet]
        os.setsid()
        os.posix_spawn(command[0], command, libraries, file_actions=streams)
    finally:
        os._exit(0)


def guard(folder: str, work_dir: str, rerun_mark: str) -> None:
    """Wait for the runner to end, and do what it had no time for."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    os.read(0, 1)
    if not os.path.exists(rerun_mark):
        _keep_small_files(f"{folder}/work", work_dir)
    for pause in (0, 1, 5):  # the task may outlive its runner for a moment, and write more
        if os.path.exists(folder):
            time.sleep(pause)
            remove_tree(folder)
