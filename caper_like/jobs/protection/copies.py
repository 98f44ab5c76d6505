"""A task's private copy of one input, and whether the task has altered it."""

import os
import stat
import sys

from caper_like.base.paths import is_within
from caper_like.jobs.node.temporary import remove_tree

_CHUNK = 2**16


class Copy:
    def __init__(self, original: str, path: str, follows_links: bool, must_be_free: bool = False) -> None:
        """With `must_be_free`, making it raises OSError unless the disk can clone it."""
        self.original, self.path = original, path
        self.links: list[str] = []
        """Those in a folder that were copied as links."""
        self._follows_links = follows_links
        self._must_be_free = must_be_free
        self._stamps: dict[str, tuple[int, ...]] = {}

    def make(self, text: bytes | None = None) -> None:
        if not os.path.isdir(os.path.dirname(self.path)):
            os.makedirs(os.path.dirname(self.path))
        remove(self.path)
        if text is None:
            self._copy(self.original, self.path, ())
        else:
            with open(self.path, "xb") as file:
                file.write(text)
        self._stamps = _stamps_of(self.path)

    def is_altered(self) -> bool:
        try:
            return _stamps_of(self.path) != self._stamps
        except OSError:
            return True

    def _copy(self, source: str, target: str, above: tuple[str, ...]) -> None:
        status = os.stat(source)
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(target)
            above = (*above, os.path.realpath(source))
            for name in os.listdir(source):
                self._copy_entry(f"{source}/{name}", f"{target}/{name}", above)
            rights = stat.S_IRWXU
        else:
            self._copy_file(source, target)
            rights = stat.S_IRUSR | stat.S_IWUSR
        os.chmod(target, status.st_mode & 0o777 | rights)
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))  # tools compare an index's time with its file's

    def _copy_file(self, source: str, target: str) -> None:
        if can_clone() and _clone(source, target):
            return
        if self._must_be_free:
            raise OSError(f"{source} cannot be cloned")
        _copy_content(source, target)

    def _copy_entry(self, source: str, target: str, above: tuple[str, ...]) -> None:
        is_plain = (os.path.isfile(source) or os.path.isdir(source)) and os.access(source, os.R_OK)
        if is_plain and not os.path.islink(source):
            self._copy(source, target, above)
            return
        real = os.path.realpath(source)
        is_endless = any(is_within(folder, real) for folder in (*above, os.path.realpath(self.path)))
        if is_plain and self._follows_links and not is_endless:
            self._copy(source, target, above)
            return
        # A relative link that leaves the folder would lead elsewhere from the copy.
        stays_inside = os.path.islink(source) and is_within(real, self.original)
        os.symlink(os.path.relpath(real, above[-1]) if stays_inside else real, target)
        self.links.append(target)


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        remove_tree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def can_clone() -> bool:
    """On a Mac's own disk, a copy shares its original's blocks until one of them is written."""
    return sys.platform == "darwin"


def _clone(source: str, target: str) -> bool:
    try:
        import ctypes
    except ImportError:
        return False
    return bool(ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(target), 0) == 0)


def _copy_content(source: str, target: str) -> None:
    """Importing shutil would take longer than most copies do."""
    with open(source, "rb", buffering=0) as reading, open(target, "xb") as writing:
        for chunk in iter(lambda: reading.read(_CHUNK), b""):
            writing.write(chunk)


def _stamps_of(top: str) -> dict[str, tuple[int, ...]]:
    """A folder's own times tell only of files that came and went."""
    stamps: dict[str, tuple[int, ...]] = {}
    paths = [top]
    for path in paths:
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode):
            stamps[path] = (status.st_mode,)
            paths += (f"{path}/{name}" for name in os.listdir(path))
        else:
            stamps[path] = (status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return stamps
