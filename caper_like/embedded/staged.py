"""What the embedded engine is given for a run, besides its inputs."""

from typing import Any

import msgspec
from msgspec import Struct

from caper_like.base.records import FORMAT
from caper_like.wdl.bundle import Bundle


class Staged(Struct):
    bundle: Bundle
    options: dict[str, Any]
    labels: dict[str, str]
    until: tuple[str, ...] = ()
    format: int = FORMAT

    def as_submitted(self, inputs: dict[str, Any], workflow_id: str) -> dict[str, Any]:
        """The fields that Cromwell's metadata has from the start."""
        files = {"inputs": inputs, "options": self.options, "labels": self.labels}
        texts = {name: msgspec.json.encode(content).decode() for name, content in files.items()}
        return {
            "submittedFiles": {"workflow": self.bundle.documents[self.bundle.main].text, "root": "", **texts},
            "labels": {**self.labels, "cromwell-workflow-id": f"cromwell-{workflow_id}"},
            "actualWorkflowLanguage": "WDL",
            "actualWorkflowLanguageVersion": self.bundle.version,
            "inputs": {key: value for key, value in inputs.items() if key.count(".") > 1},
        }
