"""Freeing disk space. Nothing here follows a link, touches a live run, or breaks another run's outputs."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from caper_like.base.errors import Problem, Refused, Unavailable
from caper_like.base.files import Follower, exists, is_folder, is_link, link_chain, real_path, walk
from caper_like.base.host import this_host
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote
from caper_like.jobs.cancel import still_there
from caper_like.jobs.schedulers import scheduler_for
from caper_like.jobs.schedulers.base import NoAnswer
from caper_like.jobs.watcher import ticket_of
from caper_like.localize.cache import downloads_in, failure
from caper_like.localize.store import StoreError
from caper_like.localize.stores import bucket_for
from caper_like.manage.outputs import leaves
from caper_like.planning.engines import engine_of
from caper_like.reuse.outputs import CLEANING, withheld_from_reuse
from caper_like.runs import index, submitted
from caper_like.runs.jobs import open_jobs
from caper_like.runs.metadata import outputs_as_recorded
from caper_like.runs.record import ENDED, Run
from caper_like.settings.catalogue import HIDDEN_FOLDER, Settings

_LOGS = re.compile(rf"metadata\.json|.*/execution/(stdout|stderr|script|rc)|.*/{re.escape(HIDDEN_FOLDER)}/[^/]+")
_LOGS_ON_A_CLOUD = re.compile(
    r"metadata\.json|.*/(stdout|stderr|script|rc|monitoring\.log|[^/]+-(std(out|err)\.log|rc\.txt))"
)
_OBJECT = re.compile(rb'(?:gs|s3)://[^"]+')
_TASKS_OUTPUT = re.compile(rb'"(/[^"\\]*/call-[^"\\]*/execution/[^"\\]+)')


class Sweep(Struct):
    """What cleaning one thing would delete."""

    subject: str
    files: list[str]
    bytes: int
    kept_for_others: int
    folders: list[str]
    """Those to take empty folders out of."""
    settings: Settings | None = None
    """What opens the bucket, if any of the files are in one."""


def plan_runs(runs: Sequence[Run], everything: bool) -> list[Sweep]:
    Refused.raise_any(
        Problem(
            f"Run {run.record.run} is {run.status if run.status not in ENDED else 'not over: it has jobs left'}.",
            f"End it first: launcher abort {run.handle}",
        )
        for run in runs
        if run.status not in ENDED or _has_jobs_left(run)
    )
    going = {run.folder for run in runs} if everything else set()
    earliest = min((run.record.submission for run in runs), default="")
    known = _known_runs(Path(out_dir, HIDDEN_FOLDER, "runs") for out_dir in {run.record.out_dir for run in runs})
    # Only a run that was still going when these began can link into them.
    needed = {
        run.folder: _needed_by(run) for run in known if run.folder not in going and (run.record.end or "~") >= earliest
    }
    needed_by_any = set[str]().union(*needed.values())
    return [_of_run(run, everything, needed.get(run.folder, set()), needed_by_any) for run in runs]


def clean_runs(runs: Sequence[Run], everything: bool) -> list[Sweep]:
    """A run that is going on meanwhile either has its links seen, or reuses nothing from these."""
    folders = [top for run in runs if run.status in ENDED for top in _folders_of(run) if not is_remote(top)]
    with withheld_from_reuse(folders):
        sweeps = plan_runs(runs, everything)
        for each in sweeps:
            sweep(each)
    for folder in folders:
        with suppress(OSError):
            os.rmdir(folder)  # the mark kept it
    return sweeps


def _has_jobs_left(run: Run) -> bool:
    """On a full disk, the end of a job cannot be written down. So for those that seem open, the scheduler is asked."""
    if run.is_copy:
        return False
    if not (jobs := [job for job in open_jobs(run) if job.is_submitted]):
        return bool(run.record.cloud_jobs_left)
    with suppress(NoAnswer):
        scheduler = scheduler_for(submitted.settings_of(run))
        if all(job.last.job_id and (scheduler.is_cluster or job.last.host in (None, this_host())) for job in jobs):
            return bool(still_there([ticket_of(job) for job in jobs], scheduler))
    return True


def _known_runs(folders: Iterable[Path]) -> list[Run]:
    """Those of this home, and those in some folders of runs. One that cannot be read may need any file."""
    unreadable: list[Problem] = []
    found = [
        *index.all_runs(unreadable.append),
        *(run for each in folders for run in index.runs_in(each, unreadable.append)),
    ]
    Unavailable.raise_any(
        Problem(f"Nothing is deleted, because another run may need it. {each.message}", each.advice, each.place)
        for each in dict.fromkeys(unreadable)
    )
    return list({run.folder: run for run in found}.values())


def _of_run(run: Run, everything: bool, own_needs: set[str], all_needs: set[str]) -> Sweep:
    settings, folders = submitted.settings_of(run), _folders_of(run)
    objects = {url: size for top in filter(is_remote, folders) for url, size in _objects_under(top, settings).items()}
    roots = [top for top in folders if not is_remote(top)]
    listed = [(top, path) for top in folders for path in (objects if is_remote(top) else _files_under(top))]
    logs = _LOGS_ON_A_CLOUD if objects else _LOGS
    files = [path for top, path in listed if everything or not logs.fullmatch(path[len(top) + 1 :])]
    files = [path for path in files if os.path.basename(path) != CLEANING]
    files = [path for path in files if not _is_within(path, own_needs)]
    spared = {path for path in files if _is_within(path, all_needs)}
    files = [path for path in files if path not in spared]
    if everything:
        roots.append(str(run.folder))
        # What file-db names may be the original's, and is left alone.
        own = Settings({key: given for key, given in settings.given.items() if key != "file-db"})
        files += [*_files_under(str(run.folder)), *engine_of(run, own, Reporter()).cache_files(run)]
        files += [str(index.link_of(run))] if index.is_listed(run) else []
    freed = _bytes_freed(path for path in files if path not in objects) + sum(objects.get(path, 0) for path in files)
    return Sweep(run.record.run, files, freed, len(spared), roots, settings)


def _folders_of(run: Run) -> list[str]:
    """Where its tasks' files are. The record could be edited, or a folder replaced by a link."""
    named = {run.record.workflow_root or "", os.path.dirname(run.record.metadata or "")}
    named = {each for each in named if os.path.basename(each) == run.record.id and not is_link(each)}
    folders = {each if is_remote(each) else real_path(each) for each in named}
    inside = os.path.join(real_path(run.record.out_dir), "")
    return sorted(each for each in folders if each.startswith(inside) or not run.is_copy)


