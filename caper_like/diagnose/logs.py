"""The logs of a run or of its tasks: which they are, and reading them as they grow."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from caper_like.base.errors import Refused
from caper_like.base.lazy import lazy_pattern
from caper_like.base.urls import is_remote
from caper_like.diagnose import tasks
from caper_like.diagnose.log_files import STREAMS, log_paths, remote_job_of, stream_path, stream_url
from caper_like.diagnose.log_readers import LocalLogReader, RemoteLogReader
from caper_like.diagnose.report import has_failed
from caper_like.diagnose.subject import Subject
from caper_like.jobs import command_log
from caper_like.runs.document import Shard
from caper_like.runs.events import UNFINISHED
from caper_like.runs.record import ENDED, LOST

_SHUTDOWN = lazy_pattern(r"^[\d :,-]+ INFO +(.*[Ss]hut(ting)? down.*|.* (stopped|closed))\n", re.MULTILINE)


class LogFile(NamedTuple):
    title: str
    path: str
    local_copy: str = ""
    """For a URL, a file on this machine that may have the log's end."""


class LogSelection:
    """Those of a task, of the failed tasks, of the commands sent to the scheduler, or else the engine's."""

    def __init__(
        self,
        subject: Subject,
        task: str | None = None,
        failed: bool = False,
        follow: bool = False,
        scheduler: bool = False,
    ) -> None:
        self._subject, self._task, self._failed, self._follow = subject, task, failed, follow
        self._scheduler = scheduler
        self._readers: dict[str, LocalLogReader | RemoteLogReader] = {}

    def logs(self) -> list[LogFile]:
        run = self._subject.run
        if run and self._scheduler:
            return [LogFile("scheduler", str(run.folder / command_log.NAME))]
        if run and not self._task and not self._failed:
            folder = Path(run.record.server or run.staged)
            leaders = sorted(folder.glob("leader-*.log"), key=lambda path: (len(path.name), path.name))
            return [
                *(LogFile(path.stem, str(path)) for path in leaders),
                LogFile(run.record.engine.capitalize(), str(run.engine_log)),
            ]
        return [log for shard in self._shards() for log in logs_of(self._subject, shard)]

    def read(self) -> Iterator[tuple[LogFile, str]]:
        """Each log in pieces, and when following, what is added to them and the logs of new attempts."""
        while True:
            goes_on = self._goes_on()  # asked first, so that the last lines are not missed
            for log in self.logs():
                yield from ((log, text) for text in self._reader_of(log).new_text() if text)
            run = self._subject.run
            if not goes_on or not run:
                return
            time.sleep(1)
            run.refresh()
            if self._task or self._failed:
                self._subject = Subject.of_run(run, self._subject.settings)

    def _is_live(self) -> bool:
        return self._follow and self._subject.run is not None and self._subject.run.status not in (*ENDED, LOST)

    def _goes_on(self) -> bool:
        if not self._is_live():
            return False
        shards = self._shards() if self._task and not self._failed else []
        return not shards or any(shard.last.execution_status in (*UNFINISHED, "RetryableFailure") for shard in shards)

    def _shards(self) -> list[Shard]:
        try:
            shards = tasks.matching(self._subject, self._task) if self._task else self._subject.tasks
        except Refused:
            if not self._is_live():
                raise
            return []  # it may not have started yet
        return [shard for shard in shards if not self._failed or has_failed(self._subject, shard)]

    def _reader_of(self, log: LogFile) -> LocalLogReader | RemoteLogReader:
        if log.path not in self._readers:
            if is_remote(log.path):
                self._readers[log.path] = RemoteLogReader(log.path, self._subject.settings, log.local_copy)
            else:
                self._readers[log.path] = LocalLogReader(log.path)
        return self._readers[log.path]


def logs_of(subject: Subject, shard: Shard) -> list[LogFile]:
    attempt = shard.last
    title = f"{shard} attempt {attempt.attempt}" if attempt.attempt > 1 else str(shard)
    job = remote_job_of(subject, attempt)
    if job:
        urls = {stream: stream_url(job, stream) for stream in STREAMS}
        copies = {stream: stream_path(subject, attempt, job, stream) or "" for stream in STREAMS}
        return [LogFile(f"{title} {stream}", url, copies[stream]) for stream, url in urls.items() if url]
    job = subject.job_of(attempt)
    stdout = stream_path(subject, attempt, job, "stdout")
    paths = [stdout] if stdout else []
    paths += log_paths(subject, attempt, job)
    if job and os.path.exists(job.task.exit_file):  # the task started, so the runner's copy of stderr adds nothing
        paths = [path for path in paths if not path.endswith(job.file("stderr").name)]
    return [LogFile(f"{title} {os.path.basename(path)}", path) for path in paths]


def without_shutdown(text: str) -> str:
    """Every log ends in a screenful of these lines, which hide the ones that matter."""
    return _SHUTDOWN.sub("", text)
