"""A task's files on a disk that it shares with us. Its inputs are linked into its folder."""

import functools
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from caper_like.base.files import exists, is_folder
from caper_like.base.lazy import lazy_module
from caper_like.embedded import script
from caper_like.embedded.files import make_folders, using
from caper_like.embedded.workspace import Workspace, outermost_around
from caper_like.jobs.node.temporary import lasting_path
from caper_like.jobs.protection.links import is_altered
from caper_like.jobs.record import Job
from caper_like.wdl.evaluation.values import BadValue, Directory, File, Value
from caper_like.wdl.types import Type

if TYPE_CHECKING:
    from caper_like.embedded import globbing
else:
    globbing = lazy_module("caper_like.embedded.globbing")


class DiskWorkspace(Workspace):
    @functools.cached_property
    def _folders(self) -> dict[int, str]:
        return {}

    def locate(self, path: str) -> str:
        if path in self.originals:
            return self.originals[path]
        if self.has_run:
            return self._locator.locate(lasting_path(path, self.folder), self.folder)
        return self._locator.locate(self._through_a_directory(path))  # no link is made yet

    def check_input(self, file: File) -> None:
        path = self.locate(file)
        with using(path):
            os.stat(path)

    def has(self, file: File) -> bool:
        return exists(self.locate(file))

    def _number_of(self, folder: str) -> int:
        number = _java_hash(folder)
        while self._folders.setdefault(number, folder) != folder:
            number += 1
        return number

    def lay_out(self, command: str, variables: Mapping[str, str], placed: Mapping[str, Value]) -> bool:
        self._make_folder()
        for number in self._folders:
            make_folders(f"{self._inputs}/{number}", self._root)
        for link, original in self.originals.items():
            if not self.is_in_a_directory(link):
                _make_link(original, link)
        return script.write(self.folder, command, variables)

    def turn_to_outputs(self, job: Job) -> bool:
        self.has_run = True
        # A file inside a Directory is altered if that Directory is.
        outermost = {link: outermost_around(link, self._linked_directories) or link for link in self.originals}
        altered = {link for link in set(outermost.values()) if is_altered(link, self.originals[link])}
        for link, around in outermost.items():
            if around in altered:
                self.originals[link] = link
        return bool(altered)

    def output(self, file: File, declared: Type) -> File | None:
        path = os.path.normpath(self.locate(file)) if file else ""
        with using(path):
            is_there = exists(path)
        if is_there and self._dialect.has("1.3") and declared.kind == "File" and is_folder(path):
            raise BadValue(f"{path} is a folder. Declare the output as a Directory")
        if is_there and (is_folder(path) or not isinstance(file, Directory)):
            return type(file)(path)
        if declared.optional:
            return None
        if globbing.is_broken(path):
            raise BadValue(f"{path} is a link that leads to no file")
        if is_there:
            raise BadValue(f"{path} is not a folder")
        raise BadValue(f"the command did not write {path or repr('')}")

    def glob(self, pattern: str) -> list[File]:
        if not self.has_run:
            return super().glob(pattern)
        return globbing.gather(self.folder, pattern, self._dialect, self.sorts_by_locale, self.links_softly)

    def stream(self, name: str) -> File:
        return File(f"{self.folder}/{name}") if self.has_run else super().stream(name)


def _make_link(target: str, link: str) -> None:
    try:
        os.symlink(target, link)
    except FileExistsError:
        if os.readlink(link) != target:  # left by an earlier owner of the run
            os.unlink(link)
            os.symlink(target, link)


def _java_hash(text: str) -> int:
    """Cromwell names the folders under inputs/ by it."""
    number = 0
    for character in text:
        number = (31 * number + ord(character)) & 0xFFFFFFFF
    return number - 2**32 if number >= 2**31 else number
