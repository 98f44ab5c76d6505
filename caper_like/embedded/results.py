"""Finished tasks, kept as one small file each and named by their key.

Looking one up costs the same beside any number of runs, and a run sees at once what another has finished.
"""

import errno
import functools
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from caper_like.base.errors import Problem
from caper_like.base.files import (
    ABSENT,
    FORMAT,
    NewerFormat,
    exists,
    is_folder,
    names_in,
    read_json_if_whole,
    walk,
    write_bytes,
)
from caper_like.base.reporter import Reporter
from caper_like.embedded.attempt import Attempt, files_of, typed_outputs
from caper_like.embedded.files import make_folders
from caper_like.embedded.globbing import link_file
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Environment, Job
from caper_like.reuse.outputs import Stamp, is_no_newer, is_unchanged, is_withheld, stamps_of
from caper_like.runs.relocation import Relocation
from caper_like.settings.catalogue import Settings
from caper_like.wdl.evaluation.values import BadValue, File, Value, as_json, map_files


class Result(Struct, omit_defaults=True):
    format: int
    run: str
    output_folder: str
    call: str
    """The workflow's id, the call and the shard."""
    folder: str
    outputs: dict[str, Any]
    stamps: dict[str, Stamp] = {}
    """Of each file and folder among the outputs."""
    return_code: int = 0
    environment: Environment = Environment()
    image_stamp: str = ""
    sizes: dict[str, int] = {}
    """What the release before stamps kept in their place."""


class Results:
    def __init__(
        self,
        settings: Settings,
        output_folder: str,
        run: str,
        sample: str,
        environments: Environments,
        reporter: Reporter,
    ) -> None:
        """`sample` is a digest of the run's inputs."""
        self._folder, self._output_folder, self._run, self._sample = folder_for(settings), output_folder, run, sample
        self._is_shared = settings.file_db is not None
        self.links_softly = settings.local_hash_strat.startswith("path")  # so that its path leads to the original's
        self._reporter, self._has_warned = reporter, False
        self._stamp_of = functools.cache(environments.stamp)

    def find(self, key: str) -> Result | None:
        return next(filter(None, map(self._read, self._files_for(key))), None)

    def outputs(self, result: Result, attempt: Attempt) -> dict[str, Value]:
        """Where the task left them. Raises BadValue."""
        return dict(map_files(typed_outputs(attempt.task, result.outputs), self._relocator(result)))

    def link(self, result: Result, attempt: Attempt, workflow_folder: str) -> dict[str, Value] | None:
        """The outputs, linked into the folder of the call that reuses them. None if `cleanup` has got there first."""

        def linked(file: File) -> File:
            if not file.startswith(f"{result.folder}/"):
                return file
            link = f"{attempt.folder}/cacheCopy{file[len(result.folder) :]}"
            # What lies inside a folder that is linked is there already.
            if not any(link.startswith(f"{folder}/") for folder in folders):
                make_folders(os.path.dirname(link), workflow_folder)
                link_file(file, link, self.links_softly or is_folder(file))
            return type(file)(link)

        outputs = self.outputs(result, attempt)
        inside = (file for file in files_of(outputs) if file.startswith(f"{result.folder}/") and is_folder(file))
        folders = [f"{attempt.folder}/cacheCopy{file[len(result.folder) :]}" for file in inside]
        links: dict[str, Value] = dict(map_files(outputs, linked))
        if (files := files_of(links)) and (is_withheld(result.folder) or not all(map(exists, files))):
            shutil.rmtree(f"{attempt.folder}/cacheCopy", ignore_errors=True)
            return None
        return links

    def add(self, key: str, attempt: Attempt, job: Job, outputs: Mapping[str, Value]) -> None:
        """A task that succeeded does not fail because it may not be kept for reuse."""
        try:
            self._add(key, attempt, job, outputs)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                raise
            if not self._has_warned:
                message = f"{attempt.call.title} cannot be kept for reuse: {error.filename}: {error.strerror}."
                self._reporter.warn(Problem(message, "The run goes on. Check the permissions before the next one."))
            self._has_warned = True

    def _add(self, key: str, attempt: Attempt, job: Job, outputs: Mapping[str, Value]) -> None:
        """Two samples that ran side by side may each have made a shared step's output.

        All that came after was made from a sample's own, so the second result is kept too, for that sample.
        """
        call = attempt.call
        result = Result(
            FORMAT,
            self._run,
            self._output_folder,
            f"{call.scope.instance.id}:{call.name}:{call.scope.shard}",
            attempt.folder,
            as_json(dict(outputs)),
            stamps_of(files_of(outputs)),
            job.last.exit_code or 0,
            job.environment,
            job.image_stamp,
        )
        for_this_sample, for_all = self._files_for(key)
        rival = self._read(for_all)
        file = for_this_sample if rival and rival.folder != result.folder else for_all
        try:
            write_bytes(file, data := msgspec.json.encode(result))
        except FileNotFoundError:
            top = os.path.dirname(self._folder)
            if self._is_shared:
                os.makedirs(top, exist_ok=True)
            make_folders(os.path.dirname(file), top if self._is_shared else os.path.dirname(top))
            write_bytes(file, data)

    def _files_for(self, key: str) -> tuple[str, str]:
        stem = f"{self._folder}/{key[:2]}/{key}"
        return f"{stem}-{self._sample}.json", f"{stem}.json"

    def _read(self, file: str) -> Result | None:
        """Only a result whose files and image are as they were."""
        with suppress(*ABSENT, PermissionError, NewerFormat, BadValue):  # cleaned up, or a colleague's own
            if result := read_json_if_whole(file, Result):
                here = self._relocator(result)
                result.folder = here(File(result.folder))
                is_whole = (
                    exists(result.folder)
                    and all(is_unchanged(here(File(path)), then) for path, then in result.stamps.items())
                    and all(_is_as_it_was(here(File(path)), size, file) for path, size in result.sizes.items())
                )
                if is_whole and (
                    not result.image_stamp or self._stamp_of(result.environment) in (None, result.image_stamp)
                ):
                    return result
        return None

    def _relocator(self, result: Result) -> "functools.partial[File]":
        """A result that lies in this output folder came along if that was moved or copied."""
        old = self._output_folder if self._is_shared else result.output_folder
        return functools.partial(_relocated, Relocation(old, self._output_folder))


def folder_for(settings: Settings) -> str:
    return f"{settings.calls_dir}/tasks"


def files_from(run: str, keys: set[str], settings: Settings) -> Iterator[str]:
    """Those that hold a run's results."""
    for prefix in {key[:2] for key in keys}:
        folder = Path(folder_for(settings), prefix)
        for name in names_in(folder):
            if name[:40] in keys and (result := read_json_if_whole(folder / name, Result)) and result.run == run:
                yield str(folder / name)


def _relocated(moved: Relocation, file: File) -> File:
    return type(file)(moved.of_path(file))


def _is_as_it_was(path: str, size: int, result_file: str) -> bool:
    if not is_folder(path):
        return os.stat(path).st_size == size and is_no_newer(path, result_file)
    return size == sum(os.lstat(f"{folder}/{name}").st_size + 1 for folder, _, names in walk(path) for name in names)