def plan_cache(settings: Settings) -> Sweep:
    """Downloads, rewritten sheets, images, dry runs and replays. Other files in local-loc-dir are not ours."""
    cache = settings.download_dir
    runs = _known_runs([settings.own_dir / "runs", settings.users_of_downloads])
    Refused.raise_any(
        Problem(f"Run {run.record.run} is {run.status}, and uses {cache}.", "Wait for it, or abort it.")
        for run in runs
        if run.status not in ENDED and submitted.settings_of(run).download_dir.resolve() == cache.resolve()
    )
    images = settings.image_dir or cache / "images"
    scratch = [cache / "sheets", settings.own_dir / "dry-runs", settings.own_dir / "replays"]
    downloads = [*downloads_in(cache), *(downloads_in(images) if settings.image_dir else ())]
    pulled = (path for path in images.glob("*.sif") if re.search(r"-[0-9a-f]{12}\.sif$", path.name))
    files = [_located(path) for top in (*scratch, *downloads, *pulled) for path in _files_under(str(top))]
    needed = {path for run in runs if run.status == "Succeeded" for path in _needed_by(run)}
    going = [path for path in files if path not in needed]
    folders = [*map(str, scratch), *{str(path.parent) for path in downloads}]
    return Sweep(str(cache), going, _bytes_freed(going), len(files) - len(going), folders)


def sweep(planned: Sweep) -> None:
    # The bucket comes first: if it fails, the run's record is still there for another try.
    if planned.settings and (objects := list(filter(is_remote, planned.files))):
        try:
            bucket_for(objects[0], planned.settings).delete(objects)
        except StoreError as error:
            raise failure("delete", objects[0], error) from None
    for path in itertools.filterfalse(is_remote, planned.files):
        with suppress(FileNotFoundError):
            os.unlink(path)
    for top in planned.folders:
        for folder, _, _ in os.walk(top, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)


def _needed_by(run: Run) -> set[str]:
    """Every link and file on the way to a run's outputs. A live run may yet need anything that it links to."""
    if run.status in ENDED:
        values = list(leaves(outputs_as_recorded(run)))
        paths, objects = (
            [leaf.value for leaf in values if leaf.is_path],
            {leaf.value for leaf in values if leaf.is_in_bucket},
        )
    else:
        objects = {url.decode() for line in Follower(run.events).lines() for url in _OBJECT.findall(line)}
        objects |= {leaf.value for leaf in leaves(submitted.inputs_of(run)) if leaf.is_in_bucket}
        given = (leaf.value for leaf in leaves(submitted.inputs_of(run)) if leaf.is_path)
        # Cromwell reuses a Directory where it lies, without a link.
        told = {os.fsdecode(path) for line in Follower(run.events).lines() for path in _TASKS_OUTPUT.findall(line)}
        paths = [*given, *told, *filter(is_link, _files_under(run.record.workflow_root or ""))]
    inside = (link for path in paths if is_folder(path) for link in _files_under(path) if is_link(link))
    return objects | {_located(step) for path in (*paths, *inside) for step in _way_to(path, run)}


def _way_to(path: str, run: Run) -> Iterator[str]:
    """The links of a run that was moved or copied name the old place. What they mean is the file that came along."""
    for here in run.moved.link_chain(path) if run.moved else [path]:
        for step in link_chain(here):
            yield step
            linked_folders = (
                folder for folder in map(str, Path(step).parents) if "/call-" in folder and is_link(folder)
            )
            yield from (link for folder in linked_folders for link in link_chain(folder) if is_link(link))


def _objects_under(folder: str, settings: Settings) -> dict[str, int]:
    try:
        return bucket_for(folder, settings).sizes_under(folder)
    except StoreError as error:
        raise failure("list", folder, error) from None


def _located(path: str) -> str:
    """The one name of a file or link, however its folders are reached."""
    return os.path.join(real_path(os.path.dirname(path)), os.path.basename(path))


def _is_within(path: str, needed: set[str]) -> bool:
    while needed and "/" in path[1:]:
        if path in needed:
            return True
        path = os.path.dirname(path)
    return False


def _files_under(top: str) -> Iterator[str]:
    """Files and links. A link to a folder is only a link."""
    if is_link(top) or (exists(top) and not is_folder(top)):
        yield top
        return
    for folder, folders, files in walk(top):
        yield from (os.path.join(folder, name) for name in files)
        yield from filter(is_link, (os.path.join(folder, name) for name in folders))


def _bytes_freed(files: Iterable[str]) -> int:
    """A file frees its space only when all its hard links go."""
    statuses = [os.lstat(path) for path in files]
    links = Counter((status.st_dev, status.st_ino) for status in statuses)
    freed = {(s.st_dev, s.st_ino): s.st_size for s in statuses if links[s.st_dev, s.st_ino] == s.st_nlink}
    return sum(freed.values())
