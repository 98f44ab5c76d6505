"""Cromwell runs only workflows, so a task that is run alone gets one around it."""

from collections.abc import Mapping
from typing import Any

from caper_like.base.errors import Refused
from caper_like.wdl import parser
from caper_like.wdl.bundle import Bundle, Document
from caper_like.wdl.dialects import DIALECTS


def wrapped(bundle: Bundle) -> Bundle:
    """The workflow has the task's name and outputs, and takes the main document's place."""
    if not (name := bundle.task):
        return bundle
    reading, original, inner = parser.read(bundle), bundle.documents[bundle.main], f"task.{bundle.main}"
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
    return Bundle(bundle.main, documents | {bundle.main: Document(original.origin, "\n".join(lines), bundle.version)})


def inputs_of_the_call(bundle: Bundle, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
    return {f"{bundle.task}.{key}": value for key, value in inputs.items()} if bundle.task else inputs
