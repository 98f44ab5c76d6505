"""A run's state and the tree of its calls, as text."""

from collections.abc import Iterator

from caper_like.base.disk import lacks_room
from caper_like.base.quantities import count, format_duration
from caper_like.base.reporter import NOT_YET_RUNNING
from caper_like.cli.output import STATUS_COLOURS, as_text, local_time, problem_text, styled, table
from caper_like.cli.text import joint
from caper_like.manage.status import STATES_BY_URGENCY, Overview, StatusNode
from caper_like.planning.joint.staleness import StalenessCheck
from caper_like.runs.doubts import doubts_of
from caper_like.runs.engine_activity import occupation_of
from caper_like.runs.metadata import broken_outputs
from caper_like.runs.partial import command_for_the_rest, why_it_stops_short
from caper_like.runs.record import ENDED, LOST, PARTIAL, Run

_SHARDS_SHOWN = 8
_COLOURS = {"failed": "red", "running": "blue", "done": "green", "reused": "cyan", "aborted": "yellow"}


def status_lines(
    run: Run, overview: Overview, tree: list[StatusNode], show_all: bool, standings: StalenessCheck
) -> Iterator[str]:
    record, status = run.record, run.status
    label = f", {record.str_label}" if record.str_label else ""
    title = as_text(f"Run {record.run} ({record.name}{label})")
    yield f"{title}: {styled(status, fg=STATUS_COLOURS.get(status), bold=True)}"
    times = (("submitted", record.submission), ("started", record.start), ("ended", record.end))
    dates = ", ".join(f"{verb} {local_time(time)}" for verb, time in times if time)
    yield as_text(f"{record.user} on {record.backend}; {dates}")
    if record.pipeline:
        yield as_text(f"Pipeline: {record.pipeline.described()}")
    yield from (as_text(f"Override: {each}") for each in overview.subject.overrides.in_effect())
    yield from joint.lines_of_a_run(run, standings)
    failed = overview.counts.get("failed")
    if failed:
        outlook = "" if status in ENDED else " already, so the run will fail"
        yield styled(f"{count(failed, 'task')} failed{outlook}. See why: launcher troubleshoot {run.handle}", fg="red")
    why = why_it_stops_short(run)
    if why:
        yield as_text(why)
    if status == PARTIAL:
        yield f"To run the rest: {command_for_the_rest(run.handle)}"
    for warning in filter(None, [*doubts_of(run), broken_outputs(run)]):
        yield problem_text(warning, "warning")
    occupation = occupation_of(run)
    if status == LOST:
        advice = f"See how to go on: launcher troubleshoot {run.handle}"
        yield styled(f"The launcher process that ran it is gone. {advice}", fg="red")
    elif status not in ENDED and lacks_room(run.folder):
        yield styled("Paused, because the disk is full. Free some space, and it goes on by itself.", fg="yellow")
    elif occupation:
        yield as_text(f"For {format_duration(occupation.seconds)} the engine has been {occupation.words}.")
    if tree:
        header = [styled(title, dim=True) for title in ("call", "state", "job", "host", "time")]
        yield "\n" + table([header, *_rows(tree, "", show_all)])


def _rows(nodes: list[StatusNode], indent: str, show_all: bool) -> Iterator[list[str]]:
    shown = nodes
    if not show_all and len(nodes) > _SHARDS_SHOWN + 1 and nodes[0].name.startswith("["):
        by_urgency = sorted(nodes, key=lambda node: STATES_BY_URGENCY.index(node.state))
        urgent = set(map(id, by_urgency[:_SHARDS_SHOWN]))
        shown = [node for node in nodes if id(node) in urgent]
    for node in shown:
        task = node.task
        if task:
            state = f"{task.state} ({task.reason})" if task.reason else task.state
            if task.attempt > 1:
                state += f", attempt {task.attempt}"
            seconds = task.queued_seconds if task.state in NOT_YET_RUNNING else task.running_seconds
            facts = [task.job_id or "", task.host or "", "" if seconds is None else format_duration(seconds)]
        else:
            state = ", ".join(f"{number} {name}" for name, number in node.counts.items())
            facts = ["", "", ""]
        yield [
            as_text(f"{indent}{node.name} {node.sample}".rstrip()),
            styled(state, fg=_COLOURS.get(node.state)),
            *map(as_text, facts),
        ]
        yield from _rows(node.children, f"{indent}  ", show_all)
    if len(shown) < len(nodes):
        yield [f"{indent}...", styled(f"{len(nodes) - len(shown):,} more (--all)", dim=True), "", "", ""]
