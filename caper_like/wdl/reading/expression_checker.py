"""The type of an expression. It objects only to what cannot work or would be ignored, and leaves the rest to the run."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from caper_like.wdl.reading import type_rules
from caper_like.wdl.reading.analysis import LATER_FUNCTION, Analysis, Binding
from caper_like.wdl.reading.cursor import NEEDS_VERSION
from caper_like.wdl.reading.expressions import (
    Apply,
    Expression,
    Literal,
    Member,
    Name,
    Operation,
    Placeholder,
    StructLiteral,
    SyntaxNode,
    Text,
)
from caper_like.wdl.reading.signatures import FUNCTIONS, signatures_of
from caper_like.wdl.reading.type_rules import BOOLEAN, FLOAT, INT, KEYED, NONE, NUMBERS, PRINTABLE, STRING, common, fits
from caper_like.wdl.types import ANY, Type

Names = Mapping[str, Binding]
MISMATCH = "type-mismatch"

_OF_LITERALS = {bool: BOOLEAN, int: INT, float: FLOAT}
_KIND_FOR_OPTION = {"sep": "Array", "true": "Boolean", "false": "Boolean"}
_IN_EVERY_VERSION = ("sep", "suffix", "unzip")
"""They came with 1.1, but miniwdl has them in older files too, and public pipelines rely on that."""


class ExpressionChecker:
    def __init__(self, analysis: Analysis, resolve: Callable[[Type, SyntaxNode], Type]) -> None:
        self._analysis, self._dialect, self._resolve = analysis, analysis.source.dialect, resolve
        self._report, self._unknown = analysis.report, analysis.report_unknown
        self._names: Names = {}
        self._used: dict[str, Binding] = {}
        self._placeholders = 0

    def check(self, expression: Expression, names: Names) -> dict[str, Binding]:
        """Returns the names that it uses. Its type goes into the analysis."""
        outer = self._names, self._used  # a type's first use leads here again, for the values of an enum
        self._names, self._used = names, {}
        self._type(expression)
        used = self._used
        self._names, self._used = outer
        return used

    def expect(self, expression: Expression, subject: str, wanted: Type) -> None:
        """Of one that has been checked."""
        found = self._analysis.types[expression]
        if not fits(found, wanted, self._dialect):
            self._report(MISMATCH, expression, f"{subject} must be {wanted}, but this is {found}.")
        elif found.optional and not wanted.optional and not self._dialect.is_draft:
            advice = "Give it a fallback with select_first([value, fallback]), or make the type optional with ?."
            message = f"{subject} must be {wanted}, but this may have no value."
            self._report("may-be-undefined", expression, message, advice)
        elif wanted.choices:
            self._expect_a_choice(expression, wanted)

    def _expect_a_choice(self, expression: Expression, enum: Type) -> None:
        if isinstance(expression, Text) and not expression.children:
            self._choice(expression, enum, "".join(map(str, expression.parts)))

    def _choice(self, node: SyntaxNode, enum: Type, name: str) -> Type:
        if name in enum.choices:
            return enum
        return self._unknown("unknown-choice", node, f"{enum.struct_name} has no choice {name}.", name, enum.choices)

    def _type(self, expression: Expression) -> Type:
        match expression:
            case Name(_, name) if name in self._names:
                found = self._use(expression, name)
            case Name(_, name):
                known = (each for each in self._names if not each.endswith("."))
                found = self._unknown("unknown-name", expression, f"{name} is not declared.", name, known)
            case Literal(_, value):
                found = _OF_LITERALS.get(type(value), NONE)
            case Text():
                for placeholder in expression.children:
                    self._type(placeholder)
                found = STRING
            case Placeholder():
                found = self._placeholder(expression)
            case Member():
                found = self._member(expression)
            case Apply():
                found = self._apply(expression, [self._type(argument) for argument in expression.arguments])
            case StructLiteral():
                found = self._members(expression)
            case _:
                assert isinstance(expression, Operation)
                found = self._operation(expression, [self._type(operand) for operand in expression.operands])
        self._analysis.types[expression] = found
        return found

    def _use(self, expression: Expression, name: str) -> Type:
        binding = self._names[name]
        self._used[name] = binding
        self._analysis.definitions[expression] = binding.definitions
        return binding.type

    def _placeholder(self, placeholder: Placeholder) -> Type:
        self._placeholders += 1
        *_, inner = [self._type(child) for child in placeholder.children]
        self._placeholders -= 1
        is_joined = inner.kind == "Array" and "sep" in placeholder.options
        if self._dialect.follows_spec and not (is_joined or inner.kind in (*PRINTABLE, "Any")):
            advice = 'Join an array with sep(" ", array).'
            self._report(MISMATCH, placeholder, f"{inner} cannot be put into text.", advice)
            return STRING
        for option in placeholder.options:
            kind = _KIND_FOR_OPTION.get(option, inner.kind)
            if inner.kind not in (kind, "Any"):
                message = f"`{option}=` works only on {'an' if kind == 'Array' else 'a'} {kind}, and this is {inner}."
                advice = "Remove it." if option == "sep" else "Remove it, or test the value, as in defined(x) or x > 0."
                is_refused = self._dialect.follows_spec
                self._report("ignored-option", placeholder, message, advice, "error" if is_refused else "warning")
                break
        return STRING

    def _member(self, member: Member) -> Type:
        owner, names = member.owner, self._names
        if isinstance(owner, Name) and f"{owner.name}." in names:
            output = f"{owner.name}.{member.name}"
            if output in names:
                self._analysis.call_outputs[member] = output
                return self._use(member, output)
            if owner.name not in names:
                outputs = (name for name in names if name.startswith(f"{owner.name}.") and name[-1] != ".")
                message = f"The call {owner.name} has no output {member.name}."
                return self._unknown("unknown-output", member, message, output, outputs)
        if isinstance(owner, Name) and owner.name not in names and self._may_be_an_enum(owner.name):
            enum = self._resolve(Type("Struct", struct_name=owner.name), member)
            self._analysis.choices.add(member)
            return self._choice(member, enum, member.name) if enum.choices else ANY
        found = self._type(owner)
        if found.kind in ("Any", "Object", "Map"):
            return ANY
        if found.optional and not self._placeholders:
            self.expect(owner, str(owner), replace(found, optional=False))
        members = found.all_members
        if member.name not in members:
            message = f"{found} has no member {member.name}."
            return self._unknown("unknown-member", member, message, member.name, members)
        return members[member.name]

    def _may_be_an_enum(self, name: str) -> bool:
        named = self._analysis.named_types.get(name)
        return named.type.kind != "Struct" if named else self._analysis.has_gaps and self._dialect.has("1.3")

    def _members(self, literal: StructLiteral) -> Type:
        struct = self._resolve(literal.type, literal)
        if struct.kind == "Enum":
            advice = f"Name one of its choices, as in {struct}.{next(iter(struct.choices))}"
            struct = self._report(MISMATCH, literal, f"{struct} is an enum, not a struct.", advice)
        for name, value in literal.values.items():
            self._type(value)
            if name in struct.members:
                self.expect(value, name, struct.members[name])
            elif struct.kind == "Struct":
                self._unknown("unknown-member", value, f"{struct} has no member {name}.", name, struct.members)
        for name, member in struct.members.items():
            if name not in literal.values and not member.optional:
                self._report("missing-member", literal, f"This {struct} lacks its member {name} ({member}).", "Add it.")
        return struct

    def _operation(self, operation: Operation, operands: list[Type]) -> Type:
        kinds = {operand.kind for operand in operands} - {"Any"}
        match operation.operator, operands:
            case "array", _:
                return self._array(operation, operands)
            case "map", _:  # its values may differ, since it may be meant for a struct
                return Type("Map", (common(operands[::2]), common(operands[1::2])))
            case "pair", _:
                return Type("Pair", tuple(operands))
            case "if", [condition, *branches] if condition.kind in ("Boolean", "Any"):
                either = common(branches)  # Cromwell takes `if defined(x) then x else 0` for a value
                return either if self._dialect.follows_spec else replace(either, optional=False)
            case "if", [condition, *_]:
                return self._report(MISMATCH, operation, f"A condition must be Boolean, but this is {condition}.")
            case "index", [container, index] if container.kind == "Array" and index.kind in ("Int", "Any"):
                return container.parameters[0]
            case "index", [container, _] if container.kind in (*KEYED, "Any"):
                return container.parameters[1] if container.parameters else ANY
            case "!" | "&&" | "||", _ if kinds <= {"Boolean"}:
                return BOOLEAN
            case "==" | "!=", _ if "Enum" not in kinds:
                return BOOLEAN
            case "==" | "!=", [left, right] if fits(left, right, self._dialect):
                enum = left if left.choices else right
                for operand in operation.operands:
                    self._expect_a_choice(operand, enum)
                return BOOLEAN
            case "<" | "<=" | ">" | ">=", _ if kinds <= {*NUMBERS} or kinds in ({"String"}, {"Boolean"}):
                return BOOLEAN
            case "+" | "-" | "*" | "/" | "%" | "**", _ if kinds <= {*NUMBERS}:
                is_known = all(operand.kind != "Any" for operand in operands)
                if not is_known:
                    return ANY
                return FLOAT if "Float" in kinds else INT
            case "+", [_, _] if kinds <= {*PRINTABLE} and kinds & {"String", "File", "Directory"}:
                return STRING
        sign = operation.operator.replace("index", "[]")
        listed = " and ".join(map(str, operands))
        return self._report(MISMATCH, operation, f"{sign} does not work on {listed}.")

    def _array(self, literal: Operation, items: list[Type]) -> Type:
        odd = type_rules.odd_pair(items) if self._dialect.follows_spec else None
        if odd:
            message = f"An array cannot hold both {odd[0]} and {odd[1]}."
            return self._report(MISMATCH, literal, message, "Give its items one type, or use a Pair or a struct.")
        return Type("Array", (common(items),))

    def _apply(self, call: Apply, arguments: list[Type]) -> Type:
        name = call.function
        if name == "value":
            return self._value(call, arguments)
        if name not in FUNCTIONS:
            return self._unknown("unknown-function", call, f"There is no function {name}.", name, sorted(FUNCTIONS))
        for signature in signatures_of(name):
            bound: dict[str, Type] = {}
            pairs = zip(arguments, signature.parameters, strict=True)
            if len(arguments) == len(signature.parameters) and all(self._binds(*pair, bound) for pair in pairs):
                self._require(signature.since, call)
                is_ambiguous = len(signatures_of(name)) > 1 and any(each.kind == "Any" for each in arguments)
                return ANY if is_ambiguous else type_rules.filled(signature.result, bound)
        forms = [each for each in signatures_of(name) if self._dialect.has(each.since) or name in _IN_EVERY_VERSION]
        takes = " or ".join(f"({', '.join(map(str, form.parameters))})" for form in forms)
        return self._cannot_take(call, arguments, f"It takes {takes}." if takes else "It needs a later version of WDL.")

    def _value(self, call: Apply, arguments: list[Type]) -> Type:
        """It has no signature, since what it gives depends on the enum."""
        self._require("1.3", call)
        match arguments:
            case [enum] if enum.value_type and (self._placeholders or not enum.optional):
                return enum.value_type
            case [enum] if enum.kind == "Any" and (self._analysis.has_gaps or self._analysis.diagnostics):
                return ANY  # an earlier mistake may be why
        return self._cannot_take(call, arguments, "It takes a choice of an enum, which is not optional.")

    def _cannot_take(self, call: Apply, arguments: list[Type], advice: str) -> Type:
        return self._report(MISMATCH, call, f"{call.function} cannot take ({', '.join(map(str, arguments))}).", advice)

    def _require(self, level: str, call: Apply) -> None:
        if self._dialect.has(level):
            return
        message = f"This use of {call.function} needs WDL {level}, and this file is {self._dialect.version}."
        advice = f"Do without it, or begin the file with: version {level}"
        if call.function in _IN_EVERY_VERSION:
            self._report(LATER_FUNCTION, call, message, advice, "warning")
        else:
            self._report(NEEDS_VERSION, call, message, advice)

    def _binds(self, found: Type, pattern: Type, bound: dict[str, Type]) -> bool:
        if pattern.kind in ("X", "Y"):
            bound.setdefault(pattern.kind, replace(found, optional=False) if pattern.optional else found)
            return True
        if found.optional and self._dialect.follows_spec and not self._placeholders:
            return False
        if pattern.kind in ("P", "Text"):
            accepted = PRINTABLE if pattern.kind == "P" else ("String",)
            return found.kind in (*accepted, "Any")
        found = type_rules.as_pairs(found, self._dialect) if pattern.kind == "Array" else found
        if found.kind == pattern.kind:
            return all(self._binds(*pair, bound) for pair in zip(found.parameters, pattern.parameters, strict=True))
        if pattern.kind == "Map":
            return found.kind in (*KEYED, "Any")
        return (not pattern.parameters and fits(found, pattern, self._dialect)) or found.kind == "Any"
