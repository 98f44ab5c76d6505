"""The parts of a workflow's graph: workflows at work, their scopes and their steps."""

from collections.abc import Mapping

from msgspec import Struct

from caper_like.base.task_paths import call_folder
from caper_like.wdl.evaluation.values import Value
from caper_like.wdl.reading.program import Node, Section, Workflow
from caper_like.wdl.types import Type

CallPlace = tuple[str, str, int]
"""Of a call in one run: its workflow's id, its name and its shard."""


class WorkflowInstance:
    """A workflow or a subworkflow at work. As in Cromwell, a scatter inside another is a hidden subworkflow."""

    def __init__(self, workflow: Workflow, id: str, folder: str, key: str, caller: "Step | None" = None) -> None:
        self.workflow, self.id, self.folder, self.caller = workflow, id, folder, caller
        self.key = key
        """What the keys of its inputs begin with, in an inputs file."""
        self.parent: WorkflowInstance | None = caller.scope.instance if caller else None
        self.is_hidden = bool(caller and isinstance(caller.node, Section))
        self.owner: WorkflowInstance = self.parent.owner if self.parent and self.is_hidden else self
        """Itself, or if it is hidden, the one that the user wrote."""
        self.given: dict[str, Value] = {}
        self.outputs: dict[str, Value] = {}
        self.failures: list[str] = []
        self.children: dict[str, WorkflowInstance] = {}
        self.unfinished = 0
        self.active = 0
        """Its steps, and its children's, that are ready or under way."""


class Scope:
    """The values of a workflow's body, of one shard, or of the clause of an `if` that is taken."""

    __slots__ = ("converted", "instance", "names", "parent", "section", "shard", "shard_values", "values", "waiting")

    def __init__(
        self,
        instance: WorkflowInstance,
        names: Mapping[str, Type],
        parent: "Scope | None",
        shard: int = -1,
        section: "Step | None" = None,
    ) -> None:
        self.instance, self.names, self.parent, self.shard = instance, names, parent, shard
        self.section = section
        """The scatter or clause whose body it is."""
        self.values: dict[str, Value] = {}
        self.waiting: dict[str, list[Step]] = {}
        self.shard_values: ShardValues | None = None
        self.converted: Mapping[str, Type] | None = None
        """The names that have another type in the parent."""

    def value_of(self, name: str) -> Value:
        return self.holder_of(name).values[name]

    def holder_of(self, name: str) -> "Scope":
        scope = self
        while name not in scope.names and name not in scope.values and scope.parent:
            scope = scope.parent
        return scope


class ShardValues:
    """The values that the shards of a scatter have given so far."""

    def __init__(self, names: Mapping[str, Type], shards: int) -> None:
        self.arrays: dict[str, list[Value]] = {name: [None] * shards for name in names}
        self.missing = dict.fromkeys(names, shards)


class Step(Struct, eq=False):
    node: Node
    scope: Scope
    is_output: bool = False

    @property
    def short_name(self) -> str:
        if isinstance(self.node, Section):
            return "ScatterAt{}_{}".format(*self.scope.instance.workflow.source.position(self.node.at))
        return self.node.name

    @property
    def name(self) -> str:
        """As the metadata has it."""
        if isinstance(self.node, Section):
            return self.short_name
        return f"{self.scope.instance.workflow.name}.{self.node.name}"

    @property
    def title(self) -> str:
        """As the user knows it, with every shard on the way to it."""
        own_name = "" if isinstance(self.node, Section) else f".{self.node.name}"
        return f"{title_of(self.scope.instance)}{own_name}{self.index}"

    @property
    def index(self) -> str:
        return f"[{self.scope.shard}]" if self.scope.shard >= 0 else ""

    @property
    def folder(self) -> str:
        return call_folder(self.scope.instance.folder, self.short_name, self.scope.shard)

    @property
    def key(self) -> str:
        return f"{self.scope.instance.key}.{self.short_name}"

    @property
    def shards(self) -> tuple[int, ...]:
        """Its index in each scatter on the way to it."""
        caller = self.scope.instance.caller
        own = (self.scope.shard,) if self.scope.shard >= 0 else ()
        return (*caller.shards, *own) if caller else own

    @property
    def place(self) -> "CallPlace":
        return self.scope.instance.id, self.name, self.scope.shard

    @property
    def description(self) -> str:
        kind = ""
        if isinstance(self.node, Section):
            kind = "a scatter of " if self.node.variable else "a condition of "
        return f"{kind}{self.title} at {self.scope.instance.workflow.source.line_at(self.node.at)}"


def title_of(instance: WorkflowInstance) -> str:
    return instance.caller.title if instance.caller else instance.workflow.name
