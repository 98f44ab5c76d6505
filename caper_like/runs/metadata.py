"""A run's metadata: Cromwell's, with what only our job records know put in."""

import io
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from caper_like.base.quantities import timestamp
from caper_like.jobs.record import Phase, Verdict, read_job
from caper_like.runs.assembler import CALLS_BEGIN, Assembler, Json
from caper_like.runs.events import FINAL, HANDED_OVER, UNFINISHED
from caper_like.runs.record import ENDED, Run

VERDICT_MARK = "launcher: "
"""Starts what a job leaves in place of an exit code, when it has none that may be accepted."""
_COMPLAINT_ABOUT_A_VERDICT = re.compile(
    rf"exited with return code {VERDICT_MARK}(.*?)\s+which couldn't be converted to an Integer", re.DOTALL
)


class _Outputs(msgspec.Struct):
    outputs: dict[str, Any]


def write(run: Run, status: str, output: BinaryIO) -> None:
    """Write the document as it stands.

    Unless Cromwell itself brought the workflow to `status`, the document is marked as reconstructed.
    """
    record = run.record

    def amend_call(call: Json) -> None:
        _add_job(call)
        if status in ENDED and call.get("executionStatus") in UNFINISHED:
            call |= {"executionStatus": "Aborted", "end": record.end or timestamp()}

    with run.events.open("rb") if run.events.exists() else io.BytesIO() as events:
        assembler = Assembler(events, amend_call, lambda text: run.real_paths(_in_our_words(text)))
        head = assembler.head(record.id)
        by_cromwell = head.get("status") == status and status in FINAL
        head = {"workflowName": record.name, "submission": record.submission, "inputs": {}, "outputs": {}} | head
        head |= {"status": status, "launcher": {"run": record.run, "reconstructed": not by_cromwell}}
        if status in ENDED:
            head.setdefault("end", record.end)
        if record.problems:
            head["failures"] = [{"message": str(problem), "causedBy": []} for problem in record.problems]
        assembler.write(head, output)


def encoded(run: Run) -> bytes:
    """The metadata of any run, live or ended."""
    status = run.status
    if status in ENDED and run.record.metadata and Path(run.record.metadata).exists():
        return Path(run.record.metadata).read_bytes()
    write(run, status, output := io.BytesIO())
    return output.getvalue()


def outputs_of(run: Run) -> dict[str, Any]:
    """From the top of the document, which ends where the calls begin. They can be a thousand times its size."""
    if run.status != "Succeeded" or not os.path.exists(run.record.metadata or ""):
        return {}
    with open(run.record.metadata or "", "rb") as lines:
        head = b"".join(iter(lambda: b"" if (line := lines.readline()).startswith(CALLS_BEGIN) else line, b""))
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(head.rstrip(b",\n") + b"}", type=_Outputs).outputs
    return msgspec.json.decode(encoded(run), type=_Outputs).outputs  # someone has reformatted it


def _add_job(call: Json) -> None:
    """Cromwell knows neither the scheduler's job id nor, for a killed task, the exit code."""
    if call.get("jobId") == HANDED_OVER:
        del call["jobId"]
    if not (job := read_job(call["callRoot"]) if "callRoot" in call else None):
        return
    if job.last.job_id:
        call["jobId"] = job.last.job_id
    if job.phase is Phase.ENDED:
        call.pop("returnCode", None)
        if job.last.exit_code is not None:
            call["returnCode"] = job.last.exit_code
    if call.get("executionStatus") != "Done" or job.verdict is not Verdict.EXITED:
        call["launcherJob"] = job  # so that the file alone is enough for a diagnosis


def _in_our_words(message: str) -> str:
    """A complaint about an exit code that is not a number, as the plain statement that stood in its place."""
    return _COMPLAINT_ABOUT_A_VERDICT.sub(r"\1", message) if VERDICT_MARK in message else message
