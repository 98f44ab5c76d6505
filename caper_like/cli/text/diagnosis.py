"""A diagnosis, and one task's details, as text."""

import time
from collections.abc import Iterator, Sequence

import msgspec

from caper_like.base.quantities import count, format_duration, some_of
from caper_like.cli.output import STATUS_COLOURS, as_text, styled
from caper_like.diagnose.causes import TRANSIENT_CAUSES
from caper_like.diagnose.findings import Finding
from caper_like.diagnose.inspection import Inspection
from caper_like.diagnose.remedy import OTHER_ENGINE
from caper_like.diagnose.report import Report
from caper_like.diagnose.usage import usage_words
from caper_like.diagnose.waiting import Wait

_IN_FULL = 3
_IN_BRIEF = 8
_LONGEST_LIST = 100
_STATUS_SENTENCES = {
    "Succeeded": "Nothing failed.",
    "Aborted": "Nothing failed before it was stopped.",
    "Failed": "The metadata records no reason. The engine's log may.",
    "Preparing": "It is downloading its inputs.",
    "Queued": "It is waiting for its leader job to start. `launcher hpc list` says why.",
    "Submitted": "It is waiting for the engine to start it: on a server, max-concurrent-workflows run at a time.",
    "On Hold": "It is waiting for `launcher unhold`.",
    "Paused": "It is waiting for `launcher resume`.",
}


def report_lines(report: Report, show_completed: bool = False, show_all: bool = False) -> Iterator[str]:
    status = styled(report.status, fg=STATUS_COLOURS.get(report.status), bold=True)
    who = f"Run {report.run}" if report.run else f"Workflow {report.id or ''}".strip()
    after = f" after {format_duration(report.seconds)}" if report.seconds is not None else ""
    named = f" ({report.name})" if report.name else ""
    yield f"{as_text(who + named)}: {status}{after}, {count(report.completed_count, 'task')} finished."
    if report.note:
        yield as_text(report.note)
    in_full = report.problems if show_all else report.problems[:_IN_FULL]
    for finding in in_full:
        yield ""
        yield from finding_lines(finding)
    rest = report.problems[len(in_full) :]
    if rest:
        yield f"\n{count(len(rest), 'more cause')} (--all shows each in full):"
        yield from (brief_line(_listed(each.calls) or "workflow", each) for each in rest[:_IN_BRIEF])
        yield from and_more(rest, _IN_BRIEF)
    if report.waiting:
        yield "\nIts jobs, as last recorded:" if report.status == "Lost" else "\nWaiting for:"
        yield from map(_wait_line, report.waiting[:_IN_BRIEF])
        yield from and_more(report.waiting, _IN_BRIEF)
    elif not report.problems and not (report.note and report.next):
        yield _status_sentence(report)
    if show_completed and report.completed:
        yield "\nFinished:"
        yield from (f"  {as_text(calls)}" for calls in report.completed)
    if report.next:
        lead = "To try it again" if report.is_a_test else lead_to_the_command(report.problems)
        yield f"\n{lead}:\n  {styled(report.next, bold=True)}"


def brief_line(who: str, finding: Finding) -> str:
    quoted = f" | {finding.last_line[-_LONGEST_LIST:]}" if finding.last_line else ""
    return as_text(f"  {who}: {finding.message}{quoted}")


def and_more(items: Sequence[object], shown: int) -> Iterator[str]:
    if len(items) > shown:
        yield f"  and {len(items) - shown:,} more"


def lead_to_the_command(findings: Sequence[Finding]) -> str:
    if any(OTHER_ENGINE in each.arguments for each in findings):
        return "To run it on the embedded engine, which does not reuse Cromwell's tasks"
    if all(each.arguments or each.cause in TRANSIENT_CAUSES for each in findings):
        return "To continue, reusing what has finished"
    return "To continue once that is put right, reusing what has finished"


