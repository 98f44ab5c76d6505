"""Evaluating a workflow as far as finished tasks allow, to tell what a run would reuse and what it would do."""

import functools
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from typing import Any

from caper_like.base.debug_log import expecting
from caper_like.base.errors import Problem, Refused
from caper_like.base.files import real_path
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote
from caper_like.embedded.attempt import Attempt, PendingAttempt, RunContext, files_of
from caper_like.embedded.background import Background, NotYet
from caper_like.embedded.deleted import DeletedFiles, FilesNeeded
from caper_like.embedded.evaluation import Evaluation
from caper_like.embedded.file_site import file_site_for
from caper_like.embedded.files import Locator, WorkflowFiles
from caper_like.embedded.options import Options
from caper_like.embedded.program import given_by, sample_of, workflow_of
from caper_like.embedded.pruning import Pruning
from caper_like.embedded.reuse import NeedsAPull, Requester
from caper_like.embedded.steps import Scope, Step, WorkflowInstance
from caper_like.embedded.time_slices import run_to_the_end
from caper_like.embedded.uses import Uses, is_wanted
from caper_like.embedded.walk import CallPath, Walk, path_of
from caper_like.engine import Foreseen, Occasion, Prospect, Work
from caper_like.jobs.plain_path import plain_path
from caper_like.localize.preview_cache import PreviewCache
from caper_like.reuse.dependencies import have_changed
from caper_like.reuse.folder_listing import forget_listings
from caper_like.runs import document
from caper_like.runs.metadata import texts_in
from caper_like.settings.catalogue import Settings
from caper_like.wdl.evaluation.evaluator import EvaluationError
from caper_like.wdl.evaluation.values import BadValue, Value, as_json, map_files
from caper_like.wdl.reading.program import Call, Declaration, Node, Section, Workflow, nested


class _NotDownloaded(Exception):
    """Its text is the file's name."""


class _ForecastLocator(Locator):
    def __init__(self, cwd: str, downloads: PreviewCache, background: Background, deleted: DeletedFiles) -> None:
        super().__init__(cwd, downloads, background, deleted)
        self._downloads = downloads

    def locate(self, path: str, beside: str | None = None) -> str:
        found = super().locate(path, beside)
        if found in self._downloads.missing:
            raise _NotDownloaded(os.path.basename(found))
        return found


def foresee(
    work: Work, occasion: Occasion, settings: Settings, downloads: PreviewCache, reporter: Reporter
) -> Prospect:
    """Raises Refused for an expression that would fail the run."""
    forget_listings()
    with tempfile.TemporaryDirectory(prefix="launcher-") as scratch:
        forecast = _Forecaster(work, occasion, settings, downloads, reporter, scratch)
        prospects: list[Prospect] = []
        run_to_the_end(lambda: prospects.append(Prospect(forecast.calls(), forecast.outputs())), reporter)
        return prospects[0]


