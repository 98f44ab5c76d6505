"""A run's metadata: the engine's, with what only our job records know put in.

A run's end deletes events.jsonl after it has recorded metadata.json. So a reader opens the events first, and reads the
record again if they are gone.
"""

import io
import os
import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Place, Problem
from caper_like.base.files import ABSENT, exists, read_bytes
from caper_like.base.lazy import lazy_pattern
from caper_like.base.quantities import count, timestamp
from caper_like.base.records import Damaged
from caper_like.base.task_paths import is_of_a_task
from caper_like.base.writing import BUFFER_BYTES
from caper_like.jobs.record import Phase, Verdict, read_job
from caper_like.runs.events import FINAL, FOR_A_LATER_OWNER, HANDED_OVER, HOURS_OF_THE_JOB, UNFINISHED
from caper_like.runs.jobs import hours_of
from caper_like.runs.metadata_assembler import CALLS_BEGIN, Assembler, AssemblyCache, Json
from caper_like.runs.record import ENDED, Hours, Run
from caper_like.runs.relocation import Relocation

VERDICT_MARK = "launcher: "
"""Starts what a job leaves in place of an exit code, when it has none that may be accepted."""
_COMPLAINT_ABOUT_A_VERDICT = lazy_pattern(
    rf"exited with return code {VERDICT_MARK}(.*?)\s+which couldn't be converted to an Integer", re.DOTALL
)
_LONGEST_PIECE = 2**16
"""Of a line that is read at once. All the calls may stand in one."""

OnHours = Callable[[str, Hours | None], None]
"""Is given the folder and the hours of each job that the document tells of."""


class _Outputs(msgspec.Struct):
    outputs: dict[str, Any]


def write(run: Run, status: str, output: BinaryIO, on_hours: OnHours) -> None:
    """Write the document as it stands. For the run's owner, under whom the events cannot vanish."""
    with _opened(run.events) or io.BytesIO() as events:
        _assemble(run, status, events, output, AssemblyCache(), on_hours)


def events_of(run: Run) -> BinaryIO | None:
    """For an onlooker. None if the run has not begun, or has ended, and `run.record` then tells which.

    A run's end deletes its events, but only after it has recorded its metadata. So they are opened first.
    """
    if run.record.status in ENDED and run.record.metadata:
        return None
    events = _opened(run.events)
    if not events:
        run.refresh()
    return events


def _opened(path: Path) -> BinaryIO | None:
    try:
        return retrying(lambda: path.open("rb", 2 * BUFFER_BYTES))
    except ABSENT:
        return None


def _assemble(
    run: Run, status: str, events: BinaryIO, output: BinaryIO, memory: AssemblyCache, on_hours: OnHours
) -> None:
    """Unless the engine itself brought the workflow to `status`, the document is marked as reconstructed."""
    record = run.record

    def amend(call: Json) -> None:
        call.pop(FOR_A_LATER_OWNER, None)
        _add_job(run, call, on_hours)
        if status in ENDED and call.get("executionStatus") in UNFINISHED:
            call |= {"executionStatus": "Aborted", "end": record.end or timestamp()}
        elif status in ENDED and call.get("status") not in (None, *FINAL):  # a subworkflow
            call |= {"status": "Aborted", "end": record.end or timestamp()}

    assembler = Assembler(events, amend, lambda text: run.as_written(_in_our_words(text)), memory)
    head = assembler.head(record.id)
    by_engine = head.get("status") == status and status in FINAL
    head = {"workflowName": record.name, "submission": record.submission, "inputs": {}, "outputs": {}} | head
    head |= {"status": status, "launcher": {"run": record.run, "reconstructed": not by_engine}}
    head["launcher"] |= {key: value for key, value in (("until", record.until), ("halted", record.halted)) if value}
    if status in ENDED:
        head.setdefault("end", record.end)
    if record.problems:
        head["failures"] = [{"message": str(problem), "causedBy": []} for problem in record.problems]
    assembler.write(head, output)


