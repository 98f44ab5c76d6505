"""Listing files without following links, and by one name each."""

import os
from collections.abc import Container, Iterator

from caper_like.base.files import exists, is_folder, is_link, real_path, walk
from caper_like.base.urls import is_remote


def files_under(top: str) -> Iterator[str]:
    """Files and links. A link to a folder is only a link, and a folder that may not be entered counts as one file."""
    if is_link(top) or (exists(top) and not is_folder(top)):
        yield top
        return
    for _, files in _walk(top):
        yield from files


def folders_under(top: str) -> list[str]:
    """With `top` itself, and each before the one that holds it."""
    return [] if is_link(top) else [folder for folder, _ in _walk(top)][::-1]


def _walk(top: str) -> Iterator[tuple[str, list[str]]]:
    for folder, folders, files in walk(top):
        unentered = {name for name in folders if _cannot_be_entered(os.path.join(folder, name))}
        folders[:] = [name for name in folders if name not in unentered]
        yield folder, [os.path.join(folder, name) for name in (*files, *unentered)]


def _cannot_be_entered(folder: str) -> bool:
    return is_link(folder) or not os.access(folder, os.R_OK | os.X_OK, effective_ids=True)


def canonical_path(path: str) -> str:
    """The one name of a file or link, however its folders are reached."""
    return os.path.join(real_path(os.path.dirname(path)), os.path.basename(path))


def is_in_any(path: str, paths: Container[str]) -> bool:
    """A folder at the top, such as /tmp, does not count."""
    while "/" in path[1:]:
        if path in paths:
            return True
        path = os.path.dirname(path)
    return False


def held_object(path: str) -> str | None:
    """A run holds what it reuses from a bucket by a link whose target is the URL."""
    target = os.readlink(path) if not is_remote(path) and is_link(path) else ""
    return target if is_remote(target) else None
