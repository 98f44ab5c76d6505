"""Short texts that change when some values or files do."""

import hashlib
import os
from pathlib import Path

from caper_like.base.files import files_under, if_reachable, is_file, is_folder


def digest(*parts: object, length: int = 12) -> str:
    """A short, stable name for some values."""
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="surrogateescape")).hexdigest()[:length]


def stamp(path: Path | str) -> str:
    """Changes whenever the file does."""
    status = os.stat(path)
    return f"{status.st_size}:{status.st_mtime_ns}"


def stamp_of_tree(path: str) -> str:
    """Like `stamp`, but also for a folder with all that it holds, and for a path that leads nowhere."""
    if not is_folder(path):
        return if_reachable(lambda: stamp(path), "")
    return digest(*(f"{each[len(path) :]} {is_file(each) and stamp_of_tree(each)}" for each in files_under(path)))
