"""The diagnoses of many samples, with each cause once."""

import re
from collections.abc import Iterable

from msgspec import Struct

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
            calls = frozenset(call.partition("[")[0] for call in finding.calls)
            words = f"{finding.message} {finding.telling_line}"
            gist = without_particulars(re.sub(rf"(?<![^\W_]){re.escape(label)}(?![^\W_])", "", words)).split()
            exit_code = finding.usage and finding.usage.exit_code
            samples = shared.setdefault((finding.cause, calls, exit_code, *gist), SharedFinding(finding, [])).samples
            samples += [] if samples[-1:] == [label] else [label]
    return sorted(shared.values(), key=lambda each: -len(each.samples))
