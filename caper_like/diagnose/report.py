"""The diagnosis: one finding for each distinct cause, the root cause first."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from caper_like.base.quantities import seconds_of
from caper_like.base.urls import is_remote
from caper_like.diagnose import remedy
from caper_like.diagnose.causes import UNKNOWN, CauseMatch
from caper_like.diagnose.evidence import Evidence
from caper_like.diagnose.findings import Finding, finding_of, likeness_of_match, plain_summary
from caper_like.diagnose.identify import identify
from caper_like.diagnose.likeness import likeness_of, same_causes
from caper_like.diagnose.run_findings import run_findings, unexplained_failure
from caper_like.diagnose.shard_ranges import call_ranges
from caper_like.diagnose.subject import Subject
from caper_like.diagnose.waiting import Wait, waits
from caper_like.jobs.record import Phase, Verdict
from caper_like.runs import document
from caper_like.runs.document import Shard, leaves
from caper_like.runs.events import UNFINISHED, accepts
from caper_like.runs.partial import command_for_the_rest, why_it_stops_short
from caper_like.runs.record import ENDED, LOST, NOT_STARTED, PARTIAL

_REMOTE_SAMPLE = 5


class Report(Struct, kw_only=True):
    run: str | None
    id: str | None
    name: str | None
    label: str | None = None
    status: str
    seconds: float | None
    problems: list[Finding]
    waiting: list[Wait]
    completed: list[str]
    completed_count: int
    next: str | None
    """The command that continues the run."""
    note: str | None = None
    """Why it stops short of the workflow's end, without a failure of its own."""
    is_a_test: bool = False
    """If so, `next` reuses nothing."""


def diagnose(subject: Subject, show_stdout: bool = False, names_completed: bool = True) -> Report:
    """Naming the completed tasks is most of the work for a large run that went well."""
    workflow, run = subject.workflow, subject.run
    done = [shard for shard in subject.tasks if shard.last.execution_status == "Done"]
    others = [shard for shard in subject.tasks if shard.last.execution_status != "Done"]
    failed = [shard for shard in others if has_failed(subject, shard)]
    findings = [*run_findings(subject), *_of_tasks(subject, failed, show_stdout), *_of_workflow(subject, failed)]
    if run and workflow.status == "Failed" and not findings:
        findings.append(unexplained_failure(run))
    for finding in findings:
        if not finding.likeness.kind:
            finding.likeness = likeness_of(Evidence(subject, None, []), finding.cause, [finding.message])
    under_way = (shard for shard in others if shard.last.execution_status in UNFINISHED)
    unfinished = [shard for shard in under_way if not has_failed(subject, shard)]
    start = seconds_of(run.record.submission if run else workflow.start)
    end = seconds_of(workflow.end)
    return Report(
        run=run.record.run if run else None,
        id=workflow.id,
        name=workflow.workflow_name,
        label=run.record.str_label if run else None,
        status=workflow.status,
        seconds=round(end - start, 1) if start and end else None,
        problems=findings,
        waiting=[] if workflow.status in ENDED else waits(subject, unfinished),
        completed=call_ranges(done) if names_completed else [],
        completed_count=len(done),
        next=_next_command(subject, findings),
        note=why_it_stops_short(run) if run else None,
        is_a_test=bool(run and run.record.is_a_test),
    )


def _next_command(subject: Subject, findings: list[Finding]) -> str | None:
    run, status = subject.run, subject.workflow.status
    if run and status == PARTIAL:
        return command_for_the_rest(run.handle)
    has_a_server = run and run.record.server
    if status in ("Failed", "Aborted", NOT_STARTED) or (status == LOST and not has_a_server):
        return subject.continuation(remedy.enough_for_all(each.arguments for each in findings))
    return None


def finding_for(subject: Subject, shard: Shard) -> Finding | None:
    """Why its last attempt failed, also if there will be another."""
    if shard.last.execution_status != "RetryableFailure" and not has_failed(subject, shard):
        return None
    failure = Evidence.of_shard(subject, shard)
    return finding_of(failure, identify(failure), [shard])


def has_failed(subject: Subject, shard: Shard) -> bool:
    """An attempt that a retry mended, or may yet mend, is no failure."""
    status = shard.last.execution_status
    if status == "RetryableFailure":
        return subject.workflow.status in ENDED
    if status in ("Failed", "Unstartable") or (status == "Aborted" and shard.last.failures):
        return True
    # Cromwell notices only at its next poll, and after an abort never.
    job = subject.job_of(shard.last) if status != "Done" else None
    if not job or job.phase is not Phase.ENDED or job.verdict is Verdict.ABORTED:
        return False
    accepted = document.decoded(shard.last.runtime_attributes).get("continueOnReturnCode", "0")
    return job.verdict is not Verdict.EXITED or not accepts(accepted, job.last.exit_code or 0)


def _of_tasks(subject: Subject, failed: list[Shard], show_stdout: bool) -> Iterator[Finding]:
    shards = sorted(failed, key=lambda shard: shard.last.end or "~")  # those without an end come last
    remote_logs: Counter[tuple[str, int | None]] = Counter()
    unread: set[int] = set()
    failures = []
    for position, shard in enumerate(shards):
        failure = Evidence.of_shard(subject, shard)
        if is_remote(shard.last.stderr or "") and not failure.job:  # each such log is a request
            remote_logs[shard.name, failure.exit_code] += 1
            if remote_logs[shard.name, failure.exit_code] > _REMOTE_SAMPLE:
                failure.logs = {}
                unread.add(position)
        sample = subject.sample_names.of_shard(shard) or str(shard)
        failures.append((sample, likeness_of_match(failure, identify(failure))))
    for group in same_causes(failures):
        members = [shards[position] for position in group]
        failure = Evidence.of_shard(subject, members[0])
        if group[0] in unread:
            failure.logs = {}
        match = identify(failure)
        if group[0] in unread and not match.advice:
            match = _not_read(failure)
        yield finding_of(failure, match, members, show_stdout)


def _not_read(failure: Evidence) -> CauseMatch:
    explanation = (
        f"{plain_summary(failure)} Its logs are remote, and only those of {_REMOTE_SAMPLE} such tasks were read."
    )
    return CauseMatch(UNKNOWN, explanation, f"Read {failure.attempt.stderr}.")


def _of_workflow(subject: Subject, failed: list[Shard]) -> Iterator[Finding]:
    """Failures that no task accounts for. A workflow's own list repeats those of its tasks."""
    if subject.run and subject.run.record.problems:
        return
    explained = {message for shard in failed for message in leaves(shard.last.failures)}
    failures: list[tuple[Evidence, Shard | None]] = []
    for message, shard in _messages_of_workflows(subject):
        if message not in explained and not (failed and message.startswith("Job ")):
            failures.append((Evidence(subject, None, [message]), shard))
            explained.add(message)
    likenesses = [(failure.engine_text, likeness_of_match(failure, identify(failure))) for failure, _ in failures]
    for group in same_causes(likenesses):
        failure = failures[group[0]][0]
        members = (failures[position][1] for position in group)
        yield finding_of(failure, identify(failure), [shard for shard in members if shard])


def _messages_of_workflows(subject: Subject) -> Iterator[tuple[str, Shard | None]]:
    """Those of each subworkflow, with its call, and then the top workflow's."""
    for shard in subject.shards:
        if document.is_task(shard):
            continue
        inner = shard.last.sub_workflow_metadata
        failures = list(inner.failures) if inner else []
        failures += shard.last.failures
        yield from ((message, shard) for message in leaves(failures))
    yield from ((message, None) for message in leaves(subject.workflow.failures))
