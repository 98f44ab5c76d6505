"""The one rule for "the same task". A run, a later owner of it, `plan` and a cohort's second run all ask here.

Two tasks are the same if they have the same key and number among replicates, and the later finds all the dependencies
of the earlier as they were.
"""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.errors import LauncherError
from caper_like.base.files import ABSENT
from caper_like.base.quantities import seconds_of
from caper_like.base.reporter import Reporter
from caper_like.embedded.attempt import Attempt, RunContext, files_of
from caper_like.embedded.background import Background, NotYet
from caper_like.embedded.linking import OutputLinker
from caper_like.embedded.options import Options
from caper_like.embedded.replicates import Replicates, replicate_key
from caper_like.embedded.result_writer import ResultWriter
from caper_like.embedded.results import Result, StoredResults
from caper_like.embedded.reuse_key import Hasher, Hashes, key_of
from caper_like.embedded.steps import Step
from caper_like.embedded.task_claims import TaskClaims
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Environment, Job
from caper_like.jobs.resources import BadAttribute, Resources, from_attributes
from caper_like.localize.repositories import checkouts
from caper_like.reuse import former_places
from caper_like.reuse.dependencies import INPUT, Dependencies, kind_of, subject_of
from caper_like.reuse.input_stamps import is_spoilt
from caper_like.reuse.named_files import SlowToRead
from caper_like.runs.dependencies import current_versions_for
from caper_like.runs.images import Images
from caper_like.runs.jobs import is_sound
from caper_like.settings.catalogue import Settings
from caper_like.wdl.evaluation.evaluator import EvaluationError
from caper_like.wdl.evaluation.values import BadValue, Value

_READING = "Reading the files that a task depends on, to notice later if they change."


class Identity(Struct, frozen=True):
    hashes: Hashes
    key: str
    """That all its replicates share."""
    replicate: int
    environment: Environment
    request: Resources

    @property
    def own_key(self) -> str:
        return replicate_key(self.key, self.replicate)


class Lookup(Struct, frozen=True):
    result: Result | None = None
    outputs: dict[str, Value] = {}
    """Linked into the folder of the call that reuses them."""
    changed: list[str] = []
    """What keeps a result with the same key from being reused."""
    is_needed_again: bool = False
    """It has finished before, but a task that must run needs a file of it that has been deleted."""


class NeedsAPull(Exception):
    """For a run that may download nothing. Its text is the image."""


