"""The files of one commit, through its links and submodules. No path leads out of it."""

import functools
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from caper_like.base.digests import digest
from caper_like.base.errors import Place, Refused
from caper_like.base.files import exists
from caper_like.base.locks import holding
from caper_like.base.writing import in_new_folder, replacing
from caper_like.localize.repositories.checkouts import is_a_script
from caper_like.localize.repositories.names import is_an_address, shortest_name, without_login
from caper_like.localize.repositories.repository import Repository
from caper_like.localize.repositories.revisions import SHOWN_DIGITS
from caper_like.localize.repositories.snapshot import LINK, SUBMODULE, TreeEntry

FILES = "files"
"""Among the repositories in the cache, the folder with those of their files that runs take as inputs."""
_MOST_LINKS = 40
LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class _Located(NamedTuple):
    tree: "Tree"
    """The innermost submodule."""
    path: str

    @property
    def entry(self) -> TreeEntry | None:
        """None for a folder."""
        return self.tree.snapshot.entries.get(self.path)


class Tree:
    def __init__(self, repository: Repository, commit: str) -> None:
        self.repository, self.commit = repository, commit
        self.snapshot = repository.snapshot(commit)
        self._submodules: dict[str, Tree] = {}
        self._copies: dict[str, Path] = {}

    def name_of(self, path: str) -> str:
        return shortest_name(self.repository.url, self.commit[:SHOWN_DIGITS], path)

    def has_file(self, path: str) -> bool:
        found = self._locate(path)
        return bool(found and found.entry)

    def has_folder(self, path: str) -> bool:
        found = self._locate(path)
        return bool(found and not found.entry)

    def read(self, path: str, most: int = 2**26) -> bytes:
        """At most `most` + 1 bytes of a file that it has."""
        found = self._locate(path)
        assert found and found.entry
        data = found.tree.snapshot.content(found.entry)
        if data is None or data.startswith(LFS_POINTER):
            with self.on_disk(path).open("rb") as stream:
                return stream.read(most + 1)
        return data

    def on_disk(self, path: str) -> Path:
        """A copy of a file or folder that it has. The place depends on the content, so a new commit leaves it as it is."""
        if path not in self._copies:
            self._copies[path] = self._copy_of_folder(path) if self.has_folder(path) else self._copy_of_file(path)
        return self._copies[path]

    def _copy_of_file(self, path: str) -> Path:
        """An index has the stem of its data's name, and stays beside it. So do a script's helpers.

        The small ones come along unasked.
        """
        folder, name = posixpath.split(path)
        stem = name.partition(".")[0]
        alike = [each for each in self._names_in(folder) if is_a_script(name) or each.partition(".")[0] == stem]
        related = self._files(folder, [each for each in alike if each == name or not each.endswith(".wdl")])
        home = self._home_of(related)
        for other, found in related.items():
            if other == name or (stem and found.tree._is_in_snapshot(found.path)):
                found.tree._write(found.path, home / other)
        return home / name

    def _copy_of_folder(self, path: str) -> Path:
        found = self._locate(path)
        assert found
        start = posixpath.join(found.path, "")
        below = [each.removeprefix(start) for each in found.tree.snapshot.entries if each.startswith(start)]
        files = self._files(path, below)
        odd = next((each for each in below if each not in files), None)
        if odd:
            message = f"{odd} in this folder is a submodule, or a link that leads to no file of the repository."
            raise Refused(message, "Clone the repository, and give the folder's path.", Place(self.name_of(path)))
        home = self._home_of(files) / (posixpath.basename(posixpath.normpath(f"/{path}")) or "repository")
        for name, each in files.items():
            each.tree._write(each.path, home / name)
        return home

    def _names_in(self, folder: str) -> list[str]:
        found = self._locate(folder)
        assert found
        paths = map(posixpath.split, found.tree.snapshot.entries)
        return [name for parent, name in paths if parent == found.path]

    def _files(self, folder: str, names: list[str]) -> dict[str, _Located]:
        located = ((name, self._locate(posixpath.join(folder, name))) for name in names)
        return {name: found for name, found in located if found and found.entry}

    def _home_of(self, files: Mapping[str, _Located]) -> Path:
        contents = sorted((name, found.entry and found.entry.id) for name, found in files.items())
        return self.repository.repositories.folder / FILES / digest(*contents, length=24)

    def _is_in_snapshot(self, path: str) -> bool:
        data = self.snapshot.content(self.snapshot.entries[path])
        return data is not None and not data.startswith(LFS_POINTER)

    def _write(self, path: str, target: Path) -> None:
        """Once, since tasks know a file by its time of last change."""
        if exists(target):
            return
        entry = self.snapshot.entries[path]
        reporter = self.repository.repositories.reporter
        data = self.snapshot.content(entry)
        if data and data.startswith(LFS_POINTER):
            advice = "Download it yourself, and give its path as the input."
            raise Refused("This file is stored with Git LFS, which is not fetched.", advice, Place(self.name_of(path)))

        def on_wait(holder: str) -> None:
            reporter.note(f"Waiting for {holder}, which is fetching {target.name}.")

        with holding(self.repository.folder / entry.id, on_wait):
            if not exists(target):
                with replacing(in_new_folder(target), entry.permissions, sync=True) as out:
                    if data is None:
                        self.repository.write_large_file(self.commit, entry, self.name_of(path), out)
                    else:
                        out.write(data)

    @functools.cached_property
    def _folders(self) -> set[str]:
        return {path[: slash.start()] for path in self.snapshot.entries for slash in re.finditer("/", path)}

    def _locate(self, path: str) -> _Located | None:
        """As the system would follow it in a checkout. None if nothing is there, or if it leads outside."""
        if path.startswith("/"):
            return None
        visited = [_Located(self, "")]
        remaining = path.split("/")[::-1]
        links = 0
        while remaining:
            step = remaining.pop()
            here = visited[-1]
            if here.entry or (step == ".." and len(visited) == 1):
                return None
            if step == "..":
                visited.pop()
            elif step not in ("", "."):
                there = _Located(here.tree, posixpath.join(here.path, step))
                entry = there.entry
                if entry and entry.mode == LINK:
                    target = (here.tree.snapshot.content(entry) or b"/").decode(errors="replace")
                    links += 1
                    if target.startswith("/") or links > _MOST_LINKS:
                        return None
                    remaining += target.split("/")[::-1]
                elif entry and entry.mode == SUBMODULE:
                    visited.append(_Located(here.tree.submodule(there.path), ""))
                elif entry or there.path in here.tree._folders:
                    visited.append(there)
                else:
                    return None
        return visited[-1]

    def submodule(self, path: str) -> "Tree":
        """It is fetched only when a path leads into it."""
        if path not in self._submodules:
            own = self.repository.url
            written = self.snapshot.submodules.get(path, "")
            url = _resolved_url(own, written) if written.startswith(("./", "../")) else written
            url = f"file://{url}" if url.startswith("/") else url
            if not is_an_address(url) or (url.lower().startswith("file:") and not own.startswith("file:")):
                message = f"The submodule {path} has no address that is safe to fetch: {without_login(written)[0]!r}."
                advice = "Tell the pipeline's authors. If you trust it, clone the repository, and run the WDL there."
                raise Refused(message, advice, Place(self.name_of(".gitmodules")))
            self._submodules[path] = Tree(self.repository.repositories.at(url), self.snapshot.entries[path].id)
        return self._submodules[path]


def _resolved_url(url: str, relative: str) -> str:
    """As git reads a submodule's relative address, but always on the same server."""
    parts = re.fullmatch(r"(\w+://[^/]*/|[^/:]*:/?)(.*)", url)
    assert parts
    return parts[1] + posixpath.normpath(f"/{parts[2]}/{relative}").lstrip("/")
