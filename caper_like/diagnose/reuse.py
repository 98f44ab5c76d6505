"""Whether a task's result was reused, and if not, what changed since it last ran."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from caper_like.base.task_paths import WORKFLOW_ID, is_of_a_task
from caper_like.base.urls import redact, redacted
from caper_like.diagnose.secrets import Secrets
from caper_like.diagnose.subject import Subject
from caper_like.diagnose.task_history import EarlierTask, TaskHistory, runs_before
from caper_like.reuse.dependencies import have_changed
from caper_like.reuse.input_stamps import is_spoilt
from caper_like.reuse.lists import is_written
from caper_like.runs import submitted
from caper_like.runs.attributes import HASHED_ATTRIBUTES, attribute_as_written
from caper_like.runs.document import Shard, decoded
from caper_like.runs.record import Run

# Cromwell records a hash of every attribute, but only these decide a hit.
_DECIDING = (*HASHED_ATTRIBUTES, "docker", "continueOnReturnCode", "failOnStderr")
_WHOLE_PARTS = {
    "command template": "the command",
    "backend name": "the backend",
    "language": "the version of WDL",
    "types": "the types that it declares",
}
_INPUT = "the input "
_LONGEST_VALUE = 60
_LONGEST_CHAIN = 20


class ReuseExplanation(Struct, kw_only=True):
    reused: bool
    explanation: str
    run: str | None = None
    """The run that it was reused from, or compared with."""
    changed: list[str] = []


class Comparison(NamedTuple):
    changed: list[str]
    reason: str
    """Why the earlier task cannot be reused, as a clause."""


def reuse_of(subject: Subject, shard: Shard) -> ReuseExplanation:
    own = subject.run
    first = shard.attempts[0]  # retries never read the cache
    caching = decoded(first.call_caching)
    if caching.get("hit"):
        workflow_id = _hit_of(shard)[0]
        run = _run_with(workflow_id, own) if own else None
        source = run.record.run if run else None
        explanation = f"Reused from run {source}." if source else f"Reused from workflow {workflow_id}."
        return ReuseExplanation(reused=True, run=source, explanation=explanation)
    if "Read" not in str(caching.get("effectiveCallCachingMode")):
        return ReuseExplanation(reused=False, explanation="Call caching was off for it.")
    if not own:
        return ReuseExplanation(reused=False, explanation="Not reused.")
    if subject.full_name_of(shard) in own.record.forced:
        return ReuseExplanation(reused=False, explanation="Not reused: it was forced to run again.")
    job = subject.job_of(first)
    if job and job.task.changed:
        explanation = f"Not reused: {have_changed(job.task.changed)}."
        return ReuseExplanation(reused=False, changed=job.task.changed, explanation=explanation)
    runs = runs_before(own.record.out_dir, own.record.submission)
    history = TaskHistory(runs, own.record.name, own.record.str_label, subject.inputs, submitted.settings_of(own))
    inputs = decoded(first.inputs)
    earlier = history.nearest(shard.name, shard.path, inputs)
    if not earlier:
        return ReuseExplanation(reused=False, explanation="Not reused: no earlier run has this task.")
    other = earlier.run.record.run
    if not caching.get("hashes") and earlier.shard.last.execution_status == "Done":
        return ReuseExplanation(reused=False, run=other, explanation="Not reused. Its hashes are not recorded yet.")
    changed, reason = compare(earlier, own.record.engine, caching.get("hashes", {}), inputs, history)
    explanation = f"Changed since run {other}: {', '.join(changed)}." if changed else f"Not reused: {reason}."
    return ReuseExplanation(reused=False, run=other, changed=changed, explanation=explanation)


def origin_of(subject: Subject, shard: Shard) -> tuple[Subject, Shard] | None:
    """The task that computed a reused result, as far back as its runs are still there."""
    origin = None
    for _ in range(_LONGEST_CHAIN):
        workflow_id, call, index = _hit_of(shard)
        run = _run_with(workflow_id, subject.run) if subject.run and workflow_id else None
        if not run:
            break
        subject = Subject.of_run(run, subject.settings)
        same = (each for each in subject.shards if (each.name, str(each.last.shard_index)) == (call, index))
        found = next((each for each in same if _innermost_workflow(each) == workflow_id), None)
        if not found:
            break
        shard = found
        origin = subject, shard
    return origin


def _hit_of(shard: Shard) -> list[str]:
    """The workflow's id, the call and the shard."""
    result = str(decoded(shard.attempts[0].call_caching).get("result", ""))
    return [*result.partition("Cache Hit: ")[2].split(":"), "", ""][:3]


