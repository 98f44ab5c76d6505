"""run --stub, and what it prints."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import asdict, replace

from caper_like.authoring.stub import StubRun, stub
from caper_like.base.errors import Place, Problem, Refused
from caper_like.base.quantities import count, some_of
from caper_like.cli.options import Context
from caper_like.cli.output import as_text, print_json, result, styled, table
from caper_like.diagnose.shard_ranges import path_ranges
from caper_like.engine import MOST_INVENTED_SHARDS, Decision, StubCall
from caper_like.planning.request import Request
from caper_like.runs.document import spell

_REQUESTS_OF_A_CALL = 4
_PROBLEMS_AT_A_PLACE = 3
_WIDEST_CALL, _WIDEST_RANGES, _LONGEST_EXPRESSION = 50, 30, 100


class _StubShard(NamedTuple):
    sample: str | None
    call: StubCall

    @property
    def request(self) -> str:
        return f"{self.call.request}, {self.call.disks}" if self.call.disks else str(self.call.request)


def run_stub(request: Request, context: Context, dry_run: bool) -> int:
    if dry_run:
        raise Refused("--stub walks through the workflow, and --dry-run writes Cromwell's files.", "Use one of them.")
    run = stub(request, context.settings, context.reporter)
    for warning in _folded(run.warnings):
        context.reporter.warn(warning)
    context.reporter.close()
    if context.as_json:
        print_json(_as_json(run))
    else:
        result("\n".join(_lines(run)))
    Refused.raise_any(_folded(run.mistakes))
    return 0


def _as_json(run: StubRun) -> dict[str, object]:
    calls = []
    for sample, of_sample in run.calls.items():
        for call in of_sample:
            fields = {"call": spell(call.path), "sample": sample, **asdict(call), "request": asdict(call.request)}
            del fields["path"]
            calls.append(fields)
    return {
        "stub": True,
        "workflow": run.workflow,
        "folder": run.folder,
        "calls": calls,
        "decisions": run.decisions,
        "warnings": run.warnings,
        "problems": run.mistakes,
    }


def _folded(problems: Sequence[Problem]) -> Iterator[Problem]:
    """So that one mistake in a thousand shards does not push the others off the screen."""
    by_place: dict[Place | None, list[Problem]] = defaultdict(list)
    for problem in problems:
        by_place[problem.place].append(problem)
    for place, alike in by_place.items():
        *shown, last = alike[:_PROBLEMS_AT_A_PLACE] if place else alike
        yield from shown
        more = len(alike) - len(shown) - 1
        advice = f"{last.advice} This line fails {count(more, 'more time')}; --json lists all."
        yield replace(last, advice=advice) if more else last


def _lines(run: StubRun) -> Iterator[str]:
    by_name: dict[str, list[_StubShard]] = defaultdict(list)
    for sample, calls in run.calls.items():
        for call in calls:
            by_name[call.name].append(_StubShard(sample, call))
    rows = [_row(group, len(run.calls)) for shards in by_name.values() for group in _by_request(shards)]
    if any(len(name) > _WIDEST_CALL for name in by_name):
        rows = [[name.removeprefix(f"{run.workflow}."), *rest] for name, *rest in rows]
    if rows:
        titles = ("call", "tasks", "request", "invented" if any(row[-1] for row in rows) else "")
        yield table([[styled(title, dim=True) if title else "" for title in titles], *rows]) + "\n"
    if run.decisions:
        yield "Invented values decided these, so a real run may differ:"
        yield from (as_text(line) for decision in run.decisions for line in _decision_lines(decision))
        yield ""
    tasks = count(sum(map(len, run.calls.values())), "task")
    of_samples = "" if None in run.calls else f" for {count(len(run.calls), 'sample')}"
    if run.mistakes:
        yield f"Nothing was run. {run.workflow} has {tasks}{of_samples}, but a real run would fail."
    else:
        yield f"Nothing was run. {run.workflow} would run {tasks}{of_samples}."
    if rows:
        yield as_text(f"The commands are in {run.folder}")


def _by_request(shards: list[_StubShard]) -> list[list[_StubShard]]:
    """The shards of one call share a row, unless they have just a few different requests."""
    groups: dict[str, list[_StubShard]] = defaultdict(list)
    for shard in shards:
        groups[shard.request].append(shard)
    return list(groups.values()) if len(groups) <= _REQUESTS_OF_A_CALL else [shards]


def _row(shards: list[_StubShard], samples: int) -> list[str]:
    def size(shard: _StubShard) -> tuple[int, ...]:
        request = shard.call.request
        return request.memory_mb or 0, request.cpu, request.minutes or 0

    name = ", ".join(path_ranges(shard.call.path for shard in shards))
    name = name if len(name) <= len(shards[0].call.name) + _WIDEST_RANGES else shards[0].call.name
    own_samples = list(dict.fromkeys(shard.sample or "" for shard in shards))
    if len(own_samples) < samples:
        name += f" ({some_of(own_samples, 3)})"
    ordered = sorted(shards, key=size)
    least, most = ordered[0].request, ordered[-1].request
    invented = dict.fromkeys(attribute for shard in shards for attribute in shard.call.invented)
    if any(shard.call.decided_by for shard in shards):
        invented["number of tasks"] = None
    request = least if least == most else f"from {least} to {most}"
    return [as_text(name), f"{len(shards):,}", as_text(request), as_text(", ".join(invented))]


def _decision_lines(decision: Decision) -> Iterator[str]:
    expression = decision.expression
    calls = some_of(decision.calls, 4)
    if len(expression) > _LONGEST_EXPRESSION:
        expression = f"{expression[:_LONGEST_EXPRESSION]}..."
    if decision.kind == "scatter":
        outcome = f"the scatter over {expression} has {count(decision.outcome, 'shard')}"
        if decision.outcome > MOST_INVENTED_SHARDS:
            outcome += f", of which {MOST_INVENTED_SHARDS} are shown"
        effect = f" It calls {calls}."
    else:
        outcome = f"the condition {expression} is {str(decision.outcome).lower()}"
        effect = f" That {'leads to' if decision.outcome else 'leaves out'} {calls}."
    yield f"  {decision.place}: {outcome}."
    yield f"    It follows from {some_of(decision.decided_by, 4)}.{effect if calls else ''}"
