"""Giving a call the outputs of a finished task, as links in its own folder."""

import os
import shutil

from caper_like.base.files import exists, is_folder
from caper_like.embedded.attempt import files_of
from caper_like.embedded.files import make_folders
from caper_like.embedded.globbing import link_file
from caper_like.reuse.outputs import is_withheld
from caper_like.wdl.evaluation.values import File, Value, map_files


def linked(
    outputs: dict[str, Value], source: str, call_folder: str, workflow_folder: str, softly: bool
) -> dict[str, Value] | None:
    """`source` is the finished task's folder. None if `cleanup` has got there first."""
    own = [file for file in files_of(outputs) if file.startswith(f"{source}/")]
    links: dict[str, str] = {file: f"{call_folder}/cacheCopy{file.removeprefix(source)}" for file in own}
    folders = set(filter(is_folder, own))
    for file, link in links.items():
        if not _lies_in(folders, file):  # else it is there already
            make_folders(os.path.dirname(link), workflow_folder)
            link_file(file, link, softly or file in folders)

    def link_to(file: File) -> File:
        return type(file)(links.get(file, file))

    reused: dict[str, Value] = dict(map_files(outputs, link_to))
    files = files_of(reused)
    if files and (is_withheld(source) or not all(map(exists, files))):
        shutil.rmtree(f"{call_folder}/cacheCopy", ignore_errors=True)
        return None
    return reused


def _lies_in(folders: set[File], path: str) -> bool:
    return bool(folders) and any(path[:end] in folders for end, letter in enumerate(path) if letter == "/")
