"""Judging a try that has ended: by its record of results first, and by its service where that has none."""

import re
import time
from pathlib import Path
from typing import NamedTuple

from caper_like.base.errors import Problem
from caper_like.base.records import write_json
from caper_like.base.writing import write_bytes
from caper_like.jobs.record import Job, Verdict
from caper_like.jobs.remote.folder import ResultsRecord, TaskSummary, TryFolder
from caper_like.jobs.remote.record import RESULTS
from caper_like.jobs.remote.service import Status
from caper_like.jobs.remote.steps import Exit
from caper_like.settings.catalogue import Settings

MORE_DISK = (
    "Raise disks, as with --override 'TASK.disks=200G'. It must hold the inputs, the outputs and temporary files."
)
_SIGNALLED = 128
_STREAM_BYTES = 64 * 1024
_OF_THE_COPIER: dict[int | None, tuple[Verdict, str]] = {
    Exit.NO_INPUT: (Verdict.COPY_FAILED, "Check that the file is still in the bucket, then run the command again."),
    Exit.TAKEN: (Verdict.NODE_FAILURE, "Run the command again. Finished tasks are reused."),
    Exit.DISK_FULL: (Verdict.DISK_FULL, MORE_DISK),
    Exit.COPY_FAILED: (
        Verdict.COPY_FAILED,
        "Check that jobs can reach the bucket, then run the command again. For more patience, raise file-error-wait.",
    ),
    Exit.DENIED: (Verdict.NOT_PERMITTED, ""),
}


class Gathered(NamedTuple):
    record: ResultsRecord | None
    streams: dict[str, bytes]
    """Their ends."""

    @property
    def summary(self) -> TaskSummary | None:
        return self.record.summary if self.record else None

    @property
    def is_a_success(self) -> bool:
        if not self.record or not self.summary:
            return False
        return not (self.summary.exit_code or self.summary.memory_kills or self.record.left_behind)


def gather(job: Job, settings: Settings) -> Gathered:
    """From the bucket. Even after a success, stderr may tell of a write that was lost."""
    folder = TryFolder(job.last.location, settings)
    evidence = Gathered(folder.record(), {})
    sizes = {each.path: each.size for each in evidence.record.files} if evidence.record else {}
    streams = ["stderr"] if evidence.is_a_success else ["stdout", "stderr"]
    for stream in streams:
        evidence.streams[stream] = b"" if sizes.get(stream) == 0 else folder.end_of(stream, _STREAM_BYTES)
    return evidence


def keep(job: Job, evidence: Gathered) -> None:
    """On the host's disk, and in the try."""
    for stream, content in evidence.streams.items():
        write_bytes(Path(job.task.work_dir, stream), content)
    if evidence.record:
        write_json(job.file(RESULTS), evidence.record.results, sync=True)
    last, summary = job.last, evidence.summary
    last.ended = time.time()
    if not summary:
        return
    write_bytes(job.task.exit_file, f"{summary.exit_code}\n".encode())
    last.started = summary.began or last.started or last.ended
    last.ended = summary.finished or last.ended
    last.exit_code = summary.exit_code
    last.peak_memory_mb = summary.peak_bytes / 2**20 or None
    times = re.findall(r"(\d+)m(\d+\.?\d*)s", summary.times.replace(",", "."))
    last.cpu_seconds = sum(60 * int(minutes) + float(seconds) for minutes, seconds in times)


def judge(job: Job, evidence: Gathered, status: Status, bucket_advice: str) -> Problem | None:
    """Gives the last try its verdict."""
    last = job.last
    last.verdict, last.detail, problem = _ending(evidence, status, bucket_advice)
    last.host = last.host or status.host
    if last.verdict is Verdict.OUT_OF_MEMORY:
        last.memory_limit_mb = job.request.memory_mb
    return problem


def _ending(evidence: Gathered, status: Status, bucket_advice: str) -> tuple[Verdict, str, Problem | None]:
    record, summary = evidence.record, evidence.summary
    if status.verdict and (not summary or _explains(status.verdict, summary.exit_code)):
        return status.verdict, status.detail, status.problem
    if record and summary:
        if summary.memory_kills:
            return Verdict.OUT_OF_MEMORY, "one of its processes was killed for memory", None
        if record.left_behind:
            words = f"The file {record.left_behind[0]} could not be uploaded."
            advice = "Check that the command leaves no process behind that moves or deletes it."
            return Verdict.COPY_FAILED, words, Problem(words, advice)
        return Verdict.EXITED, "", None
    if status.exit_code in _OF_THE_COPIER:
        verdict, advice = _OF_THE_COPIER[status.exit_code]
        words = status.detail or f"The copier exited with code {status.exit_code}."
        return verdict, words, Problem(words, advice or bucket_advice)
    if status.exit_code:
        return Verdict.KILLED, status.detail or f"its container exited with code {status.exit_code}", None
    words = "Its job has ended, but its record of results is not in the bucket."
    return Verdict.COPY_FAILED, words, Problem(words, "Check that jobs use the same S3 server as this machine.")


def _explains(verdict: Verdict, exit_code: int) -> bool:
    """Of a task whose results are whole. A job that is taken away after its upload has lost nothing."""
    if verdict is Verdict.OUT_OF_MEMORY:
        return True
    return exit_code > _SIGNALLED or (exit_code != 0 and verdict is Verdict.DISK_FULL)
