"""What runs still need, found by searching their outputs and folders for links."""

import io
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Problem, Unavailable
from caper_like.base.files import MOST_LINKS, is_folder, is_link, link_chain, names_in, status_of
from caper_like.base.lazy import lazy_pattern
from caper_like.base.task_paths import CALL_FOLDER, WORKFLOW_ID, is_of_a_task
from caper_like.diagnose.subject import Subject
from caper_like.manage.bucket import bucket_folder_of
from caper_like.manage.cleanup.cohort_files import shared_outputs
from caper_like.manage.cleanup.file_lists import listed_in, where_it_is
from caper_like.manage.cleanup.trees import canonical_path, files_under, held_object
from caper_like.manage.outputs import Leaf, finished_so_far, leaves
from caper_like.reuse.lists import is_written
from caper_like.runs import index, submitted
from caper_like.runs.metadata import events_of, outputs_as_recorded
from caper_like.runs.private_runs import ClosedRun, closed_in
from caper_like.runs.record import ENDED, PARTIAL, Run
from caper_like.runs.sources import files_held_by
from caper_like.settings.catalogue import HIDDEN_FOLDER

_OBJECT = lazy_pattern(rb'(?:gs|s3)://(?:[^"\\]|\\.)+')
"""As JSON writes it."""
_TASKS_OUTPUT = lazy_pattern(rf'"(/[^"\\]*{CALL_FOLDER}[^"\\]*/execution/[^"\\]+)'.encode())


class CleanupScope(NamedTuple):
    everything: bool = False
    """The runs go whole, and need nothing any more."""
    spares_reused: bool = False
    """Also the intermediate files that other runs have reused stay, since those runs are not being cleaned."""


class NeededFiles(NamedTuple):
    """Files, links, folders and objects in buckets."""

    of_run: dict[Path, set[str]]
    """By the folder of each run that stays."""
    of_any: set[str]
    staying: list[Run]
    """Those that may have built on what is being cleaned."""


def find_needed_files(runs: Sequence[Run], scope: CleanupScope, since: Iterable[str] = ()) -> NeededFiles:
    """`since` has when removed runs began that have left files."""
    cleaned = {run.folder for run in runs}
    going = cleaned if scope.everything else set()
    earliest = min((*since, *(run.record.submission for run in runs)), default="")
    folders = [Path(out_dir, HIDDEN_FOLDER, "runs") for out_dir in {run.record.out_dir for run in runs}]
    known, closed = known_runs(folders)
    # Only a run that was still going when these began can link into them.
    staying = [run for run in known if run.folder not in going and (run.record.end or "~") >= earliest]
    of_run = {run.folder: needed_by(run, scope.spares_reused and run.folder not in cleaned) for run in staying}
    for run in unfinished_partial_runs(staying, known):
        made = finished_so_far(Subject.of_run(run, submitted.settings_of(run)))
        of_run[run.folder] |= _with_all_they_need(_locations_among(made), run)
    of_any: set[str] = set()
    of_any.update(*of_run.values())
    for run, files in shared_outputs(runs, known):
        of_any |= _with_all_they_need(files, run)
    for run in _used_by(closed, known):
        of_any |= _with_all_they_need(_whole_folders_of(run), run)
    return NeededFiles(of_run, of_any, staying)


def _locations_among(values: Iterable[Leaf]) -> list[str]:
    return [leaf.value for leaf in values if leaf.is_path or leaf.is_in_bucket]


def _whole_folders_of(run: Run) -> list[str]:
    in_bucket = bucket_folder_of(run)
    return [str(run.workflow_folder), in_bucket] if in_bucket else [str(run.workflow_folder)]


def _used_by(closed: Sequence[ClosedRun], runs: Iterable[Run]) -> Iterator[Run]:
    """Which of their files another user's private run needs cannot be seen, so these stay whole."""
    used = {workflow_id for each in closed for workflow_id in each.uses}
    if not used:
        return
    for run in runs:
        if used & {run.record.id, *WORKFLOW_ID.findall(" ".join(run.job_folders()))}:
            yield run


