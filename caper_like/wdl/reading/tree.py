"""A WDL file as it is written. Nothing changes it after it is parsed."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from caper_like.base.lazy import lazy_pattern
from caper_like.base.urls import is_remote
from caper_like.wdl.dialects import Dialect
from caper_like.wdl.reading.expressions import Expression, Name, SyntaxNode, Text
from caper_like.wdl.reading.source import Diagnostic, Span
from caper_like.wdl.types import Type

_COMMENT = lazy_pattern(r"#[^\n]*")


class DeclarationStatement(SyntaxNode):
    type: Type
    name: str
    expression: Expression | None
    is_input: bool = False
    is_env: bool = False


class Declarations(SyntaxNode):
    keyword: str
    """input or output"""
    items: list[DeclarationStatement] = field(default_factory=list)
    listed: list[Name] = field(default_factory=list)
    """draft-2's outputs `call.name` and `call.*`."""


class Assignment(SyntaxNode):
    """An input of a call, or an attribute of a task."""

    key: Name
    value: Expression


class Attributes(SyntaxNode):
    keyword: str
    """runtime, requirements or hints. For a group among the hints, its key."""
    brace: Span
    items: list[Assignment] = field(default_factory=list)
    groups: list["Attributes"] = field(default_factory=list)
    """Such as the hints about single inputs. They mean nothing to launcher."""


class MetaEntry(SyntaxNode):
    key: str
    value: Any


class Meta(SyntaxNode):
    keyword: str
    """meta or parameter_meta, or the hints of a workflow."""
    items: list[MetaEntry] = field(default_factory=list)


class CommandSection(SyntaxNode):
    text: Text


class CallStatement(SyntaxNode):
    target: Name
    alias: str | None
    after: list[Name] = field(default_factory=list)
    inputs: list[Assignment] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.alias or self.target.name.rpartition(".")[2]


class Scatter(SyntaxNode):
    variable: Name
    expression: Expression
    body: list["Statement"] = field(default_factory=list)


class Clause(SyntaxNode):
    condition: Expression | None
    """None for `else`."""
    body: list["Statement"] = field(default_factory=list)


class Conditional(SyntaxNode):
    clauses: list[Clause] = field(default_factory=list)


Statement = DeclarationStatement | CallStatement | Scatter | Conditional


class EnumChoice(SyntaxNode):
    name: str
    value: Expression | None


class Definition(SyntaxNode):
    identifier: Name
    parts: list[SyntaxNode] = field(default_factory=list)
    """In the order in which they are written."""
    is_whole: bool = False
    """It has no syntax error. Otherwise, `parts` has those that could be read."""

    @property
    def name(self) -> str:
        return self.identifier.name

    @property
    def body(self) -> list[Statement]:
        """With the inputs."""
        found: list[Statement] = []
        for part in self.parts:
            if isinstance(part, Statement):
                found.append(part)
            elif isinstance(part, Declarations) and part.keyword == "input":
                found += part.items
        return found

    @property
    def declarations(self) -> list[DeclarationStatement]:
        """At any depth, without the outputs."""
        return [node for node in statements_in(self.body) if isinstance(node, DeclarationStatement)]

    @property
    def output_sections(self) -> list[Declarations]:
        return [part for part in self.parts if isinstance(part, Declarations) and part.keyword == "output"]

    @property
    def outputs(self) -> list[DeclarationStatement]:
        return [each for section in self.output_sections for each in section.items]

    def meta(self, *keywords: str) -> dict[str, Any]:
        sections = (part for part in self.parts if isinstance(part, Meta) and part.keyword in keywords)
        return {entry.key: entry.value for section in sections for entry in section.items}


class TaskDefinition(Definition):
    @property
    def commands(self) -> list[CommandSection]:
        """A task without mistakes has one."""
        return [part for part in self.parts if isinstance(part, CommandSection)]

    def sections(self, *keywords: str) -> list[Attributes]:
        return [part for part in self.parts if isinstance(part, Attributes) and part.keyword in keywords]

    def attributes(self, *keywords: str) -> list[Assignment]:
        return [each for section in self.sections(*keywords) for each in section.items]


class WorkflowDefinition(Definition):
    pass


class StructDefinition(Definition):
    pass


class EnumDefinition(Definition):
    value_type: Type | None = None

    @property
    def choices(self) -> list[EnumChoice]:
        return [part for part in self.parts if isinstance(part, EnumChoice)]


class Import(SyntaxNode):
    target: str
    literal: Span
    """Of the target, with its quotes."""
    alias: str | None = None
    type_aliases: dict[str, str] = field(default_factory=dict)

    @property
    def namespace(self) -> str:
        return self.alias or stem_of(self.target)


class Document(Struct, eq=False):
    text: str
    version: str
    version_line: Span | None
    dialect: Dialect
    """For a version that we do not know, the newest."""
    imports: list[Import] = field(default_factory=list)
    types: list[StructDefinition | EnumDefinition] = field(default_factory=list)
    tasks: list[TaskDefinition] = field(default_factory=list)
    workflow: WorkflowDefinition | None = None
    errors: list[Diagnostic] = field(default_factory=list)
    """Of syntax."""
    comment_blocks: dict[int, int] = field(default_factory=dict)
    """Where each run of comments between two tokens begins and ends."""

    @property
    def comments(self) -> list[Span]:
        """Those of WDL. What a command has is the shell's."""
        blocks = sorted(self.comment_blocks.items())
        return [Span(*match.span()) for start, end in blocks for match in _COMMENT.finditer(self.text, start, end)]


def statements_in(body: Sequence[Statement]) -> Iterator[Statement]:
    """At any depth."""
    for node in body:
        yield node
        if isinstance(node, Scatter):
            yield from statements_in(node.body)
        elif isinstance(node, Conditional):
            for clause in node.clauses:
                yield from statements_in(clause.body)


def last_of_each(assignments: Sequence[Assignment]) -> dict[str, Expression]:
    """Where a key may be given twice, the last counts."""
    return {each.key.name: each.value for each in assignments}


def allows_nested_inputs(meta: Mapping[str, Any]) -> bool:
    """As in miniwdl, a workflow need not say so."""
    return meta.get("allow_nested_inputs", meta.get("allowNestedInputs")) is not False


def stem_of(location: str) -> str:
    """A file's name as a name in WDL, without the digest that a bundle adds."""
    path = location.partition("?")[0] if is_remote(location) else location
    stem = re.sub(r"(\.[0-9a-f]{8})?\.wdl$", "", posixpath.basename(path))
    return re.sub(r"\W", "_", stem, flags=re.ASCII)[:80]
