"""One file or folder of a run, shown in the browser."""

import os
from collections.abc import Mapping

import flask
from markupsafe import escape

from caper_like.base.files import names_in
from caper_like.base.quantities import format_megabytes
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote
from caper_like.diagnose.subject import Subject
from caper_like.localize.cache import Cache
from caper_like.localize.folders import contents_of, is_a_folder
from caper_like.runs import submitted
from caper_like.runs.record import Run
from caper_like.web.file_access import RunFiles, media_type
from caper_like.web.links import path_behind
from caper_like.web.paging import Page
from caper_like.web.rendering import render

_LARGEST_FETCHED, _SHOWN_BYTES, _NAMES_PER_PAGE = 256 * 2**20, 2**20, 200
_LOGS = ("script", "stdout", "stderr")
_ENDINGS_OF_LOGS = (".log", ".err", ".stderr", ".sh")
"""Any other file is data, in which only the secrets that are known are hidden."""


def on_this_machine(subject: Subject, run: Run, path: str) -> str:
    _check_access(subject, run, path)
    if is_remote(path):
        return str(Cache(submitted.settings_of(run), Reporter()).fetch(path, largest=_LARGEST_FETCHED))
    if not os.path.isfile(path) and not os.path.isdir(path):
        flask.abort(404, "This is a pipe or a device, and cannot be shown.")
    return path


def names_in_a_folder(subject: Subject, run: Run, path: str) -> list[str] | None:
    """None if it is a file."""
    if not is_remote(path):
        local = on_this_machine(subject, run, path)
        return sorted(names_in(local)) if os.path.isdir(local) else None
    _check_access(subject, run, path)
    listing = contents_of(path, Cache(subject.settings, Reporter()), subject.settings)
    if not listing:
        flask.abort(404, "This is no longer in the bucket.")
    if not is_a_folder(path, listing):
        return None
    names = {url.removeprefix(path.rstrip("/")).split("/")[1] for url in listing}
    return sorted(names - {""})


def _check_access(subject: Subject, run: Run, path: str) -> None:
    if not RunFiles(subject, run).has(path):
        flask.abort(404, "This is not one of the run's files, or it is gone.")


def page_of(subject: Subject, run: Run, query: Mapping[str, str]) -> str:
    path = path_behind(query.get("path", ""))
    names = names_in_a_folder(subject, run, path)
    kind = "folder"
    size = 0
    text = ""
    if names is None:
        local = on_this_machine(subject, run, path)
        kind = media_type(local)
        size = os.path.getsize(local)
    if kind == "text/plain":
        with open(local, "rb") as stream:
            text = (stream.read(_SHOWN_BYTES) + stream.readline(4096)).decode(errors="replace")
        is_a_log = os.path.basename(path) in _LOGS or path.endswith(_ENDINGS_OF_LOGS)
        text = subject.secrets.hide_in_a_log(text) if is_a_log else subject.secrets.hide_known(text)
    return render(
        "file.html",
        secrets=subject.secrets,
        run=run.record,
        path=path,
        kind=kind,
        size=format_megabytes(size / 2**20) if size >= 2**20 else f"{size:,} bytes",
        text=escape(text),
        is_cut=kind == "text/plain" and size > _SHOWN_BYTES,
        may_show=RunFiles(subject, run).has,
        names=Page(names or [], query, _NAMES_PER_PAGE),
    )
