"""What launcher keeps in a call's folder about its result, since Cromwell's own call cache has only its key."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.files import ABSENT, exists, is_link, read_bytes, real_path, walk
from caper_like.base.records import FORMAT, Damaged, read_json_if_whole, write_json
from caper_like.base.writing import write_bytes
from caper_like.cromwell.call_cache import FinishedCall
from caper_like.jobs.record import Environment, read_job
from caper_like.reuse.dependencies import Dependencies
from caper_like.reuse.former_places import FormerPlaces, gone_inputs_among
from caper_like.reuse.input_stamps import is_spoilt
from caper_like.reuse.needed_files import indexes_beside
from caper_like.reuse.output_stamps import Stamp, is_no_newer, is_unchanged, is_withheld, stamps_of
from caper_like.reuse.store import project_of
from caper_like.settings.catalogue import HIDDEN_FOLDER
from caper_like.wdl.types import PATH_KINDS

_RC = "/execution/rc"


class CallOrigin(Struct, omit_defaults=True):
    """A call that was reused has that of the task which ran."""

    format: int
    folder: str
    time: float
    """When its job was submitted."""
    dependencies: Dependencies | None
    """None in format 1."""
    environment: Environment = Environment()
    image_stamp: str = ""
    hashes: str = ""
    """The same for calls that Cromwell takes for the same."""


def origin_of(call_folder: str) -> CallOrigin | None:
    """None where its files are gone."""
    for folder in dict.fromkeys((call_folder, ran_in(call_folder))):
        origin = read_json_if_whole(_file(folder, "origin.json"), CallOrigin)
        if origin:
            if not exists(origin.folder):  # its output folder was moved
                origin.folder = ran_in(call_folder)
            return origin
    with expecting(*ABSENT):
        folder = ran_in(call_folder)
        origin = CallOrigin(FORMAT, folder, os.stat(folder + _RC).st_mtime, None)
        with ignoring(Damaged):
            job = read_job(folder)
            if job:
                origin.environment, origin.image_stamp = job.environment, job.image_stamp
        return origin
    return None


def save(origin: CallOrigin, call_folder: str) -> None:
    with ignoring(FileNotFoundError, PermissionError):  # cleaned up, or a colleague's own
        Path(call_folder, HIDDEN_FOLDER).mkdir(exist_ok=True)
        write_json(_file(call_folder, "origin.json"), origin)


def ran_in(call_folder: str) -> str:
    return real_path(call_folder + _RC).removesuffix(_RC)


def note_finished(call: FinishedCall) -> None:
    """A call that only links to another's files goes by that one's stamps."""
    origin = read_json_if_whole(_file(call.folder, "origin.json"), CallOrigin)
    if origin:
        origin.hashes = f"{call.command_hash} {call.files_hash}"
        save(origin, call.folder)
    if not is_link(call.folder + _RC):
        with ignoring(FileNotFoundError, PermissionError):
            stamps = stamps_of(output_files(call))
            by_name = {path.removeprefix(f"{call.folder}/"): stamp for path, stamp in stamps.items()}
            Path(call.folder, HIDDEN_FOLDER).mkdir(exist_ok=True)
            write_json(_file(call.folder, "outputs.json"), by_name)


def output_files(call: FinishedCall) -> list[str]:
    return [value for _, value, kind in call.outputs if value and value.startswith("/") and kind in PATH_KINDS]


def output_folders(call_folder: str) -> list[str]:
    folder = ran_in(call_folder)
    stamps = read_json_if_whole(_file(folder, "outputs.json"), dict[str, Stamp]) or {}
    return [os.path.join(folder, name) for name, stamp in stamps.items() if stamp.is_of_a_folder]


def note_successor(origin: CallOrigin, call_folder: str) -> None:
    """That call is forced to run again. Once it has finished, this result is replaced."""
    with ignoring(FileNotFoundError, PermissionError):
        if not is_replaced(origin):
            write_bytes(_file(origin.folder, "replaced-by"), os.fsencode(call_folder))


def is_replaced(origin: CallOrigin) -> bool:
    successor = os.fsdecode(read_bytes(_file(origin.folder, "replaced-by")) or b"")
    if not successor:
        return False
    attempts = (Path(successor), *Path(successor).glob("attempt-*"), Path(successor, "cacheCopy"))
    return not exists(successor) or any(exists(_file(str(each), "origin.json")) for each in attempts)


def why_unusable(source: str, links: str | None = None) -> str | None:
    """Why the files of a finished call cannot be used. Cromwell may just have linked them into the folder `links`."""
    if is_spoilt(ran_in(source)):
        return "An input changed while that task waited or ran."
    if is_withheld(ran_in(source)) or is_withheld(source):
        return "That task's files are being cleaned up."
    return changed_output(source, links)


def has_an_outdated_list(source: str, origin: CallOrigin, is_shared: bool) -> bool:
    folder = ran_in(source)
    old_project = None if is_shared else _old_project_of(folder)
    gone_inputs = gone_inputs_among(origin.dependencies)
    if not (old_project or gone_inputs or is_shared):
        return False
    return any(map(FormerPlaces(folder, old_project, gone_inputs).listed_in, _outputs_in(folder)))


def _old_project_of(folder: str) -> str | None:
    with ignoring(Damaged):
        job = read_job(folder)
        if job and real_path(job.task.folder) != folder:
            return project_of(job.task.folder)
    return None


def _outputs_in(folder: str) -> list[str]:
    """Format 1 has no record of them, so all the task's files may be."""
    stamps = read_json_if_whole(_file(folder, "outputs.json"), dict[str, Stamp])
    if stamps is None:
        return [file for file in linked_files(folder) if not file.startswith(f"{folder}/execution/script")]
    return [os.path.join(folder, name) for name in stamps]


def linked_files(links: str) -> Iterator[str]:
    """What Cromwell has put in the folder of a call that it reuses."""
    for parent, _, names in walk(f"{links}/execution"):
        for name in names:
            yield f"{parent}/{name}"


def link_indexes(source: str, links: str) -> None:
    """Cromwell links only what a task declares, though the workflow may take `bam + ".bai"`."""
    found = indexes_beside(source + link.removeprefix(links) for link in linked_files(links))
    for index in (index for indexes in found.values() for index in indexes):
        with expecting(FileExistsError):
            os.symlink(real_path(index), links + index.removeprefix(source))


def changed_output(source: str, links: str | None = None) -> str | None:
    folder = ran_in(source)
    stamps = read_json_if_whole(_file(folder, "outputs.json"), dict[str, Stamp])
    stamped = {real_path(os.path.join(folder, name)): stamp for name, stamp in (stamps or {}).items()}
    changed = [path for path, then in stamped.items() if not is_unchanged(path, then)]
    # The links of a call that was itself reused may have been replaced. A hard link is the source's own file.
    if links:
        for link in linked_files(links):
            file = real_path(link if is_link(link) else source + link.removeprefix(links))
            is_known = file in stamped or (stamps is not None and file.startswith(f"{folder}/"))
            if not is_known and not (exists(link) and is_no_newer(link, source + _RC)):
                changed.append(file)
    return f"{changed[0]} has changed since its task ended." if changed else None


def _file(call_folder: str, name: str) -> str:
    return f"{call_folder}/{HIDDEN_FOLDER}/{name}"
