"""Where a run's tasks stand, from the engine's view of its calls and our records of their jobs."""

from collections.abc import Iterable, Mapping

from caper_like.base.reporter import NOT_YET_RUNNING, STATES, Row
from caper_like.jobs.record import Job, Phase, Verdict
from caper_like.runs.events import QUEUED_ON_A_CLOUD, CallState, WorkflowState, awaited_run, wait_for_a_run
from caper_like.runs.record import NOT_STARTED, PARTIAL

STATE_OF_AN_ENDED_SAMPLE = {
    "Succeeded": "done",
    PARTIAL: "done",
    "Failed": "failed",
    "Aborted": "aborted",
    NOT_STARTED: "aborted",
}


def rows_of(workflow: WorkflowState, jobs: Mapping[str, Job]) -> list[Row]:
    rows: dict[str, Row] = {}
    followed = []
    for call in workflow.calls.values():
        if not call.is_task:
            continue
        if call.name not in rows:
            rows[call.name] = Row(call.name, dict.fromkeys(STATES, 0))
        row = rows[call.name]
        if call.status == "Done":  # of a wide scatter, nearly all are either this or the next
            row.counts["reused" if call.reused else "done"] += 1
        elif call.status == "QueuedInCromwell" and not (call.folder or call.backend_status or call.job_id):
            row.counts["waiting"] += 1
        else:
            followed.append((call, row))
    for call, row in followed:
        job = jobs.get(call.folder)
        is_not_retried = call.status == "RetryableFailure" and workflow.status == "Failed"
        state = "failed" if is_not_retried else state_of(call, job)
        row.counts[state] += 1
        if job and state in NOT_YET_RUNNING and job.reason and (row.since is None or job.since < row.since):
            is_a_schedulers_word = state == "queued" and not job.task.remote
            row.reason = f"queued: {job.reason}" if is_a_schedulers_word else f"{state} {job.reason}"
            row.since = job.since
        elif not job and state == "queued":
            row.reason = f"queued {QUEUED_ON_A_CLOUD[call.backend_status]}"
        elif state == "waiting" and awaited_run(call.backend_status):
            row.reason = f"waiting {wait_for_a_run(call.backend_status)}"
    return list(rows.values())


def summed(rows: Iterable[Row]) -> list[Row]:
    """One row for each call, from those of several runs."""
    sums: dict[str, Row] = {}
    for row in rows:
        if row.name not in sums:
            sums[row.name] = Row(row.name, dict.fromkeys(STATES, 0))
        total = sums[row.name]
        for state, number in row.counts.items():
            total.counts[state] += number
        if row.reason and not total.reason:
            total.reason, total.since = row.reason, row.since
    return list(sums.values())


def state_of(call: CallState, job: Job | None) -> str:
    if call.status == "Done":
        return "reused" if call.reused else "done"
    if call.status == "Aborted" or (job and job.verdict is Verdict.ABORTED):
        return "aborted"
    if call.status in ("Failed", "Unstartable"):
        return "failed"
    if call.status == "RetryableFailure":
        return "waiting"
    if not job:
        if call.job_id:  # a cloud, or a backend of the user's own: Cromwell's word is all there is
            return "queued" if call.backend_status in QUEUED_ON_A_CLOUD else "running"
        return "waiting"
    if job.phase is not Phase.ENDED:
        return job.phase.value
    # Cromwell notices the end of a job only at its next poll.
    return "done" if job.verdict is Verdict.EXITED and call.accepts(job.last.exit_code or 0) else "failed"
