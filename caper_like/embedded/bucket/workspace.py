"""A task's files in a bucket. The copier brings the inputs to its job, and the job's record tells the outputs."""

import functools
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from caper_like.base.files import exists, is_folder, read_bytes
from caper_like.base.paths import is_within
from caper_like.base.urls import is_remote, without_credentials
from caper_like.base.writing import write_bytes
from caper_like.embedded import globbing
from caper_like.embedded.background import side_by_side
from caper_like.embedded.bucket import script
from caper_like.embedded.bucket.locator import BucketLocator
from caper_like.embedded.bucket.objects import Found
from caper_like.embedded.bucket.output_names import OutputNames, whole_path
from caper_like.embedded.bucket.try_files import TryFiles
from caper_like.embedded.files import Locator, make_folders, using
from caper_like.embedded.workspace import Workspace, outermost_around
from caper_like.inputs.file_names import indexes_apart
from caper_like.jobs.record import Job
from caper_like.jobs.remote.record import INPUTS, WORK_DIR, Uploaded, results_of
from caper_like.jobs.task import Remote
from caper_like.reuse import versions
from caper_like.reuse.dependencies import FILE, INPUT, OBJECT, Dependencies, kind_of, subject_of
from caper_like.reuse.lists import is_written
from caper_like.reuse.needed_files import index_names_of
from caper_like.reuse.versions import Version
from caper_like.wdl.evaluation.values import BadValue, Directory, File, Value
from caper_like.wdl.reading.expressions import Literal
from caper_like.wdl.reading.program import Declaration, WdlTask
from caper_like.wdl.types import Type

_LOCALIZATION_OPTIONAL = ("localization_optional", "localizationOptional")
_STREAMS = ("stdout", "stderr")
_MOST_WITH_INDEXES = 100


