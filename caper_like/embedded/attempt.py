"""One attempt at a task: its values, the script that runs it, and its outputs."""

import functools
import json
import os
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from caper_like.base.files import exists, tail
from caper_like.base.lazy import lazy_module
from caper_like.base.urls import is_remote
from caper_like.embedded.attributes import FOR_THE_DISPATCHER, HEEDED, rules_of
from caper_like.embedded.background import side_by_side
from caper_like.embedded.disk_workspace import DiskWorkspace
from caper_like.embedded.evaluation import Evaluation, Given
from caper_like.embedded.files import Locator
from caper_like.embedded.steps import Step
from caper_like.embedded.workspace import Workspace
from caper_like.jobs.record import Environment, Job, Verdict, read_job
from caper_like.jobs.resources import BadAttribute, Resources, as_attributes
from caper_like.jobs.task import CallId
from caper_like.jobs.task import Task as JobTask
from caper_like.jobs.verdict_text import describe_ending
from caper_like.reuse.named_files import TaskFacts
from caper_like.runs.metadata import texts_in
from caper_like.wdl.dialects import SYNONYMS, Dialect
from caper_like.wdl.evaluation.evaluator import EvaluationError, Evaluator
from caper_like.wdl.evaluation.values import (
    BadValue,
    File,
    Record,
    Value,
    as_json,
    coerce,
    files_in,
    from_json,
    is_primitive,
    map_declared,
    map_files,
    text_of,
)
from caper_like.wdl.interface import OVERRIDING_SECTIONS
from caper_like.wdl.reading.program import Call, Declaration, WdlTask
from caper_like.wdl.types import Type

if TYPE_CHECKING:
    from caper_like.embedded import task_variable
else:
    task_variable = lazy_module("caper_like.embedded.task_variable")


class RunContext(Struct, frozen=True):
    """What all the tasks of a run have in common."""

    output_folder: str
    workflow_folder: str
    locator: Locator
    given: Given
    default_attributes: Mapping[str, Any]
    links_softly: bool
    overridden: Callable[[str], dict[str, str]] = lambda call: {}
    """The attributes that the settings give a call, by its full name."""
    workspace: type[Workspace] = DiskWorkspace

    def overrides_of(self, call: Step) -> dict[str, Any]:
        """The attributes that the inputs file and the settings put in the place of a call's own."""
        sections = (self.given(f"{call.key}.{section}") for section in OVERRIDING_SECTIONS)
        from_inputs = {SYNONYMS.get(name, name): value for each in sections for name, value in each.items()}
        return from_inputs | self.overridden(call.key)


class PendingAttempt(Struct, frozen=True):
    """An attempt that is yet to be made."""

    call: Step
    number: int = 1
    retries: int = 0
    """An attempt that was overtaken by a change of its inputs is none."""
    retry_of: str | None = None
    """The folder of the attempt that failed."""
    folder: str | None = None
    """Where its job is, if that was begun for another shard or run."""