class Requester(Struct, frozen=True):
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
        context: RunContext,
        options: Options,
        requester: Requester,
        environments: Environments,
        background: Background,
        reporter: Reporter,
    ) -> None:
        self._settings, self._requester = settings, requester
        is_on = settings.db == "file" and not settings.disable_call_caching
        self._reads, self._writes = is_on and options.reads_cache, is_on and options.writes_cache
        self._deleted, self._background = context.locator.deleted, background
        self._hasher = Hasher(background, self._deleted)
        self._environments = environments
        self._images = Images(environments)
        self._results = StoredResults(settings, context.output_folder, requester.sample)
        self._replicates = Replicates()
        self.current_versions = current_versions_for(settings)
        self.claims = TaskClaims(settings, requester.folder)
        self.writer = ResultWriter(
            requester.run, self._results, self.current_versions, self._deleted.identities, background, reporter
        )
        self.linker = OutputLinker(settings, context, self._results, is_foreseen=not requester.run)
        self._needed_again: dict[str, list[Result]] = {}
        """By key, the results whose deleted files are being made again."""
        self._times_made_again = Counter[str]()

    def start_over(self) -> None:
        """For another pass through the workflow."""
        self._replicates = Replicates()
        self._deleted.start_over()

    def reads(self, attempt: Attempt) -> bool:
        return self._reads and not attempt.is_volatile and not attempt.pending.retries

    def writes(self, attempt: Attempt) -> bool:
        return self._writes and not attempt.is_volatile

    def forced_at(self, attempt: Attempt) -> float:
        return seconds_of(self._requester.forced.get(attempt.call.key)) or 0.0

    def identify(self, attempt: Attempt, replicate: int | None = None) -> Identity:
        """`replicate` is the number that an earlier owner gave it. Raises BadValue or NotYet."""
        environment, request = self._foresee(attempt)
        hashes = self._hasher.hashes(attempt, environment)
        call = attempt.call
        key = key_of(hashes)

        @functools.cache
        def usual() -> int:
            if replicate is not None:
                return replicate
            return self._results.replicate_at(key, call.title) if self._reads else 0

        number = self._replicates.number_of(call.place, key, usual)
        if number != usual() and self.writes(attempt):
            with self.writer.if_allowed(attempt):
                self._results.note_replicate(key, call.title, number)
        return Identity(hashes, key, number, environment, request)

    def close(self, call: Step) -> None:
        self._replicates.close(call.place)

    def look_up(self, attempt: Attempt, identity: Identity) -> Lookup:
        """Raises NotYet or NeedsAPull."""
        changed = list[str]()
        is_needed_again = False
        for file, result in self._candidates(attempt, identity):
            objections = self.objections_to(result, attempt, identity)
            changed = changed or objections
            deleted = None if objections else self._results.deleted_files(result)
            if deleted is not None and self._is_needed_again(result, identity):
                is_needed_again = True
                continue
            outputs = None if deleted is None else self.linker.link(result, deleted, attempt)
            if outputs is None:
                continue
            if self._is_incomplete(result) or not file:
                self._complete(result, file, attempt, identity)
            return Lookup(result, outputs)
        return Lookup(changed=[] if is_needed_again else changed, is_needed_again=is_needed_again)

    def has_a_result(self, identity: Identity) -> bool:
        """A quick look, which says nothing of whether it holds."""
        return self._results.has_one_for_all(identity.own_key)

    def take_over(self, result: Result, outputs: dict[str, Value], attempt: Attempt, identity: Identity) -> bool:
        """Whether a result that this run has had, with these paths, still holds. Raises NotYet."""
        originals = self.linker.outputs_of(result, attempt)
        if originals is None or self.objections_to(result, attempt, identity):
            return False
        if self._results.deleted_files(result) is None:
            return False
        if self.reads(attempt) and self._results.is_replaced(identity.own_key, result):
            return False
        known = self.linker.known_as_taken(result, originals, outputs)
        if known is None:
            return False
        if self._is_needed_again(result, identity):
            return False
        self.linker.note(known)
        if result.run != self._requester.run:
            self.linker.note_unread(result, files_of(outputs))
        return True

    def objections_to(self, result: Result, attempt: Attempt, identity: Identity) -> list[str]:
        """What has changed since a task with the same key ran. Raises NotYet or NeedsAPull."""
        if self._results.has_an_outdated_string(result, attempt.task):
            return [former_places.IN_WORDS]
        if result.dependencies is None:
            changed = self.current_versions.newer_than(self._dependencies_now(attempt, identity), result.time)
        else:
            changed = self.current_versions.changed(_in_its_own_checkout(result.dependencies, attempt))
        return changed or ([] if self._has_the_same_image(result) else ["its image"])

    def _has_the_same_image(self, result: Result) -> bool:
        """Raises NotYet or NeedsAPull."""
        if self._images.needs_a_pull(result.environment, result.image_stamp):
            if not self._requester.run:
                raise NeedsAPull(result.environment.image)
            pull = self._images.pull(result.environment)
            if not pull.done():
                raise NotYet(pull)
        return self._images.is_unchanged(result.environment, result.image_stamp)

    def dependencies_of(self, attempt: Attempt, command: str, identity: Identity) -> Dependencies:
        """Of a task that must run. Raises FilesNeeded, or NotYet while large files are read."""
        reading = attempt.reading(command, identity.environment)
        name = "dependencies", attempt.folder
        self._deleted.need_those_named_in([command, *reading.texts], list(reading.inputs))
        if not self._background.has(name):
            with expecting(SlowToRead):
                return self.current_versions.of_task(reading, may_take_long=False)
        work = functools.partial(self.current_versions.of_task, reading)
        dependencies = self._background.result(name, work, _READING)
        self._background.forget(name)
        return dependencies

    def rival_for(self, attempt: Attempt, identity: Identity) -> str | None:
        """Another run that is computing the same task. If there is none, this run claims it."""
        key = identity.own_key
        forced_at = self.forced_at(attempt)
        if self._requester.run and self.writes(attempt):
            return self.claims.claim(key, attempt.folder, forced_at)
        return self.claims.rival_for(key, forced_at) if self.reads(attempt) else None

    def result_of(self, attempt: Attempt, key: str, job: Job, outputs: dict[str, Value], was_watched: bool) -> Result:
        """Raises NotYet."""
        result = self.writer.result_of(attempt, job, outputs, was_watched)
        result.forced_at = self.forced_at(attempt)
        self.writer.inherit_identities(result, self._needed_again.get(key, []))
        if job.task.reuse_key and not (job.inputs and is_spoilt(attempt.folder)):
            self.writer.keep(job.task.reuse_key, result, outputs, attempt)
        self.writer.forget(attempt)
        if key in self._needed_again:
            self._times_made_again[key] += 1
        self.linker.note_own(result)
        return result

    def is_needed_often(self, key: str) -> bool:
        """Deleting its files once more could go on for ever."""
        return self._times_made_again[key] > 1

    def _is_needed_again(self, result: Result, identity: Identity) -> bool:
        if result.folder not in self._deleted.needed_tasks:
            return False
        earlier = self._needed_again.setdefault(identity.own_key, [])
        if all(each.folder != result.folder for each in earlier):
            earlier.append(result)
        return True

    def _candidates(self, attempt: Attempt, identity: Identity) -> Iterator[tuple[str, Result]]:
        """The last is that of a job which finished after its run was lost. It has no file yet."""
        forced_at = self.forced_at(attempt)
        yield from self._results.candidates(identity.own_key, forced_at)
        left = self.claims.job_of_a_lost_run(identity.own_key)
        if left and self._has_succeeded(left[1]):
            result = self._collect(attempt, identity, *left)
            if result and result.time >= forced_at:
                yield "", result

    def _has_succeeded(self, job: Job) -> bool:
        """Of one that nobody has watched. If so, the job in memory has ended."""
        with ignoring(*ABSENT, PermissionError, LauncherError):
            return is_sound(job)
        return False

    def _collect(self, attempt: Attempt, identity: Identity, run: str, job: Job) -> Result | None:
        theirs = attempt.at(replace(attempt.pending, folder=job.task.folder))
        theirs.describe_itself(job.request, identity.environment)
        try:
            outputs = None if theirs.complaint_about(job) else theirs.outputs(job)
        except EvaluationError:
            return None
        if outputs is None:
            return None
        result = self.writer.result_of(theirs, job, outputs, was_watched=False)
        result.run = run
        return result

    def _is_incomplete(self, result: Result) -> bool:
        return result.dependencies is None

    def _complete(self, result: Result, file: str, attempt: Attempt, identity: Identity) -> None:
        """From now on a result of format 1, or of a lost run's job, is like any other."""
        if result.dependencies is None:
            result.dependencies = self._dependencies_now(attempt, identity)
        if not self.writes(attempt):
            return
        if not file:
            self.writer.keep(identity.own_key, result, self.linker.outputs_of(result, attempt) or {}, attempt)
            return
        with self.writer.if_allowed(attempt):
            self._results.write(file, result)

    def _dependencies_now(self, attempt: Attempt, identity: Identity) -> Dependencies:
        attempt.describe_itself(identity.request, identity.environment)
        return self.current_versions.of_task(attempt.reading(attempt.command(), identity.environment))

    def _foresee(self, attempt: Attempt) -> tuple[Environment, Resources]:
        """What the dispatcher will give the task. If it will refuse it, that is for the dispatcher to say."""
        try:
            request = from_attributes(attempt.attributes, self._settings.backend).capped(self._settings)
            return self._environments.choose(attempt.attributes), request
        except (BadAttribute, LauncherError) as error:
            if not self._requester.run:
                raise BadValue(str(error).rstrip(".")) from None
            return Environment("refused", attempt.folder), Resources()


def _in_its_own_checkout(dependencies: Dependencies, attempt: Attempt) -> Dependencies:
    """The files of an earlier commit never change, so those of this one are asked. Inputs are in the key."""
    top = checkouts.top_of(attempt.task.source.folder or "")
    if not top:
        return dependencies
    return {
        name if kind_of(name) == INPUT else f"{kind_of(name)} {checkouts.as_in(top, subject_of(name))}": version
        for name, version in dependencies.items()
    }
