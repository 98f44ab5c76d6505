"""Gathering the outputs of runs in one folder that can be handed on, and adding to it later."""

import filecmp
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from caper_like.base.errors import Problem, Refused
from caper_like.base.files import digest, walk
from caper_like.base.quantities import format_megabytes
from caper_like.base.reporter import Reporter
from caper_like.base.urls import redact
from caper_like.diagnose.subject import Subject
from caper_like.localize.cache import Cache
from caper_like.manage import manifest
from caper_like.manage.checksums import Checksums
from caper_like.manage.manifest import Entry
from caper_like.manage.outputs import Leaf, beside_their_data, finished_so_far, leaves, local_files, readable_names
from caper_like.runs import submitted
from caper_like.runs.metadata import outputs_of
from caper_like.runs.record import Run
from caper_like.settings.catalogue import HIDDEN_FOLDER

PARTIAL = "partial"
_WORTH_A_NOTE = 2**30
_NO_FOLDERS_NAME = re.compile(r"[/\\\0]|^\.|^(?=(manifest\.tsv|SHA256SUMS|workflow|ro-crate-metadata\.json)$)")


class Wishes(NamedTuple):
    by_sample: bool
    copy: bool = False
    partial: bool = False
    crate: bool = False
    no_checksums: bool = False


class _Share:
    """What one run puts in the folder."""

    def __init__(self, run: Run, by_sample: bool, reporter: Reporter) -> None:
        self.run, self.sample, settings = run, run.record.str_label or run.record.run, submitted.settings_of(run)
        self.is_partial = run.status != "Succeeded"
        self.leaves = (
            finished_so_far(Subject.of_run(run, settings)) if self.is_partial else list(leaves(outputs_of(run)))
        )
        self.sources = local_files(self.leaves, run.record.workflow_root or "", Cache(settings, reporter))
        self.home = PurePath(_NO_FOLDERS_NAME.sub("_", self.sample) if by_sample else "", PARTIAL * self.is_partial)
        names = readable_names(self.sources)
        self.names = {leaf: self.home / name for leaf, name in names.items()}
        self.beside = {leaf: self.home / name for leaf, name in beside_their_data(self.sources, names).items()}

    def files(self) -> Iterator[tuple[Leaf, PurePath, str]]:
        for leaf, target in (*self.names.items(), *self.beside.items()):
            yield leaf, target, self.sources[leaf]

    def entries(self, sums: dict[str, str]) -> Iterator[Entry]:
        rest = {"run": self.run.record.run, "status": PARTIAL if self.is_partial else "complete"}
        for leaf in self.leaves:
            name = str(leaf).partition(".")[2]
            if isinstance(leaf.value, str) and (source := self.sources.get(leaf)):
                path, size = str(self.beside.get(leaf, self.names[leaf])), sum(map(os.path.getsize, _files_in(source)))
                yield Entry(self.sample, name, "", path, str(size), sums.get(path, ""), **rest)
            else:
                value = redact(leaf.value) if isinstance(leaf.value, str) else "" if leaf.value is None else leaf.text
                yield Entry(self.sample, name, value, **rest)


def deliver(runs: list[Run], folder: Path, wishes: Wishes, reporter: Reporter) -> dict[Run, dict[str, Path]]:
    """Returns where each output went. Only what an earlier run of the same sample put there is ever replaced."""
    if wishes.crate:
        from caper_like.manage import crate

        crate.insist_on_the_library()
    shares, (entries, sums) = [_Share(run, wishes.by_sample, reporter) for run in runs], manifest.read(folder)
    samples = {share.sample: share for share in shares}
    outdated = _outdated(entries, samples) if wishes.by_sample else set()
    Refused.raise_any(
        [*_namesakes(shares), *(each for share in shares for each in _obstacles(share, folder, outdated))]
    )

    sources = {
        f"{target}{path.removeprefix(source)}": path
        for share in shares
        for _, target, source in share.files()
        for path in _files_in(source)
    }
    checksums = Checksums(Path(runs[0].record.out_dir, HIDDEN_FOLDER, "checksums"), reporter)
    found = {} if wishes.no_checksums else checksums.of(sources.values())
    sums = {path: each for path, each in sums.items() if not _is_within(path, outdated)}
    sums |= {
        path: each for path, source in sources.items() if (each := found.get(source) or checksums.remembered(source))
    }

    folder.mkdir(parents=True, exist_ok=True)
    for path in outdated:
        _remove(folder / path, folder)
    for _, target, source in (each for share in shares for each in share.files()):
        if not os.path.lexists(folder / target):
            _place(Path(source).resolve(), folder / target, wishes.copy, reporter)
    entries = [each for each in entries if each.sample not in samples]
    entries += (entry for share in shares for entry in share.entries(sums))
    if wishes.crate:
        sums |= crate.write(folder, entries, {run.record.run: run for run in runs}, checksums)
    manifest.write(folder, entries, sums)
    return {share.run: {str(leaf): folder / name for leaf, name in share.names.items()} for share in shares}


