"""A run's log of the commands sent to its scheduler: each one, its answer, and how long that took."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from caper_like.base.commands import Reply
from caper_like.base.debug_log import ignoring
from caper_like.base.quantities import timestamp
from caper_like.base.secret_names import without_assigned_secrets
from caper_like.base.urls import redact
from caper_like.base.writing import append

NAME = "scheduler.log"
LARGEST = 2**20
"""A log of this size becomes scheduler.log.1, in place of the one before."""
_LONGEST_TEXT = 2000


class CommandLog:
    def __init__(self, folder: Path | None = None) -> None:
        """Without a folder, nothing is kept."""
        self._path = folder and folder / NAME
        self._copies: dict[tuple[str, ...], Sequence[CommandLog]] = {}

    @contextmanager
    def copying(self, command: Sequence[str], logs: Sequence["CommandLog"]) -> Iterator[None]:
        """Meanwhile, the entry for this command also goes to those logs."""
        self._copies[tuple(command)] = logs
        try:
            yield
        finally:
            del self._copies[tuple(command)]

    def add(self, command: Sequence[str], reply: Reply, seconds: float) -> None:
        if not self._path:
            return
        answer = "".join(f"    {line}\n" for line in _redacted_and_cut(reply.words).splitlines())
        line = _redacted_and_cut(shlex.join(command))
        entry = f"{timestamp()} $ {line}\n{answer}    (exit code {reply.code}, {seconds:.2f} s)\n"
        for log in (self, *self._copies.get(tuple(command), ())):
            log._write(entry)

    def add_starts(self, starts: Sequence[tuple[float, Sequence[str], str | None]]) -> None:
        """Of processes on this machine, each with its time and pid. Their commands are only a shell and its script."""
        entries = (
            f"{timestamp(at)} $ {shlex.join(words)}\n    started as process {pid}\n" for at, words, pid in starts
        )
        self._write("".join(entries))

    def _write(self, entry: str) -> None:
        if self._path:
            with ignoring(OSError):  # a job must never fail for the sake of its log
                append(self._path, entry.encode(errors="replace"))
                if self._path.stat().st_size > LARGEST:
                    self._path.replace(f"{self._path}.1")


def _redacted_and_cut(text: str) -> str:
    # It is cut only once the secrets are out, since half of one would no longer be recognised.
    text = without_assigned_secrets(redact(text[: 10 * _LONGEST_TEXT]))
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]} ..."
