"""Deciding what is ready: a workflow's declarations, scatters, conditions and calls, in the order that values allow.

The graph is unfolded as values arrive, and each step is taken once, so the cost follows the number of steps.
"""

import uuid
from collections import deque
from collections.abc import Mapping
from typing import Protocol

from caper_like.base.worker import announce
from caper_like.embedded.evaluation import Evaluation
from caper_like.embedded.shard_limit import ShardLimit
from caper_like.embedded.steps import Scope, ShardValues, Step, WorkflowInstance, title_of
from caper_like.wdl.evaluation.evaluator import EvaluationError
from caper_like.wdl.evaluation.values import BadValue, Value, files_in
from caper_like.wdl.reading.expressions import Literal
from caper_like.wdl.reading.program import Call, Declaration, Node, Section, WdlTask, Workflow
from caper_like.wdl.types import Type


class GraphListener(Protocol):
    def instance_began(self, instance: WorkflowInstance) -> None: ...
    def input_is_known(self, instance: WorkflowInstance, name: str, value: Value) -> None: ...
    def value_is_known(self, where: Scope | WorkflowInstance, name: str, value: Value) -> None: ...
    def may_have_begun(self, step: Step) -> bool: ...
    def task_is_ready(self, call: Step) -> None: ...
    def instance_ended(self, instance: WorkflowInstance, status: str) -> None: ...


