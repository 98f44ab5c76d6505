"""A client for a plain Cromwell or Caper server."""

import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from caper_like.base.errors import LauncherError, Refused, Unavailable
from caper_like.cromwell.rest import ALREADY_SUBMITTED, API, Json, error_message, files_of, submission
from caper_like.runs.events import backend_in_metadata

_PAGE = 500
_CONNECT_SECONDS, _ANSWER_SECONDS = 5, 120
_SUBMIT_PAUSES = (1, 5)
_TOO_MANY_ROWS = "exceeds configured limit"
_BULKY_KEYS = ("inputs", "outputs", "executionEvents", "callCaching", "runtimeAttributes")


class Unknown(Refused):
    """The server has no such workflow, or has not yet summarised it."""


class Client:
    """A login for the server may be in ~/.netrc."""

    def __init__(self, host: str, port: int) -> None:
        import requests

        self.address = f"{host}:{port}"
        self._session = requests.Session()

    def ask(self, method: str, path: str, **options: Any) -> Any:
        import requests

        try:
            return self._session.request(
                method, f"http://{self.address}{path}", timeout=(_CONNECT_SECONDS, _ANSWER_SECONDS), **options
            )
        except requests.RequestException as error:
            reason = "does not answer in time" if isinstance(error, requests.Timeout) else "cannot be reached"
            advice = "Check hostname and port, or start one: launcher server"
            raise Unavailable(f"The server at {self.address} {reason}.", advice) from None

    def _json(self, method: str, path: str, **options: Any) -> Any:
        response = self.ask(method, API + path, **options)
        if response.status_code == 401:
            raise Unavailable(
                f"The server at {self.address} wants a login.",
                "Put it in ~/.netrc. For a launcher server, the password is its token.",
            )
        if "json" not in response.headers.get("Content-Type", "") and response.status_code < 500:
            raise Unavailable(f"What answers at {self.address} is not Cromwell.", "Check the port.")
        if not response.ok:
            kind: type[LauncherError] = Refused if response.status_code < 500 else Unavailable
            if response.status_code == 404:
                kind = Unknown
            raise kind(f"The server at {self.address} says: {error_message(response.content)}")
        return response.json()

    def workflows(self, with_subworkflows: bool) -> Iterator[Json]:
        options = {
            "pageSize": _PAGE,
            "additionalQueryResultFields": "labels",
            "includeSubworkflows": str(with_subworkflows).lower(),
        }
        page = 1
        while True:
            results = self._json("GET", "/query", params={**options, "page": page})["results"]
            yield from results
            if len(results) < _PAGE:
                return
            page += 1

    def submit(self, folder: Path, main: str, hold: bool, backend: str | None) -> str:
        """Submit a staged folder, and return the workflow's id. Without a backend, the choice is the server's."""
        workflow_id = str(uuid.uuid4())
        options = {"backend": backend_in_metadata(backend)} if backend else {}
        self._post(*submission(files_of(folder, main, options), workflow_id, hold))
        return workflow_id

    def _post(self, body: bytes, content_type: str) -> None:
        for pause in (*_SUBMIT_PAUSES, None):
            try:
                self._json("POST", "", data=body, headers={"Content-Type": content_type})
                return
            except LauncherError as error:
                if ALREADY_SUBMITTED.decode() in str(error):
                    return
                if pause is None or isinstance(error, Refused):
                    raise
                time.sleep(pause)

    def act(self, workflow_id: str, action: str) -> str:
        """abort or releaseHold. Returns the new status."""
        return str(self._json("POST", f"/{workflow_id}/{action}")["status"])

    def metadata(self, workflow_id: str) -> Json:
        """With subworkflows embedded. Past the server's row limit it comes a workflow, or a kind of key, at a time."""
        path = f"/{workflow_id}/metadata"
        whole = self._unless_too_large(path, {"expandSubWorkflows": "true"})
        if whole:
            return whole
        document = self._unless_too_large(path, {})
        if not document:
            document = self._json("GET", path, params={"excludeKey": _BULKY_KEYS})
            for key in _BULKY_KEYS:
                _merge(document, self._json("GET", path, params={"includeKey": key}))
        for calls in document.get("calls", {}).values():
            for call in calls:
                if "subWorkflowId" in call:
                    call["subWorkflowMetadata"] = self.metadata(call.pop("subWorkflowId"))
        return dict(document)

    def _unless_too_large(self, path: str, parameters: dict[str, str]) -> Json | None:
        try:
            return dict(self._json("GET", path, params=parameters))
        except Unavailable as error:
            if _TOO_MANY_ROWS not in str(error):
                raise
            return None


def _merge(document: Json, part: Json) -> None:
    for name, calls in part.pop("calls", {}).items():
        known = {(call["shardIndex"], call["attempt"]): call for call in document["calls"].get(name, [])}
        for call in calls:
            known.get((call["shardIndex"], call["attempt"]), {}).update(call)
    document.update(part)
