"""Files on this machine."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from caper_like.base.digests import stamp
from caper_like.storage.base import CHUNK, Body, ObjectVersion, Storage


class DiskStorage(Storage):
    def stat(self, url: str) -> ObjectVersion:
        return ObjectVersion(os.path.getsize(url), stamp(Path(url)))

    def list(self, folder: str) -> dict[str, ObjectVersion]:
        walk = os.walk(folder, onerror=_raise_unless_absent, followlinks=True)
        paths = (os.path.join(parent, name) for parent, _, names in walk for name in names)
        return {path: self.stat(path) for path in paths}

    @contextmanager
    def open(self, url: str, offset: int, version: ObjectVersion) -> Iterator[Body]:
        with open(url, "rb") as stream:
            stream.seek(offset)
            yield Body(self.stat(url), offset, iter(lambda: stream.read(CHUNK), b""))

    def write(
        self, url: str, content: BinaryIO, size: int | None = None, origin: str = "", if_absent: bool = False
    ) -> bool:
        """A disk keeps no `origin`."""
        target = Path(url)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{os.urandom(8).hex()}.part")
        try:
            with partial.open("xb") as stream:
                shutil.copyfileobj(content, stream, CHUNK)
            publish = os.link if if_absent else os.replace
            publish(partial, target)
        except FileExistsError:
            return False
        finally:
            partial.unlink(missing_ok=True)
        return True

    def copy(self, source: str, target: str) -> None:
        with open(source, "rb") as content:
            self.write(target, content)

    def delete(self, urls: Sequence[str]) -> None:
        for path in urls:
            Path(path).unlink(missing_ok=True)


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, (FileNotFoundError, NotADirectoryError)):
        raise error
