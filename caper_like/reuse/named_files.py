"""Finding the files that a task reads: its inputs, and those that its command, lists and tables name."""

import glob
import itertools
import os
import re
import stat
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from caper_like.base.files import real_path, status_of
from caper_like.base.lazy import lazy_pattern
from caper_like.base.task_paths import is_of_a_task
from caper_like.reuse import lists, programs, versions
from caper_like.reuse.dependencies import FILE, FOLDER, INPUT, PATTERN, WRITTEN, Dependencies, version_on_disk
from caper_like.reuse.shell_command import Mentions, SimpleCommand, Use, names_of, paths_among
from caper_like.reuse.versions import ABSENCE

_OF_THE_NODE = lazy_pattern(r"/(dev|proc|sys|run|etc|var/(run|log|lock))(/|$)|/(var/)?tmp/*[^/]*[*?][^/]*$|/*$")
_OF_THE_IMAGE = lazy_pattern(r"/(usr|s?bin|lib\w*|var/lib)(/|$)")
_TEMPORARY = lazy_pattern(r"(.*[/._-])?(te?mp|scratch|cache|logs?)(dir)?([._\d-][^/]*)?/*", re.IGNORECASE)
_NOT_ABOUT_DATA = lazy_pattern(r"-T$|-[^=]*(te?mp|scratch|cache|out)|\w*TMP\w*=", re.IGNORECASE)
"""An option for a folder that a program writes in."""
_NOT_LOOKING_INSIDE = names_of("echo printf cd pushd df test [ [[ stat realpath readlink dirname basename")
_READ_FOR_A_TASK, _READ_AT_ONCE, _READ_FOR_SAMPLES = 2 * versions.READ_WHOLE, 8 * 2**20, 2**18


class SlowToRead(Exception):
    pass


class TaskFacts(Struct, frozen=True):
    """What an engine knows of a task that is about to run."""

    command: str
    folder: str
    environment_kind: str
    inputs: Sequence[str] = ()
    """Its File and Directory inputs by their own paths, and the lists that its command writes."""
    texts: Sequence[str] = ()
    """The values of its String inputs."""
    read_files: Sequence[str] = ()
    """By `read_string` and the like."""

    @property
    def sees_the_host(self) -> bool:
        return self.environment_kind in ("host", "conda")


class NamedFiles:
    def __init__(self, task: TaskFacts, may_take_long: bool) -> None:
        self._task, self._may_take_long = task, may_take_long
        self._found: Dependencies = {}
        self._bytes_read = 0
        self._commands: Sequence[SimpleCommand] = ()

    def versions(self, mentions: Mentions) -> Dependencies:
        self._commands = mentions.commands
        task = self._task
        uses = dict(mentions.paths)
        for path in task.inputs:
            for listed in self._add_input(path):
                uses.setdefault(listed, Use.UNKNOWN)
        for text in task.texts:
            uses.setdefault(text, Use.PRINTED)
        uses |= {path: uses.get(path, Use.READ) | Use.READ for path in task.read_files}
        for path, use in uses.items():
            if self._counts(path):
                self._add_named(os.path.normpath(path), use)
        return self._found

    def _add_input(self, path: str) -> Sequence[str]:
        """Returns the files that it lists, where the key does not have them."""
        if lists.is_written(path) and path.startswith(f"{self._task.folder}/"):
            return lists.paths_in(path)
        if lists.is_written(path):
            for listed in lists.paths_in(path):
                self._add_input(listed)
            return ()
        if not is_of_a_task(path):
            self._add(f"{INPUT} {real_path(path)}", is_only_read=True)
        return lists.paths_in_a_table(path)

    def _counts(self, path: str) -> bool:
        is_own = f"{path}/".startswith(f"{self._task.folder}/")
        is_hidden = not self._task.sees_the_host and _OF_THE_IMAGE.match(path)
        return path.startswith("/") and "\0" not in path and not (is_own or is_hidden or _OF_THE_NODE.match(path))

    def _add_named(self, path: str, use: Use) -> None:
        is_only_read = bool(use & Use.READ) and not use & (Use.WRITTEN | Use.UNKNOWN)
        if use & Use.WRITTEN:
            self._found[f"{WRITTEN} {path}"] = ABSENCE
        is_only_written = Use.WRITTEN in use and not use & (Use.READ | Use.UNKNOWN)
        if is_only_written or programs.is_a_basic_tool(path) or (lists.is_a_log(path) and Use.READ not in use):
            return
        status = status_of(path)
        if status and stat.S_ISREG(status.st_mode):
            self._add(f"{FILE} {path}", is_only_read)
            self._add_listed_in(path, use)
        elif status and stat.S_ISDIR(status.st_mode):
            if self._holds_data(path, status) and Use.WRITTEN not in use:
                self._add(f"{FOLDER} {path}", is_only_read=_is_read_by_any(self._commands, path))
        elif not status:
            self._add_absent(path, use, is_only_read)

    def _add_listed_in(self, path: str, use: Use) -> None:
        if Use.WRITTEN in use:
            return
        for listed in lists.paths_in_a_table(path):
            if self._counts(listed) and f"{FILE} {listed}" not in self._found and not programs.is_a_basic_tool(listed):
                self._add(f"{FILE} {listed}")

    def _add_absent(self, path: str, use: Use, is_only_read: bool) -> None:
        if glob.has_magic(path):
            if not glob.has_magic(path.split("/")[1]) and Use.WRITTEN not in use:  # else it is awk's or sed's
                self._add(f"{PATTERN} {path}", is_only_read)
        elif path.count("/") > 1 and Use.WRITTEN not in use:  # aligners take an index by the start of its files' names
            prefix = f"{PATTERN} {path}.*"
            if version_on_disk(prefix) != ABSENCE:
                self._add(prefix)

    def _holds_data(self, folder: str, status: os.stat_result) -> bool:
        is_shared_by_all = status.st_mode & stat.S_ISVTX
        holds_the_task = self._task.folder.startswith(f"{folder}/")
        return not (is_shared_by_all or holds_the_task or _TEMPORARY.fullmatch(folder))

    def _add(self, name: str, is_only_read: bool = False) -> None:
        kind, _, path = name.partition(" ")
        if kind in (INPUT, FILE):
            size = versions.size_of(path)
            reads_whole = size <= versions.READ_WHOLE and self._bytes_read + size <= _READ_FOR_A_TASK
            self._bytes_read += size if reads_whole else _READ_FOR_SAMPLES
            if self._bytes_read > _READ_AT_ONCE and not self._may_take_long:
                raise SlowToRead
            version = versions.of_path(path, reads_whole or size <= _READ_FOR_SAMPLES)
        elif kind == FOLDER:
            version = versions.of_members(path, is_only_read)
        else:
            version = version_on_disk(name)
        self._found[name] = replace(version, is_only_read=True) if is_only_read else version


def _is_read_by_any(commands: Sequence[SimpleCommand], folder: str) -> bool:
    for command in commands:
        program = os.path.basename(command.program)
        if program in _NOT_LOOKING_INSIDE or (program == "ls" and ">/dev/null" in command.redirections):
            continue
        for before, argument in itertools.pairwise(["", *command.arguments]):
            option = before if before.startswith("-") and "=" not in before else ""
            is_for_writing = _NOT_ABOUT_DATA.match(option) or _NOT_ABOUT_DATA.match(argument)
            if not is_for_writing and folder in map(os.path.normpath, paths_among(argument)):
                return True
    return False
