"""YAML inputs. They are built from the parser's events, so that limits apply before anything large is made."""

from collections.abc import Iterator
from typing import Any

import yaml
from yaml import YAMLError, events

from caper_like.base.errors import Place, Refused, excerpt_of
from caper_like.base.urls import redact
from caper_like.inputs.values import (
    DEEPEST,
    LARGEST,
    InputDocument,
    KeyPath,
    Untyped,
    curly_quotes,
    has_curly_quotes,
    note_key,
    too_deep,
)

MOST_ALIASED_VALUES = 1_000_000
_Parser = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


def parse_yaml(text: str, document: InputDocument) -> Any:
    try:
        return _Builder(yaml.parse(text, _Parser), document).root()
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
        if "nesting depth" in str(error):  # the parser looks ahead, and has a limit of its own
            raise too_deep(Place(document.name, line)) from None
        message = f"This is neither JSON nor YAML: {getattr(error, 'problem', 'it holds control characters')}."
        advice = "JSON starts with {. YAML has lines like `input: value`, indented with spaces."
        if mark and text[mark.index : mark.index + 1] == "@":
            advice = 'In YAML, a value that begins with @ needs quotes, as in "@gvcf".'
        if mark and text[mark.index : mark.index + 1] == "\t":
            advice = "There is a tab here, and YAML is indented with spaces. Replace it."
        invisible = text.find("\u00a0")
        if invisible >= 0:
            message += f" Line {text.count(chr(10), 0, invisible) + 1} has a no-break space."
            advice = "Type it again as a plain one."
        excerpt = redact(excerpt_of(text, line, column))
        raise Refused(message, advice, Place(document.name, line, column), excerpt) from None


class _Builder:
    def __init__(self, stream: Iterator[Any], document: InputDocument) -> None:
        self._stream, self._document = stream, document
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        """Each value, with how many values and characters it has in all."""
        self._size = self._characters = self._aliased = 0

    def root(self) -> Any:
        values = [self._value(event, ()) for event in self._stream if isinstance(event, events.NodeEvent)]
        values = [value for value in values if value is not None]
        if len(values) > 1:
            raise Refused("This file holds several YAML documents.", "Keep one.", Place(self._document.name))
        return values[0] if values else None

    def _value(self, event: Any, path: KeyPath) -> Any:
        if len(path) > DEEPEST:
            raise too_deep(self._place_of(event))
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor or "", self._place_of(event))
        size_before, characters_before = self._size, self._characters
        value: Any
        if isinstance(event, events.ScalarEvent):
            value = self._scalar(event)
        else:
            self._size += 1
            value = self._sequence(path) if isinstance(event, events.SequenceStartEvent) else self._mapping(path)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before, self._characters - characters_before
        return value

    def _sequence(self, path: KeyPath) -> list[Any]:
        items: list[Any] = []
        line = -1
        for event in self._children():
            if event.start_mark.line != line:
                line = event.start_mark.line
                self._document.note_item(path, len(items), line + 1)
            is_simple = type(event) is events.ScalarEvent and not event.anchor
            items.append(self._scalar(event) if is_simple else self._value(event, (*path, len(items))))
        return items

    def _scalar(self, event: Any) -> str | None:
        text = event.value
        self._size += 1
        self._characters += len(text)
        if event.style:
            return str(text)
        if text in ("", "~", "null", "Null", "NULL"):
            return None
        if has_curly_quotes(text[0]):
            raise curly_quotes(self._place_of(event))
        return Untyped(text)

    def _place_of(self, event: Any) -> Place:
        return Place(self._document.name, event.start_mark.line + 1)

    def _mapping(self, path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._children():
            name = self._value(event, (*path, ""))
            if isinstance(name, dict | list):
                raise Refused("This name is a list or a mapping.", "Put it in quotes.", self._place_of(event))
            key = str(getattr(event, "value", "") if name is None else name)  # as a name, null is only a word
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
        value, size, characters = self._anchors[anchor]
        self._size += size
        self._aliased += size
        self._characters += characters
        if self._aliased > MOST_ALIASED_VALUES or self._characters > LARGEST:
            message = f"Aliases expand this file to more than {MOST_ALIASED_VALUES:,} values, or to more than 64 MiB."
            raise Refused(message, "Use fewer of them.", place)
        return value