def encoded(run: Run, memory: AssemblyCache | None = None) -> bytes:
    """The metadata of any run, live or ended, with its paths as they are now."""
    with events_of(run) or io.BytesIO() as events:
        status = run.status
        document = read_bytes(run.record.metadata) if status in ENDED and run.record.metadata else None
        if document:
            _check_whole(document, run)
        else:
            output = io.BytesIO()
            _assemble(run, status, events, output, memory or AssemblyCache(), lambda folder, hours: None)
            document = output.getvalue()
    return run.moved.of_json(document) if run.moved else document


def _check_whole(document: bytes, run: Run) -> None:
    try:
        msgspec.json.decode(document.decode("utf-8-sig"), type=dict[str, msgspec.Raw])
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        advice = (
            f"Restore it from a backup. Or `launcher rerun {run.handle}` makes a new one, reusing the finished tasks."
        )
        raise Damaged(f"This run's metadata is damaged: {error}.", advice, Place(run.record.metadata or "")) from None


def outputs_of(run: Run) -> dict[str, Any]:
    """Each file by a path that leads to it."""
    outputs = outputs_as_recorded(run)
    return _past_links(outputs, run.moved) if run.moved else outputs


def broken_outputs(run: Run) -> Problem | None:
    """Those that were reused from a run whose files have been deleted since."""
    own, out_dir = f"{run.record.workflow_root}/", f"{run.record.out_dir}/"
    gone = [
        path
        for path in texts_in(outputs_of(run))
        if path.startswith(out_dir) and is_of_a_task(path) and "\0" not in path and not os.path.exists(path)
        if not path.startswith(own) or os.path.islink(path)
    ]
    if not gone:
        return None
    message = f"{count(len(gone), 'output file')} of run {run.record.run} cannot be opened: {gone[0]}"
    cause = f"It was reused from {os.path.realpath(gone[0])}, which has been deleted."
    advice = (
        f"Make it again with `launcher rerun {run.handle}`. `launcher cleanup` deletes runs without harm to others."
    )
    more = ", ..." if len(gone) > 1 else ""
    return Problem(f"{message}{more}\n{cause}", advice)


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        for item in items:
            yield from texts_in(item)
    elif isinstance(value, str):
        yield value


def outputs_as_recorded(run: Run) -> dict[str, Any]:
    """From the top of the document, which ends where the calls begin. They can be a thousand times its size."""
    if run.status != "Succeeded" or not run.record.metadata or not exists(run.record.metadata):
        return {}
    with retrying(lambda: Path(run.record.metadata or "").open("rb")) as stream:
        lines = iter(lambda: stream.readline(_LONGEST_PIECE), b"")
        before_the_calls = takewhile(lambda line: not line.startswith(CALLS_BEGIN), lines)
        head = b"".join(before_the_calls)
    with ignoring(msgspec.DecodeError):
        head = run.moved.of_json(head) if run.moved else head
        return msgspec.json.decode(head.rstrip(b",\n") + b"}", type=_Outputs).outputs
    from caper_like.runs.document import decoded, parse

    return decoded(parse(encoded(run), run.record.metadata).outputs)  # it was reformatted, or is damaged


def _past_links(value: Any, moved: Relocation) -> Any:
    if isinstance(value, dict):
        return {key: _past_links(item, moved) for key, item in value.items()}
    if isinstance(value, list):
        return [_past_links(item, moved) for item in value]
    is_ours = isinstance(value, str) and value.startswith(f"{moved.new}/") and "\0" not in value
    if not is_ours:
        return value
    # A link that the task itself made gives the output its name.
    return [path for path in moved.link_chain(value) if os.path.basename(path) == os.path.basename(value)][-1]


def _add_job(run: Run, call: Json, on_hours: OnHours) -> None:
    """Cromwell knows neither the scheduler's job id nor, for a killed task, the exit code."""
    if call.get("jobId") == HANDED_OVER:
        del call["jobId"]
    hours = call.pop(HOURS_OF_THE_JOB, None)
    if "callRoot" not in call:
        return
    folder = run.locate(call["callRoot"])
    if hours and call.get("executionStatus") == "Done":  # a wide run's records have long left the disk's cache
        on_hours(folder, Hours(*hours))
        return
    job = None
    with ignoring(Damaged):
        job = read_job(folder)
    if not job:
        return
    on_hours(folder, hours_of([job]))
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
