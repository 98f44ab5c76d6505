"""Assembling Cromwell's metadata document from its events, by Cromwell's own rules.

Cromwell writes it only for a workflow that ends in good order, up to 90 s late, and not past a million rows.
"""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from caper_like.cromwell.events import CALL_STATUSES, WORKFLOW_STATUSES, Event, later

Json = dict[str, Any]

_SEPARATOR = re.compile(r"(?<!\\):")
_ESCAPED = re.compile(r"\\([\[\]:])")
_INDEXED = re.compile(r"(.*?)((?:\[-?\d*\])+)", re.DOTALL)
_DECODER = msgspec.json.Decoder(Event)


class _List(dict[int, Any]):
    """A list whose items arrive under sparse indexes, in any order."""


class Assembler:
    """Keeps only offsets into the events file, and makes objects of one call at a time."""

    def __init__(self, events: Path, amend_call: Callable[[Json], None], amend_text: Callable[[str], str]) -> None:
        self._events, self._amend_call, self._amend_text = events, amend_call, amend_text
        self._offsets: dict[str, dict[tuple[str, int, int], array[int]]] = defaultdict(
            lambda: defaultdict(lambda: array("Q"))
        )

    def assemble(self) -> Json | None:
        """The root workflow, with each call already encoded. None if Cromwell never got as far as a workflow."""
        if not self._events.exists():
            return None
        with self._events.open("rb") as stream:
            offset = 0
            for line in stream:
                with suppress(msgspec.DecodeError):
                    event = _DECODER.decode(line)
                    self._offsets[event.workflow][event.call or "", event.shard, event.attempt].append(offset)
                offset += len(line)
            return self._workflow(stream, next(iter(self._offsets))) if self._offsets else None

    def _workflow(self, stream: BinaryIO, workflow_id: str) -> Json:
        document: Json = {}
        calls: dict[str, list[msgspec.Raw]] = defaultdict(list)
        for (name, shard, attempt), offsets in sorted(self._offsets[workflow_id].items()):
            built = self._object(_DECODER.decode(_line_at(stream, offset)) for offset in offsets)
            if not name:
                document |= built
                continue
            built |= {"shardIndex": shard, "attempt": attempt}
            if built.get("subWorkflowId") in self._offsets:
                built["subWorkflowMetadata"] = self._workflow(stream, built.pop("subWorkflowId"))
            self._amend_call(built)
            calls[name].append(msgspec.Raw(msgspec.json.encode(built)))
        return {"id": workflow_id, **document, "calls": calls}

    def _object(self, events: Iterable[Event]) -> Json:
        tree: Json = {}
        for event in sorted(events, key=lambda event: event.time):
            value = _value(event)
            if isinstance(value, str):
                value = self._amend_text(_settled(event, tree.get(event.key), value))
            _insert(tree, event.key, value)
        return dict(_plain(tree))


def _line_at(stream: BinaryIO, offset: int) -> bytes:
    stream.seek(offset)
    return stream.readline()


def _value(event: Event) -> Any:
    with suppress(ValueError):
        match event.kind:
            case None:
                return _List() if event.key.endswith("]") else {}
            case "null":
                return None
            case "boolean":
                return event.value == "true"
            case "int":
                return int(event.value)
            case "number":
                return float(event.value)
    return event.value


def _settled(event: Event, old: Any, new: str) -> str:
    """For most keys the last value wins, but not for these."""
    if not isinstance(old, str):
        return new
    if event.key == ("executionStatus" if event.call else "status"):
        return later(CALL_STATUSES if event.call else WORKFLOW_STATUSES, old, new)
    return min(old, new) if event.key in ("start", "end") else new


def _insert(tree: Json, key: str, value: Any) -> None:
    steps: list[str | int] = []
    for chunk in _SEPARATOR.split(key) if ":" in key else [key]:
        name, indexes = (
            indexed.groups() if chunk.endswith("]") and (indexed := _INDEXED.fullmatch(chunk)) else (chunk, "")
        )
        steps += [_ESCAPED.sub(r"\1", name), *(int(index or 0) for index in re.findall(r"\[(-?\d*)\]", indexes))]
    if isinstance(value, _List) and isinstance(steps[-1], int):
        steps.pop()  # `name[]` with no value is the empty list itself
    node: dict[Any, Any] = tree
    for step, following in pairwise(steps):
        kind = _List if isinstance(following, int) else dict
        if type(node.get(step)) is not kind:
            node[step] = kind()
        node = node[step]
    if not isinstance(value, dict) or type(node.get(steps[-1])) is not type(value):
        node[steps[-1]] = value


def _plain(node: Any) -> Any:
    if isinstance(node, _List):
        return [_plain(node[index]) for index in sorted(node)]
    return {key: _plain(value) for key, value in node.items()} if isinstance(node, dict) else node
