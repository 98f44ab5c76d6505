"""WDL's `glob`: matching as bash does, but without a shell, and linking the matches into a folder as Cromwell does."""

import fnmatch
import functools
import hashlib
import locale
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from caper_like.base import braces
from caper_like.base.debug_log import expecting, log_ignored
from caper_like.base.files import NO_HARD_LINK, is_file, is_link, names_in, real_path, status_of
from caper_like.base.lazy import lazy_pattern
from caper_like.embedded import script
from caper_like.reuse.lists import is_written
from caper_like.wdl.dialects import Dialect
from caper_like.wdl.evaluation.values import BadValue, File

ListFolder = Callable[[str], list[str]]

_OUR_FOLDER = lazy_pattern(r"glob-[0-9a-f]{32}")
_CLASSES = {"[:digit:]": "0-9", "[:alpha:]": "A-Za-z", "[:alnum:]": "0-9A-Za-z", "[:upper:]": "A-Z", "[:lower:]": "a-z"}
_MOST_PATTERNS = 10_000


def gather(work_dir: str, pattern: str, dialect: Dialect, by_locale: bool, softly: bool) -> list[File]:
    """Returns the links, in the folder that Cromwell would have for this pattern."""
    paths = in_order(_matching_files(work_dir, pattern, dialect), dialect, by_locale)
    top = f"{work_dir}/glob-{hashlib.md5(pattern.encode(), usedforsecurity=False).hexdigest()}"
    links = []
    seen = Counter[str]()
    for path in paths:
        name = os.path.basename(path)
        seen[name] += 1
        folder = top if seen[name] == 1 else f"{top}/.{seen[name]}"
        links.append(File(f"{folder}/{name}"))
    for folder in sorted({os.path.dirname(link) for link in links}):
        with expecting(FileExistsError):
            os.mkdir(folder)
    for path, link in zip(paths, links, strict=True):
        link_file(path, link, softly or is_broken(path))
    return links


def _matching_files(work_dir: str, pattern: str, dialect: Dialect) -> set[str]:
    def is_the_engines(path: str) -> bool:
        return is_written(path) or (os.path.dirname(path) == work_dir and is_file(path) and script.is_ours(path))

    matches = matches_of(pattern, work_dir, names_in)
    found = {os.path.normpath(path) for path in matches if is_file(path) or (dialect.has("1.2") and is_broken(path))}
    if dialect.follows_spec:
        found = {path for path in found if not is_the_engines(path)}
    for path in found:
        if re.search("[\ud800-\udfff]", path):
            raise BadValue(f"the name of the file {os.fsencode(path)!r} is not UTF-8")
    return found


def matches_of(pattern: str, work_dir: str, list_folder: ListFolder) -> Iterator[str]:
    for each in expanded(pattern):
        start = "/" if each.startswith("/") else work_dir
        yield from _matches(start, each.split("/"), list_folder)


def in_order(paths: Iterable[str], dialect: Dialect, by_locale: bool = False) -> list[str]:
    """Cromwell sorts by the file's name, and the specification by its whole path."""
    order = _locale_order() if by_locale else str
    return sorted(paths, key=lambda path: (order(path if dialect.follows_spec else os.path.basename(path)), path))


def is_broken(path: str) -> bool:
    return is_link(path) and not status_of(path)


def link_file(path: str, link: str, softly: bool) -> None:
    with expecting(FileExistsError):
        if not softly:
            try:
                os.link(real_path(path), link)
                return
            except OSError as error:
                if error.errno not in NO_HARD_LINK:
                    raise
        os.symlink(path, link)


def expanded(pattern: str) -> list[str]:
    patterns = braces.expanded(pattern, _MOST_PATTERNS)
    if patterns is None:
        raise BadValue(f"its braces give more than {_MOST_PATTERNS:,} patterns")
    return patterns


def _matches(path: str, steps: list[str], list_folder: ListFolder) -> Iterator[str]:
    if not steps:
        yield path
        return
    step, *rest = steps
    if step in ("", ".", ".."):
        names = [step]
    else:
        listed = fnmatch.filter(list_folder(path), _for_fnmatch(step))
        names = [name for name in listed if (name[0] != "." or step[0] == ".") and not _OUR_FOLDER.fullmatch(name)]
    for name in names:
        yield from _matches(os.path.join(path, name), rest, list_folder)


def _for_fnmatch(pattern: str) -> str:
    """It has neither bash's classes, nor `[^`, nor escapes."""
    pattern = pattern.replace("[^", "[!")
    for name, characters in _CLASSES.items():
        pattern = pattern.replace(name, characters)
    return re.sub(r"\\(.)", r"[\1]", pattern)


@functools.cache
def _locale_order() -> Callable[[str], str]:
    try:
        locale.setlocale(locale.LC_COLLATE, "")
    except locale.Error as error:
        log_ignored(error)
        return str
    return locale.strxfrm
