"""A run's metadata: Cromwell's, with what only our job records know put in."""

from pathlib import Path

import msgspec

from caper_like.base.quantities import timestamp
from caper_like.cromwell.events import FINAL, UNFINISHED
from caper_like.cromwell.handoff import in_our_words
from caper_like.cromwell.metadata import Assembler, Json
from caper_like.jobs.record import Phase, Verdict, read_job
from caper_like.runs.record import ENDED, Run


def assemble(run: Run, status: str) -> Json:
    """The document as it stands. If Cromwell did not itself bring the workflow to `status`, it says so."""
    record = run.record

    def amend_call(call: Json) -> None:
        _add_job(call)
        if status in ENDED and call.get("executionStatus") in UNFINISHED:
            call |= {"executionStatus": "Aborted", "end": record.end or timestamp()}

    document = Assembler(run.events, amend_call, lambda text: run.real_paths(in_our_words(text))).assemble() or {}
    by_cromwell = document.get("status") == status and status in FINAL
    defaults = {"id": record.id, "workflowName": record.name, "submission": record.submission}
    document = defaults | {"inputs": {}, "outputs": {}, "calls": {}} | document | {"status": status}
    if status in ENDED:
        document.setdefault("end", record.end)
    if record.problems:
        document["failures"] = [{"message": str(problem), "causedBy": []} for problem in record.problems]
    return document | {"launcher": {"run": record.run, "reconstructed": not by_cromwell}}


def encoded(run: Run) -> bytes:
    """The metadata of any run, live or ended."""
    status = run.status
    if status in ENDED and run.record.metadata and Path(run.record.metadata).exists():
        return Path(run.record.metadata).read_bytes()
    return msgspec.json.format(msgspec.json.encode(assemble(run, status))) + b"\n"


def _add_job(call: Json) -> None:
    """Cromwell knows neither the scheduler's job id nor, for a killed task, the exit code."""
    if not (job := read_job(call["callRoot"]) if "callRoot" in call else None):
        return
    call.pop("jobId", None)
    if job.last.job_id:
        call["jobId"] = job.last.job_id
    if job.phase is Phase.ENDED:
        call.pop("returnCode", None)
        if job.last.exit_code is not None:
            call["returnCode"] = job.last.exit_code
    if call.get("executionStatus") != "Done" or job.verdict is not Verdict.EXITED:
        call["launcherJob"] = job  # so that the file alone is enough for a diagnosis
