"""Finding each @OUTPUT in what was given, before the inputs are checked."""

from caper_like.inputs.references import marked
from caper_like.inputs.validation import full_key
from caper_like.inputs.values import InputDocument
from caper_like.planning.request import Request
from caper_like.wdl.interface import Interface


def mark(given: InputDocument | None, assigned: InputDocument | None, request: Request, interface: Interface) -> None:
    """In a rerun, an input that is left as it was gets its @OUTPUT back."""
    templates = request.drawing.inputs if request.drawing else {}
    values = given.values if given else {}
    for written, value in values.items():
        key = full_key(written, interface) or written
        is_kept = request.has_kept_inputs or (key in request.had_inputs and request.had_inputs[key] == value)
        if key in templates or not is_kept:
            values[written] = marked(templates[key] if is_kept else value)
    if assigned:
        assigned.values.update(marked(assigned.values))
