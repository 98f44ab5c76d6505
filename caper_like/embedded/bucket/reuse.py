"""The rule for "the same task", where files are in a bucket.

A task's output counts by the checksum that its job recorded, and any other object by its URL and version. A reused
output keeps its URL, so nothing is copied.
"""

import functools
import os
import time
from collections.abc import Iterator, Mapping

from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.files import ABSENT, exists
from caper_like.base.records import write_json
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote, without_credentials
from caper_like.embedded.attempt import Attempt, RunContext, files_of
from caper_like.embedded.background import Background, NotYet, side_by_side
from caper_like.embedded.bucket.locator import BucketLocator
from caper_like.embedded.bucket.objects import NO_FILES
from caper_like.embedded.bucket.workspace import BucketWorkspace
from caper_like.embedded.linking import OutputLinker
from caper_like.embedded.options import Options
from caper_like.embedded.result_writer import ResultWriter
from caper_like.embedded.results import Result, StoredResults
from caper_like.embedded.reuse import Identity, Requester, Reuse
from caper_like.embedded.reuse_key import Hasher, Hashes
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Environment, Job, Verdict
from caper_like.jobs.registries import tags
from caper_like.jobs.remote import endings
from caper_like.jobs.remote.record import TAGS
from caper_like.reuse.deleted_outputs import Known, Trace
from caper_like.reuse.dependencies import OBJECT, Dependencies, in_words, kind_of, subject_of
from caper_like.reuse.needed_files import index_names_of
from caper_like.reuse.output_stamps import Stamp, is_unchanged, is_withheld, stamps_of
from caper_like.settings.catalogue import Settings
from caper_like.wdl.evaluation.values import Value


class BucketReuse(Reuse):
    def __init__(
        self,
        settings: Settings,
        context: RunContext,
        options: Options,
        requester: Requester,
        environments: Environments,
        background: Background,
        reporter: Reporter,
    ) -> None:
        super().__init__(settings, context, options, requester, environments, background, reporter)
        assert isinstance(context.locator, BucketLocator)
        self._bucket = bucket = context.locator
        self._began = time.time()
        self._holds = bucket.holds_of(context.output_folder, context.workflow_folder)
        self._hasher = _BucketHasher(background, bucket)
        self._results = _BucketResults(settings, context.output_folder, requester.sample, bucket)
        self.writer = _BucketResultWriter(
            requester.run, self._results, self.current_versions, self._deleted.identities, background, reporter
        )
        self.writer.bucket = bucket
        self.linker = _BucketLinker(settings, context, self._results, is_foreseen=not requester.run)

    def start_over(self) -> None:
        super().start_over()
        self._bucket.objects.forget_listings()

    def objections_to(self, result: Result, attempt: Attempt, identity: Identity) -> list[str]:
        """If there are none, this run holds the result's objects, and they are looked for only afterwards."""
        changed = super().objections_to(result, attempt, identity) or list(self._changed_objects(result))
        if changed or not self._requester.run:
            return changed
        held = [self._holds.take(url) for url in result.traces]
        is_being_cleaned = result.traces and is_withheld(self.linker.folder_of(result))
        return [] if all(held) and not is_being_cleaned else ["its folder in the bucket"]

    def _has_the_same_image(self, result: Result) -> bool:
        is_recent = result.run == self._requester.run or result.time >= self._began
        return tags.is_the_same(result.environment.image, result.image_stamp, self._image_stamp_now(result), is_recent)

    def _image_stamp_now(self, result: Result) -> str:
        """Raises NotYet."""
        asking = self._images.pull(result.environment)
        if not asking.done():
            raise NotYet(asking)
        return asking.result()

    def _is_incomplete(self, result: Result) -> bool:
        return not tags.is_a_digest(result.image_stamp) and tags.is_a_digest(self._image_stamp_now(result))

    def _complete(self, result: Result, file: str, attempt: Attempt, identity: Identity) -> None:
        """A result without a digest gets the first that is known, so that the tag's next move is noticed."""
        if self._is_incomplete(result):
            result.image_stamp = self._image_stamp_now(result)
        super()._complete(result, file, attempt, identity)

    def _changed_objects(self, result: Result) -> Iterator[str]:
        for name, then in (result.dependencies or {}).items():
            if kind_of(name) == OBJECT:
                now = self._bucket.find(subject_of(name))
                if not now or now.content != then.stamp:
                    yield in_words(name)

    def _has_succeeded(self, job: Job) -> bool:
        """Its record is fetched to its own folder, as its run would. Raises NotYet."""
        location = job.last.location
        if not job.is_submitted or job.withdrawn or not location:
            return job.has_succeeded
        gather = functools.partial(endings.gather, job, self._settings)
        evidence = self._bucket.objects.ask(("record", location), location, gather)
        if not evidence.is_a_success:
            return False
        with ignoring(*ABSENT, PermissionError):
            endings.keep(job, evidence)
            job.close(Verdict.EXITED)
        return job.has_succeeded

    def dependencies_of(self, attempt: Attempt, command: str, identity: Identity) -> Dependencies:
        """The job sees nothing of this machine but its inputs."""
        reading = attempt.reading(command, identity.environment)
        self._deleted.need_those_named_in([command, *reading.texts], list(reading.inputs))
        return _workspace_of(attempt).dependencies()


