"""The one rule for "the same task". A run, a later owner of it, `plan` and a cohort's second run all ask here.

Two tasks are the same if they have the same key and number among replicates, and the later finds all the dependencies
of the earlier as they were.
"""

import errno
import functools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from msgspec.structs import replace

from caper_like.base.errors import LauncherError, Problem
from caper_like.base.files import FORMAT
from caper_like.base.quantities import seconds_of
from caper_like.base.reporter import Reporter
from caper_like.embedded.attempt import Attempt, Setting, files_of, typed_outputs
from caper_like.embedded.background import Background, NotYet
from caper_like.embedded.graph import Step
from caper_like.embedded.linking import linked
from caper_like.embedded.options import Options
from caper_like.embedded.replicates import Replicates, replicate_key
from caper_like.embedded.results import Result, Results
from caper_like.embedded.reuse_key import Hasher, Hashes, key_of
from caper_like.embedded.under_way import UnderWay
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Environment, Job
from caper_like.jobs.resources import BadAttribute, Resources, from_attributes
from caper_like.reuse.dependencies import Dependencies, outside_outputs
from caper_like.reuse.named_files import Reading, SlowToRead
from caper_like.reuse.outputs import stamps_of
from caper_like.runs.dependencies import dependencies_of, surroundings_for
from caper_like.runs.images import Images
from caper_like.settings import loading
from caper_like.settings.catalogue import Settings
from caper_like.wdl.evaluation.evaluator import EvaluationError
from caper_like.wdl.evaluation.values import BadValue, File, Value, as_json, map_files

_WORKFLOW_ID = re.compile(r"(?<=/)[0-9a-f-]{36}(?=/call-)")
_READING = "Reading the files that a task depends on, to notice later if they change."


class Identity(NamedTuple):
    hashes: Hashes
    key: str
    """That all its replicates share."""
    replicate: int
    environment: Environment
    request: Resources

    @property
    def own_key(self) -> str:
        return replicate_key(self.key, self.replicate)


class Lookup(NamedTuple):
    result: Result | None = None
    outputs: dict[str, Value] = {}  # noqa: RUF012
    """Linked into the folder of the call that reuses them."""
    changed: list[str] = []  # noqa: RUF012
    """What keeps a result with the same key from being reused."""
    has_lost_files: bool = False


class NeedsAPull(Exception):
    """For a run that may download nothing. Its text is the image."""


class Seeker(NamedTuple):
    """The run that looks for results."""

    run: str
    """Empty for one that is only foreseen, which writes nothing to the store and pulls no image."""
    folder: str
    sample: str
    forced: Mapping[str, str]


