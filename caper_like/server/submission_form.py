"""Reading the fields of a workflow that was posted to Cromwell's REST API."""

import json
import re
import uuid
from pathlib import Path

from caper_like.base.errors import Refused
from caper_like.inputs import documents
from caper_like.inputs.values import with_guessed_types
from caper_like.planning.request import Request
from caper_like.settings import loading
from caper_like.settings.catalogue import Settings


def inputs_and_ids(fields: dict[str, bytes], batch: bool) -> tuple[list[bytes], list[str]]:
    try:
        requested = fields.get("requestedWorkflowId", b"").decode().strip()
        if batch:
            inputs = [json.dumps(each).encode() for each in json.loads(fields["workflowInputs"])]
            workflow_ids = json.loads(requested or "[]")
        else:
            parts = [name for name in fields if re.fullmatch(r"workflowInputs(_\d+)?", name)]
            parts.sort(key=lambda name: (len(name), name))
            merged = {key: value for name in parts for key, value in documents.parse(fields[name], name).values.items()}
            inputs = [json.dumps(with_guessed_types(merged)).encode()]
            workflow_ids = [requested] if requested else []
        workflow_ids = [str(uuid.UUID(each)) for each in workflow_ids] or [str(uuid.uuid4()) for _ in inputs]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Refused(f"workflowInputs or requestedWorkflowId is malformed: {error}") from None
    if len(set(workflow_ids)) != len(inputs):
        raise Refused("requestedWorkflowId must hold one id for each set of inputs.")
    return inputs, workflow_ids


def as_request(fields: dict[str, bytes], inputs: bytes, folder: Path) -> Request:
    folder.mkdir()

    def saved(name: str, content: bytes | None) -> str | None:
        if not content:
            return None
        (folder / name).write_bytes(content)
        return str(folder / name)

    url = fields.get("workflowUrl", b"").decode(errors="replace")
    wdl = saved("workflow.wdl", fields.get("workflowSource") or fields.get("wdlSource")) or url
    if not wdl:
        raise Refused("workflowSource or workflowUrl needs to be supplied")
    return Request(
        wdl,
        saved("inputs.json", inputs),
        options=saved("options.json", fields.get("workflowOptions")),
        labels=saved("labels.json", fields.get("labels")),
        imports=saved("imports.zip", fields.get("workflowDependencies") or fields.get("wdlDependencies")),
    )


def settings_for(fields: dict[str, bytes], settings: Settings) -> Settings:
    backend = documents.parse(fields.get("workflowOptions", b""), "workflowOptions").values.get("backend")
    return loading.changed(settings, backend=str(backend or ""))
