"""Evaluating expressions in which some values are invented.

What follows from an invented value is marked as one, and what fails on one is replaced by another. So a failure that is
left follows from real values alone. It is reported, and then replaced too, so that the mistakes after it are found.

tests/fast/test_invented_values.py checks it against the plain evaluator.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from caper_like.base.debug_log import expecting
from caper_like.base.errors import Problem
from caper_like.base.secret_names import HIDDEN, names_a_secret
from caper_like.wdl.evaluation import operators
from caper_like.wdl.evaluation.evaluator import EvaluationError, Evaluator
from caper_like.wdl.evaluation.file_library import Files, bytes_in_a
from caper_like.wdl.evaluation.paths import MakePath
from caper_like.wdl.evaluation.stub_values import (
    FILE_SIZE,
    UNKNOWN,
    WORD,
    Invented,
    NotMade,
    example_of,
    invented,
    may_be_either,
    origins_in,
    parts_of,
    plain,
)
from caper_like.wdl.evaluation.values import BadValue, File, Pair, Record, Undefined, Value, coerce, shown
from caper_like.wdl.reading.expressions import Expression, Literal, Member, Placeholder, Text
from caper_like.wdl.reading.program import Declaration
from caper_like.wdl.reading.signatures import signatures_of
from caper_like.wdl.reading.source import Source
from caper_like.wdl.types import ANY, Type

_MOVING_ITEMS = ("length", "zip", "cross", "chunk", "keys", "values", "as_pairs")
_MOVING_INNER_ITEMS = ("flatten", "transpose", "unzip")
_BY_KEYS = ("as_map", "collect_by_key")
_ADVICE = "Correct the WDL or the input."


class StubEvaluator(Evaluator):
    def __init__(
        self,
        source: Source,
        value_of: Callable[[str], Value],
        files: Files,
        on_mistake: Callable[[Problem], None],
        make_path: MakePath | None = None,
        on_possible_mistake: Callable[[Problem, frozenset[str]], None] = lambda problem, origins: None,
    ) -> None:
        """`files` raises NotMade for a file that it cannot read or measure, through no fault of the user's.

        A possible mistake is a failure on real values, to which the invented ones in `origins` have led.
        """
        super().__init__(source, value_of, files, make_path)
        self._on_mistake, self._on_possible_mistake = on_mistake, on_possible_mistake
        self._subject = ""
        self._open_placeholders = 0
        self._name = "value"
        self._failed_at = 0

    # A mistake is reported, and never raised.

    def evaluate(self, expression: Expression, subject: str, wanted: Type | Callable[[Value], Value] = ANY) -> Value:
        self._subject = subject
        try:
            value = super().evaluate(expression, subject, wanted)
        except EvaluationError as error:
            self._report(str(error))
            value = "" if self._in_command else self._after_a_mistake(wanted if isinstance(wanted, Type) else ANY)
        return plain(value) if self._in_command else value

    def declared(self, declaration: Declaration, given: Mapping[str, Value], subject: str) -> Value:
        self._name = declaration.name
        value = given.get(declaration.name) if declaration.is_input else None
        origins = origins_in(value)
        if origins and plain(value) is None and declaration.has_a_default_for_undefined(self._dialect):
            return invented(self.declared(declaration, {}, subject), origins)
        if declaration.expression and not (declaration.is_input and declaration.name in given):
            return self.evaluate(declaration.expression, subject, declaration.type)
        with self.blaming(declaration, subject):
            return self.fit(value, declaration.type) if origins else self._given_to(declaration, given)
        return self._after_a_mistake(declaration.type)

    @contextmanager
    def blaming(self, declaration: Declaration, subject: str) -> Iterator[None]:
        try:
            yield
        except BadValue as reason:
            self._report(self._sentence(declaration.at, subject, reason))

    def _report(self, message: str) -> None:
        self._on_mistake(self._source.problem(self._failed_at, message, _ADVICE))

    def _sentence(self, at: int, subject: str, reason: BadValue) -> str:
        self._failed_at = at
        return f"Failed to evaluate {subject}: {reason}."

    def _shown(self, name: str) -> str:
        value = self._value_of(name)
        is_text = isinstance(value, str) and not isinstance(value, File)
        return HIDDEN if is_text and names_a_secret(name.rpartition(".")[2]) else shown(value)

    def _after_a_mistake(self, wanted: Type) -> Invented:
        origin = f"the mistake in line {self._source.position(self._failed_at)[0]}"
        return invented(example_of(wanted, self._name), [origin], not wanted.optional)

    # Types.

    def _as_wanted(self, value: Value, wanted: Type | Callable[[Value], Value]) -> Value:
        if isinstance(wanted, Type) and origins_in(value):
            return self.fit(value, wanted)
        return super()._as_wanted(value, wanted)

    def fit(self, value: Value, wanted: Type) -> Value:
        """Of a value with something invented in it."""
        fit, members = self._as_wanted, wanted.all_members
        match wanted.kind, value:
            case "Any", _:
                return value
            case "Array", list():
                return [fit(item, wanted.parameters[0]) for item in value]
            case "Map", dict():
                keys, items = wanted.parameters
                return {fit(key, keys): fit(item, items) for key, item in value.items()}
            case "Pair", Pair():
                return Pair(*map(fit, value, wanted.parameters))
            case "Struct", dict():
                return Record((name, fit(value.get(name), member)) for name, member in members.items())
            case "Object", Record():
                return value
        try:
            fitted = coerce(plain(value), wanted, self._dialect)
        except BadValue:
            fitted = example_of(wanted, self._name)
        return Invented(fitted, origins_in(value), not wanted.optional or not may_be_either(value))

    # Expressions.

    def _from(self, operands: list[Value], compute: Callable[..., Value]) -> Value:
        """For a result that follows from every part of its operands."""
        origins = origins_in(operands)
        if not origins:
            return compute(*operands)
        values = plain(operands)
        result = UNKNOWN
        try:
            result = UNKNOWN if values is UNKNOWN else compute(*values)
        except Undefined:
            if any(each is None for each in operands):
                raise
            result = None
        except BadValue:  # noqa: S110
            pass
        self._failed = None
        return invented(result, origins)

    def _value(self, expression: Expression) -> Value:
        try:
            match expression:
                case Text(_, parts):
                    texts = [part if isinstance(part, str) else self._value(part) for part in parts]
                    text = "".join(map(plain, texts))
                    origins = origins_in(texts)
                    return Invented(text, origins, is_defined=True) if origins else text
                case Member(_, owner, name, ""):
                    return self._item_of(self._value(owner), name, operators.item_of)
            return super()._value(expression)
        except BadValue:
            self._failed = self._failed or expression
            raise

    def _item_of(self, container: Value, index: Value, look_up: Callable[[Value, Value], Value]) -> Value:
        if isinstance(container, Invented):
            return self._from([container, index], look_up)
        return self._from([index], lambda known: look_up(container, known))

    def _placeholder(self, placeholder: Placeholder) -> Value:
        value = None
        as_in_a_run = super()._placeholder
        self._open_placeholders += 1
        try:
            with expecting(Undefined):
                value = self._value(placeholder.inner)
        finally:
            self._open_placeholders -= 1
        self._failed = None

        def spell(inner: Value, options: dict[str, Value]) -> str:
            at = placeholder.at
            known: dict[str, Expression] = {name: Literal(at, each) for name, each in options.items()}
            return as_in_a_run(Placeholder(at, Literal(at, inner), known))

        text = self._from([value, {name: self._value(each) for name, each in placeholder.options.items()}], spell)
        return text if isinstance(plain(text), str) else invented(WORD, origins_in(text))

    def _operation(self, operator: str, operands: list[Expression]) -> Value:
        as_in_a_run = super()._operation

        def compute(*values: Value) -> Value:
            return as_in_a_run(operator, [Literal(0, each) for each in values])

        if operator in ("if", "&&", "||"):
            first = self._value(operands[0])
            rest = operands[1:]
            if isinstance(first, Invented):
                return self._chosen_by(first, *rest) if operator == "if" else self._joined(operator, first, rest[0])
            if operator == "if" or operators.truth(first) == (operator == "||"):
                return as_in_a_run(operator, [Literal(0, first), *rest])
            return self._from([first, self._value(rest[0])], compute)
        values = [self._value(each) for each in operands]
        match operator, values:
            case "array" | "pair", _:
                return compute(*values)
            case "map", _ if not origins_in(values[::2]):
                return compute(*values)
            case "index", [container, index]:
                return self._item_of(container, index, compute)
            case "/" | "%", [Invented(), 0]:
                return compute(1, 0)
            case "==" | "!=", [Invented(is_defined=True), None]:
                return operator == "!="
        return self._from(values, compute)

    def _if_it_works(self, expression: Expression, origins: frozenset[str]) -> Value:
        """Of one that is reached only because of an invented value."""
        try:
            return self._value(expression)
        except BadValue as reason:
            only_gives_no_text = isinstance(reason, Undefined) and self._open_placeholders
            if not only_gives_no_text:
                message = str(self._error(self._failed or expression, self._subject, reason))
                self._on_possible_mistake(self._source.problem(self._failed_at, message, _ADVICE), origins)
            self._failed = None
            return UNKNOWN

    def _chosen_by(self, condition: Invented, then: Expression, otherwise: Expression) -> Invented:
        branches = (otherwise, then) if condition.value is False else (then, otherwise)
        for branch in branches:
            value = self._if_it_works(branch, condition.origins)
            if value is not UNKNOWN:
                break
        return invented(value, condition.origins)

    def _joined(self, operator: str, first: Invented, other: Expression) -> Value:
        deciding = operator == "||"
        second = self._if_it_works(other, first.origins)
        if second is deciding:
            return deciding
        return invented(deciding if first.value is deciding else plain(second), first.origins | origins_in(second))

    # Functions.

    def _apply(self, function: str, arguments: list[Value]) -> Value:
        as_in_a_run = super()._apply

        def compute(*values: Value) -> Value:
            return as_in_a_run(function, list(values))

        match function, arguments:
            case "size", [files, *unit]:
                return self._from([self._bytes_in(files), *unit], self._in_unit)
            case "glob", [pattern]:
                return invented(self._from([pattern], compute), ["glob"], is_defined=True)
            case _, [path, *_] if function.startswith("read_"):
                return self._read(function, path, lambda: self._from(arguments, compute))
            case "select_first", [list(items), *default]:
                arguments = [_up_to_the_first_that_is_defined(items), *default]
        if _leaves_invented_values_alone(function, arguments):
            return compute(*arguments)
        return self._from(arguments, compute)

    def _read(self, function: str, path: Value, read: Callable[[], Value]) -> Value:
        """A path that is invented is never opened."""
        origins = origins_in(path)
        try:
            if not origins:
                return read()
        except NotMade as file:
            origins = frozenset([f"the content of {file}"])
        result = signatures_of(function)[0].result
        return Invented(example_of(result, self._name), origins, is_defined=result.kind != "Any")

    def _bytes_in(self, value: Value) -> Value:
        if isinstance(value, Invented):
            return Invented(0 if value.value is None else FILE_SIZE, value.origins)
        if isinstance(value, str):
            try:
                return super()._apply("size", [value])
            except NotMade as file:
                return invented(FILE_SIZE, [f"the size of {file}"])
        is_array = isinstance(value, list)  # elsewhere only a File is a path
        parts = (part for part in parts_of(value) if is_array or isinstance(part, File) or not isinstance(part, str))
        return self._from([list(map(self._bytes_in, parts))], sum)

    def _in_unit(self, size: float, unit: str = "B") -> float:
        return size / bytes_in_a(unit, self._dialect)


def _up_to_the_first_that_is_defined(items: list[Value]) -> list[Value]:
    ends = (number + 1 for number, item in enumerate(items) if item is not None and not may_be_either(item))
    return items[: next(ends, None)]


def _leaves_invented_values_alone(function: str, arguments: list[Value]) -> bool:
    """Whether it would only count or move them, so that the shape of its result is real."""
    if function == "defined":
        return not any(map(may_be_either, arguments))
    if not arguments or any(isinstance(each, Invented) for each in arguments):
        return False
    items = parts_of(arguments[0])
    if function in ("select_first", "select_all"):
        return not any(map(may_be_either, items))
    if function in _MOVING_INNER_ITEMS:
        return not any(isinstance(item, Invented) for item in items)
    if function in _BY_KEYS:
        return all(isinstance(item, Pair) and not origins_in(item.left) for item in items)
    return function in _MOVING_ITEMS or (function == "contains_key" and not origins_in(arguments[1]))
