"""What the command behind a button has said. The page keeps it while it runs, as a terminal would.

The page shows the warnings in it.
"""

import os
import re
import tempfile
import threading
import weakref
from collections import deque

from caper_like.base.errors import Problem
from caper_like.base.quantities import count
from caper_like.base.reporter import Reporter
from caper_like.diagnose.secrets import Secrets

_MOST_PRESSES, _MOST_BYTES = 64, 4 * 2**20
_WARNING = re.compile(r"^warning: (.*(?:\n  .*)*)", re.MULTILINE)
_ERROR = re.compile(r"^error: (.*(?:\n  .*)*)", re.MULTILINE)
_A_RUN = re.compile(r"\b[Rr]un [a-z0-9]{8}\b")


class CommandOutput(Reporter):
    """A command in this process takes it as its reporter. One in another process takes `file` as its stderr."""

    def __init__(self, secrets: Secrets | None = None) -> None:
        """`secrets` are those of its runs, where the page that it leads to may not know them all."""
        self._hide = secrets.hide if secrets else str
        self._problems: list[Problem] = []
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def warn(self, problem: Problem) -> None:
        self._problems.append(problem)

    @property
    def text(self) -> str:
        """A rerun goes on writing for as long as it runs."""
        size = min(os.fstat(self.file.fileno()).st_size, _MOST_BYTES)
        return os.pread(self.file.fileno(), size, 0).decode(errors="replace")

    @property
    def warnings(self) -> list[str]:
        """Of those that differ only in the run that they name, the first."""
        own = (f"{each}\n  {each.advice}".strip() for each in self._problems)
        kinds: dict[str, list[str]] = {}
        for warning in (*own, *_WARNING.findall(self.text)):
            kinds.setdefault(_A_RUN.sub("", warning), []).append(warning)
        shown = []
        for alike in kinds.values():
            first, *others = dict.fromkeys(alike)
            more = f"\n  The same holds for {count(len(others), 'more run')}." if others else ""
            shown.append(self._hide(first) + more)
        return shown

    @property
    def errors(self) -> list[str]:
        return _ERROR.findall(self.text)


class CommandOutputs:
    """The latest, each with the page that it leads to."""

    def __init__(self) -> None:
        self._kept: deque[tuple[str, CommandOutput]] = deque(maxlen=_MOST_PRESSES)
        self._lock = threading.Lock()

    def new(self, page: str, secrets: Secrets | None = None) -> CommandOutput:
        output = CommandOutput(secrets)
        self.keep(page, output)
        return output

    def keep(self, page: str, output: CommandOutput) -> None:
        with self._lock:
            self._kept.append((page, output))

    def forget(self, page: str) -> None:
        with self._lock:
            self._kept = deque((pair for pair in self._kept if pair[0] != page), _MOST_PRESSES)

    def warnings_on(self, page: str) -> list[str]:
        with self._lock:
            command_outputs = [output for each, output in self._kept if each == page]
        return list(dict.fromkeys(warning for output in command_outputs for warning in output.warnings))
