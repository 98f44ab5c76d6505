"""Evaluating a checked expression."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from caper_like.base.debug_log import expecting
from caper_like.base.errors import LOW_MEMORY_ADVICE
from caper_like.base.worker import announce
from caper_like.wdl.evaluation import operators
from caper_like.wdl.evaluation.file_library import FileLibrary, Files
from caper_like.wdl.evaluation.library import PURE, TAKE_UNDEFINED
from caper_like.wdl.evaluation.paths import MakePath, matching_item, with_paths, with_paths_as_in
from caper_like.wdl.evaluation.values import (
    BadValue,
    File,
    Pair,
    Record,
    Undefined,
    Value,
    coerce,
    is_primitive,
    shown,
    text_of,
)
from caper_like.wdl.reading import text_literals
from caper_like.wdl.reading.expressions import (
    Apply,
    Expression,
    Literal,
    Member,
    Name,
    Operation,
    Placeholder,
    StructLiteral,
    Text,
)
from caper_like.wdl.reading.program import Declaration
from caper_like.wdl.reading.source import Source
from caper_like.wdl.types import ANY, Type

_MOST_VALUES_SHOWN = 6
_LONGEST_EXPRESSION_SHOWN = 200


class EvaluationError(Exception):
    """A whole sentence, with the file, the line and the values."""


class Evaluator:
    def __init__(
        self, source: Source, value_of: Callable[[str], Value], files: Files, make_path: MakePath | None = None
    ) -> None:
        self._source, self._dialect, self._value_of, self._files = source, source.dialect, value_of, files
        self._looks_for_paths = self._dialect.has("1.2")
        self._make_path = make_path or (lambda text, wanted: files.path_of(text, wanted, source))
        self._in_command = False
        self._failed: Expression | None = None

    def evaluate(self, expression: Expression, subject: str, wanted: Type | Callable[[Value], Value] = ANY) -> Value:
        """`subject` names it in an error, as in "the output bam of align[3]". `wanted` may be a check of its own."""
        self._failed = None
        before = announce(lambda: f"evaluating {subject} at {self._source.line_at(expression.at)}")
        try:
            return self._as_wanted(self._value(expression), wanted)
        except BadValue as reason:
            raise self._error(self._failed or expression, subject, reason) from None
        except MemoryError:  # noqa: S110
            pass  # the message can be made only once the half-made value is let go of
        finally:
            announce(before)
        shortage = BadValue(f"launcher ran out of memory. {LOW_MEMORY_ADVICE}")
        raise EvaluationError(self._sentence(expression.at, subject, shortage))

    def _as_wanted(self, value: Value, wanted: Type | Callable[[Value], Value]) -> Value:
        if not isinstance(wanted, Type):
            return wanted(value)
        return coerce(self._with_paths(value, wanted), wanted, self._dialect)

    def _with_paths(self, value: Value, wanted: Type) -> Value:
        return with_paths(value, wanted, self._make_path) if self._looks_for_paths else value

    def passed(self, expression: Expression, subject: str, wanted: Type) -> Value:
        """To a call. Its paths are the caller's, and the rest is coerced by the rules of what is called."""
        return self.evaluate(expression, subject, lambda value: self._with_paths(value, wanted))

    def declared(self, declaration: Declaration, given: Mapping[str, Value], subject: str) -> Value:
        """An input takes the value that it is given, and otherwise its default."""
        is_given = declaration.is_input and declaration.name in given
        if declaration.expression and not is_given:
            return self.evaluate(declaration.expression, subject, declaration.type)
        with self.blaming(declaration, subject):
            return self._given_to(declaration, given)

    def _given_to(self, declaration: Declaration, given: Mapping[str, Value]) -> Value:
        is_given = declaration.is_input and declaration.name in given
        if declaration.is_required and not is_given:
            raise BadValue("this input is required, and was not given")
        return coerce(given[declaration.name] if is_given else None, declaration.type, self._dialect)

    @contextmanager
    def blaming(self, declaration: Declaration, subject: str) -> Iterator[None]:
        try:
            yield
        except BadValue as reason:
            raise EvaluationError(self._sentence(declaration.at, subject, reason)) from None

    def command(self, command: Text, subject: str) -> str:
        self._in_command = True
        try:
            text: str = self.evaluate(command, subject)
        finally:
            self._in_command = False
        return text if self._dialect.follows_spec else text_literals.normalized(text)

    def _error(self, failed: Expression, subject: str, reason: BadValue) -> EvaluationError:
        names = (each.name if isinstance(each, Name) else getattr(each, "call_output", "") for each in failed.walk())
        values = [f"{name} is {self._shown(name)}" for name in dict.fromkeys(filter(None, names))]
        where = f", where {', '.join(values[:_MOST_VALUES_SHOWN])}" if values else ""
        text = str(failed)[:_LONGEST_EXPRESSION_SHOWN]
        return EvaluationError(f"{self._sentence(failed.at, subject, reason)} The expression is {text}{where}.")

    def _shown(self, name: str) -> str:
        return shown(self._value_of(name))

    def _sentence(self, at: int, subject: str, reason: BadValue) -> str:
        return f"Failed to evaluate {subject} at {self._source.line_at(at)}: {reason}."

    def _value(self, expression: Expression) -> Value:
        try:
            match expression:
                case Name(_, name):
                    return self._value_of(name)
                case Literal(_, value):
                    return value
                case Text(_, parts):
                    return "".join(part if isinstance(part, str) else self._value(part) for part in parts)
                case Placeholder():
                    return self._placeholder(expression)
                case Member(_, owner, name, output):
                    return self._value_of(output) if output else operators.item_of(self._value(owner), name)
                case Apply(_, function, arguments):
                    return self._apply(function, [self._value(argument) for argument in arguments])
                case StructLiteral(_, declared, values):
                    record = Record((name, self._value(value)) for name, value in values.items())
                    return self._as_wanted(record, declared)
            assert isinstance(expression, Operation)
            result = self._operation(expression.operator, expression.operands)
            return float(result) if expression.is_float and type(result) is int else result
        except BadValue:
            self._failed = self._failed or expression
            raise

    def _operation(self, operator: str, operands: list[Expression]) -> Value:
        dialect = self._dialect
        if operator in ("if", "&&", "||"):
            first = self._value(operands[0])
            if first is None and operator == "if" and not dialect.follows_spec:
                raise BadValue("its condition is undefined")  # also in a command, as in Cromwell
            first = operators.truth(first)
            if operator == "if":
                return self._value(operands[1 if first else 2])
            is_decided = first if operator == "||" else not first
            return first if is_decided else operators.truth(self._value(operands[1]))
        values = [self._value(operand) for operand in operands]
        match operator, values:
            case "array", _:
                return operators.unified(values, dialect)
            case "map", _:
                if not all(map(is_primitive, values[::2])):
                    raise BadValue("the keys of a Map must be text, numbers or Booleans")
                return dict(zip(values[::2], values[1::2], strict=True))
            case "pair", _:
                return Pair(*values)
            case "index", [container, index]:
                return operators.item_of(container, self._matching_item(container, index))
            case "==" | "!=", [left, right] if self._looks_for_paths:
                values = [with_paths_as_in(left, right, self._is_same), right]
            case _, [only]:
                return operators.unary(operator, only)
        if self._in_command and None in values and not dialect.has("1.1"):
            return None  # also for ==
        return operators.binary(operator, values[0], values[1], dialect)

    def _apply(self, function: str, arguments: list[Value]) -> Value:
        if function not in TAKE_UNDEFINED and any(argument is None for argument in arguments):
            raise Undefined
        try:
            if self._looks_for_paths:
                arguments = self._with_full_paths(function, arguments)
            if function in PURE:
                return PURE[function](self._dialect, *arguments)
            return getattr(FileLibrary(self._files, self._dialect), function)(*arguments)
        except (TypeError, AttributeError, ValueError):  # what comes from read_json or an Object has had no type check
            raise BadValue(f"{function} cannot take {', '.join(map(shown, arguments))}") from None

    def _with_full_paths(self, function: str, arguments: list[Value]) -> list[Value]:
        match function, arguments:
            case "contains" | "contains_key", [container, sought]:
                return [container, self._matching_item(container, sought)]
            case "join_paths", [[str(first), *rest]] if self._dialect.has("1.3"):
                return [[self._files.in_work_folder(first, self._source), *rest]]
            case "join_paths", [first, rest] if self._dialect.has("1.3"):
                return [self._in_full(first), rest]
            case _, [first, *rest] if function == "size" or function.startswith("read_"):
                return [self._in_full(first), *rest]
        return arguments

    def _in_full(self, value: Value) -> Value:
        if isinstance(value, list):
            return [self._in_full(item) for item in value]
        is_text = isinstance(value, str) and not isinstance(value, File)
        return self._files.in_full(value, self._source) if is_text else value

    def _is_same(self, one: str, other: str) -> bool:
        return self._files.is_same(one, other, self._source)

    def _matching_item(self, container: Value, sought: Value) -> Value:
        return matching_item(container, sought, self._is_same) if self._looks_for_paths else sought

    def _placeholder(self, placeholder: Placeholder) -> str:
        dialect = self._dialect
        value = None
        with expecting(Undefined):
            value = self._value(placeholder.inner)
        self._failed = None
        heeds_options = self._in_command or dialect.follows_spec
        options = placeholder.options if heeds_options else {}

        def option(name: str) -> str:
            return text_of(self._value(options[name]), dialect) if name in options else ""

        if value is None:
            return option("default")
        if isinstance(value, bool) and ("true" in options or "false" in options):
            return option("true" if value else "false")
        if isinstance(value, list) and "sep" in options:
            return option("sep").join("" if item is None else text_of(item, dialect) for item in value)
        if isinstance(value, list) and heeds_options:
            raise BadValue('an array needs sep, as in ~{sep=" " files}')
        return text_of(value, dialect) if heeds_options else self._as_cromwell_prints(value, in_quotes=False)

    def _as_cromwell_prints(self, value: Value, in_quotes: bool = True) -> str:
        """As Cromwell writes any value into a string."""
        if isinstance(value, list | Pair):
            listed = ", ".join(map(self._as_cromwell_prints, value))
            return f"[{listed}]" if isinstance(value, list) else f"({listed})"
        if isinstance(value, dict):
            keys = map(self._as_cromwell_prints, value)
            items = map(self._as_cromwell_prints, value.values())
            listed = ", ".join(f"{key}: {item}" for key, item in zip(keys, items, strict=True))
            return f"{{{listed}}}"
        if isinstance(value, str) and in_quotes:
            return f'"{value}"'
        return "null" if value is None else text_of(value, self._dialect)
