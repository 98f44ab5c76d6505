"""Which files of the cache go."""

import re

from caper_like.base.errors import Problem, Refused
from caper_like.localize.cache import downloads_in
from caper_like.localize.folders import FOLDERS
from caper_like.localize.repositories.repository import folder_in_the_cache
from caper_like.manage.cleanup import pipeline_files
from caper_like.manage.cleanup.needed_files import known_runs, needed_by
from caper_like.manage.cleanup.plans import DeletionPlan, bytes_freed
from caper_like.manage.cleanup.trees import canonical_path, files_under, folders_under
from caper_like.planning.joint.resolver import PAIRS
from caper_like.runs import submitted
from caper_like.runs.record import ENDED
from caper_like.settings.catalogue import Settings


def plan_cache(settings: Settings) -> DeletionPlan:
    """Downloads, pipelines, rewritten sheets, images, dry and stub runs, replays. The rest of local-loc-dir is not ours."""
    cache = settings.download_dir
    runs, closed = known_runs([settings.own_dir / "runs", settings.users_of_downloads])
    message = f"Another user's private run has not ended, and may use {cache}."
    Refused.raise_any(Problem(message, f"Wait for it. It is in {each.folder}") for each in closed if not each.has_ended)
    Refused.raise_any(
        Problem(f"Run {run.record.run} is {run.status}, and uses {cache}.", "Wait for it, or abort it.")
        for run in runs
        if run.status not in ENDED and submitted.settings_of(run).download_dir.resolve() == cache.resolve()
    )
    images = settings.image_dir or cache / "images"
    repositories = folder_in_the_cache(settings)
    scratch = [
        repositories,
        cache / "sheets",
        cache / PAIRS,
        cache / FOLDERS,
        settings.own_dir / "dry-runs",
        settings.own_dir / "stubs",
        settings.own_dir / "replays",
    ]
    downloads = list(downloads_in(cache))
    if settings.image_dir:
        downloads += downloads_in(images)
    pulled = (path for path in images.glob("*.sif") if re.search(r"-[0-9a-f]{12}\.sif$", path.name))
    files = [canonical_path(path) for top in (*scratch, *downloads, *pulled) for path in files_under(str(top))]
    needed = {path for run in runs if run.status == "Succeeded" for path in needed_by(run)}
    needed |= pipeline_files.inputs_among(repositories, runs)
    going = [path for path in files if path not in needed]
    tops = {*scratch, *(path.parent for path in downloads)}
    folders = [folder for top in tops for folder in folders_under(str(top))]
    return DeletionPlan(str(cache), None, going, [], folders, bytes_freed(going), len(files) - len(going))
