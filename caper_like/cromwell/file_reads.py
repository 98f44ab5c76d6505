"""Which files Cromwell's tasks and workflows read, worked out from its scripts and events."""

import os
import re
from collections.abc import Iterator

from caper_like.base.files import read_bytes, real_path, status_of
from caper_like.base.task_paths import is_of_a_task
from caper_like.reuse import versions
from caper_like.reuse.dependencies import GIVEN, Dependencies
from caper_like.reuse.input_stamps import entries_in_inputs
from caper_like.reuse.lists import is_written
from caper_like.reuse.named_files import TaskFacts
from caper_like.runs import submitted
from caper_like.runs.events import Event
from caper_like.runs.record import Run

_COMMAND = re.compile(r"^tee [^\n]* >&2 &\n\(\ncd \S+\n(.*)\n\)\s+> ", re.MULTILINE | re.DOTALL)
_FIXED_FILE = re.compile(r"""\b(?:read_[a-z]+|size)\(\s*["']([^"'~$\n]+)["']\s*[,)]""")
_LARGEST_READ = 16 * 2**20
"""By default, Cromwell's expressions read no larger file."""


class FileReads:
    def __init__(self, run: Run) -> None:
        self._cwd = run.record.cwd
        self._texts: dict[tuple[str, str, int], set[str]] = {}
        self._sources = submitted.wdl_texts_of(run)
        self._folders: dict[str, tuple[str, str, int]] = {}

    def of_the_wdl(self) -> Dependencies:
        """The files that it reads by a fixed path."""
        dependencies: Dependencies = {}
        for source in self._sources:
            for path in _FIXED_FILE.findall(source):
                dependencies.update(self._dependency_on(path))
        return dependencies

    def add_event(self, event: Event) -> Dependencies:
        """Returns what the workflow's own expressions may read by it."""
        is_input = event.key.startswith("inputs:") and event.kind == "string"
        if not event.call:
            return dict(self._dependency_on(event.value)) if is_input else {}
        call = event.workflow, event.call, event.shard
        if is_input and event.value.startswith("/"):
            self._texts.setdefault(call, set()).add(event.value)
        elif event.key == "callRoot":
            self._folders[event.value] = call
        elif event.key == "executionStatus" and event.value == "Done":
            self._texts.pop(call, None)
        return {}

    def of_task(self, folder: str, environment_kind: str) -> TaskFacts:
        work_dir = f"{folder}/execution"
        script = os.fsdecode(read_bytes(f"{work_dir}/script") or b"")
        command = _COMMAND.search(script)
        written = [f"{work_dir}/{name}" for name in os.listdir(work_dir) if is_written(name)] if script else []
        inputs = list(filter(None, entries_in_inputs(folder).values()))
        call = self._folders.pop(folder, None)
        texts = set[str]()
        if call:
            texts = self._texts.get(call, set()) - set(inputs)
        text = command[1] if command else script
        return TaskFacts(text, folder, environment_kind, [*inputs, *written], sorted(texts), self._fixed_in(text))

    def _fixed_in(self, command: str) -> list[str]:
        """The files whose content may have gone into a command. Cromwell does not tell which task reads which."""
        paths = {path for source in self._sources for path in _FIXED_FILE.findall(source) if path.startswith("/")}
        return [path for path in sorted(paths) if _first_line_of(path) in command]

    def _dependency_on(self, text: str) -> Iterator[tuple[str, versions.Version]]:
        path = os.path.join(self._cwd, text)
        if "\0" in path or is_of_a_task(path) or is_written(path):
            return
        status = status_of(path)
        if status and os.path.isfile(path) and status.st_size <= _LARGEST_READ:
            yield f"{GIVEN} {real_path(path)}", versions.of_path(path)


def _first_line_of(path: str) -> str:
    """For a file that cannot be read, a text that is in no command."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return "\0"
    with open(path, "rb") as stream:
        return os.fsdecode(stream.readline(200)).strip().partition("\t")[0]
