"""What the rest of the program needs to know about a workflow. It is plain data, so it can be kept with a run.

It includes how each runtime attribute follows from the inputs. That serves the dry run, pulling images ahead, and the
advice to raise an input.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from msgspec import Struct

from caper_like.wdl.types import Type

OVERRIDING_SECTIONS = ("hints", "requirements", "runtime")
"""An inputs file sets a call's runtime attribute as `workflow.call.runtime.cpu`."""


class Formula(Struct, frozen=True, omit_defaults=True):
    """How a value follows from the workflow's inputs, as far as can be told before it runs."""

    step: Literal["constant", "input", "join", "first", "member", "object", "unknown"]
    value: Any = None
    """The constant, the input's key, the member's name, or the object's keys."""
    parts: tuple["Formula", ...] = ()
    """The operands. An input has its default here, and an unknown the inputs that feed it."""

    def evaluate(self, inputs: Mapping[str, Any]) -> Any:
        """The value, or UNKNOWN if it depends on what tasks produce or on functions that we do not follow."""
        if self.step == "constant":
            return self.value
        if self.step == "input" and self.value in inputs:
            return inputs[self.value]
        if self.step == "unknown":
            return UNKNOWN
        values = [part.evaluate(inputs) for part in self.parts]
        match self.step:
            case "input" | "first":
                return next((value for value in values if value is not None), None)
            case "object":
                return dict(zip(self.value, values, strict=True))
            case "member":
                return values[0].get(self.value) if isinstance(values[0], dict) else UNKNOWN
            case "join":
                if UNKNOWN in values:
                    return UNKNOWN
                return "".join(str(value) for value in values if value is not None)

    def inputs(self) -> Iterator["Formula"]:
        """The workflow inputs that feed this value."""
        if self.step == "input":
            yield self
        for part in self.parts:
            yield from part.inputs()


UNKNOWN: Any = object()


def is_known(value: Any) -> bool:
    """Whether no part of a formula's value is UNKNOWN."""
    if isinstance(value, Mapping):
        return all(map(is_known, value.values()))
    return value is not UNKNOWN


class InputChoice(Struct, frozen=True, omit_defaults=True):
    value: Any
    help: str = ""


class Input(Struct, omit_defaults=True):
    type: Type
    required: bool
    default: Formula | None = None
    default_text: str = ""
    help: str = ""
    of_call: bool = False
    """It sets an input of a call that the workflow leaves open."""
    choices: list[InputChoice] = []
    """Those that parameter_meta lists. An enum's are in its type."""
    default_in_words: str = ""
    """What parameter_meta gives as its default, which is often that of the tool."""


class DocumentLine(Struct, frozen=True, array_like=True):
    document: str
    number: int


class ScatterSummary(Struct, frozen=True):
    at: int
    """Where it begins in its file."""
    over: Formula


class CallSummary(Struct, omit_defaults=True):
    name: str
    """As Cromwell names it: the workflow that holds the call, a dot, and the call's own name."""
    at: DocumentLine
    task_at: DocumentLine
    runtime: dict[str, Formula] = {}
    runtime_at: dict[str, DocumentLine] = {}
    is_workflow: bool = False
    conditional: bool = False
    needs: list[str] = []
    """The calls of the same workflow whose outputs it waits for."""
    key: str = ""
    """What the keys of its inputs begin with, in an inputs file."""
    task: str = ""
    """The name of the task or workflow that it calls."""
    scatters: list[ScatterSummary] = []
    """Those around it in its own workflow, from the outermost."""


class Interface(Struct, omit_defaults=True):
    name: str
    inputs: dict[str, Input]
    calls: list[CallSummary] = []
    meta: dict[str, str] = {}
    complete: bool = True
    """False when the WDL has errors, so that the inputs of its calls are unknown."""
    outputs: dict[str, Type] = {}

    def call(self, name: str) -> CallSummary | None:
        """None also where the clauses of an `if` give this name to calls of different tasks."""
        calls = [call for call in self.calls if call.name == name]
        tasks = {call.task_at for call in calls if call.key == calls[0].key}
        return calls[0] if len(tasks) == 1 else None

    def is_override(self, key: str) -> bool:
        call, _, section = key.rpartition(".")[0].rpartition(".")
        return section in OVERRIDING_SECTIONS and any(each.key == call and not each.is_workflow for each in self.calls)
