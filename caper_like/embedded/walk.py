"""Going through a workflow without running a task. Its user decides what becomes of each call."""

import uuid
from collections.abc import Callable, Iterator

from caper_like.embedded.evaluation import Evaluation
from caper_like.embedded.graph import Graph
from caper_like.embedded.steps import Scope, Step, WorkflowInstance
from caper_like.runs import document
from caper_like.wdl.evaluation.values import Value
from caper_like.wdl.reading.program import Section, Workflow

CallPath = tuple[document.PathStep, ...]


class Walk:
    def __init__(
        self,
        workflow: Workflow,
        evaluation: Evaluation,
        on_task: Callable[[Step], None],
        on_value: Callable[[Scope | WorkflowInstance, str, Value], None] = lambda where, name, value: None,
        folder: str = "",
    ) -> None:
        """What follows a call is reached only if `on_task` finishes it in the graph. A failure stops nothing else."""
        self._on_task, self._on_value = on_task, on_value
        self._instances: list[WorkflowInstance] = []
        id = str(uuid.uuid4())
        self.root = WorkflowInstance(workflow, id, f"{folder}/{id}", workflow.name)
        self.graph = Graph(self.root, evaluation, self, goes_on_after_failure=True)

    def ready_steps(self) -> Iterator[Step]:
        """Until none is left. Each is for the graph to take."""
        while self.graph.ready:
            yield self.graph.ready.popleft()

    @property
    def failures(self) -> list[str]:
        return list(dict.fromkeys(message for each in self._instances for message in each.failures))

    # What its graph tells.

    def instance_began(self, instance: WorkflowInstance) -> None:
        self._instances.append(instance)

    def task_is_ready(self, call: Step) -> None:
        self._on_task(call)

    def value_is_known(self, where: Scope | WorkflowInstance, name: str, value: Value) -> None:
        self._on_value(where, name, value)

    def may_have_begun(self, step: Step) -> bool:
        return False

    def input_is_known(self, instance: WorkflowInstance, name: str, value: Value) -> None: ...
    def instance_ended(self, instance: WorkflowInstance, status: str) -> None: ...


def path_of(step: Step) -> CallPath:
    instance = step.scope.instance
    above = path_of(instance.caller) if instance.caller else (document.PathStep(instance.workflow.name, -1),)
    name = "" if isinstance(step.node, Section) else step.node.name
    return *above, document.PathStep(name, step.scope.shard)
