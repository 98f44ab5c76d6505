"""Parsing types, expressions and commands."""

import math
import re

from caper_like.base.lazy import lazy_pattern
from caper_like.wdl.reading import text_literals
from caper_like.wdl.reading.cursor import Cursor, ParseError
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
from caper_like.wdl.types import INT_RANGE, PRIMITIVES, Type

_LOOSEST_FIRST = ("||", "&&", "== !=", "< <= > >=", "+ -", "* / %", "**")
_BINDING = {sign: rank for rank, signs in enumerate(_LOOSEST_FIRST, 1) for sign in signs.split()}
_OPTIONS = ("sep", "true", "false", "default")
_PARAMETERS = {"Array": 1, "Map": 2, "Pair": 2}
# Each finds the next escape, placeholder or end of its kind of text.
_IN_STRING = {quote: lazy_pattern(rf"\\.|[~$]\{{|[{quote}\n]") for quote in "\"'"}
_IN_META_STRING = {quote: lazy_pattern(rf"\\.|{quote}") for quote in "\"'"}
_IN_MULTI_LINE_STRING = lazy_pattern(r"\\.|[~$]\{|>>>")


class ExpressionParser(Cursor):
    def type(self) -> Type:
        """A struct or an enum has only its name so far."""
        self.descend()
        kind = self.name("a type")
        parameters = list[Type]()
        for position in range(_PARAMETERS.get(kind, 0)):
            self.expect("," if position else "[")
            parameters.append(self.type())
        if parameters:
            self.expect("]")
        self.depth -= 1
        nonempty = self.take("+")
        optional = self.take("?")
        is_in_this_version = kind != "Directory" or self.dialect.has_directories
        is_built_in = kind in (*PRIMITIVES, *_PARAMETERS, "Object") and is_in_this_version
        if is_built_in:
            return Type(kind, tuple(parameters), optional=optional, nonempty=nonempty)
        return Type("Struct", optional=optional, struct_name=kind)

    def expression(self, loosest: int = 1) -> Expression:
        at, depth = self.at, self.depth
        self.descend()
        left = self._unary()
        while (binding := _BINDING.get(self.token, 0)) >= loosest:
            if self.token == "**":
                self.require("1.2", "**")
            self.descend()
            left = Operation(at, self.advance(), [left, self.expression(binding + 1)], end=self.passed)
        self.depth = depth
        return left

    def command(self) -> Text:
        """With its indent, as it is written."""
        at = self.at
        marks = "~" if self.token == "<<<" else "~$"
        if self.dialect.is_draft:
            marks = "$"
        if self.token not in ("{", "<<<"):
            raise self.unexpected("'<<<'")
        closing = "}" if self.token == "{" else ">>>"
        escape = r"\\>>>|" if self.dialect.follows_spec else ""
        parts = self._parts(re.compile(rf"{escape}[{marks}]\{{|{closing}"), "command")
        return Text(at, parts, end=self.passed)

    def plain_string(self) -> str:
        """One in which ~{ means nothing."""
        if self.token not in _IN_META_STRING:
            raise self.unexpected("a string")
        parts = self._parts(_IN_META_STRING[self.token], "string")
        return text_literals.unescape("".join(map(str, parts)), self.dialect)

    def number(self) -> Literal:
        at = self.at
        sign = -1 if self.take("-") else 1
        token = self.token
        if not re.match(r"\.?[0-9]", token):
            raise self.unexpected("a value")
        is_int = token.isdecimal() or token[:2].lower() == "0x"
        value: int | float
        if is_int:
            value = sign * int(token[:40], 10 if token.isdecimal() else 16)
            is_too_large = value not in INT_RANGE
        else:
            value = sign * float(token)
            is_too_large = math.isinf(value)
        if is_too_large:
            raise self.error("This number is too large.", "An Int has 64 bits, and a Float ends at 1e308.")
        self.advance()
        return Literal(at, value, end=self.passed)

    def _unary(self) -> Expression:
        at = self.at
        if self.token in ("!", "-", "+"):
            self.descend()
            if self.token == "-" and self.following[:1].isdecimal():
                return self.number()
            return Operation(at, self.advance(), [self._unary()], end=self.passed)
        value = self._primary()
        while self.token in (".", "["):
            self.descend()
            if self.advance() == ".":
                value = Member(at, value, self.name(), end=self.passed)
            else:
                index = self.expression()
                self.expect("]")
                value = Operation(at, "index", [value, index], end=self.passed)
        return value

    def _primary(self) -> Expression:
        at, token = self.at, self.token
        if token in _IN_STRING:
            parts = self._parts(_IN_STRING[token], "string")
            parts = [text_literals.unescape(p, self.dialect) if isinstance(p, str) else p for p in parts if p != ""]
            return Text(at, parts, end=self.passed)
        if token == "<<<":
            self.require("1.2", "A multi-line string")
            parts = self._parts(_IN_MULTI_LINE_STRING, "string")
            return Text(at, text_literals.multi_line_string(parts, self.dialect), end=self.passed)
        if self.take("["):
            return Operation(at, "array", [self.expression() for _ in self.items("]")], end=self.passed)
        if self.take("{"):
            return Operation(at, "map", [each for _ in self.items("}") for each in self._entry()], end=self.passed)
        if self.take("("):
            left = self.expression()
            right = self.expression() if self.take(",") else None
            self.expect(")")
            return Operation(at, "pair", [left, right], end=self.passed) if right else left
        return self._word() if token.isidentifier() else self.number()

    def _word(self) -> Expression:
        at = self.at
        word = self.name("a value")
        if word in ("true", "false"):
            return Literal(at, word == "true", end=self.passed)
        if word == "None" and self.dialect.has("1.1"):
            return Literal(at, None, end=self.passed)
        if word == "if":
            operands = [self.expression()]
            for keyword in ("then", "else"):
                self.expect(keyword)
                operands.append(self.expression())
            return Operation(at, "if", operands, end=self.passed)
        if self.take("("):
            return Apply(at, word, [self.expression() for _ in self.items(")")], end=self.passed)
        if self.token != "{":
            return Name(at, word, end=self.passed)
        if word != "object":
            self.require("1.1", "A struct literal")
        self.advance()
        kind = Type("Object") if word == "object" else Type("Struct", struct_name=word)
        values: dict[str, Expression] = {}
        for _ in self.items("}"):
            self._member(values)
        return StructLiteral(at, kind, values, end=self.passed)

    def _entry(self) -> tuple[Expression, Expression]:
        key = self.expression()
        self.expect(":")
        return key, self.expression()

    def _member(self, values: dict[str, Expression]) -> None:
        at = self.at
        name = self.plain_string() if self.token in _IN_STRING else self.name()
        if name in values and self.dialect.follows_spec:
            raise self.error(f"The member {name} is given twice.", "Keep one of the two.", at, "repeated-key")
        self.expect(":")
        values[name] = self.expression()

    def _parts(self, stops: re.Pattern[str], kind: str) -> text_literals.Parts:
        """The text that the current token opens, with its escapes as they were written."""
        at, depth = self.at, self.depth
        start = offset = self.end
        is_heredoc = kind == "command" and self.token == "<<<"
        parts: text_literals.Parts = []
        while (stop := stops.search(self.text, offset)) and stop[0] != "\n":
            offset = stop.end()
            if stop[0][0] == "\\" or (stop[0] == "~{" and self.dialect.is_draft):
                continue
            parts.append(self.text[start : stop.start()])
            self.move_to(offset)
            if stop[0][-1] != "{":
                return parts
            try:
                parts.append(self._placeholder(stop.start()))
                offset = self.end
            except ParseError:
                if not is_heredoc or self.has_given_up:
                    raise
                self.depth = depth  # its end is plain to see, so the rest is read as if this were text
            start = offset
        raise self.error(f"Syntax error: this {kind} is never closed.", "Add its closing quote or bracket.", at)

    def _placeholder(self, at: int) -> Placeholder:
        """Stops on its closing brace."""
        self.descend()
        options = {}
        while self.token in _OPTIONS and self.following == "=":
            name = self.advance()
            self.advance()
            options[name] = self.number() if self.token == "-" else self._primary()
        inner = self.expression()
        if self.token != "}":
            raise self.unexpected("'}'")
        self.depth -= 1
        return Placeholder(at, inner, options, end=self.end)