def _status_sentence(report: Report) -> str:
    return _STATUS_SENTENCES.get(
        report.status, "No task is under way: the engine is starting, or is between two steps."
    )


def finding_lines(finding: Finding, samples: Sequence[str] = ()) -> Iterator[str]:
    """With `samples`, the finding is that of the first of them."""
    several = f" ({finding.count:,} tasks)" if finding.count > 1 and len(samples) < 2 else ""
    if len(samples) > 1:
        several += f" in {count(len(samples), 'sample')}"
    if samples or finding.samples:
        several += as_text(f": {some_of(samples or finding.samples)}")
    source = f"  {styled(finding.source, dim=True)}" if finding.source else ""
    yield styled(_listed(finding.calls) or "The workflow", fg="red", bold=True) + several + source
    yield f"  {styled(finding.message, bold=True)}"
    if finding.usage:
        first = f"{finding.example}: " if finding.count > 1 else ""
        attempts = [f"{finding.attempts} attempts"] if finding.attempts > 1 else []
        facts = [*usage_words(finding.usage), *attempts]
        if facts:
            yield as_text(f"  {first}{', '.join(facts)}")
    for excerpt in finding.evidence:
        yield f"  {styled(excerpt.source, dim=True)}"
        yield from (f"  {styled('|', dim=True)} {as_text(line)}" for line in excerpt.lines)
    yield f"  {styled('Next: ' + finding.advice, fg='cyan')}"


def _wait_line(wait: Wait) -> str:
    reason = ""
    if wait.reason:
        reason = f" {wait.reason}" if wait.reason.startswith("for ") else f" ({wait.reason})"
    since = f" since {time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(wait.since))}" if wait.since else ""
    age = f" ({format_duration(max(time.time() - wait.since, 0))})" if wait.since else ""
    jobs = f", job {_listed(wait.job_ids, 40)}" if wait.job_ids else ""
    advice = f"\n  Next: {wait.advice}" if wait.advice else ""
    return as_text(f"  {_listed(wait.calls)}: {wait.state}{reason}{since}{age}{jobs}{advice}")


def _listed(items: list[str], longest: int = _LONGEST_LIST) -> str:
    text = ", ".join(items)
    return text if len(text) <= longest else f"{text[:longest].rpartition(',')[0] or text[:longest]}, ..."


def inspection_lines(task: Inspection) -> Iterator[str]:
    def field(label: str, *lines: object) -> Iterator[str]:
        for number, line in enumerate(filter(None, lines)):
            title = "" if number else label
            padding = " " * (13 - len(title))
            yield f"{styled(title, dim=True)}{padding}{as_text(line)}"

    def pairs(values: dict[str, object]) -> list[str]:
        return [f"{name} = {msgspec.json.encode(value).decode()[:300]}" for name, value in sorted(values.items())]

    last = task.attempts[-1]
    yield f"{styled(task.task, bold=True)}: {as_text(task.status)}" + (f" in run {task.run}" if task.run else "")
    yield from field("Source", task.source)
    yield from field("Folder", task.folder, task.bucket_folder)
    yield from field("Command", *(task.command or "").splitlines())
    yield from field("Inputs", *pairs(task.inputs))
    yield from field("Outputs", *pairs(task.outputs))
    yield from field("Environment", last.usage.environment)
    attributes = ", ".join(f"{name} {value}" for name, value in task.runtime.items() if value)
    yield from field("Requests", last.request or attributes)
    yield from field("Overrides", *task.overrides)
    yield from field("Submitted as", last.submit_command)
    attempts = []
    for each in task.attempts:
        reruns = [count(each.reruns, "rerun")] if each.reruns else []
        attempts.append(", ".join([f"{each.attempt}: {each.status}", *usage_words(each.usage), *reruns]))
    yield from field("Attempts", *attempts)
    yield from field("Retries left", None if task.retries_left is None else str(task.retries_left))
    yield from field("Needed by", ", ".join(task.waited_on_by))
    yield from field("Call cache", task.reuse.explanation)
