"""The tasks that a checked request will run, and what each asks for, as far as the inputs alone tell."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from caper_like.base.errors import Place
from caper_like.jobs.environments.chooser import IMAGE_ATTRIBUTES
from caper_like.jobs.overrides import full_name
from caper_like.jobs.resources import IMAGE, as_attributes
from caper_like.planning.checked import Checked
from caper_like.wdl.dialects import SYNONYMS
from caper_like.wdl.interface import UNKNOWN, CallSummary, Interface


class ExpectedTask(Struct, frozen=True):
    call: CallSummary
    attributes: dict[str, str]
    """Those whose values follow from the inputs alone."""
    place: Place
    images_known: bool


def expected_tasks(checked: Checked) -> Iterator[ExpectedTask]:
    if not checked.interface:
        return
    defaults = checked.options.get("default_runtime_attributes", {})
    from_inputs = _attributes_in(checked.inputs, checked.interface)
    for call in checked.interface.calls:
        if call.is_workflow:
            continue
        values = {name: formula.evaluate(checked.inputs) for name, formula in call.runtime.items()}
        values = defaults | values | from_inputs.get(call.key, {})
        known = as_attributes({name: value for name, value in values.items() if value is not UNKNOWN})
        known |= checked.overrides.attributes(full_name(call))
        deciding = ("environment",) if IMAGE in known else ("environment", *IMAGE_ATTRIBUTES)
        images_known = all(values.get(name) is not UNKNOWN for name in deciding)
        yield ExpectedTask(call, known, _place_of(call, checked), images_known)


def _attributes_in(inputs: Mapping[str, Any], interface: Interface) -> dict[str, dict[str, object]]:
    """The runtime attributes that the inputs set, by the key of their call."""
    found: dict[str, dict[str, object]] = {}
    for key, value in inputs.items():
        if key not in interface.inputs and interface.is_override(key):
            call_key, _, name = key.rsplit(".", 2)
            found.setdefault(call_key, {})[SYNONYMS.get(name, name)] = value
    return found


def _place_of(call: CallSummary, checked: Checked) -> Place:
    """Where its request was last set: in an override, or else in the WDL."""
    overrides = list(checked.overrides.of_call(full_name(call)).values())
    if overrides:
        return overrides[-1].place
    line = next(iter(call.runtime_at.values()), call.task_at)
    return checked.bundle.place(line.document, line.number)


def demands_of(checked: Checked) -> str:
    """The same for runs that ask the same of the site."""
    return str([(task.attributes, task.images_known) for task in expected_tasks(checked)])