def unfinished_partial_runs(runs: Iterable[Run], known: Iterable[Run]) -> list[Run]:
    """Those that --until stopped, and whose tasks' outputs no full run has had yet. These are their results."""

    def sample_of(run: Run) -> tuple[str | None, ...]:
        return run.record.out_dir, run.record.name, run.record.str_label or run.record.inputs_digest

    successes = (run for run in known if run.record.status == "Succeeded")
    finished = {sample_of(run): run.record.submission for run in reversed(index.newest_first(successes))}
    partial = (run for run in runs if run.record.status == PARTIAL)
    return [run for run in partial if finished.get(sample_of(run), "") < run.record.submission]


def known_runs(folders: Iterable[Path]) -> tuple[list[Run], list[ClosedRun]]:
    """Those of this home, and those in some folders of runs. One that cannot be read may need any file."""
    unreadable: list[Problem] = []
    found = index.all_runs(unreadable.append)
    closed: list[ClosedRun] = []
    for folder in folders:
        closed += closed_in(folder)
        names = set(names_in(folder)) - {os.path.basename(each.folder) for each in closed}
        found += filter(None, (index.open_run(f"{folder}/{name}", unreadable.append) for name in names))
    Unavailable.raise_any(
        Problem(f"Nothing is deleted, because another run may need it. {each.message}", each.advice, each.place)
        for each in dict.fromkeys(unreadable)
    )
    return list({run.folder: run for run in found}.values()), closed


def needed_by(run: Run, with_all_it_reused: bool = False) -> set[str]:
    """A run that has ended needs its outputs, and what it took with --from. A live run may yet need anything that it links to."""
    with events_of(run) or io.BytesIO() as events:
        return _needed_by(run, events, with_all_it_reused)


def _needed_by(run: Run, events: Iterable[bytes], with_all_it_reused: bool) -> set[str]:
    has_ended = run.status in ENDED
    values = leaves(outputs_as_recorded(run) if has_ended else submitted.inputs_of(run))
    needed = _with_all_they_need(_locations_among(values), run)
    needed |= _with_all_they_need(files_held_by(run), run)
    if has_ended and not with_all_it_reused:
        return needed
    links = filter(is_link, files_under(run.record.workflow_root or ""))
    paths = [held_object(link) or link for link in links]
    for line in events:
        needed.update(_objects_in(line))
        paths += map(os.fsdecode, _TASKS_OUTPUT.findall(line))  # Cromwell reuses a Directory without a link
    return needed | _with_all_they_need(paths, run)


def _objects_in(line: bytes) -> Iterator[str]:
    for url in _OBJECT.findall(line):
        with ignoring(ValueError):  # the line is still being written
            yield json.loads(b'"%s"' % url).rstrip("/")


def _with_all_they_need(locations: Iterable[str], run: Run) -> set[str]:
    """Every link and file on the way to them, to what they hold, and to what they list."""
    needed: set[str] = set()
    given = set(locations)
    waiting = set(given)
    seen = set(given)
    while waiting:
        path = waiting.pop()
        if not path.startswith("/"):
            needed.add(path.rstrip("/"))
            continue
        steps = list(_links_and_target(path, run))
        needed.update(map(canonical_path, steps))
        real = steps[-1]
        if path in given or is_of_a_task(real) or is_written(real):  # a link may lead to all of a user's disk
            further = set(_named_by(real, run)) - seen
            seen |= further
            waiting |= further
    return needed


def _named_by(real: str, run: Run) -> Iterator[str]:
    """Only what tasks made is read. A user's own folder is only searched for links."""
    files = files_under(real) if is_folder(real) else [real]
    for file in files:
        if is_link(file):
            yield file
        elif is_of_a_task(file) or is_written(file):
            yield from listed_in(file, run)


def _links_and_target(path: str, run: Run) -> Iterator[str]:
    """The links of a run that was moved or copied name the old place. What they mean is the file that came along."""
    starts = run.moved.link_chain(path) if run.moved else [path]
    for here in (each for start in starts for each in _past_broken_links(start, run)):
        for step in link_chain(here):
            folders = (folder for folder in map(str, Path(step).parents) if is_of_a_task(folder))
            for folder in filter(is_link, folders):
                yield from filter(is_link, link_chain(folder))
            yield step


def _past_broken_links(path: str, run: Run) -> Iterator[str]:
    """A path, and where the file now is that it led to before the output folder was moved."""
    yield path
    for _ in range(MOST_LINKS):
        if not is_link(path) or status_of(path):
            return
        path = where_it_is(list(link_chain(path))[-1], run)
        yield path
