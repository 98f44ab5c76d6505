"""Cromwell runs only workflows, so a task that is run alone gets one around it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from caper_like.base.errors import Refused
from caper_like.base.files import exists
from caper_like.base.records import write_json
from caper_like.wdl import parser
from caper_like.wdl.bundle import Bundle, BundledFile
from caper_like.wdl.dialects import DIALECTS

_INPUTS_OF_THE_CALL = "inputs-of-the-call.json"


def wrapped(bundle: Bundle) -> Bundle:
    """The workflow has the task's name and outputs, and takes the main document's place."""
    name = bundle.task
    if not name:
        return bundle
    reading = parser.read(bundle)
    original = bundle.documents[bundle.main]
    inner = f"task.{bundle.main}"
    if not reading.main:
        Refused.raise_any(reading.problems)
    assert reading.main
    dialect = DIALECTS[bundle.version]
    outputs = "".join(f"    {each.type} {each.name} = {name}.{each.name}\n" for each in reading.main.outputs)
    lines = (
        "" if dialect.is_draft else f"version {bundle.version}",
        f'import "{inner}" as of_the_task',
        f"workflow {name} {{",
        "  meta { allowNestedInputs: true }" if dialect.has("1.1") else "",
        f"  call of_the_task.{name}",
        f"  output {{\n{outputs}  }}",
        "}\n",
    )
    documents = {inner if each == bundle.main else each: document for each, document in bundle.documents.items()}
    documents[bundle.main] = BundledFile(original.origin, "\n".join(lines), bundle.version)
    return Bundle(bundle.main, documents)


def stage_inputs(bundle: Bundle, inputs: Mapping[str, Any], folder: Path) -> None:
    """To Cromwell, the task's inputs are those of a call."""
    if bundle.task:
        write_json(folder / _INPUTS_OF_THE_CALL, {f"{bundle.task}.{key}": value for key, value in inputs.items()})


def inputs_file(folder: Path) -> Path:
    """The one in a staged folder that Cromwell is given."""
    file = folder / _INPUTS_OF_THE_CALL
    return file if exists(file) else folder / "inputs.json"
