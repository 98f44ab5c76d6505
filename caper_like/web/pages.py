"""The routes of the runs page. The listener in front of them checks the token, the Host and the Origin."""

import io
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import flask
from flask import Response, request
from werkzeug.exceptions import HTTPException

from caper_like.base.commands import call
from caper_like.base.errors import LauncherError, Refused
from caper_like.base.files import tail
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote
from caper_like.diagnose.export import export
from caper_like.diagnose.subject import Subject
from caper_like.lifecycle import control
from caper_like.lifecycle.abort import abort
from caper_like.localize.cache import Cache
from caper_like.manage.listing import subworkflows_of
from caper_like.manage.usage import price
from caper_like.runs import index, submitted
from caper_like.runs.record import ENDED, LOST, Run
from caper_like.server import leader
from caper_like.settings.catalogue import Settings
from caper_like.web.rendering import FOLDER, render
from caper_like.web.run_page import console_of, may_serve, page_of

RUNS_PER_PAGE = 50
_POLICY = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'"
_RERUN_SECONDS = 120
_LARGEST_SHOWN, _LARGEST_FETCHED = 8 * 2**20, 256 * 2**20


def pages(settings: Settings) -> flask.Blueprint:
    routes = flask.Blueprint("pages", __name__, static_folder=FOLDER / "static", static_url_path="/static")

    @routes.errorhandler(LauncherError)
    @routes.errorhandler(HTTPException)
    def failed(error: LauncherError | HTTPException) -> Response:
        if isinstance(error, LauncherError):
            return _html(render("error.html", lines=[f"{each} {each.advice}" for each in error.problems]), 400)
        return _html(render("error.html", lines=[error.description]), error.code or 500)

    @routes.get("/")
    def runs() -> Response:
        words, page = request.args.get("q", "").lower().split(), max(request.args.get("page", 1, type=int), 1)
        found = [run for run in index.all_runs() if not words or all(word in _searchable(run) for word in words)]
        tabs = {
            "active": [run for run in found if run.record.status not in ENDED],
            "completed": [run for run in found if run.record.status in ENDED],
        }
        tab = (
            asked
            if (asked := request.args.get("tab", "")) in tabs
            else "active"
            if tabs["active"] or not found
            else "completed"
        )
        shown = [
            (run.status, run.record, price(run.record.hours, settings))
            for run in tabs[tab][(page - 1) * RUNS_PER_PAGE : page * RUNS_PER_PAGE]
        ]
        sizes, page_count = {name: len(each) for name, each in tabs.items()}, math.ceil(len(tabs[tab]) / RUNS_PER_PAGE)
        return _html(
            render(
                "runs.html",
                runs=shown,
                tab=tab,
                sizes=sizes,
                query=request.args.get("q", ""),
                page=page,
                pages=page_count,
            )
        )

    @routes.get("/runs/<name>")
    def one_run(name: str) -> Response:
        return _html(
            page_of(_run(name), settings, max(request.args.get("page", 1, type=int), 1), request.args.get("task"))
        )

    @routes.get("/runs/<name>/subworkflows")
    def subworkflows(name: str) -> Response:
        return _html(render("subworkflows.html", entries=subworkflows_of(run := _run(name), settings), run=run.record))

    @routes.get("/runs/<name>/console")
    def console(name: str) -> Response:
        return Response(
            console_of(Subject.of_run(_run(name), settings), request.args.get("task") or None), mimetype="text/plain"
        )

    @routes.get("/runs/<name>/file")
    def file(name: str) -> Response:
        if not may_serve(_run(name), path := request.args.get("path", "")):
            flask.abort(404, "This is not one of the run's files, or it is gone.")
        if is_remote(path):
            path = str(Cache(submitted.settings_of(_run(name)), Reporter()).fetch(path, largest=_LARGEST_FETCHED))
        with open(path, "rb") as stream:
            is_text = os.path.getsize(path) <= _LARGEST_SHOWN and b"\0" not in stream.read(4096)
        # Never by its own type: a task's HTML would run with the page's rights.
        return flask.send_file(path, "text/plain" if is_text else "application/octet-stream", as_attachment=not is_text)

    @routes.post("/runs/<name>/export")
    def export_logs(name: str) -> Response:
        export(Subject.of_run(_run(name), settings), archive := io.BytesIO())
        archive.seek(0)
        return flask.send_file(archive, "application/zip", as_attachment=True, download_name=f"{name}-logs.zip")

    @routes.post("/runs/<name>/<any(stop, pause, resume, rerun):action>")
    def act(name: str, action: str) -> Response:
        run = _run(name)
        if action == "stop":
            abort([run], Reporter())
        elif action == "pause":
            control.pause(run)
        elif action == "rerun":
            name = _rerun(run, request.form["inputs"])
        elif run.status == "On Hold":
            control.release(run)
        elif run.status == LOST and not run.record.server:
            _resume(run)
        elif not control.unpause(run) or run.status == LOST:
            leader.resume(run, lambda: settings, Reporter())
        return Response(status=303, headers={"Location": f"/runs/{name}"})

    return routes


def _html(text: str, status: int = 200) -> Response:
    return Response(text.encode(errors="replace"), status, {"Content-Security-Policy": _POLICY}, mimetype="text/html")


def _run(name: str) -> Run:
    return index.with_id(name) or flask.abort(404, f"There is no run {name}.")


def _searchable(run: Run) -> str:
    r = run.record
    return " ".join(
        filter(None, (r.run, r.id, run.status, r.name, r.str_label, r.user, r.version, *r.images, *r.labels.values()))
    ).lower()


def _resume(run: Run) -> None:
    """In a process of its own, which outlives the page."""
    reply = call([sys.executable, "-P", "-m", "caper_like", "resume", run.record.run], timeout=_RERUN_SECONDS)
    if not reply.ok:
        raise Refused(reply.words.removeprefix("error: "))


def _rerun(run: Run, inputs: str) -> str:
    """In a process of its own, which outlives the page. Returns the new run's id."""
    known = set(index.ids())
    with tempfile.TemporaryDirectory(prefix="launcher-") as folder, Path(folder, "messages").open("wb") as messages:
        Path(folder, "inputs.json").write_text(inputs)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "caper_like", "rerun", run.record.run, "--inputs", f"{folder}/inputs.json"],
            cwd=run.record.cwd if os.path.isdir(run.record.cwd) else None,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=messages,
            start_new_session=True,
        )
        deadline = time.monotonic() + _RERUN_SECONDS
        while time.monotonic() < deadline:
            has_exited = process.poll() is not None
            for new in filter(None, map(index.with_id, set(index.ids()) - known)):
                if new.record.rerun_of == run.record.run:
                    return new.record.run
            if has_exited:
                raise Refused(tail(messages.name, 8192).replace(f"{folder}/", ""), "Go back, and correct the inputs.")
            time.sleep(0.1)
    raise Refused("The rerun is still checking its inputs.", "It will appear in the list of runs.")
