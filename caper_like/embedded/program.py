"""What a bundle and its inputs are to the embedded engine."""

from typing import Any

from caper_like.base.digests import digest
from caper_like.base.errors import Refused
from caper_like.embedded.evaluation import Given
from caper_like.wdl import parser
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.evaluation.values import Value, from_json
from caper_like.wdl.reading.program import Call, Node, WdlTask, Workflow, output_of_a_call
from caper_like.wdl.types import Type


def workflow_of(bundle: Bundle) -> Workflow:
    reading = parser.read(bundle)
    Refused.raise_any(reading.problems)
    assert reading.main
    return workflow_around(reading.main) if isinstance(reading.main, WdlTask) else reading.main


def given_by(inputs: dict[str, Any], bundle: Bundle) -> Given:
    """The inputs of each workflow and call, and what overrides each call's runtime section."""
    given: dict[str, dict[str, Value]] = {}
    for key, value in inputs.items():
        full_key = f"{bundle.task}.{key}" if bundle.task else key
        owner, _, name = full_key.rpartition(".")
        given.setdefault(owner, {})[name] = from_json(value)
    return lambda key: given.get(key, {})


def sample_of(inputs: dict[str, Any]) -> str:
    return digest(*sorted(map(str, inputs.items())), length=8)


def workflow_around(task: WdlTask) -> Workflow:
    """For running one task alone."""
    outputs = [output_of_a_call(each.at, each.name, f"{task.name}.{each.name}", each.type) for each in task.outputs]
    names = {f"{task.name}.{each.name}": each.type for each in task.outputs} | {f"{task.name}.": Type("Any")}
    body: list[Node] = [Call(task.at, task.name, task.name, {}, task)]
    return Workflow(task.at, task.source, task.name, body, outputs, task.meta, {}, names)
