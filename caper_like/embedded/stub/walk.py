"""Walking a whole workflow, and keeping each call's command."""

import shlex
from pathlib import Path

from caper_like.base.errors import Problem
from caper_like.base.lazy import lazy_pattern
from caper_like.base.reporter import Reporter
from caper_like.base.secret_names import names_a_secret
from caper_like.base.secret_values import FoundSecrets, last_name
from caper_like.base.writing import in_new_folder, write_text
from caper_like.embedded.attempt import RunContext
from caper_like.embedded.attributes import HEEDED, rules_of
from caper_like.embedded.background import Background
from caper_like.embedded.deleted import DeletedFiles
from caper_like.embedded.files import Locator
from caper_like.embedded.options import Options
from caper_like.embedded.program import given_by, workflow_of
from caper_like.embedded.pruning import Pruning
from caper_like.embedded.steps import Step
from caper_like.embedded.stub.evaluation import StubEvaluation
from caper_like.embedded.stub.files import StubFiles
from caper_like.embedded.stub.task import StubTask
from caper_like.embedded.time_slices import run_to_the_end
from caper_like.embedded.walk import CallPath, Walk, path_of
from caper_like.engine import Stubbed, StubCall, Work
from caper_like.jobs.resources import from_attributes
from caper_like.localize.stub_cache import StubCache
from caper_like.reuse.folder_listing import forget_listings
from caper_like.settings.catalogue import DISPATCHED, Settings
from caper_like.wdl.evaluation.values import Value, as_json

_ONLY_PRINTS = lazy_pattern(r"(?!.*\b(exit|exec)\b)((>&2\s*)?(echo|printf)\b|set\s|#).*|")
_EXIT = lazy_pattern(r"exit\s+(\d{1,3});?")


def stub(work: Work, settings: Settings, cwd: str, folder: Path, remote: StubCache, reporter: Reporter) -> Stubbed:
    forget_listings()
    run = _StubWalk(work, settings, cwd, folder, remote, reporter)
    run_to_the_end(run.take_steps, reporter)
    return run.result()


class _StubWalk:
    def __init__(
        self, work: Work, settings: Settings, cwd: str, folder: Path, remote: StubCache, reporter: Reporter
    ) -> None:
        self._settings, self._environments, self._folder = settings, work.environments, folder
        locator = Locator(cwd, remote, Background(settings.file_error_wait, reporter), DeletedFiles(settings))
        given = given_by(work.inputs, work.bundle)
        defaults = Options(work.options, cwd).default_attributes
        self._context = RunContext(str(folder), str(folder), locator, given, defaults, True, work.overrides.attributes)
        self._files = StubFiles(locator, str(folder), remote)
        self._evaluation = StubEvaluation(given, self._files)
        self._calls: list[StubCall] = []
        self._secrets = FoundSecrets()
        workflow = Pruning(workflow_of(work.bundle), work.until).workflow
        self._walk = Walk(
            workflow, self._evaluation, self._stub, lambda _, name, value: self._collect_secret(name, value)
        )

    def take_steps(self) -> None:
        for step in self._walk.ready_steps():
            self._walk.graph.take(step)

    def result(self) -> Stubbed:
        found = self._evaluation
        return Stubbed(self._calls, list(found.decisions), found.mistakes, found.warnings, set(self._secrets.values))

    def _collect_secret(self, name: str, value: Value) -> None:
        if names_a_secret(last_name(name)):
            self._secrets.in_value([name], as_json(value))

    def _stub(self, call: Step) -> None:
        task = StubTask(call, self._evaluation, self._files)
        settings, context = self._settings, self._context
        for name, value in task.values.items():
            self._collect_secret(name, value)
        is_dispatched = settings.backend in DISPATCHED
        heeded = HEEDED if is_dispatched else task.task.runtime
        attributes = task.attributes(heeded, context.default_attributes, context.overrides_of(call), settings.backend)
        request = from_attributes(attributes, settings.backend)
        request = request.capped(settings) if is_dispatched else request
        environment = self._environments.named_by(attributes)
        command = task.command(attributes, request, environment)
        path = path_of(call)
        place = self._folder / _name_for(path)
        stubbed = StubCall(
            name=call.key,
            path=path,
            request=request,
            disks=None if is_dispatched else attributes.get("disks"),
            image=environment.image or None,
            command=f"{place}.sh",
            invented={name: sorted(origins) for name, origins in task.invented.items()},
            decided_by=sorted(self._evaluation.decided_by(call)),
        )
        self._calls.append(stubbed)
        _write_command(task, stubbed, command)
        if not stubbed.decided_by:
            self._warn_if_it_only_fails(task, command, attributes)
        self._files.note_command(command, call.short_name)
        self._walk.graph.finish(call, task.outputs(str(place)))

    def _warn_if_it_only_fails(self, task: StubTask, command: str, attributes: dict[str, str]) -> None:
        """WDL has no other way to refuse an input, so many a pipeline calls such a task under a condition."""
        *before, last = [line.strip() for line in command.strip().split("\n")]
        ending = _EXIT.fullmatch(last)
        if ending and all(map(_ONLY_PRINTS.fullmatch, before)) and not rules_of(attributes).accepts(int(ending[1])):
            call = task.call
            message = f"A real run would fail at {call.title}, whose command does nothing else."
            place = call.scope.instance.workflow.source.line_at(call.node.at)
            excerpt = "\n".join([*before, last])
            self._evaluation.warnings.append(Problem(message, "Check the inputs that lead to it.", place, excerpt))


def _name_for(path: CallPath) -> str:
    """Such as sub-0/align-2-1, with the index of each scatter around a call, and a folder for each subworkflow."""
    names, indexes = [], ""
    for step in path[1:]:
        if step.shard >= 0:
            indexes += f"-{step.shard}"
        if step.name:
            names.append(step.name + indexes)
            indexes = ""
    return "/".join(names)


def _write_command(task: StubTask, call: StubCall, command: str) -> None:
    facts = [f"{task.call.title}, from a stub run. It has not been run.", f"Request: {call.request}"]
    if call.image:
        facts.append(f"Image: {call.image}")
    facts += [f"Its {name} follows from invented values: {', '.join(each)}" for name, each in call.invented.items()]
    lines = [f"# {line}" for fact in facts for line in fact.splitlines()]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in task.variables.items()]
    write_text(in_new_folder(Path(call.command)), "\n".join([*lines, "", command.strip("\n"), ""]), mode=0o600)
