"""Reading Cromwell's log for the failures that it reports nowhere else."""

import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from caper_like.base.errors import LauncherError, Place, Problem, Refused, Unavailable
from caper_like.base.files import LineFollower, exists

_ENTRY = re.compile(r"\d{4}-\d\d-\d\d [\d:,]+ (\w+) +(.*)")
_NOISE = re.compile(r"\s*(at |\.\.\. \d+ (more|common)|$)")
_EXCEPTION = re.compile(r"^(Caused by: )?([\w$]+\.)+[\w$]*(Exception|Error|Failure)[\w$]*: ")
_SHORT_ID = re.compile(r"UUID\(([0-9a-f]{8})|WorkflowActor-([0-9a-f]{8})")
_WORKFLOWS_CRASH = re.compile(r"Crash of \S+/WorkflowExecutionActor-[0-9a-f-]+: (.*)")
_FATAL = re.compile(
    r"Uncaught error from thread .*shutting down JVM.*?java\.lang\.(\w+)|^Terminating due to java\.lang\.(\w+)",
    re.DOTALL | re.MULTILINE,
)
_LISTENING = re.compile(r"Cromwell \S+ service started on \S+:(\d+)\.\.\.")
_CANNOT_START = re.compile(r"(\S+ \[UUID\(\w+\)\]: )?Initialization failed on attempt")
_BAD_CONFIGURATION = re.compile(r"ConfigException\$\w+: (?:(.+?): (\d+)(?:-\d+)?: )?(.*)")
_DATABASE_REFUSES = re.compile(
    r".*(password authentication failed|Access denied for user|database \S+ does not exist|Unknown database).*"
)
_OVER_A_LIMIT = re.compile(
    r"Could not (reserve|allocate|create the Java)|unable to create (new )?native thread|insufficient memory"
)

_LINES_PER_ENTRY = 40
_LONGEST_LINE = 4096


class Stall(NamedTuple):
    """Cromwell will show the workflow as running, and do nothing, for 15 minutes or for ever."""

    short_id: str | None
    problem: Problem


class Listening(NamedTuple):
    port: int


class CromwellLog:
    """Holds only the last few entries, however long the log grows."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._follower = LineFollower(path, _LONGEST_LINE, offset=path.stat().st_size if exists(path) else 0)
        self._entry: list[str] = []
        self._errors: deque[str] = deque(maxlen=4)
        self.fatal_error: str | None = None
        """The name of a Java error on which Cromwell has begun to shut down, aborting its workflows as it goes."""

    def news(self) -> Iterator[Stall | Listening]:
        grew = False
        for raw in self._follower.lines():
            grew = True
            line = raw.decode(errors="replace").rstrip()
            if _ENTRY.match(line):
                yield from self._close_entry()
            if len(self._entry) < _LINES_PER_ENTRY and not _NOISE.match(line):
                self._entry.append(line)
        if not grew:  # an entry is written in one piece, so a pause means that it is whole
            yield from self._close_entry()

    def _close_entry(self) -> Iterator[Stall | Listening]:
        lines, self._entry = self._entry, []
        if not lines:
            return
        header = _ENTRY.match(lines[0])
        text = "\n".join([header[2], *lines[1:]] if header else lines)
        fatal = _FATAL.search(text)
        if fatal:
            self.fatal_error = self.fatal_error or fatal[1] or fatal[2]
        if not header:
            self._errors.append(text)
            return
        level, message = header.groups()
        listening = _LISTENING.fullmatch(message)
        problem = self._stall_in(level, message, lines)
        if listening:
            yield Listening(int(listening[1]))
        elif problem:
            ids = _SHORT_ID.search(text)
            short_id = (ids[1] or ids[2]) if ids else None
            yield Stall(short_id, problem)
        elif level == "ERROR" or "Exception" in text:
            self._errors.append(text)

    def _stall_in(self, level: str, message: str, lines: list[str]) -> Problem | None:
        if _CANNOT_START.match(message):
            causes = dict.fromkeys(_EXCEPTION.sub("", line).strip() for line in lines[1:])
            advice = "Correct the runtime section of the task named, or the backend file."
            return Problem(" ".join(["Cromwell cannot start this workflow:", *causes]), advice)
        if level == "ERROR" and any("Error parsing generated wdl" in line for line in lines):
            causes = dict.fromkeys(_EXCEPTION.sub("", line) for line in lines if line.startswith("Caused by"))
            advice = (
                "In the backend file, check submit, kill, check-alive and runtime-attributes. ${...} in them is WDL."
            )
            summary = "A command template of the backend does not parse (Error parsing generated wdl)."
            return Problem(" ".join([summary, *causes]), advice)
        crash = _WORKFLOWS_CRASH.match(message)
        if crash:
            advice = f"This is a fault of Cromwell's. Its log is {self.path}. Try --engine embedded."
            return Problem(f"Cromwell crashed on this workflow: {crash[1][:500]}", advice)
        return None

    def explain_exit(self, code: int) -> LauncherError:
        """Why Cromwell ended before its workflow did."""
        for _ in range(2):  # the second read closes the last entry
            list(self.news())
        text = "\n".join(self._errors)
        wrong = _BAD_CONFIGURATION.search(text)
        if wrong:
            place = Place(wrong[1], int(wrong[2])) if wrong[1] else None
            return Refused(f"Cromwell cannot read its configuration: {wrong[3]}", "Correct the backend file.", place)
        denied = _DATABASE_REFUSES.search(text)
        if denied:
            reason = _EXCEPTION.sub("", denied[0])
            advice = "Check the database's user, password and name."
            return Unavailable(f"The database refuses Cromwell: {reason}", advice)
        if _OVER_A_LIMIT.search(text):
            message = "Java cannot start within this machine's limits."
            advice = "Lower java-heap-run, or raise `ulimit -v` and `ulimit -u`."
        elif self.fatal_error or "OutOfMemoryError" in text:
            return crash_by(self.fatal_error or "OutOfMemoryError", self.path)
        elif code < 0:
            message = f"Cromwell was killed by signal {-code}."
            advice = "If nobody killed it, memory may have run out. Run the command again: finished tasks are reused."
        else:
            message = f"Cromwell stopped with exit code {code} before the workflow ended."
            advice = f"Its log is {self.path}."
        excerpt = "\n".join(line[:240] for line in text.splitlines()[-8:])
        return Unavailable(message, advice, excerpt=excerpt)


def crash_by(java_error: str, log: Path) -> LauncherError:
    if java_error == "StackOverflowError":
        message = (
            "Cromwell crashed on an expression or a workflow that is nested too deeply for it (StackOverflowError)."
        )
        advice = "Split the longest or most deeply nested expression into several declarations."
    elif java_error == "OutOfMemoryError":
        message = "Cromwell ran out of heap. A very wide scatter, or a large file in read_lines or the like, does that."
        advice = "Raise java-heap-run, or for a server java-heap-server. The embedded engine needs far less: --engine embedded"
    else:
        message = f"Cromwell crashed with Java's {java_error}."
        advice = f"Its log is {log}. Try --engine embedded."
    return Unavailable(message, advice)
