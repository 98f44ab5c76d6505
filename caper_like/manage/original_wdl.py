"""A run's WDL as the user has it now, which may have been corrected since a copy was kept."""

import os
from contextlib import suppress

from msgspec.structs import replace

from caper_like.base.errors import LauncherError, Problem, Refused
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote
from caper_like.localize.cache import Cache
from caper_like.planning.request import Request
from caper_like.planning.workflow import bundle_of
from caper_like.runs import submitted
from caper_like.runs.record import Run
from caper_like.settings import loading
from caper_like.wdl.bundle import IN_ZIP, Bundle


def in_place_of_the_kept(request: Request, run: Run) -> Request:
    workflow = submitted.workflow_of(run)
    if not workflow or not (is_remote(main := workflow.origins[workflow.main]) or os.path.exists(main)):
        raise Refused(f"{run.record.wdl} is no longer there.", "Leave --latest out, to use the copy that was kept.")
    imports = next((origin.partition(IN_ZIP)[0] for origin in workflow.origins.values() if IN_ZIP in origin), None)
    imports = imports and (imports if is_remote(imports) else os.path.join(run.record.cwd, imports))
    return replace(request, wdl=main, imports=imports, task=workflow.task, origins={})


def latest(run: Run, reporter: Reporter, offline: bool = False) -> Bundle:
    settings = submitted.settings_of(run)
    cache = Cache(loading.changed(settings, offline="true") if offline else settings, reporter)
    return bundle_of(in_place_of_the_kept(Request(""), run), cache)


def changed_file(run: Run) -> str | None:
    """A file is named by its text, so a new name is a change. No server is asked about a WDL at a URL."""
    with suppress(LauncherError, OSError):
        kept, documents = submitted.workflow_of(run), latest(run, Reporter(), offline=True).documents
        return next((each.origin for name, each in documents.items() if kept and name not in kept.origins), None)
    return None


def mention_changes(run: Run, reporter: Reporter) -> None:
    if changed := changed_file(run):
        message = f"{changed} has changed since run {run.record.run}. This uses the copy that was kept with that run."
        reporter.warn(Problem(message, "To use the WDL as it is now, add --latest."))
