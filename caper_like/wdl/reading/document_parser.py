"""Parsing a WDL file into its tree."""

import re
from collections.abc import Callable
from typing import Any

from caper_like.base.lazy import lazy_pattern
from caper_like.wdl.dialects import DIALECTS, DRAFT_2, NEWEST
from caper_like.wdl.reading.cursor import ParseError
from caper_like.wdl.reading.recovery import RecoveringParser
from caper_like.wdl.reading.source import Span
from caper_like.wdl.reading.tree import (
    Assignment,
    Attributes,
    CallStatement,
    Clause,
    CommandSection,
    Conditional,
    Declarations,
    DeclarationStatement,
    Definition,
    Document,
    EnumChoice,
    EnumDefinition,
    Import,
    Meta,
    MetaEntry,
    Scatter,
    Statement,
    StructDefinition,
    TaskDefinition,
    WorkflowDefinition,
)

_VERSION = lazy_pattern(
    r"(?:\s|#[^\n]*+)*+(?P<line>version[ \t]+(?P<version>[\w.-]+)(?:[^\w#\n]*+(?P<comment>#[^\n]*+)?$)?)", re.MULTILINE
)
_META_WORDS = {"true": True, "false": False, "null": None, "None": None}


def parse(text: str) -> Document:
    """It never raises. The document has the syntax errors, and all that could be read in spite of them."""
    header = _VERSION.match(text)
    version = version_of(text)
    line = Span(*header.span("line")) if header else None
    parser = _Parser(Document(text, version, line, DIALECTS.get(version, NEWEST)))
    parser.move_to(0)
    if header:
        parser.move_to(header.start("comment") if header["comment"] else header.end())
    parser.definitions()
    return parser.document


def version_of(text: str) -> str:
    header = _VERSION.match(text)
    return header["version"] if header else DRAFT_2


