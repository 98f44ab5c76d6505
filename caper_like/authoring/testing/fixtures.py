"""Copies of the fixtures for a case, since a task may write beside the real path of its input."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.paths import is_below, is_within
from caper_like.base.removing import remove
from caper_like.jobs.protection.copies import Copy
from caper_like.planning.checked import Checked
from caper_like.wdl.typed_strings import map_text, texts_in
from caper_like.wdl.types import PATH_KINDS

_SMALL_BYTES, _SMALL_COUNT = 16 * 2**20, 200


def with_copies(checked: Checked, own: Path, shared: Path) -> Checked:
    """The copies are in the case's `own` folder, unless they are large. Raises OSError."""
    declared = checked.interface.inputs if checked.interface else {}
    types = {key: declared[key].type for key in checked.inputs if key in declared}
    roots = [each for root in checked.request.fixtures for each in (root, os.path.realpath(root))]
    places: dict[str, str] = {}
    by_root: dict[str, list[str]] = {}
    for path in (path for key in types for path in texts_in(checked.inputs[key], types[key], PATH_KINDS)):
        root = next((root for root in roots if is_within(path, root)), None)
        if root:
            places[path] = os.path.join(_place_of(root), os.path.relpath(path, root))
            by_root.setdefault(root, []).append(path)
    originals: dict[str, str] = {}
    for root, paths in by_root.items():
        holds_the_runs = is_within(os.path.realpath(own), os.path.realpath(root))
        if not holds_the_runs and _is_small([root]):
            originals[_place_of(root)] = root
        for path in paths:
            beside = os.path.dirname(places[path])
            originals |= {os.path.join(beside, os.path.basename(each)): each for each in _companions(path)}
    originals |= {place: path for path, place in places.items()}
    outermost = (original for place, original in originals.items() if not is_below(place, originals))
    top = own if _is_small(outermost) else shared
    for place, original in originals.items():
        _copy_what_is_missing(original, os.path.normpath(top / place))

    def copy_of(path: str) -> str:
        return os.path.normpath(top / places[path]) if path in places else path

    copied = {key: map_text(checked.inputs[key], types[key], PATH_KINDS, copy_of) for key in types}
    return replace(checked, inputs=checked.inputs | copied)


def _place_of(root: str) -> str:
    return os.path.join(digest(root, length=8), os.path.basename(root))


def _companions(path: str) -> Iterator[str]:
    """Such as a.bam.bai and a.bai for a.bam. A tool may look for them beside the real file."""
    if not os.path.isfile(path):
        return
    for file in dict.fromkeys((os.path.realpath(path), path)):
        folder, name = os.path.split(file)
        stem = os.path.splitext(name.removesuffix(".gz"))[0]
        with ignoring(PermissionError):
            alike = [os.path.join(folder, each) for each in os.listdir(folder) if each.startswith(f"{stem}.")]
            others = (each for each in alike if each != file and os.path.isfile(each))
            yield from (each for each in others if os.access(each, os.R_OK))


def _is_small(tops: Iterable[str]) -> bool:
    paths = list(tops)
    size = 0
    for path in paths:
        with ignoring(OSError):  # it will not be copied either
            size += os.path.getsize(path)
            if os.path.isdir(path):
                paths += _entries(path)
        if size > _SMALL_BYTES or len(paths) > _SMALL_COUNT:
            return False
    return True


def _entries(folder: str) -> Sequence[str]:
    return [os.path.join(folder, name) for name in os.listdir(folder)]


def _copy_what_is_missing(original: str, copy: str) -> None:
    """What is there already may be in use by another case."""
    if not os.path.lexists(copy):
        try:
            Copy(original, copy, follows_links=True).make()
        except BaseException:
            remove(copy)
            raise
    elif os.path.isdir(original) and os.path.isdir(copy) and not os.path.islink(copy):
        for entry in _entries(original):
            if (os.path.isfile(entry) or os.path.isdir(entry)) and os.access(entry, os.R_OK):
                _copy_what_is_missing(entry, os.path.join(copy, os.path.basename(entry)))
