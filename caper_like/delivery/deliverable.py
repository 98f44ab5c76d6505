"""Gathering the outputs of runs in one folder that can be handed on, and adding to it later."""

import os
from collections.abc import Container, Iterable, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from caper_like.base.errors import Problem, Refused
from caper_like.base.files import files_under, is_file
from caper_like.base.reporter import Reporter
from caper_like.delivery import manifest
from caper_like.delivery.checksums import Checksums
from caper_like.delivery.manifest import PARTIAL, Entry
from caper_like.delivery.placing import detach, is_the_same, place, remove
from caper_like.delivery.share import Share, folder_of
from caper_like.delivery.sources import Source, workflow_of
from caper_like.delivery.succession import Predecessor
from caper_like.runs.projects import Projects
from caper_like.runs.record import Run
from caper_like.settings.catalogue import HIDDEN_FOLDER

_CRATE = "ro-crate-metadata.json"


class Wishes(NamedTuple):
    by_sample: bool
    copy: bool = False
    partial: bool = False
    crate: bool = False
    no_checksums: bool = False


def deliver(runs: list[Run], folder: Path, wishes: Wishes, reporter: Reporter) -> dict[Run, dict[str, Path]]:
    """Returns where each output went. Only what an earlier run of the same sample put there is ever replaced."""
    real = os.path.realpath(folder)
    if workflow_of(real) or f"/{HIDDEN_FOLDER}/runs/" in real:
        raise Refused(f"{folder} is inside a run, where `cleanup` would delete it.", "Give --to a folder outside it.")
    entries, sums = manifest.read(folder)
    checksums = Checksums(Path(runs[0].record.out_dir, HIDDEN_FOLDER, "checksums"), reporter)
    has_a_crate = wishes.crate or _CRATE in sums
    if has_a_crate:
        from caper_like.delivery import crate

        crate.insist_on_the_library()
        crate.insist_on_its_place(folder, sums)
    by_sample = wishes.by_sample or any(map(_is_in_a_samples_folder, entries))
    projects = Projects()
    shares = [Share(run, by_sample, projects, reporter) for run in runs]
    replaced, problems = _replaced(entries, shares, folder)
    staying = {run.record.run for run in runs}
    outdated = _paths_of(each for each in replaced if each.run not in staying)
    targets = {target: source for share in shares for _, target, source in share.files()}
    to_place = {name for name, source in targets.items() if _differs(folder / name, source, name in outdated)}
    to_remove = {name: size for name, size in outdated.items() if name in to_place or name not in targets}
    dangling = {each.path for each in replaced if each.path and not os.path.exists(folder / each.path)}
    must_be_free = to_place - outdated.keys() - dangling
    Refused.raise_any([*_namesakes(shares), *problems])
    problems = [problem for share in shares for problem in (*share.gone, *_obstacles(share, folder, must_be_free))]
    Refused.raise_any([*problems, *_edited(folder, to_remove, sums, checksums)])

    # The first release followed links to a user's inputs, and so may have put those in the folder.
    left_out = {name + below for name, source in targets.items() for below in source.left_out}
    leaked = {path for path in sums if _is_within(path, left_out) and ".." not in PurePath(path).parts}
    sums = {path: each for path, each in sums.items() if path not in leaked and not _is_within(path, outdated)}
    sums |= _sums_of(targets, checksums, wishes)
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in targets.items():
        put = place if name in to_place else detach
        put(source, folder / name, wishes.copy, reporter)
    for name in (to_remove.keys() - targets.keys()) | leaked:
        remove(folder / name, folder)
    entries = [each for each in entries if each not in replaced]
    entries += (entry for share in shares for entry in share.entries(sums))
    if has_a_crate:
        sums |= crate.write(folder, entries, {run.record.run: run for run in runs}, checksums)
    manifest.write(folder, entries, sums)
    return {share.run: {str(leaf): folder / name for leaf, name in share.names.items()} for share in shares}


