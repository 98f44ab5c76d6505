"""YAML inputs. They are built from the parser's events, so that limits apply before anything large is made."""

from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from caper_like.base.errors import Place, Refused, excerpt_of
from caper_like.base.urls import redact
from caper_like.wdl.values import (
    DEEPEST,
    Document,
    KeyPath,
    Untyped,
    curly_quotes,
    has_curly_quotes,
    note_key,
    too_deep,
)

MOST_ALIASED_VALUES = 1_000_000


def parse_yaml(text: str, document: Document) -> Any:
    try:
        return _Builder(YAML(typ="safe").parse(text), document).root()
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
        message = f"This is neither JSON nor YAML: {getattr(error, 'problem', 'it holds control characters')}."
        advice = "JSON starts with {. YAML has lines like `input: value`, indented with spaces."
        if (invisible := text.find("\u00a0")) >= 0:
            message += f" Line {text.count(chr(10), 0, invisible) + 1} has a no-break space."
            advice = "Type it again as a plain one."
        raise Refused(
            message, advice, Place(document.name, line, column), redact(excerpt_of(text, line, column))
        ) from None


class _Builder:
    def __init__(self, stream: Iterator[Any], document: Document) -> None:
        self._stream, self._document = stream, document
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = self._aliased = 0

    def root(self) -> Any:
        values = [self._value(event, ()) for event in self._stream if isinstance(event, events.NodeEvent)]
        values = [value for value in values if value is not None]
        if len(values) > 1:
            raise Refused("This file holds several YAML documents.", "Keep one.", Place(self._document.name))
        return values[0] if values else None

    def _value(self, event: Any, path: KeyPath) -> Any:
        place = Place(self._document.name, event.start_mark.line + 1)
        if len(path) > DEEPEST:
            raise too_deep(place)
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor, place)
        size_before = self._size
        self._size += 1
        value: Any
        if isinstance(event, events.ScalarEvent):
            value = _scalar(event, place)
        elif isinstance(event, events.SequenceStartEvent):
            value = []
            for index, item in enumerate(self._children()):
                self._document.lines[(*path, index)] = item.start_mark.line + 1
                value.append(self._value(item, (*path, index)))
        else:
            value = self._mapping(path)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _mapping(self, path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._children():
            key = str(self._value(event, (*path, "")))
            note_key(self._document, (*path, key), event.start_mark.line + 1)
            value = self._value(next(self._stream), (*path, key))
            if key == "<<" and isinstance(value, dict):
                mapping = value | mapping
            else:
                mapping[key] = value
        return mapping

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._stream), events.CollectionEndEvent):
            yield event

    def _alias(self, anchor: str, place: Place) -> Any:
        if anchor not in self._anchors:
            raise Refused(f"*{anchor} refers to nothing.", "Put a value that starts with * in quotes.", place)
        value, size = self._anchors[anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MOST_ALIASED_VALUES:
            raise Refused(f"Aliases expand to more than {MOST_ALIASED_VALUES:,} values.", "Use fewer of them.", place)
        return value


def _scalar(event: Any, place: Place) -> str | None:
    if event.style:
        return str(event.value)
    if event.value in ("", "~", "null", "Null", "NULL"):
        return None
    if has_curly_quotes(event.value[0]):
        raise curly_quotes(place)
    return Untyped(event.value)
