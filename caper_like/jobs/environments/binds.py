"""The folders that a container must see for a task's files to be there, and those of them that it may not alter."""

import errno
import os
from collections.abc import Iterable
from pathlib import PurePath

from caper_like.base.files import exists, link_chain, walk
from caper_like.base.paths import is_within
from caper_like.jobs.environments.base import Bind
from caper_like.jobs.node.temporary import SHARED_TMP
from caper_like.jobs.protection.plan import ProtectionPlan
from caper_like.jobs.task import Task

MOST_BINDS = 64
# Binding one of these would hide the image's own.
_SYSTEM = {"bin", "boot", "dev", "etc", "lib", "lib32", "lib64", "proc", "run", "sbin", "sys", "usr"}
_SHARED_WITH_IMAGE = {"/", "/opt", "/var", "/var/lib", *SHARED_TMP}


def folders_of(paths: Iterable[str]) -> set[str]:
    """For each path that exists, its folder and that of every link on the way to the real file."""
    folders = set()
    for path in filter(_is_there, paths):
        for step in link_chain(path):
            folder = step if os.path.isdir(step) else os.path.dirname(step)
            if _may_bind(folder):
                folders.add(folder)
            elif os.path.isfile(step) and not step.startswith(("/bin/", "/usr/bin/", "/proc/", "/sys/")):
                folders.add(step)
    return folders


def binds_for(task: Task, mentioned: set[str]) -> list[Bind]:
    """The output folder, the targets of the task's input links, and the folders that sheets and strings mention."""
    paths = (os.path.join(folder, name) for folder, folders, files in walk(task.folder) for name in folders + files)
    links = filter(os.path.islink, paths)
    root = task.root
    if os.path.realpath(root) in SHARED_TMP:  # the container has its own, so only this workflow's folder is bound
        root = os.path.join(root, os.path.relpath(task.folder, root).partition("/")[0])
    wanted = _few_enough(_outermost({root, os.path.realpath(root), *mentioned, *folders_of(links)}))
    return [Bind(os.path.realpath(folder), folder) for folder in wanted]


def protecting(binds: list[Bind], plan: ProtectionPlan) -> list[Bind]:
    """These binds and those of the plan, outer ones first. A file is bound at each path where the container sees it."""
    read_only = _few_enough(_outermost(set(plan.read_only)))
    by_target = {bind.target: bind for bind in binds}

    def cover(path: str, source: str, is_read_only: bool) -> None:
        for bind in binds:
            if is_within(path, bind.source):
                target = bind.target + path.removeprefix(bind.source)
                by_target[target] = Bind(source, target, is_read_only)
            elif is_within(bind.source, path):
                by_target[bind.target] = Bind(source + bind.source.removeprefix(path), bind.target, is_read_only)

    for path in read_only:
        cover(path, path, True)
    own = os.path.realpath(plan.folder)
    if any(is_within(own, path) for path in read_only):
        cover(own, own, False)
    for original, copy in plan.covered.items():
        cover(original, copy, False)
    for link, original in plan.mounted.items():
        by_target[link] = Bind(plan.covered.get(original, original), link, original not in plan.covered)
    return sorted(by_target.values(), key=lambda bind: bind.target.count("/"))


def _few_enough(paths: list[str]) -> list[str]:
    while len(paths) > MOST_BINDS:
        fewer = _climb(paths)
        if fewer == paths:
            break
        paths = fewer
    return paths


def _is_there(path: str) -> bool:
    """A mention may be any text. But a file that the file system fails to show must not be left out in silence."""
    try:
        return exists(path)
    except ValueError:
        return False
    except OSError as error:
        if error.errno in (errno.EACCES, errno.ENAMETOOLONG, errno.ELOOP):
            return False
        raise


def _may_bind(folder: str) -> bool:
    return folder not in _SHARED_WITH_IMAGE and PurePath(folder).parts[1] not in _SYSTEM


def _outermost(folders: set[str]) -> list[str]:
    """A link below a bound folder is seen as a link, and its real folder is in the set by its own name."""
    inner = {folder for folder in folders if any(str(parent) in folders for parent in PurePath(folder).parents)}
    return sorted(folders - inner)


def _climb(folders: list[str]) -> list[str]:
    """Replace the deepest folders by their parents."""
    deepest = max((folder.count("/") for folder in folders if _may_bind(os.path.dirname(folder))), default=0)
    parents = ((folder, os.path.dirname(folder)) for folder in folders)
    return _outermost({up if folder.count("/") == deepest and _may_bind(up) else folder for folder, up in parents})