def _outdated(entries: list[Entry], samples: dict[str, _Share]) -> set[str]:
    """What the manifest lists of earlier runs of these samples, with the first place of each index."""
    earlier = [each for each in entries if each.sample in samples and each.path.count("/") > 1]
    earlier = [each for each in earlier if each.run != samples[each.sample].run.record.run]
    paths = {each.path for each in earlier}
    for each in earlier:
        *home, _, name = PurePath(each.path).parts
        paths.add(str(PurePath(*home, each.name.partition("[")[0], name)))
    return {path for path in paths if not PurePath(path).is_absolute() and ".." not in PurePath(path).parts}


def _is_within(path: str, paths: set[str]) -> bool:
    return any(str(each) in paths for each in (path, *PurePath(path).parents))


def _namesakes(shares: list[_Share]) -> Iterator[Problem]:
    by_home: dict[PurePath, _Share] = {}
    for share in shares:
        if (other := by_home.setdefault(share.home, share)) is not share:
            message = f"Runs {other.run.record.run} and {share.run.record.run} would share the folder {share.home}."
            yield Problem(message, "Gather one of them elsewhere, or name the runs of one batch.")


def _obstacles(share: _Share, folder: Path, outdated: set[str]) -> Iterator[Problem]:
    for leaf, name, source in share.files():
        target = folder / name
        if not os.path.exists(source):
            yield Problem(f"{leaf} is gone: {source}", "Run the workflow again to make it.")
        elif os.path.lexists(target) and str(name) not in outdated and not _is_the_same(target, source):
            yield Problem(f"{target} exists, and is not this run's {leaf}.", "Give each run a folder of its own.")


def _is_the_same(target: Path, source: str) -> bool:
    with suppress(FileNotFoundError, NotADirectoryError):
        pairs = ((f"{target}{path.removeprefix(source)}", path) for path in _files_in(source))
        return target.samefile(source) or all(filecmp.cmp(*pair) for pair in pairs)
    return False


def _files_in(source: str) -> list[str]:
    if not os.path.isdir(source):
        return [source]
    return sorted(filter(os.path.isfile, (f"{parent}/{name}" for parent, _, names in walk(source) for name in names)))


def _remove(path: Path, folder: Path) -> None:
    if not path.parent.resolve().is_relative_to(folder.resolve()):
        return  # it lies behind a link, in a run's own folder
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    with suppress(OSError):
        for parent in (parent for parent in path.parents if parent != folder and parent.is_relative_to(folder)):
            parent.rmdir()


def _place(source: Path, target: Path, copy: bool, reporter: Reporter) -> None:
    """A hard link is used where one can be made, because it outlives the run's folder."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if not copy:
        try:
            os.link(source, target)
        except OSError:
            target.symlink_to(source)
        return
    unfinished = target.with_name(f".{digest(target.name)}.part")  # so that the next try finds what a kill left
    try:
        shutil.rmtree(unfinished, ignore_errors=True)
        if source.is_dir():
            shutil.copytree(source, unfinished, ignore_dangling_symlinks=True)
        else:
            if source.stat().st_size > _WORTH_A_NOTE:
                reporter.note(f"Copying {target.name} ({format_megabytes(source.stat().st_size / 2**20)}).")
            shutil.copy2(source, unfinished)
        unfinished.rename(target)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.unlink(missing_ok=True)