class _Forecaster:
    def __init__(
        self,
        work: Work,
        occasion: Occasion,
        settings: Settings,
        downloads: PreviewCache,
        reporter: Reporter,
        scratch: str,
    ) -> None:
        workflow = Pruning(workflow_of(work.bundle), work.until).workflow
        given = given_by(work.inputs, work.bundle)
        options = Options(work.options, occasion.folder)
        self._background = Background(settings.file_error_wait, reporter)
        self._deleted = DeletedFiles(settings)
        on_disk = _ForecastLocator(occasion.folder, downloads, self._background, self._deleted)
        site = file_site_for(on_disk, settings, "", reporter)
        locator = site.locator
        out_dir = str(plain_path(settings.local_out_dir))
        defaults, overridden = options.default_attributes, work.overrides.attributes
        self._context = RunContext(out_dir, scratch, locator, given, defaults, True, overridden, site.workspace)
        requester = Requester("", "", sample_of(work.inputs), occasion.forced)
        self._reuse = site.reuse(
            settings, self._context, options, requester, work.environments, self._background, reporter
        )
        self._workflow = workflow
        self._files = WorkflowFiles(locator, f"{scratch}/written")

    def _take_a_pass(self) -> None:
        """As in a run, a pass ends without a result if a task needs a file that has been deleted."""
        self._found: dict[Step, Foreseen] = {}
        self._outputs: dict[Step, Sequence[str]] = {}
        self._inputs: dict[Step, list[str]] = {}
        self._values: list[tuple[Scope | WorkflowInstance, str, Value]] = []
        self._awaiting_a_download: dict[Step, str] = {}
        self._reuse.start_over()
        evaluation = Evaluation(self._context.given, self._files)
        self._walk = Walk(self._workflow, evaluation, self._note_task, self._note_value, self._context.workflow_folder)
        for step in self._walk.ready_steps():
            try:
                self._repeat_until_done(functools.partial(self._walk.graph.take, step))
            except _NotDownloaded as file:
                self._awaiting_a_download[step] = str(file)
            except FilesNeeded:  # noqa: S112
                continue  # the step comes again in the next pass
        with expecting(FilesNeeded):
            self._deleted.need_as_outputs(self._walk.root.outputs)

    def outputs(self) -> dict[str, Any]:
        """As far as they are known, with each file by its real path."""
        outputs = as_json(map_files(self._walk.root.outputs, lambda file: file if is_remote(file) else real_path(file)))
        return {f"{self._workflow.name}.{name}": value for name, value in outputs.items()}

    def calls(self) -> list[Foreseen]:
        self._take_a_pass()
        while self._deleted.is_outdated:
            self._take_a_pass()
        Refused.raise_any(
            Problem(message, "A run would fail there. Correct the WDL or the input.") for message in self._walk.failures
        )
        blocked = [step for step in self._walk.graph.unfinished if step not in self._found]
        self._note_what_may_be_needed(blocked)
        return [*self._found.values(), *(each for step in blocked for each in self._blocked_calls_in(step))]

    def _note_what_may_be_needed(self, blocked: list[Step]) -> None:
        """Whether a step that waits will need a deleted file is known only when its turn comes."""
        if not self._deleted.files:
            return
        waiting = [call for call, foreseen in self._found.items() if foreseen.action == "wait"]
        wanted = Uses().still_wanted_by([*blocked, *waiting])
        values = (value for where, name, value in self._values if is_wanted(where, name, wanted))
        paths = {text for value in values for text in texts_in(as_json(value))}
        makers = {file: call for call, files in self._outputs.items() for file in files if file in self._deleted.files}
        left = [makers[path] for path in paths if path in makers]
        while left:
            call = left.pop()
            if self._found[call].action == "reuse":
                reason = "its files are deleted, and it runs again if a task that waits needs them"
                self._found[call] = Foreseen(call.name, path_of(call), "wait", reason)
                left += (makers[path] for path in self._inputs[call] if path in makers)

    def _note_task(self, call: Step) -> None:
        try:
            self._found[call] = self._forecast_for(Attempt(PendingAttempt(call), self._context))
        except BadValue as error:
            raise EvaluationError(f"In {call.title}, {error}.") from None
        except _NotDownloaded as file:
            self._found[call] = Foreseen(call.name, path_of(call), "run", f"{file} has yet to be downloaded")

    def _note_value(self, where: Scope | WorkflowInstance, name: str, value: Value) -> None:
        if self._deleted.files and name:
            self._values.append((where, name, value))

    def _forecast_for(self, attempt: Attempt) -> Foreseen:
        call = attempt.call
        foreseen = functools.partial(Foreseen, call.name, path_of(call))
        reuse = self._reuse
        if not reuse.reads(attempt):
            self._need_the_inputs(attempt)
            return foreseen("run", "it is volatile, and always runs" if attempt.is_volatile else "reuse is turned off")
        identity = reuse.identify(attempt)
        try:
            lookup = reuse.look_up(attempt, identity)
        except NeedsAPull as image:
            return foreseen("wait", f"the image {image} must be pulled again, to see whether it has changed")
        if lookup.result:
            self._outputs[call] = files_of(lookup.outputs)
            self._inputs[call] = list(attempt.files.originals.values())
            self._walk.graph.finish(call, lookup.outputs)
            return foreseen("reuse", f"it finished in run {lookup.result.run}")
        rival = reuse.rival_for(attempt, identity)
        if rival:
            return foreseen("wait", f"run {rival} is computing it")
        self._need_the_inputs(attempt)
        if lookup.is_needed_again:
            return foreseen("run", "its files were deleted or moved, and are needed again")
        if lookup.changed:
            return foreseen("run", have_changed(lookup.changed))
        if reuse.forced_at(attempt):
            return foreseen("run", "it is forced")
        return foreseen("run", "", as_json(attempt.values), identity.hashes)

    def _need_the_inputs(self, attempt: Attempt) -> None:
        if self._deleted.may_lack_any:
            texts = list(texts_in(as_json(attempt.values)))
            self._deleted.need_those_named_in(texts, list(attempt.files.originals.values()))

    def _repeat_until_done(self, work: Callable[[], None]) -> None:
        while True:
            try:
                return work()
            except NotYet as waiting:
                while not wait([waiting.future], timeout=1).done:
                    self._background.tell_of_slow_work()

    def _blocked_calls_in(self, step: Step) -> Iterator[Foreseen]:
        awaited = self._awaiting_a_download.get(step) or ", ".join(sorted(_awaited_by(step)))
        reason = f"it waits for {awaited or 'a download'}"
        tasks = _tasks_in(step.node, step.scope.instance.workflow, path_of(step))
        for name, path, is_one in dict.fromkeys(tasks):  # each clause of an `if` may have a call of one name
            yield Foreseen(name, path, "wait", reason, is_one=is_one)


def _tasks_in(node: Node, workflow: Workflow, path: CallPath) -> Iterator[tuple[str, CallPath, bool]]:
    """Each call of a task in a node that cannot be entered yet, and whether it is sure to run just once."""
    if isinstance(node, Call) and not isinstance(node.callee, Workflow):
        yield f"{workflow.name}.{node.name}", path, True
    elif isinstance(node, Call) and isinstance(node.callee, Workflow):
        for inner in node.callee.body:
            yield from _tasks_in(inner, node.callee, (*path, document.PathStep(getattr(inner, "name", ""), -1)))
    elif isinstance(node, Section):
        for inner in node.parts:
            beside = (*path[:-1], document.PathStep(getattr(inner, "name", ""), path[-1].shard))
            yield from ((name, below, False) for name, below, _ in _tasks_in(inner, workflow, beside))


def _awaited_by(step: Step) -> set[str]:
    """The calls whose outputs it lacks, also by way of declarations."""
    body = step.scope.instance.workflow.body
    needs: dict[str, list[str]] = {}
    for node, _ in nested(body):
        if isinstance(node, Declaration):
            needs.setdefault(node.name, []).extend(node.needs)
    lacking = list(step.node.needs)
    seen = set()
    while lacking:
        name = lacking.pop()
        if name not in seen and name not in step.scope.holder_of(name).values:
            seen.add(name)
            lacking += needs.get(name, ())
    return {name.partition(".")[0] for name in seen if "." in name}
