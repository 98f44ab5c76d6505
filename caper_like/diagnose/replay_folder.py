"""A scratch folder that holds what a task's own did before it ran."""

import os
import re
import shutil
from pathlib import Path

from msgspec.structs import replace

from caper_like.base.errors import Refused
from caper_like.base.files import walk
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote
from caper_like.base.writing import in_new_folder, write_text
from caper_like.jobs.protection.links import restore_links
from caper_like.jobs.record import Job
from caper_like.jobs.remote.record import INPUTS, ROOT, WORK_DIR
from caper_like.jobs.task import STREAMS_TO_FILES, Task
from caper_like.localize.cache import Cache
from caper_like.localize.folders import fetch_files_and_folders
from caper_like.runs.record import Run
from caper_like.settings.catalogue import Settings

_DEFAULT_TMPDIR = '[ -n "$1" ] || set -- "${TMPDIR:-/tmp}"'
"""A job gives the script its temporary folder, but a user in `replay --shell` does not."""


def copy_task(job: Job, folder: str, run: Run) -> Task:
    """Inputs are linked, not copied."""
    old = job.task

    def moved(text: str) -> str:
        """The scripts of a run that was moved or copied name the old place, where nothing may be written."""
        if run.moved:
            text = run.moved.of_text(run.as_written(text))
        return text.replace(f"{old.folder}/", f"{folder}/")

    task = replace(old, folder=folder, work_dir=moved(old.work_dir), exit_file=moved(old.exit_file), script_file=None)
    if os.path.isdir(f"{old.folder}/inputs"):
        shutil.copytree(f"{old.folder}/inputs", f"{folder}/inputs", symlinks=True, copy_function=os.symlink)
        restore_links(replace(job, task=task))
        if run.moved:
            _point_to_the_new_place(f"{folder}/inputs", run)
    os.makedirs(task.work_dir)
    # Files from write_lines and the like hold the paths of inputs.
    for name in job.engine_files:
        source = Path(old.work_dir, name)
        if source.is_file() and not name.startswith(("script", "std")):
            write_text(Path(task.work_dir, name), moved(_text_of(source)))
    write_script(task, moved(_text_of(old.script)))
    return task


def fetch_task(job: Job, folder: str, run: Run, settings: Settings, reporter: Reporter) -> Task:
    """Of a remote task. `folder` takes the place of its job's disk, and its inputs are links to downloads."""
    old = job.task
    assert old.remote

    def moved(text: str) -> str:
        return re.sub(f"{INPUTS}|{WORK_DIR}", lambda found: folder + found[0].removeprefix(ROOT), text)

    sources = [run.locate(source) for source in old.remote.inputs.values() if source]
    downloads = fetch_files_and_folders(filter(is_remote, sources), Cache(settings, reporter), settings)
    for source in sources:
        if source not in downloads and not os.path.isfile(source):
            raise Refused(f"An input of {old.name} is gone: {source}", "Run the workflow again instead.")
    task = replace(
        old, folder=folder, work_dir=moved(WORK_DIR), exit_file=f"{moved(WORK_DIR)}/rc", script_file=None, remote=None
    )
    os.makedirs(task.work_dir)
    for seen_at, source in old.remote.inputs.items():
        path = in_new_folder(Path(folder + seen_at.removeprefix(ROOT)))
        if not source:
            path.mkdir(exist_ok=True)
        elif source in downloads:
            path.symlink_to(downloads[source])
        else:
            write_text(path, moved(_text_of(Path(run.locate(source)))))
    shebang, _, rest = moved(_text_of(old.script)).partition("\n")
    write_script(task, f"{shebang}\n{_DEFAULT_TMPDIR}\n{rest}")
    return task


def write_script(task: Task, script: str) -> None:
    """So that the command's output goes to the terminal."""
    if STREAMS_TO_FILES in script:
        script = script.replace(STREAMS_TO_FILES, "", 1)
    else:
        script = script.replace(") >stdout 2>stderr\n", ")\n")  # as format 1 has it
    write_text(in_new_folder(task.script), script)


def _text_of(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape")


def _point_to_the_new_place(inputs: str, run: Run) -> None:
    for parent, folders, files in walk(inputs):
        paths = (Path(parent, name) for name in (*folders, *files))
        for link in filter(Path.is_symlink, paths):
            target = run.locate(os.readlink(link))
            if target != os.readlink(link):
                link.unlink()
                link.symlink_to(target)
