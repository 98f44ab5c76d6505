"""An output folder that was moved or copied. Its files go on naming the place where they were written."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import ignoring
from caper_like.base.files import MOST_LINKS, exists, is_link


class Relocation(NamedTuple):
    old: str
    new: str
    old_link: str | None = None
    """The plain name that the old folder had, by which the links among its files lead to each other."""

    @property
    def reverse(self) -> "Relocation":
        return Relocation(self.new, self.old)

    def of_path(self, path: str) -> str:
        for old in (self.old, self.old_link):
            if old is not None and f"{path}/".startswith(f"{old}/"):
                return self.new + path[len(old) :]
        return path

    def of_text(self, text: str) -> str:
        """Every path in the text that lies in the old folder. In JSON, one may follow an escaped line end or tab."""
        return re.sub(rf"(?:(?<![\w./-])|(?<=\\[nt])){re.escape(self.old)}(?=[/\"]|$)", lambda _: self.new, text)

    def of_json(self, document: bytes) -> bytes:
        old, new = (json.dumps(folder, ensure_ascii=False)[1:-1] for folder in (self.old, self.new))
        escaped = Relocation(old, new)
        return escaped.of_text(document.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def link_chain(self, path: str) -> Iterator[str]:
        """A path and each link's target in turn. A reused output is a link that still leads into the old folder."""
        yield path
        for _ in range(MOST_LINKS):
            if not is_link(path):
                return
            target = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
            here = self.of_path(target)
            path = here if is_link(here) or exists(here) else target
            yield path


class FolderTracker:
    """Keeps a folder open, to tell where it went if it is moved."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._descriptor = retrying(lambda: os.open(folder, os.O_RDONLY))

    def find(self, inside: Path) -> Path | None:
        """Where a path in the folder is now. Only Linux can tell."""
        with ignoring(OSError):
            now = os.readlink(f"/proc/self/fd/{self._descriptor}")
            return Path(Relocation(str(self._folder), now).of_path(str(inside)))
        return None

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1
