"""The files that an output cannot do without: those that its links lead to, those that it lists, and its index."""

import functools
import os
from collections.abc import Iterable, Iterator

from caper_like.base.files import is_file, is_folder, is_link, link_chain, names_in, real_path, walk
from caper_like.base.lazy import lazy_pattern
from caper_like.base.task_paths import is_of_a_task
from caper_like.reuse import lists

_INDEXES = "bai|crai|csi|tbi|fai|gzi|idx|dict|pbi|md5|amb|ann|bwt|pac|sa|alt"
_INDEX = lazy_pattern(rf"\.({_INDEXES})$")


def located(path: str) -> str:
    """The one name of a file or link. Its folder's real path is remembered, since a run asks for each of its files."""
    folder, name = os.path.split(os.path.normpath(path))
    real = real_path(folder) if is_link(folder) else _real_folder(folder)
    return f"{real}/{name}"


def needed_by(path: str) -> set[str]:
    """With the path itself, each by its one name."""
    needed: set[str] = set()
    left = [path]
    while left:
        path = left.pop()
        if located(path) not in needed:
            needed.update(map(located, (*link_chain(path), *_linked_folders_above(path))))
            left += _named_in(real_path(path))
    return needed


def indexes_beside(files: Iterable[str]) -> dict[str, list[str]]:
    """For each file that has any. A workflow often reaches one by its name alone, as in `bam + ".bai"`."""
    files = list(files)
    by_stem: dict[str, list[str]] = {}
    for folder in {os.path.dirname(file) for file in files}:
        for index in (f"{folder}/{name}" for name in names_in(folder) if _INDEX.search(name)):
            by_stem.setdefault(_INDEX.sub("", index), []).append(index)
    if not by_stem:
        return {}
    found = {}
    for file in files:
        stems = {file, os.path.splitext(file)[0]}
        found[file] = [index for stem in stems for index in by_stem.get(stem, ()) if index != file and is_file(index)]
    return found


def index_names_of(file: str) -> list[str]:
    """Those that its indexes may have, where no folder can be listed."""
    stems = dict.fromkeys([file, os.path.splitext(file)[0]])
    names = (f"{stem}.{suffix}" for stem in stems for suffix in _INDEXES.split("|"))
    return [name for name in names if name != file]


def _named_in(path: str) -> Iterable[str]:
    if is_folder(path):
        inside = (f"{folder}/{name}" for folder, folders, names in walk(path) for name in (*folders, *names))
        return [each for each in inside if is_link(each) and is_of_a_task(real_path(each))]
    listed = lists.paths_in(path) if lists.is_written(path) else lists.paths_in_a_table(path)
    return [each for each in listed if is_of_a_task(each)]


def _linked_folders_above(path: str) -> Iterator[str]:
    while is_of_a_task(path):
        path = os.path.dirname(path)
        if is_link(path):
            yield from link_chain(path)


@functools.lru_cache(maxsize=1024)
def _real_folder(folder: str) -> str:
    return real_path(folder)
