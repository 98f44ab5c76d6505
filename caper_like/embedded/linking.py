"""Giving a call the outputs of a finished task, as links in its own folder."""

import os
import shutil
from collections.abc import Container, Iterable
from contextlib import suppress

from caper_like.base.files import digest, exists, is_folder
from caper_like.embedded.files import make_folders
from caper_like.embedded.globbing import link_file
from caper_like.reuse.outputs import is_withheld
from caper_like.reuse.store import Store


def links_for(files: Iterable[str], source: str, call_folder: str, with_passed_on: bool) -> dict[str, str]:
    """By each file's own path. `source` is the finished task's folder, and an output outside it may be its input."""
    links = {}
    for file in files:
        if file.startswith(f"{source}/"):
            links[file] = f"{call_folder}/cacheCopy{file.removeprefix(source)}"
        elif with_passed_on and "/call-" in file:
            folder, name = os.path.split(file)
            links[file] = f"{call_folder}/cacheCopy/passed-on/{digest(folder)}/{name}"
    return links


def make_links(
    links: dict[str, str], deleted: Container[str], workflow_folder: str, softly: bool, holding_in: Store | None
) -> None:
    folders = {file for file in links if file not in deleted and is_folder(file)}
    for file, link in links.items():
        if _lies_in(folders, file):  # that one is there already
            continue
        _remove_if_of_another(link, file)
        if file in deleted:
            continue
        make_folders(os.path.dirname(link), workflow_folder)
        link_file(file, link, softly or file in folders)
        if holding_in:
            holding_in.hold(file, by=link)


def have_held(paths: list[str], source: str, call_folder: str) -> bool:
    """If not, something that deletes has got there first, and the links are removed."""
    if paths and (is_withheld(source) or not all(map(exists, paths))):
        shutil.rmtree(f"{call_folder}/cacheCopy", ignore_errors=True)
        return False
    return True


def _remove_if_of_another(link: str, file: str) -> None:
    """An earlier pass through the workflow may have taken another result of the same task."""
    if os.path.lexists(link) and not (exists(link) and exists(file) and os.path.samefile(link, file)):
        with suppress(IsADirectoryError):
            os.unlink(link)


def _lies_in(folders: set[str], path: str) -> bool:
    return bool(folders) and any(path[:end] in folders for end, letter in enumerate(path) if letter == "/")