class Graph:
    def __init__(
        self, root: WorkflowInstance, evaluation: Evaluation, listener: GraphListener, goes_on_after_failure: bool
    ) -> None:
        self._evaluation, self._listener, self._goes_on = evaluation, listener, goes_on_after_failure
        self.ready: deque[Step] = deque()
        self.unfinished: dict[Step, None] = {}
        """Those that wait, are ready or are under way, and those that have failed."""
        self._shard_limit = ShardLimit()
        self._counted_items: dict[Step, list[Value]] = {}
        self._begin(root, evaluation.given(root.key))
        self._end_if_done(root)

    def take(self, step: Step) -> None:
        """Take a step from `ready`. If anything but an EvaluationError is raised, nothing has changed."""
        node, instance = step.node, step.scope.instance
        announce(lambda: f"working on {step.description}")
        try:
            if self.has_given_up(instance) and not self._listener.may_have_begun(step):
                self._step_ended(instance, is_finished=False)
            elif isinstance(node, Declaration):
                self._declare(step, node)
            elif isinstance(node, Section):
                self._enter(step, node)
            elif isinstance(node.callee, WdlTask):
                self._listener.task_is_ready(step)
            else:
                self._call_workflow(step, node)
        except EvaluationError as error:
            self.fail(step, str(error))

    def finish(self, call: Step, outputs: Mapping[str, Value]) -> None:
        del self.unfinished[call]
        self._publish(call, outputs)
        self._step_ended(call.scope.instance)

    def fail(self, step: Step, message: str) -> None:
        self._note_failures(step.scope.instance, [message])
        self._step_ended(step.scope.instance, is_finished=False)

    def has_given_up(self, instance: WorkflowInstance) -> bool:
        return self._shard_limit.is_exceeded or (bool(instance.owner.failures) and not self._goes_on)

    # One step of each kind.

    def _declare(self, step: Step, declaration: Declaration) -> None:
        scope, instance, name = step.scope, step.scope.instance, declaration.name
        subject = f"the output {name} of {title_of(instance)}" if step.is_output else step.title
        is_draft = instance.workflow.source.dialect.is_draft
        given = instance.owner.given
        if is_draft and declaration.needs and not instance.owner.caller:
            given = {}  # Cromwell ignores a value for a declaration that follows from others
        evaluator = self._evaluation.evaluator(step)
        value = evaluator.declared(declaration, given, subject)
        literal = declaration.expression
        if is_draft and name not in given and isinstance(literal, Literal) and literal.value == value:
            value = literal.value  # `Float d = 7` stays an Int, so d / 2 is 3
        if step.is_output:
            if not all(files_in(value)):
                with evaluator.blaming(declaration, subject):
                    raise BadValue('it has "" in place of a file')
            instance.outputs[name] = value
            self._listener.value_is_known(instance, "", value)
        elif declaration.is_input and scope.instance is instance.owner and scope.shard < 0:
            self._listener.input_is_known(instance, name, value)
        if name in scope.names:
            self._set(scope, name, value)
        del self.unfinished[step]
        self._step_ended(instance)

    def _enter(self, step: Step, section: Section) -> None:
        scope, instance = step.scope, step.scope.instance
        if section.variable:
            if step not in self._counted_items:
                self._counted_items[step] = self._evaluation.items_of(step, section, self._shard_limit.counted)
                # Let the same scatter in the other shards be counted too, before any of them costs memory.
                if scope.shard >= 0 or instance.parent:
                    self.ready.append(step)
                    return
            self._scatter(step, section, self._counted_items[step])
            del self._counted_items[step]
        else:
            self._branch(step, section, self._evaluation.holds(step, section))
        del self.unfinished[step]
        self._step_ended(instance)

    def _branch(self, step: Step, clause: Section, holds: bool) -> None:
        """The next clause is a step of its own, so its condition is waited for only if this one does not hold."""
        scope = step.scope
        coming: Mapping[str, Type] = {}
        if holds:
            inner = Scope(scope.instance, clause.names, scope, scope.shard, step)
            coming = clause.names
            inner.converted = clause.converted
            self._start(clause.body, inner)
        elif clause.otherwise:
            coming = clause.otherwise.all_names
            self._start([clause.otherwise], scope)
        for name in clause.all_names:
            if name not in coming:
                self._set(scope, name, self._evaluation.outside(step, None))

    def _scatter(self, step: Step, section: Section, items: list[Value]) -> None:
        assert section.variable
        instance = step.scope.instance
        shard_values = ShardValues(section.names, len(items))
        if step.scope.shard >= 0:
            instance = self._child(step, instance.workflow, step.short_name, instance.key)
            self._listener.instance_began(instance)
        for index, item in enumerate(items):
            shard = Scope(instance, section.names, step.scope, index, step)
            shard.values[section.variable] = item
            shard.shard_values = shard_values
            self._listener.value_is_known(shard, section.variable, item)
            self._start(section.body, shard)
        if not items:
            for name in section.names:
                self._set(step.scope, name, self._evaluation.outside(step, []))
        if instance is not step.scope.instance:
            self._end_if_done(instance)

    def _call_workflow(self, step: Step, call: Call) -> None:
        assert isinstance(call.callee, Workflow)
        given = self._evaluation.inputs_of(step)
        child = self._child(step, call.callee, call.callee.name, step.key)
        self._begin(child, given)
        del self.unfinished[step]
        self._step_ended(step.scope.instance)
        self._end_if_done(child)

    # Keeping count.

    def _child(self, step: Step, workflow: Workflow, name: str, key: str) -> WorkflowInstance:
        """Its id is the same each time, so a later owner of the run finds its folders."""
        parent = step.scope.instance
        id = str(uuid.uuid5(uuid.UUID(parent.id), f"{step.name}{step.index}"))
        child = WorkflowInstance(workflow, id, f"{step.folder}/{name}/{id}", key, step)
        parent.children[id] = child
        parent.unfinished += 1
        return child

    def _begin(self, instance: WorkflowInstance, given: dict[str, Value]) -> None:
        workflow = instance.workflow
        instance.given = given
        self._listener.instance_began(instance)
        for name, value in given.items():
            self._listener.value_is_known(instance, name, value)
        body = Scope(instance, workflow.names, None)
        self._start(workflow.body, body)
        # An output that is named like something in the body does not hide it.
        output_names = {each.name: each.type for each in workflow.outputs if each.name not in body.names}
        outputs = Scope(instance, output_names, body)
        instance.unfinished += len(workflow.outputs)
        for output in workflow.outputs:
            self._await(Step(output, outputs, is_output=True))

    def _start(self, body: list[Node], scope: Scope) -> None:
        scope.instance.unfinished += len(body)
        for node in body:
            self._await(Step(node, scope))

    def _await(self, step: Step) -> None:
        self.unfinished[step] = None
        for name in step.node.needs:
            holder = step.scope.holder_of(name)
            if name not in holder.values:
                holder.waiting.setdefault(name, []).append(step)
                return
        self.ready.append(step)
        instance: WorkflowInstance | None = step.scope.instance
        while instance:
            instance.active += 1
            instance = instance.parent

    def _set(self, scope: Scope, name: str, value: Value) -> None:
        scope.values[name] = value
        self._listener.value_is_known(scope, name, value)
        for step in scope.waiting.pop(name, ()):
            self._await(step)
        section, shard_values = scope.section, scope.shard_values
        if section and shard_values:
            shard_values.arrays[name][scope.shard] = value
            shard_values.missing[name] -= 1
            if not shard_values.missing[name]:
                self._set(section.scope, name, self._evaluation.outside(section, shard_values.arrays[name]))
        elif section and name in section.scope.names:
            declared = scope.converted.get(name) if scope.converted else None
            self._set(section.scope, name, self._evaluation.outside(section, value, declared))

    def _publish(self, call: Step, outputs: Mapping[str, Value]) -> None:
        for name, value in outputs.items():
            if "." not in name:
                self._set(call.scope, f"{call.short_name}.{name}", value)
        self._set(call.scope, f"{call.short_name}.", None)  # what `after` waits for

    def _note_failures(self, instance: WorkflowInstance, messages: list[str]) -> None:
        instance.failures += messages
        if instance.is_hidden and instance.parent:
            self._note_failures(instance.parent, messages)

    def _step_ended(self, instance: WorkflowInstance, is_finished: bool = True) -> None:
        """Count one of its steps as no longer active."""
        if is_finished:
            instance.unfinished -= 1
        around: WorkflowInstance | None = instance
        while around:
            around.active -= 1
            around = around.parent
        self._end_if_done(instance)

    def _end_if_done(self, instance: WorkflowInstance) -> None:
        """End those workflows, from this one outwards, for which nothing more can happen."""
        parent = instance.parent
        if parent and instance.id not in parent.children:
            return
        has_failed = bool(instance.failures) and not instance.active and not instance.is_hidden
        if has_failed or not instance.unfinished:
            self._end(instance, "Failed" if has_failed else "Succeeded")
        if parent:
            self._end_if_done(parent)

    def _end(self, instance: WorkflowInstance, status: str) -> None:
        for child in list(instance.children.values()):
            self._end(child, "Failed" if child.failures else "Aborted")
        self._listener.instance_ended(instance, status)
        parent = instance.parent
        if not parent or not instance.caller:
            return
        del parent.children[instance.id]
        if status == "Succeeded":
            parent.unfinished -= 1
        if instance.is_hidden:
            return
        if status == "Succeeded":
            self._publish(instance.caller, instance.outputs)
        else:
            self._note_failures(parent, instance.failures)
