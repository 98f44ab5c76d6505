"""Laying one task out by itself, from a WDL that has been edited since the task ran."""

import uuid
from collections.abc import Iterator
from concurrent.futures import wait
from typing import Any

from msgspec.structs import replace

from caper_like.base.errors import Refused
from caper_like.base.reporter import Reporter
from caper_like.embedded.attempt import Attempt, PendingAttempt, RunContext
from caper_like.embedded.background import Background, NotYet
from caper_like.embedded.deleted import DeletedFiles
from caper_like.embedded.files import Locator
from caper_like.embedded.program import workflow_around, workflow_of
from caper_like.embedded.steps import Scope, Step, WorkflowInstance
from caper_like.jobs.record import Job
from caper_like.jobs.task import Task as JobTask
from caper_like.localize.cache import Cache
from caper_like.runs import submitted
from caper_like.runs.record import Run
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.evaluation.evaluator import EvaluationError
from caper_like.wdl.evaluation.values import from_json
from caper_like.wdl.reading.program import Call, WdlTask, Workflow, nested


def lay_out(bundle: Bundle, run: Run, name: str, inputs: dict[str, Any], like: Job, folder: str) -> JobTask:
    """`inputs` are those that the call `name` had. One that was left at its default gets today's default."""
    call = _call_named(name, bundle, inputs)
    assert isinstance(call.callee, WdlTask)
    keys = [f"{bundle.task}.{key}" if bundle.task else key for key in submitted.localized_inputs(run)]
    was_set = {*call.inputs, *(key.rpartition(".")[2] for key in keys if key.split(".")[-2:-1] == [call.name])}
    given = {key: from_json(value) for key, value in inputs.items() if key in was_set and value is not None}
    workflow = workflow_around(call.callee)
    settings = submitted.settings_of(run)
    reporter = Reporter()
    step = Step(workflow.body[0], Scope(WorkflowInstance(workflow, str(uuid.uuid4()), folder, ""), {}, None))
    locator = Locator(
        run.record.cwd,
        Cache(settings, reporter),
        Background(settings.file_error_wait, reporter),
        DeletedFiles(settings),
    )
    context = RunContext(like.task.root, folder, locator, lambda key: given if key == step.key else {}, {}, True)
    while True:
        try:
            attempt = Attempt(PendingAttempt(step), context)
            attempt.describe_itself(like.request, like.environment)
            attempt.lay_out(attempt.command())
            return attempt.for_the_dispatcher(None)
        except NotYet as waiting:
            wait([waiting.future])
        except EvaluationError as error:
            raise Refused(str(error), "Correct that, or use `launcher rerun --latest`.") from None


def _call_named(name: str, bundle: Bundle, inputs: dict[str, Any]) -> Call:
    """Each clause of an `if` may have one. The names of the inputs that it had may tell which ran."""
    calls = [call for each, call in _calls_in(workflow_of(bundle)) if each == name]
    advice = "Leave --latest out, or use `launcher rerun --latest`."
    if not calls:
        raise Refused(f"The WDL no longer has the call {name}.", advice)
    alike = [call for call in calls if call.callee and inputs.keys() >= call.callee.inputs.keys()] or calls
    if len({call.callee for call in alike}) > 1:
        raise Refused(f"{name} names calls of several tasks, and the run does not tell which of them ran.", advice)
    given = {key: value for call in alike for key, value in call.inputs.items()}
    return replace(alike[0], inputs=given)


def _calls_in(workflow: Workflow) -> Iterator[tuple[str, Call]]:
    for node, _ in nested(workflow.body):
        if isinstance(node, Call):
            yield from (
                _calls_in(node.callee)
                if isinstance(node.callee, Workflow)
                else [(f"{workflow.name}.{node.name}", node)]
            )
