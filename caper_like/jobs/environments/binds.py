"""The folders that a container must see for a task's files to be there."""

import errno
import os
from collections.abc import Iterable
from pathlib import PurePath

from caper_like.base.files import exists, link_chain, walk
from caper_like.jobs.environments.base import Bind
from caper_like.jobs.record import Task

MOST_BINDS = 64
# Binding one of these would hide the image's own.
_SYSTEM = {"bin", "boot", "dev", "etc", "lib", "lib32", "lib64", "proc", "run", "sbin", "sys", "usr"}
_SHARED_WITH_IMAGE = {"/", "/opt", "/var", "/var/lib"}


def folders_of(paths: Iterable[str]) -> set[str]:
    """For each path that exists, its folder and that of every link on the way to the real file."""
    folders = set()
    for path in paths:
        for step in link_chain(path) if _is_there(path) else ():
            folder = step if os.path.isdir(step) else os.path.dirname(step)
            if _may_bind(folder):
                folders.add(folder)
            elif os.path.isfile(step) and not step.startswith(("/bin/", "/usr/bin/", "/proc/", "/sys/")):
                folders.add(step)
    return folders


def binds_for(task: Task, mentioned: set[str]) -> list[Bind]:
    """The output folder, the targets of the task's input links, and the folders that sheets and strings mention."""
    links = (
        path
        for folder, folders, files in walk(task.folder)
        for name in folders + files
        if os.path.islink(path := os.path.join(folder, name))
    )
    wanted = _outermost({task.root, os.path.realpath(task.root), *mentioned, *folders_of(links)})
    while len(wanted) > MOST_BINDS and (fewer := _climb(wanted)) != wanted:
        wanted = fewer
    return [Bind(os.path.realpath(folder), folder) for folder in wanted]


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
    return sorted(
        folder for folder in folders if not any(str(parent) in folders for parent in PurePath(folder).parents)
    )


def _climb(folders: list[str]) -> list[str]:
    """Replace the deepest folders by their parents."""
    deepest = max((folder.count("/") for folder in folders if _may_bind(os.path.dirname(folder))), default=0)
    parents = ((folder, os.path.dirname(folder)) for folder in folders)
    return _outermost({up if folder.count("/") == deepest and _may_bind(up) else folder for folder, up in parents})