class Attempt:
    def __init__(self, pending: PendingAttempt, context: RunContext) -> None:
        """Evaluates the task's inputs, declarations and runtime section. Raises EvaluationError."""
        call, number = pending.call, pending.number
        self.pending = pending
        assert isinstance(call.node, Call) and isinstance(call.node.callee, WdlTask)
        self.call, self.number, self.task, self._context = call, number, call.node.callee, context
        self.folder = pending.folder or folder_of(call, number)
        self._dialect = self.task.source.dialect
        self.values: dict[str, Value] = {}
        """With each file by its own path."""
        self._placed: dict[str, Value] = {}
        # In Cromwell's dialects, only the command sees the links.
        self._seen = self._placed if self._dialect.follows_spec else self.values
        self._declare_all()
        directories = self.files.directories_with_strays() if self._dialect.has("1.2") else None
        if directories:  # a file may be declared before the Directory that holds it
            self._declare_all(directories)
        if self._has_task_variable:
            self._placed["task"] = self.identity
        self.attributes = self._attributes()
        try:
            self.rules = rules_of(self.attributes)
        except BadAttribute as error:
            raise EvaluationError(f"In {call.title}, {error}.") from None

    @property
    def job_name(self) -> str:
        """In Cromwell's form, which users' tools look for."""
        return f"{self.call.name}:{'NA' if self.call.scope.shard < 0 else self.call.scope.shard}:{self.number}"

    @property
    def is_volatile(self) -> bool:
        return self.task.meta.get("volatile") in (True, "true")

    @property
    def _has_task_variable(self) -> bool:
        return self._dialect.has("1.2") and "task" not in self.values

    @property
    def identity(self) -> Record:
        """The members of `task` that are known before its requirements are."""
        known = task_variable.identity_of(self.task, self.call.title, self.pending.retries)
        return Record(known, previous=self._previous) if self._dialect.has("1.3") else known

    @functools.cached_property
    def _previous(self) -> Record:
        """It is read from the failed job's record, so a later owner of the run finds the same."""
        failed = read_job(self.pending.retry_of) if self.pending.retry_of else None
        if not failed:
            return Record(task_variable.NO_PREVIOUS)
        resources = task_variable.resources_of(failed.task.attributes, failed.request, failed.environment)
        return Record(resources, max_retries=rules_of(failed.task.attributes).max_retries)

    def _declare_all(self, directories: Collection[str] = ()) -> None:
        context = self._context
        self.files = context.workspace(context.locator, context.workflow_folder, self.folder, self.task, directories)
        self._evaluator = Evaluator(self.task.source, self._seen.__getitem__, self.files)
        given = Evaluation(context.given, self.files).inputs_of(self.call)
        for declaration in self.task.declarations:
            self._declare(declaration, given)

    def _evaluator_of(self, declaration: Declaration) -> Evaluator:
        make_path = self.files.path_maker_for(declaration, self.task)
        if not make_path:
            return self._evaluator
        return Evaluator(self.task.source, self._seen.__getitem__, self.files, make_path)

    def _declare(self, declaration: Declaration, given: Mapping[str, Value]) -> None:
        def place(file: File) -> File:
            """A declaration of the task's own may name a file that its command is yet to write."""
            if file in self._context.locator.deleted.files:
                return self.files.place(file, may_stay)
            if declaration.is_input:
                self.files.check_input(file)
            elif not self._names_an_outside_file(file):
                return file
            return self.files.place(file, may_stay)

        may_stay = bool(self.files.remote) and self.files.may_leave_in_place(declaration, self._given_attributes)
        name = declaration.name
        subject = f"the {'input' if declaration.is_input else 'declaration'} {name} of {self.call.title}"
        value = self._evaluator_of(declaration).declared(declaration, given, subject)
        with self._evaluator.blaming(declaration, subject), side_by_side(lambda: files_in(value), place):
            self._placed[name] = map_files(value, place)
        self.values[name] = map_files(self._placed[name], self.files.original)

    def _names_an_outside_file(self, file: File) -> bool:
        is_absolute = file.startswith(("/", "file://")) or is_remote(file)
        return is_absolute and not self.files.is_in_a_directory(file) and self.files.has(file)

    @property
    def _given_attributes(self) -> dict[str, Any]:
        return {**self._context.default_attributes, **self._context.overrides_of(self.call)}

    def _attributes(self) -> dict[str, str]:
        overrides = self._context.overrides_of(self.call)
        own = {
            name: as_json(self._evaluator.evaluate(expression, f"the runtime attribute {name} of {self.call.title}"))
            for name, expression in self.task.runtime.items()
            if (name in HEEDED or name in self.files.further_attributes) and name not in overrides
        }
        return as_attributes(self._context.default_attributes, own, overrides)

    def describe_itself(self, request: Resources, environment: Environment) -> None:
        """Give `task` its whole value."""
        self.files.links_softly = self._context.links_softly
        self.files.sorts_by_locale = not environment.is_container
        if self._has_task_variable:
            self._placed["task"] = Record(
                self.identity | task_variable.resources_of(self.attributes, request, environment),
                max_retries=self.rules.max_retries,
                end_time=None if request.minutes else 0,
                return_code=None,
            )

    def at(self, pending: PendingAttempt) -> "Attempt":
        """The same task, for an attempt that has another number or folder."""
        return self if pending == self.pending else Attempt(pending, self._context)

    def command(self) -> str:
        evaluator = Evaluator(self.task.source, self._placed.__getitem__, self.files)
        return evaluator.command(self.task.command, f"the command of {self.call.title}")

    def reading(self, command: str, environment: Environment) -> TaskFacts:
        inputs = [*self.files.originals.values(), *self.files.written]
        starts = ("/", "s3://", "gs://") if self.files.remote else "/"
        texts = [text for text in texts_in(as_json(self.values)) if text.startswith(starts)]
        texts = sorted(set(texts) - set(inputs))
        return TaskFacts(command, self.folder, environment.kind, inputs, texts, self.read_files)

    @property
    def read_files(self) -> list[str]:
        """Those that its expressions have read, other than its inputs."""
        return sorted(set(self.files.consulted) - set(self.files.originals.values()))

    def lay_out(self, command: str) -> bool:
        """Returns whether its script can be run bare."""
        variables = {
            each.name: exported(self._placed[each.name], self._dialect)
            for each in self.task.declarations
            if each.is_env
        }
        return self.files.lay_out(command, variables, self._placed)

    def for_the_dispatcher(self, reuse_key: str | None) -> JobTask:
        work_dir = self.files.folder
        recorded = [*FOR_THE_DISPATCHER, *self.files.further_attributes]
        if self._dialect.has("1.3"):
            recorded.append("maxRetries")  # for a retry
        return JobTask(
            self.folder,
            self.call.short_name,
            work_dir,
            f"{work_dir}/rc",
            {name: text for name, text in self.attributes.items() if name in recorded},
            self._context.output_folder,
            retry_of=self.pending.retry_of,
            script_file=f"{work_dir}/script",
            reuse_key=reuse_key,
            accepted_codes=self.rules.accepted_codes,
            call=CallId(self.call.key, self.call.shards),
            remote=self.files.remote,
        )

    def complaint_about(self, job: Job) -> str | None:
        """Why the attempt has failed, if it has."""
        code, name = job.last.exit_code or 0, f"Job {self.job_name}"
        if job.verdict is not Verdict.EXITED:
            return f"{name} {describe_ending(job, job.verdict or Verdict.KILLED)}."
        if not self.rules.accepts(code):
            return f"{name} exited with return code {code}, which the task does not accept."
        if not exists(job.task.exit_file):
            return f"{name} has left no rc file, so its command may not have run to its end."
        stderr = f"{self.files.folder}/stderr"
        if self.rules.fails_on_stderr and exists(stderr) and os.stat(stderr).st_size:
            return f"{name} wrote to stderr, and the task sets failOnStderr: {tail(stderr, 200)}"
        return None

    def outputs(self, job: Job) -> dict[str, Value]:
        """Raises EvaluationError or NotYet."""
        known = dict(self._seen)
        outputs = {}
        try:
            has_altered_an_input = self.files.turn_to_outputs(job)
        except BadValue as error:
            raise EvaluationError(f"In {self.call.title}, {error}.") from None
        if has_altered_an_input and not self._dialect.follows_spec:
            known |= {name: map_files(self._placed[name], self.files.original) for name in self.values}
        if self._has_task_variable:
            known["task"] = Record(known["task"], return_code=job.last.exit_code or 0)
        evaluator = Evaluator(self.task.source, known.__getitem__, self.files)
        for output in self.task.outputs:
            subject = f"the output {output.name} of {self.call.title}"
            value = evaluator.declared(output, {}, subject)
            with evaluator.blaming(output, subject):
                outputs[output.name] = map_declared(value, output.type, self._found)
            known[output.name] = outputs[output.name]
        return outputs

    def _found(self, value: Value, declared: Type) -> Value:
        return self.files.output(value, declared) if isinstance(value, File) else value


def folder_of(call: Step, attempt: int) -> str:
    return call.folder if attempt == 1 else f"{call.folder}/attempt-{attempt}"


def exported(value: Value, dialect: Dialect) -> str:
    """As the variable of an `env` declaration holds it."""
    if value is None:
        return ""
    return text_of(value, dialect) if is_primitive(value) else json.dumps(as_json(value))


def typed_outputs(task: WdlTask, recorded: Mapping[str, Any]) -> dict[str, Value]:
    """From their JSON form. Raises BadValue."""
    dialect = task.source.dialect
    return {each.name: coerce(from_json(recorded.get(each.name)), each.type, dialect) for each in task.outputs}


def files_of(outputs: Mapping[str, Value]) -> list[File]:
    return list(dict.fromkeys(files_in(list(outputs.values()))))
