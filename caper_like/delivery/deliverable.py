"""Gathering the outputs of runs in one folder that can be handed on, and adding to it later."""

import os
import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from caper_like.base.errors import Problem, Refused
from caper_like.base.reporter import Reporter
from caper_like.base.secret_names import HIDDEN
from caper_like.delivery import manifest
from caper_like.delivery.checksums import Checksums
from caper_like.delivery.manifest import Entry
from caper_like.delivery.placing import files_in, is_the_same, place, remove
from caper_like.diagnose.censor import Censor
from caper_like.diagnose.subject import Subject
from caper_like.localize.cache import Cache
from caper_like.manage.outputs import Leaf, beside_their_data, finished_so_far, leaves, local_files, readable_names
from caper_like.runs import submitted
from caper_like.runs.metadata import outputs_of
from caper_like.runs.record import Run
from caper_like.settings.catalogue import HIDDEN_FOLDER

PARTIAL = "partial"
_NO_FOLDERS_NAME = re.compile(r"[/\\\0]|^\.|^(?=(manifest\.tsv|SHA256SUMS|workflow|ro-crate-metadata\.json)$)")
_CRATE = "ro-crate-metadata.json"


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
        self.sources = local_files(self.leaves, run, Cache(settings, reporter))
        self.home = PurePath(_folder_of(self.sample) if by_sample else "", PARTIAL * self.is_partial)
        names = readable_names(self.sources)
        self.names = {leaf: self.home / name for leaf, name in names.items()}
        self.beside = {leaf: self.home / name for leaf, name in beside_their_data(self.sources, names).items()}

    def files(self) -> Iterator[tuple[Leaf, str, str]]:
        for leaf, target in (*self.names.items(), *self.beside.items()):
            yield leaf, str(target), self.sources[leaf]

    def entries(self, sums: dict[str, str]) -> Iterator[Entry]:
        record, censor = self.run.record, Censor([self.run])
        rest = {"run": record.run, "status": PARTIAL if self.is_partial else "complete", "workflow": record.name}
        for leaf in self.leaves:
            name = str(leaf).partition(".")[2]
            if isinstance(leaf.value, str) and (source := self.sources.get(leaf)):
                path, size = str(self.beside.get(leaf, self.names[leaf])), sum(map(os.path.getsize, files_in(source)))
                yield Entry(self.sample, name, "", path, str(size), sums.get(path, ""), **rest)
            else:
                text = leaf.value if isinstance(leaf.value, str) else "" if leaf.value is None else leaf.text
                yield Entry(self.sample, name, HIDDEN if leaf.is_secret else censor.secrets.hide(text), **rest)


