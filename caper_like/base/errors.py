"""Errors that say what is wrong, where, and what to do next."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from msgspec import Struct

from caper_like.base.disk import is_full

LOW_MEMORY_ADVICE = (
    "Pass large data on as a File, and give each shard more of the work. Or give launcher itself more memory: "
    "see `ulimit -v`, or the memory of the job that it runs in"
)


class Place(Struct, frozen=True, omit_defaults=True):
    """A file and line, a flag, or an environment variable."""

    source: str
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.source, self.line, self.column) if part is not None)


class Problem(Struct, frozen=True, omit_defaults=True):
    message: str
    advice: str = ""
    place: Place | None = None
    excerpt: str = ""

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class LauncherError(Exception):
    """One or more problems that end a command. The subclass decides the exit code."""

    exit_code = 1

    def __init__(self, message: str, advice: str = "", place: Place | None = None, excerpt: str = "") -> None:
        super().__init__(message)
        self.problems = [Problem(message, advice, place, excerpt)]

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))

    @classmethod
    def raise_any(cls, problems: Iterable[Problem]) -> None:
        found = list(problems)
        if found:
            error = cls(found[0].message)
            error.problems = found
            raise error


class Refused(LauncherError):
    """The request itself is wrong: usage, settings, WDL or inputs."""

    exit_code = 2


class Unavailable(LauncherError):
    """The request is fine, but an engine, scheduler, disk or store is not there for it."""

    exit_code = 3


@contextmanager
def collecting(problems: list[Problem]) -> Iterator[None]:
    """Add a refusal's problems to a list and go on, so that all are reported at once."""
    try:
        yield
    except Refused as refusal:
        problems += refusal.problems


class StorageOutage(OSError):
    """A bucket or a web server fails for now. It is waited out like an error of a disk."""

    advice = ""


def _time_of_installation() -> int | None:
    try:
        return os.stat(__file__).st_mtime_ns
    except OSError:
        return None


_INSTALLED = _time_of_installation()


def was_upgraded() -> bool:
    return _time_of_installation() != _INSTALLED


def as_launcher_error(error: BaseException) -> LauncherError:
    if isinstance(error, LauncherError):
        return error
    if isinstance(error, OSError):
        return _from_os_error(error)
    if isinstance(error, MemoryError):
        return out_of_memory()
    if isinstance(error, UnicodeEncodeError) and "\udc80" <= error.object[error.start] <= "\udcff":
        return _from_encoding_error(error)
    if isinstance(error, ValueError) and "embedded null" in str(error):
        advice = "One of the files that this command reads is damaged. --debug shows where it was met."
        return Unavailable("A path has a NUL character in it.", advice)
    if was_upgraded():  # modules are imported on use, and may now be another release's
        advice = "Run the same command again. A run reuses the tasks that finished."
        return Unavailable("launcher was upgraded or removed while this command ran.", advice)
    return Unavailable(f"launcher itself failed: {error!r}", "Please report this, with what --debug adds.")


def out_of_memory(activity: str = "") -> LauncherError:
    message = f"launcher ran out of memory while {activity}." if activity else "launcher ran out of memory."
    return Unavailable(message, f"{LOW_MEMORY_ADVICE}.")


def _from_encoding_error(error: UnicodeEncodeError) -> LauncherError:
    """Python takes such a byte from the system as a surrogate, which no record can hold."""
    before, after = error.object[: error.end], error.object[error.end :]
    word = before.split()[-1] + re.split(r"\s", after, maxsplit=1)[0]
    shown = word[:300].encode(errors="surrogateescape").decode(errors="backslashreplace")
    what = f"The path {shown}" if "/" in word else "A value or a name"  # another value may be a secret
    message = f"{what} has the byte \\x{ord(error.object[error.start]) - 0xDC00:x}, which is not UTF-8."
    return Refused(message, "WDL holds only UTF-8. Rename that file or folder, or type the value again.")


def _from_os_error(error: OSError) -> LauncherError:
    """Name what the operating system refused, in a user's terms."""
    import errno

    where = f" {error.filename}" if error.filename else ""
    if is_full(error):
        full = "The disk is full" if error.errno == errno.ENOSPC else "Your disk quota is used up"
        return Unavailable(
            f"{full}: could not write{where or ' a file'}.",
            "Free some space, or point local-out-dir and local-loc-dir at a larger disk, then run the command again.",
        )
    advice = "Check the path and its rights."
    if isinstance(error, StorageOutage):
        advice = error.advice
    elif error.errno in (errno.ESTALE, errno.EIO):
        advice = "The file system is not well. Try again in a while, and tell its administrators if this lasts."
    elif error.errno in (errno.EAGAIN, errno.ENOMEM, errno.EMFILE):
        advice = "This machine is short of processes, memory or open files. Check `ulimit -a`, then try again."
    return Unavailable(f"Could not use{where or ' a file'}: {error.strerror or error}.", advice)


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` is most likely a misspelling of."""
    import difflib

    by_folded = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(word.lower(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def excerpt_of(text: str, line: int, column: int | None = None) -> str:
    """One numbered source line, with a caret under the column."""
    lines = text.split("\n", line)
    return numbered_line(lines[line - 1], line, column) if 0 < line <= len(lines) else ""


def numbered_line(content: str, line: int, column: int | None) -> str:
    start = max(0, (column or 0) - 80)  # a minified file is one enormous line
    gutter = f"{line} | "
    shown = gutter + content[start : start + 160].replace("\t", " ")
    if not column:
        return shown
    indent = " " * (len(gutter) + column - start - 1)
    return f"{shown}\n{indent}^"
