"""What is found out about one file: its mistakes, its types, and what its names stand for. It lies beside the tree."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from caper_like.base.errors import Problem, nearest
from caper_like.wdl.reading import tree
from caper_like.wdl.reading.expressions import Member, SyntaxNode
from caper_like.wdl.reading.source import CORRECT_IT, Diagnostic, Edit, Severity, Source
from caper_like.wdl.types import ANY, Type

LATER_FUNCTION = "later-function"
_MOST_SUGGESTIONS = 50


class Binding(Struct, frozen=True, gc=False):
    """What a name stands for, where it is used."""

    type: Type
    definitions: tuple[SyntaxNode, ...] = ()
    """A declaration, a call or a scatter. Each clause of an `if` may have one."""


class Callee(Struct, frozen=True):
    analysis: "Analysis"
    definition: tree.TaskDefinition | tree.WorkflowDefinition


class Analysis:
    def __init__(self, source: Source, document: tree.Document) -> None:
        self.source, self.document = source, document
        self.diagnostics = list(document.errors)
        self.has_gaps = bool(document.errors)
        """Some of this file, or of an import, could not be read. A task or type that is not found may be there."""
        self.namespaces: dict[str, tuple[tree.Import, Analysis]] = {}
        self.named_types: dict[str, Binding] = {}
        """Structs and enums, each with its definition or the imports that bring it."""
        self.types: dict[SyntaxNode, Type] = {}
        """Of each expression and declaration."""
        self.definitions: dict[SyntaxNode, tuple[SyntaxNode, ...]] = {}
        """For each name, output of a call, choice of an enum and `after`, the nodes of this file that it stands for.

        A call has the import that it goes through. A declaration or a literal has those of the types that it names.
        """
        self.callees: dict[tree.CallStatement, Callee] = {}
        self.call_outputs: dict[Member, str] = {}
        self.choices: set[Member] = set()
        self.needs: dict[SyntaxNode, tuple[str, ...]] = {}
        """The names that each declaration, call, scatter and clause waits for."""
        self.names: dict[SyntaxNode, dict[str, Type]] = {}
        """Those inside each workflow, scatter and clause. Of a whole `if`, as they are seen from outside."""
        self.implied_outputs: list[tuple[SyntaxNode, str]] = []
        """The outputs of calls that the workflow has without declaring them, each with what implies it."""

    @property
    def problems(self) -> list[Problem]:
        """The diagnostics that keep it from running."""
        return [self.source.problem_of(each) for each in self.diagnostics if each.severity == "error"]

    def report(
        self, rule: str, node: SyntaxNode, message: str, advice: str = CORRECT_IT, severity: Severity = "error"
    ) -> Type:
        """Returns the type that fits anywhere, so that one mistake leads to no others."""
        self.diagnostics.append(Diagnostic(rule, severity, node.span, message, advice))
        return ANY

    def report_unknown(self, rule: str, node: SyntaxNode, message: str, name: str, known: Iterable[str]) -> Type:
        meant = nearest(name, known) if len(self.diagnostics) < _MOST_SUGGESTIONS else None
        is_all_of_it = node.end - node.at == len(name) and self.source.text.startswith(name, node.at)
        fix = (Edit(node.span, meant),) if meant and is_all_of_it else ()
        advice = f"Did you mean {meant}?" if meant else CORRECT_IT
        self.diagnostics.append(Diagnostic(rule, "error", node.span, message, advice, fix))
        return ANY

    def report_repeated_name(self, name: str, first: SyntaxNode, again: SyntaxNode) -> None:
        line, _ = self.source.position(first.at)
        is_a_call = isinstance(again, tree.CallStatement)
        advice = "Give this call another name with `as`." if is_a_call else "Rename one of the two."
        self.report("repeated-name", again, f"The name {name} is already used on line {line}.", advice)

    def report_repeated_names(
        self, nodes: Sequence[tree.DeclarationStatement | tree.EnumChoice | tree.Definition]
    ) -> None:
        first: dict[str, SyntaxNode] = {}
        for node in nodes:
            if first.setdefault(node.name, node) is not node:
                self.report_repeated_name(node.name, first[node.name], node)

    def report_repeated_keys(self, assignments: Sequence[tree.Assignment], is_refused: bool) -> None:
        """Where that is allowed, the last counts."""
        first: dict[str, SyntaxNode] = {}
        for each in assignments:
            if first.setdefault(each.key.name, each) is not each:
                line, _ = self.source.position(first[each.key.name].at)
                message = f"{each.key} is given twice, here and on line {line}."
                self.report("repeated-key", each, message, "Keep one of the two.", "error" if is_refused else "warning")

    def report_cycle(self, circle: Sequence[SyntaxNode]) -> None:
        """As graphlib gives it: each is needed by the next, and the last is the first again."""
        steps = [node for node in circle[:0:-1] if isinstance(node, tree.DeclarationStatement | tree.CallStatement)]
        listed = " needs ".join(each.name for each in (*steps, steps[0]))
        self.report("circle", steps[0], f"These wait for each other: {listed}.")