class _BucketHasher(Hasher):
    def __init__(self, background: Background, bucket: BucketLocator) -> None:
        super().__init__(background, bucket.deleted)
        self._bucket = bucket
        self._never_the_same = os.urandom(16).hex()

    def _hashes(self, attempt: Attempt, environment: Environment) -> Hashes:
        hashes = super()._hashes(attempt, environment)
        hashes["runtime attribute"]["output folder"] = self._bucket.outputs
        left_in_place = _workspace_of(attempt).left_in_place
        if left_in_place:  # the command sees these URLs
            hashes["runtime attribute"]["localization_optional"] = digest(*sorted(left_in_place), length=32)
        return hashes

    def _identity(self, path: str, attempt: Attempt) -> str:
        if not is_remote(path):
            return super()._identity(path, attempt)
        known = self._bucket.deleted.known.get(path)
        if known:
            return known.trace.identity
        found = self._bucket.insist_on(path)
        return f"{without_credentials(path)} {found.size} {found.content or self._never_the_same}"

    def _of_list(self, path: str, attempt: Attempt) -> str | None:
        return None if is_remote(path) else super()._of_list(path, attempt)


class _BucketResults(StoredResults):
    def __init__(self, settings: Settings, output_folder: str, sample: str, bucket: BucketLocator) -> None:
        super().__init__(settings, output_folder, sample)
        self._objects = bucket.objects

    def deleted_files(self, result: Result) -> list[str] | None:
        """Raises NotYet."""
        if not exists(self.relocation(result).of_path(result.folder)) and not self._outlives_its_folder(result):
            return None
        stamps = {url: then for url, then in result.stamps.items() if is_remote(url)}
        if not all(is_unchanged(path, then) for path, then in result.stamps.items() if path not in stamps):
            return None
        with side_by_side(stamps.items, lambda item: self._stamp_now(*item)):
            now = {url: self._stamp_now(url, then) for url, then in stamps.items()}
        changed = [url for url in stamps if now[url] != stamps[url]]
        is_only_deleted = all(now[url] is None and url in result.traces for url in changed)
        return changed if is_only_deleted else None

    def former_places_of(self, result: Result) -> None:
        """Its tasks know their files by paths that were never this machine's."""

    def _stamp_now(self, url: str, then: Stamp) -> Stamp | None:
        if self.store.is_being_deleted(url):
            return None
        now = self._objects.stamp_of(url, then.is_of_a_folder)
        return then if now is None and then == NO_FILES else now

    def trace_of(self, result: Result, path: str) -> Trace | None:
        return result.traces.get(path)


class _BucketLinker(OutputLinker):
    def link(self, result: Result, deleted: list[str], attempt: Attempt) -> dict[str, Value] | None:
        outputs = self.outputs_of(result, attempt)
        if outputs is not None:
            self.note(_known_of(result, deleted))
        return outputs

    def known_as_taken(
        self, result: Result, originals: dict[str, Value], outputs: dict[str, Value]
    ) -> dict[str, Known] | None:
        deleted = self._results.deleted_files(result)
        return None if deleted is None else _known_of(result, deleted)

    def note_own(self, result: Result) -> None:
        self.note(_known_of(result, []))

    def note(self, known: dict[str, Known]) -> None:
        """A task that only passes a file on cannot make it again."""
        super().note({url: each for url, each in known.items() if url not in self._deleted.known})


class _BucketResultWriter(ResultWriter):
    bucket: BucketLocator

    def _describe_files(
        self, result: Result, attempt: Attempt, job: Job, outputs: Mapping[str, Value], was_watched: bool
    ) -> None:
        workspace = _workspace_of(attempt)
        files = files_of(outputs)
        uploaded, objects = workspace.uploaded, self.bucket.objects
        indexes = [index for file in files for index in index_names_of(file) if index in uploaded.files]
        result.dependencies = workspace.versions_of_read_files() | (job.task.dependencies or {})
        result.stamps = stamps_of(file for file in files if not is_remote(file))
        for url in map(str, filter(is_remote, [*files, *indexes])):
            own = uploaded.find(url)
            passed_on = self.bucket.deleted.known.get(url)
            if passed_on and not own:
                result.stamps[url], result.traces[url] = passed_on.stamp, passed_on.trace
                continue
            found = own or self.bucket.insist_on(url)
            result.stamps[url] = objects.stamp_of(url, found.is_folder) or NO_FILES
            if own:
                result.traces[url] = Trace(f"checksum {own.content}", own.size, own.content)
        self._note_tags(job, [member for url in result.traces for member in uploaded.members_of(url)])

    def _note_tags(self, job: Job, urls: list[str]) -> None:
        """So that a run which is given these outputs with --from can tell whether they were replaced."""
        listed = {url: self.bucket.objects.listing_around(url).get(url) for url in urls}
        if listed:
            with ignoring(*ABSENT, PermissionError):  # it may be a colleague's job
                write_json(job.file(TAGS), {url: version.tag for url, version in listed.items() if version})

    def inherit_identities(self, result: Result, earlier: list[Result]) -> None:
        """The same content has the same identity anyway."""

    def _as_stored(self, result: Result, outputs: Mapping[str, Value]) -> Result:
        """A shared store takes no objects. Holds keep them where they are."""
        return result

    def forget(self, attempt: Attempt) -> None:
        workspace = _workspace_of(attempt)
        objects = self.bucket.objects
        for url in workspace.uploaded.files:
            objects.forget("read", url)
        for url in workspace.originals.values():
            objects.forget("find", url, workspace.folder)


def _known_of(result: Result, deleted: list[str]) -> dict[str, Known]:
    gone = set(deleted)
    return {
        url: Known(trace, result.stamps[url], url in gone, url, result.folder) for url, trace in result.traces.items()
    }


def _workspace_of(attempt: Attempt) -> BucketWorkspace:
    assert isinstance(attempt.files, BucketWorkspace)
    return attempt.files
