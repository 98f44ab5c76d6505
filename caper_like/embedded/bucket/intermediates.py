"""Deleting a run's objects as it goes, once no output and no later step needs them."""

import functools
import os
import re
from collections.abc import Iterator

from caper_like.base.files import read_bytes
from caper_like.base.urls import is_remote
from caper_like.embedded.background import NotYet
from caper_like.embedded.bucket.locator import BucketLocator
from caper_like.embedded.intermediates import Intermediates, is_a_log
from caper_like.jobs.record import read_job
from caper_like.jobs.remote.record import results_of, url_of
from caper_like.reuse.lists import is_written
from caper_like.reuse.needed_files import index_names_of
from caper_like.runs.intermediate_objects import free_objects
from caper_like.wdl.evaluation.values import File


class BucketIntermediates(Intermediates):
    @functools.cached_property
    def _bucket(self) -> BucketLocator:
        assert isinstance(self._locator, BucketLocator)
        return self._locator

    @functools.cached_property
    def _named(self) -> re.Pattern[str]:
        return re.compile(rf"{re.escape(self._bucket.outputs)}/[^\t\n\"]+")

    @functools.cached_property
    def _being_deleted(self) -> list[frozenset[str]]:
        return []

    @property
    def _top(self) -> str:
        return f"{self._bucket.outputs}/"

    def _canonical(self, path: str) -> str:
        return path

    def _files_of(self, folder: str, declared: list[File]) -> set[str]:
        """A declared folder counts as one. An object that no task has made is never among them."""
        known = self._deleted.known
        files = {url for file in declared if file in known for url in (file, *self._needs_of(file))}
        files |= set(self._uploaded_by(folder))
        folders = tuple(f"{url}/" for url in files if url in known and known[url].stamp.is_of_a_folder)
        return {url for url in files if not url.startswith(folders) and not self._stays(url)}

    def _stays(self, url: str) -> bool:
        return is_a_log(url) or is_written(url) or url.endswith("/execution")

    def _uploaded_by(self, folder: str) -> Iterator[str]:
        job = read_job(folder)
        results = results_of(job) if job else None
        if job and results:
            yield from (url_of(job, name) for name in results.files)

    def _needs_of_each(self, declared: list[File]) -> dict[str, set[str]]:
        return {file: {file, *self._needs_of(file)} for file in declared}

    def _needs_of(self, url: str) -> Iterator[str]:
        known = self._deleted.known
        yield from (index for index in index_names_of(url) if index in known)
        if url in known and is_written(url):
            yield from self._paths_in(f"{known[url].task_folder}/execution/{os.path.basename(url)}")

    def _names_a_file_of(self, text: str, folder: str) -> bool:
        return self._bucket.outputs + folder.removeprefix(self._run.record.plain_out_dir) + "/" in text

    def _paths_in(self, text: str) -> Iterator[str]:
        if is_written(text) and not is_remote(text):
            text = os.fsdecode(read_bytes(text) or b"")
        for named in self._named.findall(text):
            yield named
            if named not in self._deleted.known:  # a String that was made from a URL may stand for any file beside it
                folders = tuple(f"{os.path.dirname(word)}/" for word in re.split(r"[\s,;']", named) if is_remote(word))
                yield from (file for file in self._files if file.startswith(folders))

    def _free(self, paths: set[str], at_last: bool) -> None:
        """At last, this raises NotYet until all are deleted."""
        if paths:
            self._being_deleted.append(frozenset(paths))
        for url in paths:
            self._forget(url)
        waiting = None
        for urls in list(self._being_deleted):
            work = functools.partial(free_objects, self._root.folder, urls, self._bucket.settings)
            try:
                self._bucket.background.result(urls, work)
            except NotYet as not_yet:
                waiting = not_yet
                continue
            self._bucket.background.forget(urls)
            self._being_deleted.remove(urls)
        if waiting and at_last:
            raise waiting