class _Parser(RecoveringParser):
    """Each part is added to its parent before it is filled, so that it stays if an error cuts it short."""

    def definitions(self) -> None:
        if "\0" in self.text:
            self.error("This is not a text file.", "Check the path.", self.text.index("\0"))
            return
        previous: Definition | None = None
        while self.token:
            start, failures = self.at, self.failures
            try:
                previous = self._definition(previous)
            except ParseError as failure:
                previous = None
                self.skip_to_a_definition(failure, start)
            self.is_muted = self.failures > failures
            if previous:
                previous.is_whole = not self.is_muted

    def _definition(self, previous: Definition | None) -> Definition | None:
        at, keyword, document = self.at, self.token, self.document
        if keyword not in ("import", "task", "workflow", "struct", "enum"):
            if previous:
                previous.is_whole = False  # a brace too many may have cut it short
            raise self.unexpected("workflow, task, struct or import")
        self.is_muted = False
        if keyword == "import":
            self._import()
            return None
        if keyword == "workflow" and document.workflow:
            raise self.error("A file can hold only one workflow.", "Move this one to a file of its own.")
        if keyword == "struct":
            self.require("1.0", "A struct")
        elif keyword == "enum":
            self.require("1.3", "An enum")
        self.advance()
        definition: Definition
        if keyword == "task":
            definition = task = TaskDefinition(at, self.identifier())
            document.tasks.append(task)
            self.statements(lambda: self._part_of_a_task(task))
        elif keyword == "workflow":
            definition = workflow = WorkflowDefinition(at, self.identifier())
            document.workflow = workflow
            self.statements(lambda: self._part_of_a_workflow(workflow))
        elif keyword == "struct":
            definition = struct = StructDefinition(at, self.identifier())
            document.types.append(struct)
            self.statements(lambda: self._part_of_a_struct(struct))
        else:
            definition = enum = EnumDefinition(at, self.identifier())
            document.types.append(enum)
            self._choices(enum)
        definition.end = self.passed
        return definition

    def _import(self) -> None:
        at = self.at
        self.advance()
        start = self.at
        target = self.plain_string()
        imported = Import(at, target, Span(start, self.passed))
        if self.take("as"):
            imported.alias = self.name()
        while self.take("alias"):
            name = self.name()
            self.expect("as")
            imported.type_aliases[name] = self.name()
        imported.end = self.passed
        self.document.imports.append(imported)

    # Types.

    def _part_of_a_struct(self, struct: StructDefinition) -> None:
        if self._is_at("meta") or self._is_at("parameter_meta"):
            self._meta(struct)
        else:
            self._refuse_a_definition()
            struct.parts.append(DeclarationStatement(self.at, self.type(), self.name(), None, end=self.passed))

    def _choices(self, enum: EnumDefinition) -> None:
        if self.take("["):
            enum.value_type = self.type()
            self.expect("]")
        self.expect("{")
        for _ in self.items("}"):
            at = self.at
            name = self.name("the name of a choice")
            enum.parts.append(EnumChoice(at, name, self.expression() if self.take("=") else None, end=self.passed))

    # Tasks.

    def _part_of_a_task(self, task: TaskDefinition) -> None:
        at = self.at
        if self.take("command"):
            task.parts.append(CommandSection(at, self.command(), end=self.passed))
        elif self._is_at("input", since="1.0") or self._is_at("output"):
            self._declarations(task)
        elif self._is_at("runtime") or self._is_at("requirements", since="1.2") or self._is_at("hints", since="1.2"):
            self._attributes(self.token, task.parts.append)
        elif self._is_at("meta") or self._is_at("parameter_meta"):
            self._meta(task)
        else:
            task.parts.append(self._declaration(is_input=self.dialect.is_draft))

    def _attributes(self, keyword: str, add: Callable[[Attributes], None]) -> None:
        self.descend()
        at = self.at
        self.advance()
        section = Attributes(at, keyword, Span(self.at, self.end))
        add(section)
        self.statements(lambda: self._attribute(section))
        section.end = self.passed
        self.depth -= 1

    def _attribute(self, section: Attributes) -> None:
        key = self.dotted_name()
        self.expect(":")
        if self._is_at("hints") or self._is_at("input") or self._is_at("output"):
            self._attributes(key.name, section.groups.append)
        else:
            section.items.append(Assignment(key.at, key, self.expression(), end=self.passed))

    # Workflows.

    def _part_of_a_workflow(self, workflow: WorkflowDefinition) -> None:
        if self._is_at("input", since="1.0") or self._is_at("output"):
            self._declarations(workflow)
        elif self._is_at("meta") or self._is_at("parameter_meta") or self._is_at("hints", since="1.2"):
            self._meta(workflow)
        else:
            workflow.parts.append(self._statement(is_outermost=True))

    def _statement(self, is_outermost: bool = False) -> Statement:
        if self.token == "call":
            return self._call()
        if self.token == "scatter":
            return self._scatter()
        if self.token == "if":
            return self._conditional()
        declaration = self._declaration(is_input=self.dialect.is_draft)
        if declaration.expression and not is_outermost:
            declaration.is_input = False
        return declaration

    def _scatter(self) -> Scatter:
        self.descend()
        at = self.at
        self.advance()
        self.expect("(")
        variable = self.identifier()
        self.expect("in")
        scatter = Scatter(at, variable, self.expression())
        self.expect(")")
        self.statements(lambda: scatter.body.append(self._statement()))
        scatter.end = self.passed
        self.depth -= 1
        return scatter

    def _conditional(self) -> Conditional:
        at, depth = self.at, self.depth
        clauses = [self._clause()]
        while self.token == "else" and clauses[-1].condition:
            self.require("1.3", "`else`")
            clauses.append(self._clause())
        self.depth = depth
        return Conditional(at, clauses, end=self.passed)

    def _clause(self) -> Clause:
        self.descend()
        clause = Clause(self.at, None)
        self.take("else")
        if self.take("if"):
            self.expect("(")
            clause.condition = self.expression()
            self.expect(")")
        self.statements(lambda: clause.body.append(self._statement()))
        clause.end = self.passed
        return clause

    def _call(self) -> CallStatement:
        at = self.at
        self.advance()
        call = CallStatement(at, self.dotted_name(), self.name() if self.take("as") else None)
        while self.token == "after":
            self.require("1.1", "`after`")
            self.advance()
            call.after.append(self.identifier())
        entries = self.block() if self.token == "{" else ()
        for position, _ in enumerate(entries):
            if self.token == "input" and self.following == ":":
                self.advance()
                self.advance()
                if self.token == "}":
                    continue
            elif not position and self.following in ("=", ",", "}"):
                self.require("1.2", "A call without `input:`")
            elif not position and not self.dialect.has("1.2"):
                raise self.unexpected("'input:'")
            if self.following in (",", "}"):
                self.require("1.1", "An input without `= value`")
            key = self.dotted_name()
            if self.token != "=" and not self.dialect.has("1.1"):
                raise self.unexpected("'='")
            value = self.expression() if self.take("=") else key
            call.inputs.append(Assignment(key.at, key, value, end=self.passed))
        call.end = self.passed
        return call

    # What tasks and workflows share.

    def _is_at(self, section: str, since: str = "0") -> bool:
        if self.token != section or self.following != "{":
            return False
        self.require(since, f"The section `{section}`")
        return True

    def _declarations(self, owner: Definition) -> None:
        section = Declarations(self.at, self.advance())
        may_list = self.dialect.is_draft and isinstance(owner, WorkflowDefinition)

        def read_one() -> None:
            if may_list and self.following in (".", ",", "}"):
                section.listed.append(self.dotted_name())
            else:
                section.items.append(self._declaration(is_input=section.keyword == "input"))

        owner.parts.append(section)
        self.statements(read_one)
        section.end = self.passed

    def _declaration(self, is_input: bool) -> DeclarationStatement:
        self._refuse_a_definition()
        at = self.at
        is_env = self.dialect.has("1.2") and self.take("env")
        declared = self.type()
        name = self.name()
        expression = self.expression() if self.take("=") else None
        if not expression and not is_input:
            advice = "Give it one with =, or move it to the input section."
            failure = self.error(f"{name} has no value.", advice, at, "no-value")
            self.is_muted = True  # it may be the line `input {` that is missing
            raise failure
        return DeclarationStatement(at, declared, name, expression, is_input, is_env, end=self.passed)

    def _refuse_a_definition(self) -> None:
        if self.begins_a_definition:
            raise self.unexpected("'}'")

    def _meta(self, owner: Definition) -> None:
        section = Meta(self.at, self.advance())
        owner.parts.append(section)
        self.statements(lambda: section.items.append(MetaEntry(self.at, *self._meta_entry(), end=self.passed)))
        section.end = self.passed

    def _meta_entry(self) -> tuple[str, Any]:
        key = self.plain_string() if self.token in ('"', "'") else self.dotted_name().name
        self.expect(":")
        return key, self._meta_value()

    def _meta_value(self) -> Any:
        if self.token in _META_WORDS:
            return _META_WORDS[self.advance()]
        if self.token in ('"', "'"):
            return self.plain_string()
        if self.token not in ("{", "["):
            return self.number().value
        self.descend()
        value: Any
        if self.take("["):
            value = [self._meta_value() for _ in self.items("]")]
        else:
            value = dict(self._meta_entry() for _ in self.block())
        self.depth -= 1
        return value
