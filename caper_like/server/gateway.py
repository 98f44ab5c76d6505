"""Cromwell's REST API, for holders of the token.

Reading is forwarded. Submitting, aborting and releasing go through our own runs, so that a workflow from Caper's
client or cromshell gets the same containers, records and reports as any other.
"""

import json
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import flask
from flask import Response, request
from werkzeug.exceptions import HTTPException

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError, Refused
from caper_like.base.files import names_in
from caper_like.base.lazy import lazy_pattern
from caper_like.base.reporter import Reporter
from caper_like.cromwell import slots
from caper_like.cromwell.server_session import ServerSession
from caper_like.jobs.clouds import cloud_named
from caper_like.lifecycle import control
from caper_like.lifecycle.abort import abort
from caper_like.lifecycle.host import Host
from caper_like.runs import index, metadata
from caper_like.runs.events import backend_in_metadata
from caper_like.runs.record import ENDED, Run
from caper_like.server import api_responses, submission_form, submitting
from caper_like.server.api_responses import status_of
from caper_like.settings.catalogue import CLOUDS, CLUSTERS

LARGEST_BODY = 128 * 2**20
_LARGEST_FORWARDED = 2**20
_LONGEST_URL = 16 * 1024
_API = "/api/workflows/<version>"
_FORWARDED_BODIES = lazy_pattern(r"api/workflows/[^/]+/(query|[^/]+/labels)|api/womtool/[^/]+/describe")
_CONTENT_TYPE = lazy_pattern(r"application/json|multipart/form-data; boundary=[\w-]{1,70}")
_SCRATCH = lazy_pattern(r"\S*/launcher-\w+/\d+/")  # where a submission's parts were put, to be checked


def is_for_a_program(path: str) -> bool:
    return path.startswith(("/api/", "/engine/", "/launcher/"))


def failure(status: int, message: str) -> Response:
    return Response(json.dumps({"status": "fail", "message": message}), status, mimetype="application/json")