def _replaced(entries: list[Entry], shares: list[Share], folder: Path) -> tuple[set[Entry], list[Problem]]:
    """The entries that these runs take over, and the reasons why they may not."""
    by_sample = {(share.run.record.name, share.sample): share for share in shares}
    by_run: dict[tuple[Share, str], list[Entry]] = {}
    for entry in entries:
        share = by_sample.get((entry.workflow, entry.sample))
        if share:
            by_run.setdefault((share, entry.run), []).append(entry)
    replaced: set[Entry] = set()
    problems = []
    for (share, _), earlier in by_run.items():
        predecessor = Predecessor.of(earlier[0], share.run)
        is_a_part = earlier[0].status == PARTIAL
        # A part never replaces a whole, nor an older whole a part: each has a folder of its own.
        stays = not is_a_part if share.is_partial else is_a_part and predecessor.is_newer
        if stays and predecessor.is_of_this_project:
            continue
        objection = predecessor.objection(share.run, folder)
        if objection and not _were_moved_away(earlier, folder):
            problems.append(objection)
        replaced.update(earlier)
    return replaced, problems


def _differs(target: Path, source: Source, is_outdated: bool) -> bool:
    """An earlier run's folder may have files that this run did not make."""
    if not is_the_same(target, source):
        return True
    return is_outdated and len(_files_in(target)) != len(source.files)


def _files_in(path: Path) -> list[str]:
    return list(filter(is_file, files_under(str(path)) if path.is_dir() else [str(path)]))


def _were_moved_away(entries: list[Entry], folder: Path) -> bool:
    paths = [folder / entry.path for entry in entries if entry.path]
    return bool(paths) and not any(map(os.path.exists, paths))


def _sums_of(targets: dict[str, Source], checksums: Checksums, wishes: Wishes) -> dict[str, str]:
    files = {name + below: file.path for name, source in targets.items() for below, file in source.files.items()}
    computed = {} if wishes.no_checksums else checksums.of(files.values())
    sums = {name: computed.get(path) or checksums.remembered(path) for name, path in files.items()}
    return {name: checksum for name, checksum in sums.items() if checksum}


def _is_in_a_samples_folder(entry: Entry) -> bool:
    return entry.path.startswith(f"{folder_of(entry.sample)}/") and entry.path.count("/") > 1


def _paths_of(entries: Iterable[Entry]) -> dict[str, str]:
    """Each with its size. An index is listed beside its data, and is also in the folder of its own output."""
    paths: dict[str, str] = {}
    for entry in filter(_is_in_a_samples_folder, entries):
        *home, _, name = PurePath(entry.path).parts
        paths |= dict.fromkeys([entry.path, str(PurePath(*home, entry.name.partition("[")[0], name))], entry.size)
    return {path: size for path, size in paths.items() if ".." not in PurePath(path).parts}


def _is_within(path: str, paths: Container[str]) -> bool:
    return any(str(each) in paths for each in (path, *PurePath(path).parents))


def _namesakes(shares: list[Share]) -> Iterator[Problem]:
    by_home: dict[tuple[str, PurePath], Share] = {}
    owners: dict[str, Share] = {}
    for share in shares:
        others = [by_home.setdefault((share.run.record.name, share.home), share)]
        others += (owners.setdefault(target, share) for _, target, _ in share.files())
        other = next((each for each in others if each is not share), None)
        if other:
            message = f"Runs {other.run.record.run} and {share.run.record.run} would share the folder {share.home}."
            yield Problem(message, "Gather one of them elsewhere, or name the runs of one batch.")


def _obstacles(share: Share, folder: Path, must_be_free: Container[str]) -> Iterator[Problem]:
    for leaf, name, _ in share.files():
        if name in must_be_free and os.path.lexists(folder / name):
            message = f"{folder / name} exists, and is not this run's {leaf}."
            yield Problem(message, "Give each run a folder of its own.")


def _edited(folder: Path, sizes: dict[str, str], sums: dict[str, str], checksums: Checksums) -> Iterator[Problem]:
    """Of the files that a newer run is to replace. Removing a link loses nothing."""
    for name, size in sizes.items():
        path = folder / name
        if not path.exists() or path.is_symlink():
            continue
        files = _files_in(path)
        recorded = {file: sums.get(os.path.relpath(file, folder)) for file in files}
        listed = {file: checksum for file, checksum in recorded.items() if checksum}
        if str(sum(map(os.path.getsize, files))) != size or checksums.of(listed) != listed:
            message = f"{path} was changed after it was gathered, and a newer run would replace it."
            yield Problem(message, "Move it away, or delete it.")
