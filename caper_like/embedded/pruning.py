"""A workflow cut down to some of its calls and what they need, for --until."""

import graphlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from caper_like.embedded.uses import Uses, names_in
from caper_like.wdl.reading.program import (
    Around,
    Call,
    Declaration,
    Node,
    Section,
    Workflow,
    are_alternatives,
    key_of,
    maker_of,
    nested,
)


class _Prerequisites:
    """A workflow's declarations and calls, each with the names that are needed of it."""

    def __init__(self, workflow: Workflow) -> None:
        self.around = {node: around for node, around in nested(workflow.body) if not isinstance(node, Section)}
        self.asked: dict[Node, set[str]] = defaultdict(set)
        self._by_key: dict[str, list[Declaration | Call]] = defaultdict(list)
        for node in self.around:
            self._by_key[key_of(node)].append(node)

    def latest_first(self) -> list[Declaration | Call]:
        """Each before what it needs."""
        makers = {
            node: [maker for each in (node, *around) for name in each.needs for maker in self._makers(name, around)]
            for node, around in self.around.items()
        }
        return list(graphlib.TopologicalSorter(makers).static_order())[::-1]

    def ask(self, names: Iterable[str], around: Around = ()) -> None:
        for name in names:
            for maker in self._makers(name, around):
                self.asked[maker].add(name)

    def _makers(self, name: str, around: Around) -> list[Declaration | Call]:
        """Each clause of an `if` may have one, and sees only its own."""
        return [each for each in self._by_key[maker_of(name)] if not are_alternatives(self.around[each], around)]


class Pruning:
    def __init__(self, workflow: Workflow, last_calls: Collection[str]) -> None:
        """`last_calls` are full names. Without any, the workflow stays whole."""
        self._last_calls = frozenset(last_calls)
        self._uses = Uses()
        self.shortened: set[str] = {workflow.name} if last_calls else set()
        """The keys of the workflows that do not run to their end."""
        self.for_later: dict[str, set[str]] = defaultdict(set)
        """By a workflow's key, the values that the last calls make, and those that the full run will need."""
        self.workflow = self._pruned(workflow, workflow.name, (), is_whole=False) if last_calls else workflow

    def _pruned(self, workflow: Workflow, key: str, outputs: Iterable[str], is_whole: bool) -> Workflow:
        """With only these outputs. If it `is_whole`, every call stays, as something comes after its end."""
        kept_outputs = _outputs_behind(workflow, outputs)
        steps = _Prerequisites(workflow)
        steps.ask(name for each in kept_outputs for name in each.needs)
        kept: dict[Node, Node] = {}
        for node in steps.latest_first():
            around = steps.around[node]
            if isinstance(node, Call):
                left: Node | None = self._of_call(node, key, steps.asked[node], is_whole)
            else:
                is_for_the_metadata = node.is_input and not (node.needs or around or "." in key)
                left = node if steps.asked[node] or is_for_the_metadata else None
            if left:
                kept[node] = left
                steps.ask((need for each in (left, *around) for need in each.needs), around)
        cut = [node for node in steps.around if node not in kept]
        if any(isinstance(node, Call) for node in cut):
            self.shortened.add(key)
        sections = [node.expression for node, _ in nested(workflow.body) if isinstance(node, Section)]
        self.for_later[key].update(names_in(sections), *map(self._uses.of_node, (*cut, *workflow.outputs)))
        return replace(workflow, body=_only(workflow.body, kept), outputs=kept_outputs)

    def _of_call(self, call: Call, key: str, asked: set[str], is_whole: bool) -> Call | None:
        assert call.callee
        own_key = f"{key}.{call.name}"
        if own_key in self._last_calls:
            self.for_later[key].update(f"{call.name}.{each.name}" for each in call.callee.outputs)
            return call
        if not (asked or is_whole or any(name.startswith(f"{own_key}.") for name in self._last_calls)):
            return None
        if not isinstance(call.callee, Workflow):
            return call
        outputs = {name.partition(".")[2] for name in asked}  # `after` asks for the one without a name
        callee = self._pruned(call.callee, own_key, outputs, is_whole or "" in outputs)
        if own_key in self.shortened:
            self.shortened.add(key)
        inputs = {name: each for name, each in call.inputs.items() if name in callee.inputs}
        unused = set(names_in(each for name, each in call.inputs.items() if name not in inputs))
        self.for_later[key] |= unused
        unused -= set(names_in(inputs.values()))
        needs = tuple(name for name in call.needs if name not in unused)
        return replace(call, callee=callee, inputs=inputs, needs=needs)


def _outputs_behind(workflow: Workflow, names: Iterable[str]) -> list[Declaration]:
    """An output may use another, unless the body has something of that name."""
    needs = {each.name: set(each.needs) - workflow.names.keys() for each in workflow.outputs}
    found: set[str] = set()
    left = set(names)
    while left:
        found |= left
        left = {need for name in left for need in needs.get(name, ())} - found
    return [each for each in workflow.outputs if each.name in found]


def _only(body: list[Node], kept: Mapping[Node, Node]) -> list[Node]:
    left = (_rest_of(node, kept) if isinstance(node, Section) else kept.get(node) for node in body)
    return list(filter(None, left))


def _rest_of(section: Section, kept: Mapping[Node, Node]) -> Section | None:
    """A clause that is left empty still decides whether the later ones run."""
    body = _only(section.body, kept)
    otherwise = _rest_of(section.otherwise, kept) if section.otherwise else None
    return replace(section, body=body, otherwise=otherwise) if body or otherwise else None
