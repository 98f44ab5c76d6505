"""The links by which a task reaches its inputs: noting them, and putting them back for a further try."""

import os

from caper_like.base.digests import digest, stamp_of_tree
from caper_like.base.files import is_link, names_in, status_of
from caper_like.base.paths import is_within
from caper_like.jobs.record import Job
from caper_like.reuse.input_stamps import entries_in_inputs


def note_links(job: Job) -> None:
    """Before the first try, which may move or replace them."""
    job.links = entries_in_inputs(job.task.folder)
    job.copies_stamp = _stamp_of_copies(job)


def can_restore(job: Job) -> bool:
    """Not where the task has altered its script, or a copy that the engine made. Only a new attempt gets others."""
    return not job.copies_stamp or job.copies_stamp == _stamp_of_copies(job)


def _stamp_of_copies(job: Job) -> str:
    copies = [f"{job.task.folder}/inputs/{name}" for name, target in sorted((job.links or {}).items()) if not target]
    script = job.task.script_file
    if script and is_within(script, job.task.work_dir):  # a rerun must not run what the task has written there
        status = status_of(script)
        return digest(status and (status.st_size, status.st_mtime_ns), *map(stamp_of_tree, copies), length=16)
    return digest(*map(stamp_of_tree, copies), length=16) if copies else ""


def links_of(job: Job) -> dict[str, str]:
    """By each link in `inputs`, what it led to at first."""
    return {f"{job.task.folder}/inputs/{name}": target for name, target in (job.links or {}).items() if target}


def restore_links(job: Job) -> None:
    """Give a further try the inputs that the first one had."""
    from caper_like.jobs.protection.copies import remove
    from caper_like.jobs.protection.plan import COPIES

    top, links = f"{job.task.folder}/inputs", job.links or {}
    for folder in {os.path.dirname(name) for name in links}:
        os.makedirs(f"{top}/{folder}", exist_ok=True)
        for name in (f"{folder}/{name}" for name in names_in(f"{top}/{folder}")):
            if links.get(name) != "":  # that marks what the engine itself has copied
                remove(f"{top}/{name}")
    for link, target in links_of(job).items():
        os.symlink(target, link)
    remove(f"{job.task.folder}/{COPIES}")
    for name in names_in(job.task.own_dir):
        if ".copy-" in name:  # its runner was killed
            remove(f"{job.task.own_dir}/{name}")


def is_altered(link: str, target: str) -> bool:
    """Whether the task has left a copy of its own where this link to an input was."""
    return os.path.exists(link) and not (is_link(link) and os.readlink(link) == target)
