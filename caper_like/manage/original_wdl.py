"""A run's WDL as the user has it now, which may have been corrected since a copy was kept."""

import os

from msgspec.structs import replace

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError, Problem, Refused
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote
from caper_like.localize.cache import Cache
from caper_like.localize.repositories.repository import Repositories
from caper_like.planning.pipelines.resolver import find
from caper_like.planning.request import Request
from caper_like.planning.workflow import bundle_of
from caper_like.runs import submitted
from caper_like.runs.record import Run
from caper_like.settings import loading
from caper_like.wdl.bundle import IN_ZIP, Bundle


def with_latest_wdl(request: Request, run: Run) -> Request:
    workflow = submitted.workflow_of(run)
    main = workflow.origins[workflow.main] if workflow else ""
    pipeline = run.record.pipeline
    if not workflow or not (pipeline or is_remote(main) or os.path.exists(main)):
        raise Refused(f"{run.record.wdl} is no longer there.", "Leave --latest out, to use the copy that was kept.")
    imports = next((origin.partition(IN_ZIP)[0] for origin in workflow.origins.values() if IN_ZIP in origin), None)
    if imports and not is_remote(imports):
        imports = os.path.join(run.record.cwd, imports)
    return replace(
        request, wdl=main, imports=imports, task=workflow.task, origins={}, paths={}, pipeline=pipeline, latest=True
    )


def latest(run: Run, reporter: Reporter, offline: bool = False) -> Bundle:
    settings = submitted.settings_of(run)
    settings = loading.changed(settings, offline="true") if offline else settings
    request = with_latest_wdl(Request(""), run)
    return bundle_of(request, Cache(settings, reporter), find(request, settings, reporter))


def changed_file(run: Run) -> str | None:
    """A file is named by its text, so a new name is a change. No server is asked about a WDL at a URL."""
    with ignoring(LauncherError, OSError):
        pipeline = run.record.pipeline
        if pipeline:
            repository = Repositories(submitted.settings_of(run), Reporter()).at(pipeline.repository)
            last_used = repository.remembered().get(pipeline.revision.ref, pipeline.revision)
            return None if last_used == pipeline.revision else pipeline.name
        kept = submitted.workflow_of(run)
        documents = latest(run, Reporter(), offline=True).documents
        return next((each.origin for name, each in documents.items() if kept and name not in kept.origins), None)
    return None


def warn_of_changes(run: Run, reporter: Reporter) -> None:
    changed = changed_file(run)
    if changed:
        message = f"{changed} has changed since run {run.record.run}. This uses the copy that was kept with that run."
        reporter.warn(Problem(message, "To use the WDL as it is now, add --latest."))