def gateway(host: Host, folder: Path, reporter: Reporter) -> flask.Blueprint:
    routes = flask.Blueprint("gateway", __name__)
    run_ids: dict[str, str] = {}

    def served() -> ServerSession | None:
        session = host.session.by_engine.get("cromwell")
        return session if isinstance(session, ServerSession) else None

    def run_with(workflow_id: str) -> Run | None:
        """A run keeps the id that it has, so only new records are read."""
        folder = host.settings.own_dir / "runs"
        unread = set() if workflow_id in run_ids else set(names_in(folder)) - set(run_ids.copy().values())
        for name in unread:
            with ignoring(LauncherError, OSError):
                run = Run.open(folder / name)
                if run and run.record.id:
                    run_ids[run.record.id] = name
        return Run.open(folder / run_ids[workflow_id]) if workflow_id in run_ids else None

    def known(workflow_id: str) -> Run:
        return run_with(workflow_id) or flask.abort(404, f"Unrecognized workflow ID: {workflow_id}")

    @routes.errorhandler(LauncherError)
    def refused(error: LauncherError) -> Response:
        return failure(400 if isinstance(error, Refused) else 503, _SCRATCH.sub("", str(error)))

    @routes.errorhandler(HTTPException)
    def not_served(error: HTTPException) -> Response:
        return failure(error.code or 500, error.description or "")

    @routes.get("/launcher/v1/server")
    def about() -> dict[str, str]:
        return {"folder": str(folder)}

    @routes.post(_API, strict_slashes=False)
    @routes.post(f"{_API}/<any(batch):batch>")
    def submit(version: str, batch: str = "") -> tuple[Any, int]:
        fields = {name: value.encode() for name, value in request.form.items()}
        fields |= {name: file.read() for name, file in request.files.items()}
        inputs, workflow_ids = submission_form.inputs_and_ids(fields, bool(batch))
        taken = [each for each in workflow_ids if run_with(each)]
        if taken:
            raise Refused(f"Requested workflow IDs are already in use: {', '.join(taken)}")
        hold = fields.get("workflowOnHold", b"").strip().lower() == b"true"
        with tempfile.TemporaryDirectory(prefix="launcher-") as scratch:
            requests = [
                submission_form.as_request(fields, each, Path(scratch, str(number)))
                for number, each in enumerate(inputs)
            ]
            plans = submitting.plans_for(requests, submission_form.settings_for(fields, host.settings), reporter)
        submitted = [
            submitting.to_ours(plan, folder, reporter, each, hold)
            for plan, each in zip(plans, workflow_ids, strict=True)
        ]
        answers = [{"id": run.record.id, "status": run.record.status} for run in submitted]
        return answers if batch else answers[0], 201

    @routes.get(f"{_API}/backends")
    def backends(version: str) -> Response | dict[str, Any]:
        """Those of all the engines, also of the ones that have not been needed yet."""
        if not served():
            default = backend_in_metadata(host.settings.backend)
            return {"defaultBackend": default, "supportedBackends": sorted({"Local", *CLUSTERS})}
        answer = forward("api", f"workflows/{version}/backends")
        if answer.status_code != 200:
            return answer
        listed = json.loads(answer.get_data())
        clouds = (name for name in CLOUDS if not any(cloud_named(name, host.settings).setting_problems()))
        return {**listed, "supportedBackends": sorted({*listed["supportedBackends"], *CLUSTERS, *clouds})}

    @routes.post(f"{_API}/<workflow_id>/abort")
    def abort_workflow(version: str, workflow_id: str) -> dict[str, Any]:
        run = known(workflow_id)
        if run.status in ENDED:
            flask.abort(404, f"Couldn't abort {workflow_id} because no workflow with that ID is in progress")
        abort([run], reporter)
        return status_of(run)

    @routes.post(f"{_API}/<workflow_id>/releaseHold")
    def release_workflow(version: str, workflow_id: str) -> dict[str, Any]:
        run = known(workflow_id)
        if run.status != "On Hold":
            message = f"Couldn't change status of workflow {workflow_id} to 'Submitted' because it is not On Hold"
            flask.abort(403, message)
        control.release(run)
        return status_of(run)

    @routes.get(f"{_API}/<workflow_id>/<any(status, metadata, outputs):part>")
    def read(version: str, workflow_id: str, part: str) -> Response | dict[str, Any]:
        """Cromwell knows no embedded run, and none of its own for the first seconds, or after it has started afresh."""
        answer = forward("api", f"workflows/{version}/{workflow_id}/{part}")
        run = run_with(workflow_id) if answer.status_code in (404, 501, 503, 504) else None
        if not run:
            return answer
        if part == "outputs":
            return {"id": workflow_id, "outputs": metadata.outputs_of(run)}
        return status_of(run) if part == "status" else Response(metadata.encoded(run), mimetype="application/json")

    @routes.route(f"{_API}/query", methods=["GET", "POST"])
    def query(version: str) -> Response | dict[str, Any]:
        """The runs of the embedded engine come after Cromwell's, on the first page."""
        answer = forward("api", f"workflows/{version}/query")
        if answer.status_code not in (200, 501):
            return answer
        listed = json.loads(answer.get_data()) if answer.status_code == 200 else {}
        criteria = _criteria()
        runs = index.runs_under(host.settings.local_out_dir)
        embedded = (run for run in runs if run.record.engine != "cromwell" and run.record.server == str(folder))
        ours = api_responses.query(embedded, criteria)
        results = listed.get("results", []) + (ours if dict(criteria).get("page", "1") == "1" else [])
        return {**listed, "results": results, "totalResultsCount": listed.get("totalResultsCount", 0) + len(ours)}

    @routes.route("/<any(api, engine):area>/<path:rest>", methods=["GET", "POST", "PATCH"])
    def forward(area: str, rest: str) -> Response:
        """Cromwell closes a connection on a malformed request, and we must lose none. So each is made anew."""
        path = f"{area}/{rest}"
        body = None
        headers = {}
        if request.method not in ("GET", "HEAD"):
            if not _FORWARDED_BODIES.fullmatch(path):
                flask.abort(404, "This server takes workflows only at /api/workflows/v1.")
            body = request.get_data()
            if len(body) > _LARGEST_FORWARDED:
                flask.abort(413, "This request may hold 1 MiB at most.")
            declared = _CONTENT_TYPE.match(request.content_type or "")
            headers = {"Content-Type": declared[0] if declared else "application/json"}
        arguments = urlencode(list(request.args.items(multi=True)))
        url = f"/{quote(path)}?{arguments}" if arguments else f"/{quote(path)}"  # Cromwell takes a bare ? for a key
        if len(url) > _LONGEST_URL:
            flask.abort(414, "The URL is too long.")
        cromwell = served()
        if not cromwell:
            return failure(501, "Only Cromwell answers this, and this server has the embedded engine.")
        method = "GET" if body is None else request.method
        try:
            answer = cromwell.default.forward(slots.HttpRequest(method, url, body, headers))
        except slots.Overdue:
            return failure(504, "Cromwell is busy with this request or others. Runs go on. Try again later.")
        if not answer:
            return failure(503, "Cromwell is starting. Try again in a few seconds.")
        return Response(answer.body, answer.status, content_type=answer.content_type)

    return routes


def _criteria() -> list[tuple[str, str]]:
    """Of a query: in its URL, or in its body as a list of objects."""
    posted = request.get_json(force=True, silent=True) if request.method == "POST" else None
    if not isinstance(posted, list):
        return list(request.args.items(multi=True))
    return [(key, str(value)) for each in posted if isinstance(each, dict) for key, value in each.items()]