class Reuse:
    def __init__(
        self,
        settings: Settings,
        setting: Setting,
        options: Options,
        seeker: Seeker,
        environments: Environments,
        background: Background,
        reporter: Reporter,
    ) -> None:
        self._settings, self._setting, self._seeker, self._reporter = settings, setting, seeker, reporter
        is_on = settings.db == "file" and not settings.disable_call_caching
        self._reads, self._writes = is_on and options.reads_cache, is_on and options.writes_cache
        # With reuse off, a key only serves a later owner of the run, and is not worth reading every input for.
        self._hasher = Hasher(
            settings if is_on else loading.changed(settings, local_hash_strat="path+modtime"), background
        )
        self._environments, self._images = environments, Images(environments)
        self._results, self._replicates = Results(settings, setting.output_folder, seeker.sample), Replicates()
        self.surroundings, self.under_way = surroundings_for(settings), UnderWay(settings, seeker.folder)
        # So that a link's path leads to the original's.
        self._links_softly = settings.local_hash_strat.startswith("path") or not seeker.run
        self._background, self._has_warned = background, False

    def reads(self, attempt: Attempt) -> bool:
        return self._reads and not attempt.is_volatile and not attempt.turn.retries

    def writes(self, attempt: Attempt) -> bool:
        return self._writes and not attempt.is_volatile

    def forced_at(self, attempt: Attempt) -> float:
        return seconds_of(self._seeker.forced.get(attempt.call.key)) or 0.0

    def identify(self, attempt: Attempt, replicate: int | None = None) -> Identity:
        """`replicate` is the number that an earlier owner gave it. Raises BadValue or NotYet."""
        environment, request = self._foresee(attempt)
        hashes, call = self._hasher.hashes(attempt, environment), attempt.call
        key = key_of(hashes)

        @functools.cache
        def usual() -> int:
            is_stored = replicate is None and self._reads
            return self._results.replicate_at(key, call.title) if is_stored else replicate or 0

        number = self._replicates.number_of(call.place, key, usual)
        if number != usual() and self.writes(attempt):
            with self._if_it_may_be_kept(attempt):
                self._results.note_replicate(key, call.title, number)
        return Identity(hashes, key, number, environment, request)

    def close(self, call: Step) -> None:
        self._replicates.close(call.place)

    def look_up(self, attempt: Attempt, identity: Identity) -> Lookup:
        """Raises NotYet or NeedsAPull."""
        changed, has_lost_files = list[str](), False
        for file, result in self._candidates(attempt, identity):
            objections = self.objections_to(result, attempt, identity)
            if objections:
                changed = changed or objections
                continue
            outputs = self._link(result, attempt) if self._results.is_whole(result) else None
            if outputs is None:
                has_lost_files = True
                continue
            if result.dependencies is None or not file:
                self._complete(result, file, attempt, identity)
            return Lookup(result, outputs)
        return Lookup(changed=[] if has_lost_files else changed, has_lost_files=has_lost_files)

    def objections_to(self, result: Result, attempt: Attempt, identity: Identity) -> list[str]:
        """What has changed since a task with the same key ran. Raises NotYet or NeedsAPull."""
        if result.dependencies is None:
            changed = self.surroundings.newer_than(self._dependencies_now(attempt, identity), result.time)
        else:
            changed = self.surroundings.changed(result.dependencies)
        if changed:
            return changed
        if self._images.needs_a_pull(result.environment, result.image_stamp):
            if not self._seeker.run:
                raise NeedsAPull(result.environment.image)
            pull = self._images.pull(result.environment)
            if not pull.done():
                raise NotYet(pull)
        return [] if self._images.is_unchanged(result.environment, result.image_stamp) else ["its image"]

    def is_whole(self, result: Result) -> bool:
        return self._results.is_whole(result)

    def as_linked(self, result: Result, outputs: Mapping[str, Value]) -> Result:
        """A reused result as this run has it, for a later owner. Its stamps stay those of the originals."""
        return replace(result, outputs=as_json(dict(outputs)))

    def dependencies_of(self, attempt: Attempt, command: str, identity: Identity) -> Dependencies:
        """Raises NotYet while large files are read."""
        reading, name = attempt.reading(command, identity.environment), ("dependencies", attempt.folder)
        if not self._background.has(name):
            with suppress(SlowToRead):
                return self.surroundings.of_task(reading, may_take_long=False)
        dependencies = self._background.result(name, functools.partial(self.surroundings.of_task, reading), _READING)
        self._background.forget(name)
        return dependencies

    def rival_for(self, attempt: Attempt, identity: Identity) -> str | None:
        """Another run that is computing the same task. If there is none, this run claims it."""
        key, forced_at = identity.own_key, self.forced_at(attempt)
        if self._seeker.run and self.writes(attempt):
            return self.under_way.claim(key, attempt.folder, forced_at)
        return self.under_way.rival_for(key, forced_at) if self.reads(attempt) else None

    def result_of(self, attempt: Attempt, job: Job, outputs: Mapping[str, Value], was_watched: bool) -> Result:
        files, started = files_of(outputs), job.last.started or job.last.submitted or 0.0
        dependencies = dependencies_of(job, was_watched)
        if dependencies is not None:
            if read_files := attempt.read_files:  # its outputs may have read more
                reading = Reading("", attempt.folder, job.environment.kind, read_files=read_files)
                dependencies = self.surroundings.of_task(reading) | dependencies
            made = set(files) - set(attempt.files.originals.values())
            dependencies |= outside_outputs(made, attempt.folder, started)
        workflow_id = ["", *_WORKFLOW_ID.findall(attempt.folder)][-1]
        return Result(
            FORMAT,
            self._seeker.run,
            self._results.output_folder,
            f"{workflow_id}:{attempt.call.name}:{attempt.call.scope.shard}",
            attempt.folder,
            as_json(dict(outputs)),
            stamps_of(files),
            job.last.exit_code or 0,
            job.environment,
            job.image_stamp,
            dependencies,
            job.last.submitted or started,
            self.forced_at(attempt),
        )

    def keep(self, key: str, result: Result, attempt: Attempt) -> None:
        def holds(rival: Result) -> bool:
            is_comparable = rival.dependencies is not None and rival.image_stamp == result.image_stamp
            return is_comparable and not self.surroundings.changed(rival.dependencies or {})

        with self._if_it_may_be_kept(attempt):
            self._results.add(key, result, holds)

    def _candidates(self, attempt: Attempt, identity: Identity) -> Iterator[tuple[str, Result]]:
        """The last is that of a job which finished after its run was lost. It has no file yet."""
        forced_at = self.forced_at(attempt)
        yield from self._results.candidates(identity.own_key, forced_at)
        if left := self.under_way.uncollected_job(identity.own_key):
            result = self._collect(attempt, identity, *left)
            if result and result.time >= forced_at:
                yield "", result

    def _collect(self, attempt: Attempt, identity: Identity, run: str, job: Job) -> Result | None:
        theirs = attempt.at(attempt.turn._replace(folder=job.task.folder))
        theirs.describe_itself(job.request, identity.environment)
        try:
            outputs = None if theirs.complaint_about(job) else theirs.outputs(job.last.exit_code or 0)
        except EvaluationError:
            return None
        if outputs is None:
            return None
        result = self.result_of(theirs, job, outputs, was_watched=False)
        result.run = run
        return result

    def _complete(self, result: Result, file: str, attempt: Attempt, identity: Identity) -> None:
        """From now on a result of format 1, or of a lost run's job, is like any other."""
        if result.dependencies is None:
            result.dependencies = self._dependencies_now(attempt, identity)
        if not self.writes(attempt):
            return
        if not file:
            self.keep(identity.own_key, result, attempt)
            return
        with self._if_it_may_be_kept(attempt):
            self._results.write(file, result)

    def _dependencies_now(self, attempt: Attempt, identity: Identity) -> Dependencies:
        attempt.describe_itself(identity.request, identity.environment)
        return self.surroundings.of_task(attempt.reading(attempt.command(), identity.environment))

    def _outputs_of(self, result: Result, attempt: Attempt) -> dict[str, Value] | None:
        here = self._results.relocation(result).of_path

        def relocated(file: File) -> File:
            return type(file)(here(file))

        try:
            return dict(map_files(typed_outputs(attempt.task, result.outputs), relocated))
        except BadValue:
            return None

    def _link(self, result: Result, attempt: Attempt) -> dict[str, Value] | None:
        outputs = self._outputs_of(result, attempt)
        if outputs is None:
            return None
        source = self.folder_of(result)
        return linked(outputs, source, attempt.folder, self._setting.workflow_folder, self._links_softly)

    def folder_of(self, result: Result) -> str:
        return self._results.relocation(result).of_path(result.folder)

    def _foresee(self, attempt: Attempt) -> tuple[Environment, Resources]:
        """What the dispatcher will give the task. If it will refuse it, that is for the dispatcher to say."""
        try:
            request = from_attributes(attempt.attributes, self._settings.backend).capped(self._settings)
            return self._environments.choose(attempt.attributes), request
        except (BadAttribute, LauncherError) as error:
            if not self._seeker.run:
                raise BadValue(str(error).rstrip(".")) from None
            return Environment("refused", attempt.folder), Resources()

    @contextmanager
    def _if_it_may_be_kept(self, attempt: Attempt) -> Iterator[None]:
        """A task that succeeded does not fail because it may not be kept for reuse."""
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                raise
            if not self._has_warned:
                message = f"{attempt.call.title} cannot be kept for reuse: {error.filename}: {error.strerror}."
                self._reporter.warn(Problem(message, "The run goes on. Check the permissions before the next one."))
            self._has_warned = True