class BucketWorkspace(Workspace):
    further_attributes = (
        *("disks", "disk", "bootDiskSizeGb", "preemptible"),
        *("zones", "noAddress", "cpuPlatform", "gpuType", "queueArn"),
    )

    def __init__(
        self, locator: Locator, root: str, call_folder: str, task: WdlTask, directories: Collection[str] = ()
    ) -> None:
        super().__init__(locator, root, call_folder, task, directories)
        assert isinstance(locator, BucketLocator)
        self._bucket = locator
        self._inputs, self._work_dir = INPUTS, WORK_DIR
        self._numbers: dict[str, int] = {}
        self._has_uploaded_all = False
        self.left_in_place: set[str] = set()
        self.remote = Remote(locator.url_of(call_folder, root), run=locator.run)

    # Before the command has run.

    def locate(self, path: str) -> str:
        if self.has_run:
            return self._locate_an_output(path)
        if path in self.originals:
            return self.originals[path]
        if path.startswith(f"{WORK_DIR}/"):
            return self.folder + path.removeprefix(WORK_DIR)
        return self._locator.locate(self._through_a_directory(path))

    def check_input(self, file: File) -> None:
        path = self.locate(file)
        if is_remote(path):
            self._bucket.insist_on(path)
            return
        with using(path):
            os.stat(path)

    def has(self, file: File) -> bool:
        path = self.locate(file)
        return self._bucket.find(path) is not None if is_remote(path) else exists(path)

    def may_leave_in_place(self, declaration: Declaration, overrides: Mapping[str, Value]) -> bool:
        """Not where only the copier has a login."""
        settings = self._bucket.settings
        is_turned_off = any(str(overrides.get(key)).lower() == "false" for key in _LOCALIZATION_OPTIONAL)
        if is_turned_off or (settings.backend == "kubernetes" and settings.kubernetes_secret):
            return False
        meta = self._task.parameter_meta.get(declaration.name)
        hints = (self._task.runtime.get(key) for key in _LOCALIZATION_OPTIONAL)
        values = [hint.value for hint in hints if isinstance(hint, Literal)]
        if isinstance(meta, dict):
            values += [meta.get(key) for key in _LOCALIZATION_OPTIONAL]
        return any(value is True or value == "true" for value in values)

    def place(self, file: File, may_stay: bool = False) -> File:
        if not (may_stay and self._bucket.uploads.can_stay(file)):
            return super().place(file)
        self.originals[file] = self.locate(file)
        self.left_in_place.add(file)
        return file

    def _split(self, original: str) -> tuple[str, str]:
        """A file from the web gets the name that a download would have."""
        is_from_the_web = is_remote(original) and original.lower().startswith("http")
        return os.path.split(self._bucket.cache.path_of(original) if is_from_the_web else original)

    def _number_of(self, folder: str) -> int:
        """By their order, so a command is the same wherever its inputs are."""
        return self._numbers.setdefault(folder, len(self._numbers))

    def write(self, name: str, content: bytes) -> File:
        super().write(name, content)
        return File(f"{WORK_DIR}/{name}")

    def dependencies(self) -> Dependencies:
        """Uploads what must be, and gives the versions that the job will read. Raises NotYet."""
        uploaded = [each for each in self.originals.values() if self._must_be_uploaded(each)]
        with side_by_side(lambda: uploaded, self._bucket.uploads.of):
            uploads = {each: self._bucket.uploads.of(each) for each in uploaded}
        found = {f"{INPUT} {path}": each.version for path, each in uploads.items() if not is_remote(path)}
        for url in filter(self._may_change, self.originals.values()):
            found[f"{OBJECT} {url}"] = Version(self._bucket.insist_on(url).content)
        return found | self.versions_of_read_files()

    def versions_of_read_files(self) -> Dependencies:
        """Of those that only its expressions have read."""
        found = {}
        for path in set(self.consulted).difference(self.originals.values()):
            if not is_remote(path) and not is_written(path):
                found[f"{FILE} {path}"] = versions.of_path(path, reads_whole=False)
            elif self._may_change(path) and not (self.has_run and self.uploaded.is_own(path)):
                found[f"{OBJECT} {path}"] = Version(self._bucket.insist_on(path).content)
        return found

    def _may_change(self, location: str) -> bool:
        """A task's output does not, and a URL with a signature is kept in no record."""
        is_plain = is_remote(location) and without_credentials(location) == location
        return is_plain and location not in self._locator.deleted.known

    def _must_be_uploaded(self, original: str) -> bool:
        """A written file is small, and travels with the script."""
        return not self._bucket.uploads.can_stay(original) and not is_written(original)

    def lay_out(self, command: str, variables: Mapping[str, str], placed: Mapping[str, Value]) -> bool:
        assert self.remote
        self._make_folder()
        sources = dict(self._sources())
        self.remote.inputs = self._indexes_beside_their_data(sources) | sources
        wanted = OutputNames(self._task, placed)
        names = list(filter(_is_outside, wanted.names))
        patterns = sorted(filter(_is_outside, wanted.patterns))
        self.remote.uploads = _uploads_for(wanted) if wanted.is_complete else None
        text = script.text_of(command, variables, names, patterns)
        write_bytes(f"{self.folder}/script", text.encode(errors="surrogateescape"))
        return False

    def _sources(self) -> Iterator[tuple[str, str]]:
        """Each path that the command sees, with where the copier gets it."""
        for path in self.written:
            yield WORK_DIR + path.removeprefix(self.folder), self._with_links(path)
        for link, original in self.originals.items():
            if link in self.left_in_place or self.is_in_a_directory(link):
                continue
            if self._must_be_uploaded(original):
                yield from ((link + below, url) for below, url in self._bucket.uploads.of(original).urls.items())
            elif not is_remote(original):
                yield link, self._with_links(original)
            elif self._bucket.insist_on(original).is_folder:
                yield f"{link}/", f"{original}/"
            else:
                yield link, original

    def _indexes_beside_their_data(self, sources: Mapping[str, str]) -> dict[str, str]:
        """Also where another task has made the index, as `--from` arranges on a shared disk."""
        links = [link for link in self.originals if link in sources]
        repeats = Counter(map(os.path.basename, links))
        return {
            f"{os.path.dirname(data)}/{os.path.basename(index)}": sources[index]
            for data, index in indexes_apart(links)
            if repeats[os.path.basename(data)] == repeats[os.path.basename(index)] == 1
        }

    def _with_links(self, written: str) -> str:
        """A list that was written outside the command names the originals of inputs, which the job cannot open."""
        text = os.fsdecode(read_bytes(written) or b"")
        if not self._links or not self._originals_in_a_list.search(text):
            return written
        copy = f"{self._call_folder}/lists/{os.path.basename(written)}"
        make_folders(os.path.dirname(copy), self._root)
        write_bytes(copy, os.fsencode(self._originals_in_a_list.sub(lambda found: self._links[found[0]], text)))
        return copy

    @functools.cached_property
    def _links(self) -> dict[str, str]:
        return {original: link for link, original in self.originals.items() if link not in self.left_in_place}

    @functools.cached_property
    def _originals_in_a_list(self) -> re.Pattern[str]:
        originals = "|".join(map(re.escape, sorted(self._links, key=len, reverse=True)))
        return re.compile(rf"""(?<![^\s"'=,])(?:{originals})(?![^\s"',])""")

    # Afterwards.

    def turn_to_outputs(self, job: Job) -> bool:
        results = results_of(job)
        if not results or not job.task.remote:
            raise BadValue("its record of results is gone from this machine")
        self._require_unchanged_inputs(job)
        self.uploaded = TryFiles(job, results)
        self._has_uploaded_all = job.task.remote.uploads is None
        self.has_run = True
        copies = {link: self.uploaded.url_of(link) for link in self.originals if link not in self.left_in_place}
        altered = {link: url for link, url in copies.items() if self.uploaded.find(url)}
        self.originals.update(altered)
        return bool(altered)

    def _require_unchanged_inputs(self, job: Job) -> None:
        """The job has fetched them at some time since they were looked at."""
        objects = self._bucket.objects
        dependencies = job.task.dependencies or {}
        noted = {subject_of(name): then for name, then in dependencies.items() if kind_of(name) == OBJECT}
        with side_by_side(noted.keys, lambda url: objects.find(url, self.folder)):
            found = {url: objects.find(url, self.folder) for url in noted}
        for url, now in found.items():
            if now and now.content != noted[url].stamp:
                raise BadValue(
                    f"{url} was replaced during the run, so nobody can tell which version it read. Run again"
                )

    def _locate_an_output(self, path: str) -> str:
        if path in self.originals:
            return self.originals[path]
        if is_remote(path):
            return path.rstrip("/") if self.uploaded.is_own(path) else self._locator.locate(path)
        if not path or "\0" in path:
            return self._locator.locate(path)
        path = whole_path(path.removeprefix("file://"))
        url = self.uploaded.url_of(path)
        written = self.folder + path.removeprefix(WORK_DIR)
        if self.uploaded.find(url):
            return url
        if written in self.written:
            return written
        original = self._through_a_directory(path)
        on_the_host = set(self.originals.values())
        is_an_input = original in on_the_host or outermost_around(original, on_the_host)
        return original if is_an_input else url

    def _find(self, location: str) -> Found | None:
        if self.uploaded.is_own(location):
            return self.uploaded.find(location)
        if is_remote(location):
            return self._bucket.find(location)
        return Found(0, "", is_folder(location)) if exists(location) else None

    def _if_own(self, path: str) -> Found | None:
        """Raises BadValue for a file of its own that is not there."""
        location = self.locate(path)
        if not self.has_run or not self.uploaded.is_own(location):
            return None
        found = self.uploaded.find(location)
        if not found:
            raise BadValue(f"{location} does not exist")
        return found

    def size(self, path: str) -> int:
        own = self._if_own(path)
        return own.size if own else super().size(path)

    def read(self, path: str) -> bytes:
        own = self._if_own(path)
        if own and own.is_folder:
            raise BadValue(f"{self.locate(path)} is a folder")
        if own:
            return self._bucket.objects.read(self.locate(path)) if own.size else b""
        return super().read(path)

    def output(self, file: File, declared: Type) -> File | None:
        location = self.locate(file) if file else ""
        if is_written(location) and not is_remote(location):
            location = self._upload_a_written_file(location)
        found = self._find(location) if location else None
        if found and found.is_folder and declared.kind == "File" and self._dialect.has("1.3"):
            raise BadValue(f"{location} is a folder. Declare the output as a Directory")
        if found and (found.is_folder or not isinstance(file, Directory)):
            self._require_uploaded(location)
            return type(file)(location)
        if declared.optional:
            return None
        if found:
            raise BadValue(f"{location} is not a folder")
        raise BadValue(f"the command did not write {location or repr('')}")

    def _upload_a_written_file(self, path: str) -> str:
        """Its name has its checksum."""
        name = os.path.basename(path)
        url = self.uploaded.url_of(name)
        if url not in self.uploaded.files:
            self._bucket.uploads.put(path, url)
            md5 = name.removesuffix(".tmp").rpartition("_")[2]
            self.uploaded.files[url] = Uploaded(os.path.getsize(path), md5)
        return url

    def _require_uploaded(self, location: str) -> None:
        objects = self._bucket.objects
        members = self.uploaded.members_of(location) if self.uploaded.is_own(location) else {}
        for url, sent in members.items():
            listed = objects.listing_around(location).get(url)
            if listed and re.fullmatch(r'"[0-9a-f]{32}"', listed.tag) and listed.tag.strip('"') != sent.md5:
                listed = objects.version_of(url)  # which tells whether that tag is a checksum
            is_another = listed and sent.md5 and listed.checksums.get("md5", sent.md5) != sent.md5
            if not listed or listed.size != sent.size or (is_another and not listed.is_checksum_guessed):
                raise BadValue(f"{url} has been deleted or replaced since the task's job uploaded it. Run again")

    def glob(self, pattern: str) -> list[File]:
        if not self.has_run:
            return super().glob(pattern)
        if self._has_uploaded_all and _is_outside(whole_path(pattern)) and not self.uploaded.matches(pattern):
            raise BadValue(f"{pattern} leads out of the work folder, and only that was uploaded")
        paths = self.uploaded.matches(pattern)
        if self._dialect.follows_spec:
            paths = {path for path in paths if not is_written(path)} - {f"{WORK_DIR}/{name}" for name in _STREAMS}
        return [File(self.uploaded.url_of(path)) for path in globbing.in_order(paths, self._dialect)]

    def stream(self, name: str) -> File:
        return File(self.uploaded.url_of(name)) if self.has_run else super().stream(name)


def _is_outside(path: str) -> bool:
    return not is_within(path, WORK_DIR)


def _uploads_for(wanted: OutputNames) -> list[str]:
    """With the indexes beside them, which a workflow may reach by their names alone."""
    paths = wanted.names | wanted.patterns
    inside = {os.path.relpath(path, WORK_DIR) for path in paths if not _is_outside(path)} - set(_STREAMS)
    uploads = set(inside)
    if len(inside) <= _MOST_WITH_INDEXES:
        uploads.update(index for name in inside for index in index_names_of(name))
    if any(map(_is_outside, paths)):
        uploads.add(script.OUTSIDE)
    return sorted(uploads)
