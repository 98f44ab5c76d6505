"""What a command changes in a gathered folder. It replaces and removes only what launcher put there, as it left it."""

import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath

from caper_like.base.errors import Problem, Refused
from caper_like.base.files import files_under, is_file
from caper_like.delivery.checksums import Checksums
from caper_like.delivery.gathered_run import GatheredRun
from caper_like.delivery.manifest import MANIFEST, PARTIAL, ManifestEntry
from caper_like.delivery.placing import is_the_same
from caper_like.delivery.run_outputs import RunOutputs, folder_of
from caper_like.delivery.sources import OutputSource


class FolderChanges:
    def __init__(self, entries: list[ManifestEntry], all_outputs: list[RunOutputs], folder: Path) -> None:
        """Looks, and changes nothing. Raises Refused if the runs may not take the places of earlier ones."""
        self._all_outputs, self._folder = all_outputs, folder
        self.targets = {target: source for outputs in all_outputs for _, target, source in outputs.files()}
        """By their paths in the folder, what is to be there."""
        self.replaced, problems = _replaced(entries, all_outputs, folder)
        Refused.raise_any([*_folder_clashes(all_outputs), *problems])
        gathered = {outputs.run.record.run for outputs in all_outputs}
        of_samples = set(in_samples_folders(entries))
        same = [each for each in self.replaced if each.run in gathered]
        older = [each for each in self.replaced if each.run not in gathered]
        outdated = _paths_of(each for each in older if each in of_samples)
        outdated |= {path: size for path, size in _paths_of(same).items() if path not in self.targets}
        still_listed = {each.path for each in entries if each not in self.replaced}
        self.outdated = {path: size for path, size in outdated.items() if path not in still_listed}
        """The paths that earlier commands wrote and that no longer hold, each with its size then."""
        self.unwanted = self.outdated.keys() - self.targets.keys()
        self._of_a_lone_run = [each for each in older if each.path and each not in of_samples]
        # With and without --flat, a file and a folder may have one name.
        above_targets = _folders_above(self.targets)
        above_unwanted = _folders_above(self.unwanted)
        self.in_the_way = {name for name in self.unwanted if name in above_targets or is_in_any(name, self.targets)}
        self.to_place = {
            name
            for name, source in self.targets.items()
            if name in above_unwanted or is_in_any(name, self.unwanted) or self._differs(name, source)
        }
        """The targets that are missing or differ."""

    def obstacles(self, sums: Mapping[str, str], checksums: Checksums) -> Iterator[Problem]:
        folder = self._folder
        dangling = {each.path for each in self.replaced if each.path and not os.path.exists(folder / each.path)}
        gathered = {(each.run, each.path) for each in self.replaced}
        for outputs in self._all_outputs:
            yield from outputs.gone
            for leaf, name, _ in outputs.files():
                if name not in self.to_place or name in dangling or self._is_free(name):
                    continue
                if (outputs.run.record.run, name) in gathered:
                    message = f"{folder / name} or the run's own {leaf} was changed after it was gathered."
                    yield Problem(message, "To take the run's again, move the gathered one away or delete it.")
                else:
                    message = f"{folder / name} exists, and is not this run's {leaf}."
                    yield Problem(message, "Give each run a folder of its own.")
        for each in self._of_a_lone_run:
            if each.path not in self.targets and os.path.lexists(folder / each.path):
                message = f"{folder / each.path} is from run {each.run}, and would pass for a result of the newer one."
                yield Problem(message, "Give each run a folder of its own.")
        to_remove = {
            name: size for name, size in self.outdated.items() if name in self.to_place or name in self.unwanted
        }
        for name in _edited(folder, to_remove, sums, checksums):
            message = f"{folder / name} was changed after it was gathered, and this command would replace it."
            yield Problem(message, "Move it away, or delete it.")

    def _differs(self, name: str, source: OutputSource) -> bool:
        """An earlier run's folder may have files that this run did not make."""
        if not is_the_same(self._folder / name, source):
            return True
        return name in self.outdated and len(_files_in(self._folder / name)) != len(source.files)

    def _is_free(self, name: str) -> bool:
        """Or will be, once what is outdated has gone."""
        path = self._folder / name
        if not os.path.lexists(path) or is_in_any(name, self.outdated):
            return True
        if path.is_symlink() or not path.is_dir():
            return False
        inside = [os.path.relpath(each, self._folder) for each in path.iterdir()]
        return bool(inside) and all(each in self.unwanted for each in inside)


