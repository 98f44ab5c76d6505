"""The routes of the page. The listener in front of them checks the token, the Host and the Origin."""

import functools
import io
import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

import flask
from flask import Response, request

from caper_like.base.errors import Place, Refused
from caper_like.diagnose import tasks
from caper_like.diagnose.export import export
from caper_like.diagnose.secrets import Secrets
from caper_like.diagnose.subject import Subject
from caper_like.lifecycle.control import after_release
from caper_like.manage.original_wdl import changed_file
from caper_like.manage.subworkflows import subworkflows_of
from caper_like.runs import index
from caper_like.runs.finder import Purpose
from caper_like.runs.projects import Projects
from caper_like.runs.record import Run
from caper_like.settings.catalogue import Settings
from caper_like.settings.declaration import Given
from caper_like.web import cohorts, file_page, log_views, responses, run_page, task_page, values_page
from caper_like.web.actions import Actions, EditableInputs
from caper_like.web.cohort_page import CohortPages
from caper_like.web.cohort_rerun import CohortRerunner
from caper_like.web.links import address, path_behind
from caper_like.web.rendering import FOLDER, render, set_server
from caper_like.web.run_list import RunList
from caper_like.web.subject_cache import SubjectCache

View = Callable[[Subject, Run], str | Response]


def pages(settings: Settings, is_in_a_server: bool = False) -> flask.Blueprint:
    routes = flask.Blueprint("pages", __name__, static_folder=FOLDER / "static", static_url_path="/static")
    routes.app_errorhandler(Exception)(functools.partial(responses.refusal, is_in_a_server=is_in_a_server))
    set_server(settings if is_in_a_server else None)
    listed = RunList()
    subjects = SubjectCache(settings)
    actions = Actions()
    cohort_pages = CohortPages(subjects.of)
    rerunner = CohortRerunner(actions.command_outputs)
    threading.Thread(target=listed.now, daemon=True).start()  # while the user is still opening the link

    def of_a_run(rule: str, method: str = "GET") -> Callable[[View], None]:
        def add(view: View) -> None:
            def answer(name: str) -> Response:
                run = _run(name)
                result = view(subjects.of(run), run)
                return responses.page(result) if isinstance(result, str) else result

            routes.add_url_rule(f"/runs/<name>{rule}", view.__name__, answer, methods=[method])

        return add

    @routes.get("/")
    def runs() -> Response:
        return responses.page(listed.page(request.args, settings))

    @routes.get("/alive")
    def alive() -> Response:
        return Response(status=204)

    def cohort_in(query: Mapping[str, str], purpose: Purpose) -> cohorts.Cohort:
        of_the_project = _of_the_project(settings, query)
        return cohorts.find(query.get("name", ""), of_the_project, purpose, Projects(listed.runs()), listed.studies)

    @routes.get("/study")
    @routes.get("/cohort")
    def cohort() -> Response:
        starting = rerunner.starting
        found = cohort_in(request.args, Purpose.SHOW)
        found.warnings.extend(actions.command_outputs.warnings_on(found.key))
        return responses.page(cohort_pages.page_of(found, request.args, starting))

    @routes.post("/cohort/continue")
    def continue_the_unfinished() -> Response:
        form = request.form
        found = rerunner.rerun_unfinished(lambda: cohort_in(form, Purpose.USE), form.get("runs", "").split())
        return _see(address(found.path, name=found.name, project=found.project))

    @of_a_run("")
    def one_run(subject: Subject, run: Run) -> str:
        if request.args.get("task"):
            return task_page.page_of(subject, run, request.args)
        projects = Projects(listed.runs())
        reruns = [each for each in projects.listed if each.record.rerun_of == run.record.run]
        studies = [each for each in listed.studies.beside(run, projects) if run.record.run in each.current]
        notice = after_release(run) if "released" in request.args else ""
        warnings = actions.command_outputs.warnings_on(run.record.run)
        return run_page.page_of(
            subject, run, settings, request.args, reruns=reruns, studies=studies, notice=notice, warnings=warnings
        )

    @of_a_run("/usage")
    def usage(subject: Subject, run: Run) -> str:
        return run_page.usage_page(subject, run, settings)

    @of_a_run("/subworkflows")
    def subworkflows(subject: Subject, run: Run) -> str:
        return render("subworkflows.html", entries=subworkflows_of(run, settings), run=run.record)

    @of_a_run("/values")
    def all_values(subject: Subject, run: Run) -> str:
        return values_page.page_of(subject, run, request.args)

    @of_a_run("/console")
    def ends_of_logs(subject: Subject, run: Run) -> Response:
        name = request.args.get("task")
        shards = tasks.matching(subject, name)[:4] if name else []
        logs = [task_page.logs_of(subject, shard) for shard in shards] or [log_views.logs_of_the_run(subject)]
        panes = (pane for each in logs for pane in log_views.panes(subject, each))
        texts = (f"==> {pane.name} <==\n{pane.text}" for pane in panes if pane.text)
        return Response("\n".join(texts) or "Nothing has been printed.", mimetype="text/plain")

    @of_a_run("/log")
    def whole_log(subject: Subject, run: Run) -> Response:
        shard = task_page.named(subject, request.args)[1] if request.args.get("task") else None
        logs = task_page.logs_of(subject, shard) if shard else log_views.logs_of_the_run(subject)
        path = logs.get(request.args.get("log", "")) or flask.abort(404, "There is no log of this name.")
        return Response(log_views.whole(subject, path), mimetype="text/plain")

    @of_a_run("/view")
    def view(subject: Subject, run: Run) -> str:
        return file_page.page_of(subject, run, request.args)

    @of_a_run("/file")
    def file(subject: Subject, run: Run) -> Response:
        path = path_behind(request.args.get("path", ""))
        if file_page.names_in_a_folder(subject, run, path) is not None:
            return _see(address(f"/runs/{run.record.run}/view", path=request.args["path"]))
        local = file_page.on_this_machine(subject, run, path)
        return responses.file(local, os.path.basename(path), request.args.get("to", ""))

    @of_a_run("/export", "POST")
    def export_logs(subject: Subject, run: Run) -> Response:
        archive = io.BytesIO()
        export(subject, archive)
        archive.seek(0)
        name = f"{run.record.run}-logs.zip"
        return flask.send_file(archive, "application/zip", as_attachment=True, download_name=name)

    @routes.route("/runs/<name>/rerun", methods=["GET", "POST"])
    def rerun(name: str) -> Response:
        run = _run(name)
        typed = request.form.get("inputs")
        latest = "latest" in request.form
        problem = ""
        if request.method == "POST":
            try:
                return _see(address(f"/runs/{actions.rerun(run, typed, latest)}"))
            except Refused as refusal:
                problem = Secrets.of_runs([run]).hide(f"{refusal} {refusal.problems[0].advice}")
        form = {"inputs": EditableInputs(run), "typed": typed, "latest": latest, "problem": problem}
        text = render("rerun.html", run=run.record, changed=changed_file(run), **form)
        return responses.page(text, 400 if problem else 200)

    @routes.post("/runs/<name>/<any(stop, pause, resume, release):action>")
    def steer(name: str, action: str) -> Response:
        actions.steer(_run(name), action)
        return _see(address(f"/runs/{name}", released=action == "release"))

    return routes


def _of_the_project(settings: Settings, query: Mapping[str, str]) -> Settings:
    """The page lists every project, so its links and buttons name theirs, as --local-out-dir does."""
    folder = query.get("project")
    if not folder:
        return settings
    return Settings(settings.given | {"local-out-dir": Given(Path(folder), folder, Place("--local-out-dir"))})


def _see(location: str) -> Response:
    return Response(status=303, headers={"Location": location})


def _run(name: str) -> Run:
    advice = "If its folder was moved, move it back."
    return index.with_id(name) or flask.abort(404, f"There is no run {name}. It may have been deleted. {advice}")
