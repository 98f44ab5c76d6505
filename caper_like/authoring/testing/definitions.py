"""The tests that one file defines. No key is ever ignored, or a test could pass without checking what it says."""

from collections.abc import Collection
from typing import Any, NamedTuple

import regex

from caper_like.authoring.testing.matrix import Matrix
from caper_like.authoring.testing.outputs import OutputAssertion, read_output_assertions
from caper_like.authoring.testing.yaml_reader import SuiteReader, advice_on
from caper_like.base.errors import Place
from caper_like.inputs.values import KeyPath
from caper_like.wdl.interface import Interface

_KEYS = ("name", "tags", "inputs", "assertions")
_LOGS = ("stdout", "stderr")
_ONLY_OF_A_TASK = ("exit_code", *_LOGS)
_ASSERTIONS = (*_ONLY_OF_A_TASK, "should_fail", "outputs")


class LogAssertion(NamedTuple):
    log: str
    """stdout or stderr"""
    pattern: "regex.Pattern[str]"
    place: Place


class Assertions(NamedTuple):
    exit_code: int | None
    should_fail: bool
    ending_at: Place
    """Where one of those two stands, or else the test."""
    logs: list[LogAssertion]
    outputs: list[OutputAssertion]


class CaseDefinition(NamedTuple):
    target: str
    """The task or workflow."""
    is_of_a_task: bool
    name: str
    tags: set[str]
    matrix: Matrix
    assertions: Assertions
    place: Place

    def check_against(self, interface: Interface, reader: SuiteReader) -> None:
        self.matrix.check_names(interface, reader)
        outputs = {key.partition(".")[2]: declared for key, declared in interface.outputs.items()}
        for each in self.assertions.outputs:
            if each.output in outputs:
                each.check_type(outputs[each.output], reader)
            else:
                named_at = each.path[: -2 - len(each.parts)]
                message = f"{each.output} is not an output of {self.target}."
                reader.refuse(named_at, message, advice_on(each.output, outputs))


def looks_like_tests(values: dict[str, Any]) -> bool:
    entries = (entry for listed in values.values() if isinstance(listed, list) for entry in listed)
    return any(isinstance(entry, dict) and "name" in entry and set(entry) <= set(_KEYS) for entry in entries)


def read_definitions(
    reader: SuiteReader, tasks: Collection[str], workflow: str | None, wdl: str
) -> list[CaseDefinition]:
    targets = [*filter(None, [workflow]), *tasks]
    found: dict[tuple[str, str], CaseDefinition] = {}
    for target, listed in reader.known((), reader.document.values, targets, f"a task or workflow of {wdl}").items():
        for path, value in reader.items((target,), listed):
            test = _read(target, target != workflow, path, value, reader)
            if test and found.setdefault((target, test.name), test) is not test:
                line = found[target, test.name].place.line
                message = f"{target} already has a test named {test.name}, on line {line}."
                reader.refuse(path, message, "Give each its own name.")
    return list(found.values())


def _read(target: str, is_a_task: bool, path: KeyPath, value: Any, reader: SuiteReader) -> CaseDefinition | None:
    problems_before = len(reader.problems)
    keys = reader.known(path, reader.mapping(path, value, "- name: works"), _KEYS, "a key of a test")
    if "name" not in keys and len(reader.problems) == problems_before:
        reader.refuse(path, "This test has no name.", "Begin it with a line such as `- name: works`.")
    name = reader.single((*path, "name"), keys.get("name", ""), "String")
    if "name" in keys and name is not None and not regex.fullmatch(r"\P{Cc}+", name):
        reader.refuse((*path, "name"), "This name is empty, or is not plain text on one line.", "Type it again.")
    tags = {tag for _, tag in reader.texts((*path, "tags"), keys.get("tags", []))}
    matrix = Matrix((*path, "inputs"), keys.get("inputs", {}), reader)
    assertions = _read_assertions(target, is_a_task, (*path, "assertions"), keys.get("assertions", {}), reader)
    if len(reader.problems) > problems_before:
        return None
    return CaseDefinition(target, is_a_task, name, tags, matrix, assertions, reader.document.place(path))


def _read_assertions(target: str, is_a_task: bool, path: KeyPath, value: Any, reader: SuiteReader) -> Assertions:
    given = dict(reader.mapping(path, value, "should_fail: true"))
    if "custom" in given:
        advice = "Sprocket reserves this key, and does not run it either. Put the check in a task, and test that."
        reader.refuse((*path, "custom"), "A custom command cannot be run.", advice)
        del given["custom"]
    given = reader.known(path, given, _ASSERTIONS, "an assertion")
    for key in _ONLY_OF_A_TASK:
        if key in given and not is_a_task:
            advice = "Check it in a test of the task. A workflow has should_fail and outputs."
            reader.refuse((*path, key), f"{target} is a workflow, and only a task has {key}.", advice)
    if "exit_code" in given and "should_fail" in given:
        reader.refuse((*path, "should_fail"), "A test cannot have both should_fail and exit_code.", "Keep one.")
    exit_code = reader.single((*path, "exit_code"), given["exit_code"], "Int") if "exit_code" in given else None
    should_fail = reader.single((*path, "should_fail"), given.get("should_fail", False), "Boolean")
    outputs = read_output_assertions((*path, "outputs"), given.get("outputs", {}), reader)
    if should_fail and outputs and not is_a_task:
        reader.refuse((*path, "outputs"), "A workflow that fails has no outputs.", "Remove them, or should_fail.")
    logs = [each for log in _LOGS for each in _read_patterns(log, (*path, log), given.get(log, []), reader)]
    ending = next(((*path, key) for key in ("exit_code", "should_fail") if key in given), path[:-1])
    return Assertions(exit_code, bool(should_fail), reader.document.place(ending), logs, outputs)


def _read_patterns(log: str, path: KeyPath, value: Any, reader: SuiteReader) -> list[LogAssertion]:
    found = []
    for at, text in reader.texts(path, value):
        try:
            found.append(LogAssertion(log, regex.compile(text), reader.document.place(at)))
        except (regex.error, RecursionError) as error:
            message = f"This is not a regular expression: {getattr(error, 'msg', 'it is too large')}."
            reader.refuse(at, message, r"To mean a bracket or a star itself, put a backslash before it, as in \(.")
    return found