def deliver(runs: list[Run], folder: Path, wishes: Wishes, reporter: Reporter) -> dict[Run, dict[str, Path]]:
    """Returns where each output went. Only what an earlier run of the same sample put there is ever replaced."""
    entries, sums = manifest.read(folder)
    if has_a_crate := wishes.crate or _CRATE in sums:
        from caper_like.delivery import crate

        crate.insist_on_the_library()
    by_sample = wishes.by_sample or any(map(_is_in_a_samples_folder, entries))
    shares = [_Share(run, by_sample, reporter) for run in runs]
    for share in (share for share in shares if share.is_partial and not share.leaves):
        reporter.warn(Problem(f"No task of {share.sample} finished, so it has nothing to give."))
    by_name = {(share.run.record.name, share.sample): share for share in shares}
    replaced = {each for each in entries if (s := by_name.get((each.workflow, each.sample))) and _replaces(s, each)}
    outdated = _paths_of(each for each in replaced if each.run != by_name[each.workflow, each.sample].run.record.run)
    checksums = Checksums(Path(runs[0].record.out_dir, HIDDEN_FOLDER, "checksums"), reporter)
    targets = {target: source for share in shares for _, target, source in share.files()}
    to_place = {name: source for name, source in targets.items() if not is_the_same(folder / name, source)}
    to_remove = {name: size for name, size in outdated.items() if name in to_place or name not in targets}
    Refused.raise_any(
        [
            *_namesakes(shares),
            *(each for share in shares for each in _obstacles(share, folder, to_place.keys() - outdated.keys())),
            *_edited(folder, to_remove, sums, checksums),
        ]
    )

    sources = {name + path.removeprefix(source): path for name, source in targets.items() for path in files_in(source)}
    found = {} if wishes.no_checksums else checksums.of(sources.values())
    sums = {path: each for path, each in sums.items() if not _is_within(path, outdated)}
    sums |= {
        path: each for path, source in sources.items() if (each := found.get(source) or checksums.remembered(source))
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in targets.items():
        if name in to_place or (wishes.copy and (folder / name).is_symlink()):
            place(Path(source).resolve(), folder / name, wishes.copy, reporter)
    for name in to_remove.keys() - targets.keys():
        remove(folder / name, folder)
    entries = [*(each for each in entries if each not in replaced), *(e for each in shares for e in each.entries(sums))]
    if has_a_crate:
        sums |= crate.write(folder, entries, {run.record.run: run for run in runs}, checksums)
    manifest.write(folder, entries, sums)
    return {share.run: {str(leaf): folder / name for leaf, name in share.names.items()} for share in shares}


def _folder_of(sample: str) -> str:
    return _NO_FOLDERS_NAME.sub("_", sample)


def _is_in_a_samples_folder(entry: Entry) -> bool:
    return entry.path.startswith(f"{_folder_of(entry.sample)}/") and entry.path.count("/") > 1


def _replaces(share: _Share, entry: Entry) -> bool:
    """A part never replaces a whole."""
    return entry.status == PARTIAL or not share.is_partial


def _paths_of(entries: Iterable[Entry]) -> dict[str, str]:
    """Each with its size. An index is listed beside its data, and is also in the folder of its own output."""
    paths: dict[str, str] = {}
    for entry in filter(_is_in_a_samples_folder, entries):
        *home, _, name = PurePath(entry.path).parts
        paths |= dict.fromkeys([entry.path, str(PurePath(*home, entry.name.partition("[")[0], name))], entry.size)
    return {path: size for path, size in paths.items() if ".." not in PurePath(path).parts}


def _is_within(path: str, paths: Container[str]) -> bool:
    return any(str(each) in paths for each in (path, *PurePath(path).parents))


def _namesakes(shares: list[_Share]) -> Iterator[Problem]:
    by_home: dict[tuple[str, PurePath], _Share] = {}
    owners: dict[str, _Share] = {}
    for share in shares:
        others = [by_home.setdefault((share.run.record.name, share.home), share)]
        others += (owners.setdefault(target, share) for _, target, _ in share.files())
        if other := next((each for each in others if each is not share), None):
            message = f"Runs {other.run.record.run} and {share.run.record.run} would share the folder {share.home}."
            yield Problem(message, "Gather one of them elsewhere, or name the runs of one batch.")


def _obstacles(share: _Share, folder: Path, must_be_free: Container[str]) -> Iterator[Problem]:
    for leaf, name, source in share.files():
        if not os.path.exists(source):
            yield Problem(f"{leaf} is gone: {source}", "Run the workflow again to make it.")
        elif name in must_be_free and os.path.lexists(folder / name):
            yield Problem(
                f"{folder / name} exists, and is not this run's {leaf}.", "Give each run a folder of its own."
            )


def _edited(folder: Path, sizes: dict[str, str], sums: dict[str, str], checksums: Checksums) -> Iterator[Problem]:
    """Of the files that a newer run is to replace. Removing a link loses nothing."""
    for name, size in sizes.items():
        if (path := folder / name).exists() and not path.is_symlink():
            files = files_in(str(path))
            listed = {file: each for file in files if (each := sums.get(os.path.relpath(file, folder)))}
            if str(sum(map(os.path.getsize, files))) != size or checksums.of(listed) != listed:
                message = f"{path} was changed after it was gathered, and a newer run would replace it."
                yield Problem(message, "Move it away, or delete it.")