def in_samples_folders(entries: Sequence[ManifestEntry]) -> Iterator[ManifestEntry]:
    """A lone run's files lie in folders that are named after its outputs, and one of those may be named like its label."""
    outputs = {(entry.run, entry.output) for entry in entries}
    for entry in entries:
        top, _, rest = entry.path.partition("/")
        if rest and top == folder_of(entry.label) and ("/" in rest or (entry.run, top) not in outputs):
            yield entry


def is_in_any(path: str, paths: Container[str]) -> bool:
    return any(str(each) in paths for each in (path, *PurePath(path).parents))


def _folders_above(paths: Iterable[str]) -> set[str]:
    return {str(parent) for path in paths for parent in PurePath(path).parents}


def _replaced(
    entries: list[ManifestEntry], all_outputs: list[RunOutputs], folder: Path
) -> tuple[set[ManifestEntry], list[Problem]]:
    """The entries that these runs take over, and the reasons why they may not."""
    by_sample = {(outputs.run.record.name, outputs.sample): outputs for outputs in all_outputs}
    by_run: dict[tuple[RunOutputs, str], list[ManifestEntry]] = {}
    for entry in entries:
        outputs = by_sample.get((entry.workflow, entry.label))
        if outputs and not entry.is_missing and entry not in outputs.kept:
            by_run.setdefault((outputs, entry.run), []).append(entry)
    replaced: set[ManifestEntry] = set()
    problems = []
    for (outputs, _), earlier in by_run.items():
        gathered = GatheredRun.of(earlier[0], outputs.run)
        is_a_part = earlier[0].status == PARTIAL
        # A part never replaces a whole, nor an older whole a part: each has a folder of its own.
        is_kept_whole = outputs.is_partial and not is_a_part
        is_newer_part = not outputs.is_partial and is_a_part and gathered.is_newer
        if (is_kept_whole or is_newer_part) and gathered.is_of_this_project:
            continue
        objection = gathered.objection(outputs.run, folder)
        if objection and not _were_moved_away(earlier, folder):
            problems.append(objection)
        replaced.update(earlier)
    return replaced, problems


def _files_in(path: Path) -> list[str]:
    return list(filter(is_file, files_under(str(path)) if path.is_dir() else [str(path)]))


def _were_moved_away(entries: list[ManifestEntry], folder: Path) -> bool:
    paths = [folder / entry.path for entry in entries if entry.path]
    return bool(paths) and not any(map(os.path.exists, paths))


def _paths_of(entries: Iterable[ManifestEntry]) -> dict[str, str]:
    """Each with its size. The first release listed an index beside its data, and also put it in a folder of its own."""
    paths: dict[str, str] = {}
    for entry in entries:
        if not entry.path:
            continue
        path = PurePath(entry.path)
        paths[str(path)] = entry.size
        if entry.is_of_the_first_release:
            paths[str(path.parent.parent / entry.output / path.name)] = entry.size
    return {path: size for path, size in paths.items() if _is_below(PurePath(path))}


def _is_below(path: PurePath) -> bool:
    """A manifest may have been edited."""
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts


def _folder_clashes(all_outputs: list[RunOutputs]) -> Iterator[Problem]:
    by_home: dict[tuple[str, PurePath], RunOutputs] = {}
    owners: dict[str, RunOutputs] = {}
    for outputs in all_outputs:
        others = [by_home.setdefault((outputs.run.record.name, outputs.home), outputs)]
        others += (owners.setdefault(target, outputs) for _, target, _ in outputs.files())
        other = next((each for each in others if each is not outputs), None)
        if other and other.sample != outputs.sample:
            message = f"The samples {other.sample} and {outputs.sample} would share the folder {outputs.home}."
            yield Problem(message, "Rename one in the sheet and run it again, or gather one of them elsewhere.")
        elif other:
            message = f"Runs {other.run.record.run} and {outputs.run.record.run} would share the folder {outputs.home}."
            yield Problem(message, "Gather one of them elsewhere, or name the runs of one batch.")


def _edited(folder: Path, sizes: Mapping[str, str], sums: Mapping[str, str], checksums: Checksums) -> Iterator[str]:
    """Removing a link loses nothing. Without a checksum, a file is judged by its size and time."""
    files = {
        name: _files_in(folder / name)
        for name in sizes
        if os.path.exists(folder / name) and not os.path.islink(folder / name)
    }
    recorded = {file: sums.get(os.path.relpath(file, folder)) for inside in files.values() for file in inside}
    computed = checksums.of([file for file, checksum in recorded.items() if checksum])

    def has_changed(file: str) -> bool:
        if recorded[file]:
            return computed[file] != recorded[file]
        return os.path.getmtime(file) > os.path.getmtime(folder / MANIFEST)

    for name, inside in files.items():
        if str(sum(map(os.path.getsize, inside))) != sizes[name] or any(map(has_changed, inside)):
            yield name
