"""Going on with this release after its files have been replaced, as by `pip install -U`.

Modules and templates are read on use, and every job starts a runner. So a process that lasts keeps all of them in memory.
Once one differs on disk, it writes them to a folder, and takes them from there.
"""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from caper_like.base.debug_log import ignoring

_PACKAGE = Path(__file__).parent.parent


class KeptCode:
    def __init__(self, place: Path, templates: Path) -> None:
        """`place` is a folder that jobs can see."""
        self._place = place
        self._files = {path: (_stamp_of(path), path.read_bytes()) for path in _files_in(_PACKAGE, templates)}
        self._copy: Path | None = None
        self._lock = threading.Lock()
        self.copied_at = 0.0

    def path_of(self, file: Path) -> Path:
        """Where one of the installation's files is as it was."""
        if file not in self._files:
            return file
        with self._lock:
            if not self._copy and _stamp_of(file) != self._files[file][0]:
                with ignoring(OSError):  # the new release's file is then the best that there is
                    self._copy = self._write()
                    self.copied_at = time.time()
            return self._copy / file.relative_to(_PACKAGE.parent) if self._copy else file

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """For `sys.meta_path`."""
        if not name.startswith(f"{_PACKAGE.name}."):
            return None
        stem = _PACKAGE.parent.joinpath(*name.split("."))
        for file in (stem / "__init__.py", stem.with_suffix(".py")):
            if self.path_of(file) != file:
                assert self._copy
                return PathFinder.find_spec(name, [str(self._copy / stem.parent.relative_to(_PACKAGE.parent))])
        return None

    def serve_imports(self) -> None:
        sys.meta_path.insert(0, self)

    def _write(self) -> Path:
        """Only its owner may enter it. It stays, since jobs that wait in a queue name it."""
        top = Path(tempfile.mkdtemp(prefix="release-", dir=self._place))
        for file, (_, content) in self._files.items():
            copy = top / file.relative_to(_PACKAGE.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
        return top


def _files_in(*tops: Path) -> Iterator[Path]:
    for top in tops:
        for folder, folders, names in os.walk(top):
            folders[:] = [name for name in folders if name != "__pycache__"]
            yield from (Path(folder, name) for name in names)


def _stamp_of(file: Path) -> tuple[int, int, int] | None:
    with ignoring(OSError):
        status = file.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None
