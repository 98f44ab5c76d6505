"""Cromwell's REST API: the form of a submission, and of a complaint."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

from caper_like.cromwell.single_task import inputs_file

API = "/api/workflows/v1"
ALREADY_SUBMITTED = b"already in use"

Json = dict[str, Any]


def submission(folder: Path, main: str, workflow_id: str, hold: bool, more_options: Json) -> tuple[bytes, str]:
    """The body and content type that submit a staged folder. The id is ours, so sending it twice does no harm."""
    import urllib3

    with zipfile.ZipFile(imports := io.BytesIO(), "w") as archive:
        for file in sorted((folder / "wdl").iterdir()):
            archive.write(file, file.name)
    # The server reads inputs as YAML, which takes JSON only without tabs, and with its non-ASCII text escaped.
    fields: dict[str, str | bytes] = {
        "workflowSource": (folder / "wdl" / main).read_bytes(),
        "workflowDependencies": imports.getvalue(),
        "workflowInputs": json.dumps(json.loads(inputs_file(folder).read_bytes())),
        "workflowOptions": json.dumps(more_options | json.loads((folder / "options.json").read_bytes())),
        "labels": (folder / "labels.json").read_bytes(),
        "requestedWorkflowId": workflow_id,
        "workflowOnHold": str(hold).lower(),
    }
    return urllib3.encode_multipart_formdata(fields)


def complaint(body: bytes) -> str:
    try:
        answer = json.loads(body)
        return " ".join([answer["message"], *answer.get("errors", [])])
    except (ValueError, KeyError, TypeError):
        return " ".join(body.decode(errors="replace").split())[:300]
