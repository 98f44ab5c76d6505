"""A zip for a bug report: logs, settings and metadata, and neither secrets nor data."""

import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any, BinaryIO

import msgspec

from caper_like import __version__
from caper_like.base import debug_log
from caper_like.base.debug_log import ignoring
from caper_like.base.files import tail
from caper_like.base.secret_names import HIDDEN
from caper_like.base.urls import is_remote
from caper_like.diagnose.log_files import log_paths, stream_url, tail_of
from caper_like.diagnose.report import diagnose, has_failed
from caper_like.diagnose.secrets import Secrets
from caper_like.diagnose.subject import Subject
from caper_like.jobs import command_log
from caper_like.runs import metadata
from caper_like.runs.document import CallAttempt, Shard
from caper_like.runs.record import Run
from caper_like.settings.catalogue import HIDDEN_FOLDER

LOG_BYTES = 2**20
MOST_TASKS = 200
_OF_VALUES = ("inputs", "outputs", "options", "labels", "runtimeAttributes")


def export(subject: Subject, output: BinaryIO) -> int:
    """Returns the number of files. A task's stdout is left out, because it is often the data."""
    shards = sorted(subject.tasks, key=lambda shard: _rank_of(subject, shard))
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in dict(_contents(subject, shards[:MOST_TASKS])).items():
            archive.writestr(name, _without_secrets(name, text, subject.secrets))
        return len(archive.namelist())


def _rank_of(subject: Subject, shard: Shard) -> int:
    """The tasks that failed come first, then those that failed at first, then the unfinished."""
    if has_failed(subject, shard):
        return 0
    job = subject.job_of(shard.last)
    if len(shard.attempts) > 1 or (job and len(job.tries) > 1):
        return 1
    return 3 if shard.last.execution_status == "Done" else 2


def _without_secrets(name: str, text: str, secrets: Secrets) -> str:
    if name.endswith(".json"):
        with ignoring(msgspec.DecodeError, RecursionError):
            hidden = _hidden_in(msgspec.json.decode(text), PurePath(name).stem, secrets)
            return msgspec.json.format(msgspec.json.encode(hidden)).decode()
    if name.endswith(".wdl"):
        return secrets.hide_known(text)
    return secrets.hide_in_a_log(text)


def _hidden_in(value: Any, key: str, secrets: Secrets) -> Any:
    """A call named `get_token` is no secret, so names count only among the values of the workflow."""
    if key == "hashes" and secrets.has_own:  # a short password can be guessed from its hash
        return HIDDEN
    if isinstance(value, dict):
        hidden = secrets.hide_in(value) if key in _OF_VALUES else value
        return {name: _hidden_in(item, name, secrets) for name, item in hidden.items()}
    if isinstance(value, list):
        return [_hidden_in(item, "", secrets) for item in value]
    return secrets.hide(value) if isinstance(value, str) else value


def _contents(subject: Subject, shards: list[Shard]) -> Iterator[tuple[str, str]]:
    system = os.uname()
    about = {
        "launcher": __version__,
        "system": f"{system.sysname} {system.release} {system.machine}",
        "diagnosis": diagnose(subject),
        "tasks_without_logs": len(subject.tasks) - len(shards),
    }
    yield "diagnosis.json", msgspec.json.format(msgspec.json.encode(about)).decode()
    if subject.run:
        yield from _contents_of_a_run(subject.run)
    elif os.path.isfile(subject.source):
        yield "metadata.json", Path(subject.source).read_text(errors="replace")
    for shard in shards:
        name = re.sub(r"[^\w.-]+", "_", str(shard))
        for attempt in shard.attempts:
            for location in _files_of(subject, attempt):
                text = tail_of(location, subject.settings, LOG_BYTES)
                if text:
                    yield f"tasks/{name}/attempt-{attempt.attempt}/{os.path.basename(location)}", text


def _contents_of_a_run(run: Run) -> Iterator[tuple[str, str]]:
    yield "metadata.json", metadata.encoded(run).decode()
    for path in (run.folder / "run.json", run.staged / "backend.conf", *sorted(run.submitted.rglob("*.*"))):
        if path.is_file():
            yield str(path.relative_to(run.folder)), path.read_text(errors="replace")
    yield f"engine/{run.engine_log.name}", tail(run.engine_log, 8 * LOG_BYTES)
    yield command_log.NAME, tail(run.folder / command_log.NAME, LOG_BYTES)
    for log_name in (debug_log.OLDER_NAME, debug_log.NAME):
        for prefix, owner in (("", run.folder), ("host/", run.record.server)):
            text = tail(Path(owner, log_name), LOG_BYTES) if owner else ""
            if text:
                yield prefix + log_name, text
    for log in run.staged.glob("leader-*.log"):
        yield f"engine/{log.name}", tail(log, LOG_BYTES)


def _files_of(subject: Subject, attempt: CallAttempt) -> Iterator[str]:
    """The logs of each try, the script and the job's record."""
    job = subject.job_of(attempt)
    yield from log_paths(subject, attempt, job)
    stderr = stream_url(job, "stderr")
    if job and stderr and not job.last.ended:  # the host has no copy yet
        yield stderr
    if not attempt.call_root:
        return
    folder = subject.locate(attempt.call_root)
    if is_remote(folder):
        yield f"{folder}/script"
        return
    yield f"{folder}/execution/script"
    yield f"{folder}/{HIDDEN_FOLDER}/job.json"
    for number in range(1, len(job.tries) if job else 1):
        yield f"{folder}/{HIDDEN_FOLDER}/try-{number}.stderr"
        yield f"{folder}/{HIDDEN_FOLDER}/try-{number}.log"
