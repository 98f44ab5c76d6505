"""Whether a task's result was reused, and if not, what changed since it last ran."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from caper_like.base.errors import LauncherError
from caper_like.diagnose.subject import Subject
from caper_like.diagnose.tasks import tasks_of
from caper_like.runs import index
from caper_like.runs.attributes import HASHED_ATTRIBUTES, attribute_as_written
from caper_like.runs.document import Shard, decoded
from caper_like.runs.record import Run

_RUNS_LOOKED_AT = 20
# Cromwell records a hash of every attribute, but only these decide a hit.
_DECIDING = (*HASHED_ATTRIBUTES, "docker", "continueOnReturnCode", "failOnStderr")
_WHOLE_PARTS = {
    "command template": "the command",
    "backend name": "the backend",
    "language": "the version of WDL",
    "types": "the types that it declares",
}


class Reuse(Struct, kw_only=True):
    reused: bool
    explanation: str
    run: str | None = None
    """The run that it was reused from, or compared with."""
    changed: list[str] = []


def reuse_of(subject: Subject, shard: Shard) -> Reuse:
    caching = decoded(shard.attempts[0].call_caching)  # retries never read the cache
    earlier = _earlier_runs(subject.run) if subject.run else []
    if caching.get("hit"):
        workflow_id = str(caching.get("result", "")).removeprefix("Cache Hit: ").partition(":")[0]
        source = next((run.record.run for run in earlier if _ran(run, workflow_id)), None)
        return Reuse(
            reused=True,
            run=source,
            explanation=f"Reused from {f'run {source}' if source else f'workflow {workflow_id}'}.",
        )
    if "Read" not in caching.get("effectiveCallCachingMode", ""):
        return Reuse(reused=False, explanation="Call caching was off for it.")
    for run in [run for run in earlier if run.record.name == subject.workflow.workflow_name][:_RUNS_LOOKED_AT]:
        with suppress(LauncherError):
            tasks = tasks_of(Subject.of_run(run, subject.settings))
            if before := next((task for task in tasks if task.path == shard.path), None):
                if subject.run and run.record.engine != subject.run.record.engine:
                    explanation = (
                        f"Not reused: run {run.record.run} had the other engine, and each remembers its own tasks."
                    )
                    return Reuse(reused=False, run=run.record.run, explanation=explanation)
                return _comparison(run.record.run, before, caching)
    return Reuse(
        reused=False, explanation="Not reused: no earlier run has this task." if subject.run else "Not reused."
    )


def _comparison(run: str, before: Shard, caching: dict[str, Any]) -> Reuse:
    then, now = (dict(_flat(each.get("hashes", {}))) for each in (decoded(before.last.call_caching), caching))
    changed = sorted({_described(key) for key in then.keys() | now.keys() if then.get(key) != now.get(key)} - {""})
    if before.last.execution_status != "Done":
        return Reuse(reused=False, run=run, explanation=f"Not reused: it did not finish in run {run}.")
    if changed and now:
        return Reuse(
            reused=False, run=run, changed=changed, explanation=f"Changed since run {run}: {', '.join(changed)}."
        )
    explanation = f"Its command and inputs are as in run {run}, so its files there are gone, its image changed, or that run kept no cache."
    return Reuse(
        reused=False, run=run, explanation=explanation if now else "Not reused. Its hashes are not recorded yet."
    )


def _flat(hashes: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(hashes, dict):
        for key, value in hashes.items():
            yield from _flat(value, (*path, key.strip()))
    else:
        yield path, hashes


def _described(path: tuple[str, ...]) -> str:
    kind, name = path[0], path[1] if len(path) > 1 else ""
    if kind == "runtime attribute":
        return f"the runtime attribute {attribute_as_written(name)}" if name in _DECIDING else ""
    if kind in ("input", "declaration", "output expression"):
        return f"the {kind.split()[0]} {name.rpartition(' ')[2]}"
    return _WHOLE_PARTS.get(kind, "")


def _earlier_runs(run: Run) -> list[Run]:
    known = {each.record.run: each for each in (*index.all_runs(), *index.runs_under(Path(run.record.out_dir)))}
    earlier = [each for each in known.values() if each.record.submission < run.record.submission]
    return sorted(
        earlier, key=lambda each: (each.record.out_dir == run.record.out_dir, each.record.submission), reverse=True
    )


def _ran(run: Run, workflow_id: str) -> bool:
    """A subworkflow's id is part of its calls' paths."""
    return run.record.id == workflow_id or any(workflow_id in folder for folder in run.job_folders())
