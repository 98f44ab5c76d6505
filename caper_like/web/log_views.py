"""Logs as the page shows them: their end, as a terminal would have left it, and without secrets."""

import io
import os
from collections.abc import Iterator
from typing import NamedTuple

from caper_like.base.urls import is_remote
from caper_like.diagnose.log_files import remote_job_of, tail_of
from caper_like.diagnose.logs import LogFile, LogSelection, logs_of, without_shutdown
from caper_like.diagnose.subject import Subject, download
from caper_like.runs.document import Shard

SHOWN_BYTES = 64 * 1024
_BLOCK = 2**20


class LogPane(NamedTuple):
    name: str
    path: str
    text: str
    is_cut: bool


def logs_of_the_run(subject: Subject) -> dict[str, str]:
    """By name, their paths."""
    logs = LogSelection(subject).logs() + LogSelection(subject, scheduler=True).logs()
    if subject.run:
        logs.append(LogFile("launcher", str(subject.run.log)))
    return {log.title: log.path for log in logs if os.path.isfile(log.path)}


def logs_of_a_task(subject: Subject, shard: Shard) -> dict[str, str]:
    if remote_job_of(subject, shard.last):
        return {os.path.basename(log.path): log.path for log in logs_of(subject, shard)}
    streams = {"stdout": shard.last.stdout, "stderr": shard.last.stderr}
    named = {name: subject.locate(path) for name, path in streams.items() if path}
    others = (log.path for log in logs_of(subject, shard) if log.path not in named.values())
    return named | {os.path.basename(path): path for path in others if is_remote(path) or _size_of(path)}


def panes(subject: Subject, logs: dict[str, str]) -> list[LogPane]:
    return [_pane(subject, name, path) for name, path in logs.items()]


def _pane(subject: Subject, name: str, path: str) -> LogPane:
    text = tail_of(path, subject.settings, SHOWN_BYTES)
    is_cut = len(text.encode()) >= SHOWN_BYTES if is_remote(path) else _size_of(path) > SHOWN_BYTES
    if is_cut:  # its first line is a fragment, which may hold the end of a secret
        text = text.partition("\n")[2] or text[len(text) // 2 :]
    text = _as_on_a_terminal(subject.secrets.hide_in_a_log(text))
    return LogPane(name, path, without_shutdown(text) if name == "Cromwell" else text, is_cut)


def whole(subject: Subject, path: str) -> Iterator[bytes]:
    if not is_remote(path) and not os.path.isfile(path):
        return
    stream = io.BytesIO(download(path, subject.settings)) if is_remote(path) else open(path, "rb")  # noqa: SIM115
    with stream:
        # A block ends with a line, so that no secret is cut in two.
        for block in iter(lambda: stream.read(_BLOCK) + stream.readline(_BLOCK), b""):
            yield subject.secrets.hide_in_a_log(block.decode(errors="replace")).encode()


def _as_on_a_terminal(text: str) -> str:
    """A progress bar rewrites its line, and only its last state is left."""
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


def _size_of(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0
