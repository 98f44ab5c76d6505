"""The diagnoses of many samples, with each cause once, and the one command that continues them."""

import shlex
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from caper_like.diagnose import remedy
from caper_like.diagnose.findings import Finding
from caper_like.diagnose.likeness import same_causes
from caper_like.diagnose.report import Report
from caper_like.diagnose.subject import Subject
from caper_like.runs.record import PARTIAL


class SharedFinding(Struct):
    finding: Finding
    """That of the first sample that has it, with a remedy that is enough for all."""
    samples: list[str]


def shared_findings(reports: Iterable[Report]) -> list[SharedFinding]:
    """The most common first. Samples that all failed alike give one."""
    found = [(report.label or report.run or "", finding) for report in reports for finding in report.problems]
    groups = same_causes([(sample, finding.likeness) for sample, finding in found])
    shared = [_shared([found[position] for position in group]) for group in groups]
    return sorted(shared, key=lambda each: -len(each.samples))


def continuation(diagnosed: Sequence[tuple[Subject, Report]]) -> str | None:
    """For all the samples that can go on, with the remedies of all their causes."""
    unfinished = ((subject, report) for subject, report in diagnosed if report.next and report.status != PARTIAL)
    runs = [(subject, subject.run, report) for subject, report in unfinished if subject.run]
    arguments = remedy.enough_for_all(each.arguments for _, _, report in runs for each in report.problems)
    commands = {subject.continuation(arguments) for subject, _, _ in runs}
    if len(commands) <= 1:
        return next(iter(commands), None)
    study, *other_studies = {run.record.study for _, run, _ in runs}
    if study and not other_studies and any(run.record.halted for _, run, _ in runs):
        return shlex.join(["launcher", "rerun", study, "--failed", *arguments])  # they may be thousands
    return shlex.join(["launcher", "rerun", *(run.handle for _, run, _ in runs), *arguments])


def _shared(found: list[tuple[str, Finding]]) -> SharedFinding:
    findings = [finding for _, finding in found]
    calls = findings[0].calls
    for finding in findings:
        if not _names_in(finding.calls) <= _names_in(calls):
            calls = [*calls, *finding.calls]
    neediest = max(findings, key=lambda finding: list(map(remedy.amount_in, finding.arguments)))
    first = replace(findings[0], calls=calls, advice=neediest.advice, arguments=neediest.arguments)
    return SharedFinding(first, list(dict.fromkeys(sample for sample, _ in found)))


def _names_in(calls: list[str]) -> frozenset[str]:
    return frozenset(call.partition("[")[0] for call in calls)
