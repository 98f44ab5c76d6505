"""The diagnoses of many samples, with each cause once."""

import re
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from caper_like.diagnose.report import Finding, Report, without_particulars


class SharedFinding(Struct):
    finding: Finding
    """That of the first sample that has it."""
    samples: list[str]


def fold(reports: Iterable[Report]) -> list[SharedFinding]:
    """The most common first."""
    shared: dict[tuple[object, ...], SharedFinding] = {}
    for report in reports:
        label = report.label or report.run or ""
        for finding in report.problems:
            # Calls of one task fail alike, unless the remedy is an argument that names one of them.
            where = (not finding.arguments and finding.source) or _names_in(finding.calls)
            words = f"{finding.message} {finding.telling_line}"
            gist = without_particulars(re.sub(rf"(?<![^\W_]){re.escape(label)}(?![^\W_])", "", words)).split()
            exit_code = finding.usage and finding.usage.exit_code
            first = shared.setdefault((finding.cause, where, exit_code, *gist), SharedFinding(finding, []))
            if not _names_in(finding.calls) <= _names_in(first.finding.calls):
                first.finding = replace(first.finding, calls=[*first.finding.calls, *finding.calls])
            first.samples += [] if first.samples[-1:] == [label] else [label]
    return sorted(shared.values(), key=lambda each: -len(each.samples))


def _names_in(calls: list[str]) -> frozenset[str]:
    return frozenset(call.partition("[")[0] for call in calls)