def _innermost_workflow(shard: Shard) -> str:
    ids = WORKFLOW_ID.findall(shard.last.call_root or "")
    return str(ids[-1]) if ids else ""


def compare(
    earlier: EarlierTask, engine: str, hashes: Mapping[str, Any], inputs: Mapping[str, Any], history: TaskHistory
) -> Comparison:
    before, run = earlier.shard.last, earlier.run.record.run
    if earlier.run.record.engine != engine:
        return Comparison([], f"run {run} had the other engine, and each remembers its own tasks")
    if before.execution_status != "Done":
        return Comparison([], f"it did not finish in run {run}")
    then = dict(_flat(decoded(before.call_caching).get("hashes", {})))
    now = dict(_flat(hashes))
    differing = (key for key in then.keys() | now.keys() if then.get(key) != now.get(key))
    changed = sorted(set(map(_described, differing)) - {""})
    if changed and then:
        secrets = Secrets.of_runs([earlier.run], inputs, history.inputs)
        reasons = (_with_values(each, decoded(before.inputs), inputs, secrets) for each in changed)
        return Comparison(changed, "; ".join(reasons))
    if before.call_root and is_spoilt(before.call_root):
        return Comparison([], f"an input changed while it waited or ran in run {run}")
    if submitted.settings_of(earlier.run).calls_dir.resolve() != history.settings.calls_dir.resolve():
        return Comparison([], f"run {run} belongs to another project, and they do not share a file-db")
    if not then:
        return Comparison([], f"run {run} kept no tasks for reuse")
    reason = f"it is as in run {run}, so its outputs there were changed or are gone, or it is a further replicate"
    return Comparison([], reason)


def _with_values(part: str, then: Mapping[str, Any], now: Mapping[str, Any], secrets: Secrets) -> str:
    if not part.startswith(_INPUT):
        return f"{part} has changed"
    name = part.removeprefix(_INPUT)
    old = then.get(name)
    new = now.get(name)
    texts = [redact(msgspec.json.encode(each).decode()) for each in (old, new)]
    if isinstance(new, str) and is_written(new):
        return f"the list in input `{name}`, or a file in that list, has changed"
    if is_of_a_task(texts[1]):
        return f"input `{name}` comes from a task that has run again"
    if old == new:
        return f"input `{name}` has changed on disk"
    if any(secrets.hide_at([name], each) != redacted(each) for each in (old, new)):
        return f"input `{name}` has changed"
    was, is_now = (text if len(text) <= _LONGEST_VALUE else f"...{text[-_LONGEST_VALUE:]}" for text in texts)
    return f"input `{name}` was {was}, is {is_now}" if was != is_now else f"input `{name}` has changed"


def _flat(hashes: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(hashes, dict):
        for key, value in hashes.items():
            yield from _flat(value, (*path, key.strip()))
    else:
        yield path, hashes


def _described(path: tuple[str, ...]) -> str:
    kind, name = (*path, "", "")[:2]
    if kind == "runtime attribute":
        return f"the runtime attribute {attribute_as_written(name)}" if name in _DECIDING else ""
    if kind in ("input", "declaration", "output expression"):
        return f"the {kind.split()[0]} {name.rpartition(' ')[2]}"
    return _WHOLE_PARTS.get(kind, "")


def _run_with(workflow_id: str, own: Run) -> Run | None:
    """It may have begun later than the run that waited for it. A subworkflow's id is part of its calls' paths."""
    runs = runs_before(own.record.out_dir)
    as_a_subworkflow = (run for run in runs if any(workflow_id in folder for folder in run.job_folders()))
    return next((run for run in runs if run.record.id == workflow_id), None) or next(as_a_subworkflow, None)
