"""Linking a file to its imports, and finding the types and tasks that it names."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from caper_like.wdl.reading import tree
from caper_like.wdl.reading.analysis import Analysis, Binding, Callee
from caper_like.wdl.reading.cursor import DEEPEST
from caper_like.wdl.reading.expression_checker import ExpressionChecker
from caper_like.wdl.reading.expressions import SyntaxNode
from caper_like.wdl.types import ANY, Type

_BUILT_IN = ("Int", "Float", "Boolean", "String", "File", "Array", "Map", "Pair")


class Linker:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._document = analysis, analysis.document
        self.expressions = ExpressionChecker(analysis, self.resolve)
        self._undefined = {definition.name: definition for definition in analysis.document.types}
        self._being_defined: list[str] = []

    def link(self, imported: Mapping[str, Analysis]) -> None:
        """`imported` has the analysis of each import, by its target as written."""
        analysis = self._analysis
        for each in self._document.imports:
            other = imported[each.target]
            analysis.has_gaps |= other.has_gaps
            _, first = analysis.namespaces.setdefault(each.namespace, (each, other))
            if first is not other:
                message = f"Two imports are named {each.namespace}."
                analysis.report("repeated-name", each, message, "Rename one with `as`.")
            for name in each.type_aliases:
                if name not in other.named_types and not other.has_gaps:
                    message = f"{each.namespace} has no struct {name}."
                    analysis.report_unknown("unknown-type", each, message, name, other.named_types)
            for name, binding in other.named_types.items():
                self._add(each.type_aliases.get(name, name), binding.type, each)
        analysis.report_repeated_names(self._document.types)
        analysis.report_repeated_names([task for task in self._document.tasks if task.is_whole])
        while self._undefined:
            self._define(next(iter(self._undefined)))

    def declare(self, declarations: Sequence[tree.DeclarationStatement]) -> dict[str, Binding]:
        self._analysis.report_repeated_names(declarations)
        for each in declarations:
            self._analysis.types[each] = self.resolve(each.type, each)
        return {each.name: Binding(self._analysis.types[each], (each,)) for each in declarations}

    def resolve(self, written: Type, user: SyntaxNode) -> Type:
        analysis, name = self._analysis, written.struct_name
        if written.parameters:
            return replace(written, parameters=tuple(self.resolve(each, user) for each in written.parameters))
        if not name:
            return written
        if name in self._being_defined or len(self._being_defined) > DEEPEST // 3:
            return analysis.report("circle", user, f"The struct {name} contains itself, or is nested too deeply.")
        if name in self._undefined:
            self._define(name)
        binding = analysis.named_types.get(name, Binding(ANY))
        if not binding.definitions and not analysis.has_gaps:
            known = (*analysis.named_types, *_BUILT_IN)
            analysis.report_unknown("unknown-type", user, f"There is no type {name}.", name, known)
        analysis.definitions[user] = analysis.definitions.get(user, ()) + binding.definitions
        return replace(binding.type, optional=written.optional)

    def callee(self, call: tree.CallStatement) -> Callee | None:
        """None if there is none, or it has syntax errors."""
        *path, name = call.target.name.split(".")
        home = analysis = self._analysis
        for step in path:
            if step not in home.namespaces:
                if not home.document.errors:
                    message = f"Nothing is imported as {step}."
                    analysis.report_unknown("unknown-import", call, message, step, home.namespaces)
                return None
            imported, home = home.namespaces[step]
            analysis.definitions.setdefault(call, (imported,))
        callees: dict[str, tree.TaskDefinition | tree.WorkflowDefinition] = {
            task.name: task for task in home.document.tasks
        }
        if path and home.document.workflow:
            callees[home.document.workflow.name] = home.document.workflow
        if name not in callees and not home.document.errors:
            analysis.report_unknown("unknown-task", call, f"There is no task {call.target}.", name, callees)
        return Callee(home, callees[name]) if name in callees and callees[name].is_whole else None

    def _define(self, name: str) -> None:
        definition = self._undefined.pop(name)
        defined = ANY
        self._being_defined.append(name)
        if definition.is_whole and isinstance(definition, tree.EnumDefinition):
            from caper_like.wdl.reading.enums import enum_of

            declared = self.resolve(definition.value_type, definition) if definition.value_type else None
            defined = enum_of(definition, declared, self._analysis, self.expressions)
        elif definition.is_whole:
            members = self.declare(definition.declarations)
            defined = Type("Struct", members={member: each.type for member, each in members.items()})
        self._being_defined.pop()
        self._add(name, defined, definition)

    def _add(self, name: str, added: Type, origin: SyntaxNode) -> None:
        """In Cromwell, the last of several structs of one name counts."""
        analysis = self._analysis
        earlier = analysis.named_types.get(name, Binding(added))
        is_in_doubt = ANY in (earlier.type, added) or analysis.has_gaps
        if analysis.source.dialect.follows_spec and not is_in_doubt and _content(earlier.type) != _content(added):
            message = f"Two different {'enums' if added.choices else 'structs'} are named {name}."
            analysis.report("repeated-name", origin, message, "Rename the imported one with `alias`.")
        named = added if added.kind == "Any" else replace(added, struct_name=name)
        analysis.named_types[name] = Binding(named, (*earlier.definitions, origin))


def _content(named: Type) -> tuple[object, ...]:
    return list(named.members.items()), named.choices, named.value_type
