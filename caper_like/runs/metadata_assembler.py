"""Assembling Cromwell's metadata document from its events, by Cromwell's own rules.

Cromwell writes it only for a workflow that ends in good order, up to 90 s late, and not past a million rows.
"""

import re
from array import array
from collections.abc import Callable, Iterable
from itertools import groupby, pairwise, takewhile
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct

from caper_like.base.debug_log import expecting, log_ignored
from caper_like.base.lazy import lazy_pattern
from caper_like.runs.events import CALL_STATUSES, JUDGED, WORKFLOW_STATUSES, Event, Transition, later

Json = dict[str, Any]
Part = tuple[str, int, int]
"""A call, its shard and its attempt."""

CALLS_BEGIN = b'  "calls": {'
_OWN_KEYS: Part = ("", -1, 1)
_SEPARATOR = lazy_pattern(r"(?<!\\):")
_ESCAPED = lazy_pattern(r"\\([\[\]:])")
_INDEXED = lazy_pattern(r"(.*?)((?:\[-?\d*\])+)", re.DOTALL)
_DECODER = msgspec.json.Decoder(Event)


class _List(dict[int, Any]):
    """A list whose items arrive under sparse indexes, in any order."""


class AssemblyCache(Struct):
    """What is known of an events file. Kept between two documents of a live run, it spares reading all again."""

    keeps_calls: bool = False
    end: int = 0
    offsets: dict[str, dict[Part, "array[int]"]] = {}
    calls: dict[tuple[str, Part], bytes] = {}
    """Those that only a new event can change."""
    last_line: bytes = b""

    def keep_if_true_of(self, events: BinaryIO) -> None:
        """The file may have been deleted or begun again, or cut back after a write that failed."""
        events.seek(self.end - len(self.last_line))
        if events.read(len(self.last_line)) != self.last_line:
            self.end = 0
            self.last_line = b""
            self.offsets = {}
            self.calls = {}


class Assembler:
    """Keeps only offsets into the events file, and writes the document one call at a time."""

    def __init__(
        self, events: BinaryIO, amend: Callable[[Json], None], amend_text: Callable[[str], str], memory: AssemblyCache
    ) -> None:
        """`amend` gets each call and each subworkflow."""
        self._events, self._amend, self._amend_text, self._memory = events, amend, amend_text, memory
        memory.keep_if_true_of(events)
        self._offsets = memory.offsets
        events.seek(memory.end)
        for line in takewhile(lambda line: line.endswith(b"\n"), events):
            event = _event_in(line)
            if event:
                part = (event.call or "", event.shard, event.attempt)
                self._offsets.setdefault(event.workflow, {}).setdefault(part, array("Q")).append(memory.end)
                memory.calls.pop((event.workflow, part), None)
            memory.end = memory.end + len(line)
            memory.last_line = line

    def head(self, workflow_id: str | None) -> Json:
        """All of a workflow's document but its calls."""
        return {"id": workflow_id, **self._object(self._offsets.get(workflow_id or "", {}).get(_OWN_KEYS, ()))}

    def write(self, head: Json, output: BinaryIO) -> None:
        """Write the document of the workflow that `head` describes, a line for each call."""
        output.write(msgspec.json.format(msgspec.json.encode(head))[:-2] + b",\n" + CALLS_BEGIN)
        parts = sorted(part for part in self._offsets.get(head["id"], {}) if part != _OWN_KEYS)
        for position, (name, of_call) in enumerate(groupby(parts, key=lambda part: part[0])):
            output.write(b",\n    " if position else b"\n    ")
            output.write(msgspec.json.encode(name) + b": [")
            for number, part in enumerate(of_call):
                output.write(b",\n      " if number else b"\n      ")
                self._write_call(head["id"], part, output)
            output.write(b"\n    ]")
        output.write(b"\n  }\n}\n")

    def _write_call(self, workflow_id: str, part: Part, output: BinaryIO) -> None:
        known = self._memory.calls.get((workflow_id, part))
        if known:
            output.write(known)
            return
        call = {"shardIndex": part[1], "attempt": part[2], **self._object(self._offsets[workflow_id][part])}
        self._amend(call)
        if call.get("subWorkflowId") not in self._offsets:
            encoded = msgspec.json.encode(call)
            output.write(encoded)
            has_a_live_job = "callRoot" in call and call.get("executionStatus") not in JUDGED
            if self._memory.keeps_calls and not has_a_live_job and "subWorkflowId" not in call:
                self._memory.calls[workflow_id, part] = encoded
            return
        inner = self.head(call.pop("subWorkflowId"))
        self._amend(inner)
        output.write(msgspec.json.encode(call)[:-1] + b',"subWorkflowMetadata":')
        self.write(inner, output)
        output.write(b"}")

    def _object(self, offsets: Iterable[int]) -> Json:
        tree: Json = {}
        whole: Json = {}  # what came as one object, and needs no assembling
        events = filter(None, (_event_in(_line_at(self._events, offset)) for offset in offsets))
        for event in sorted(events, key=lambda event: event.time):
            if event.transition:
                self._add_transition(event, event.transition, tree, whole)
                continue
            value = self._json_of(event.value) if event.kind == "json" else _value(event)
            if not event.key:
                if isinstance(value, dict):
                    whole |= value
                continue
            if isinstance(value, str) and event.kind != "json":
                value = self._amend_text(_settled(event, tree.get(event.key), value))
            # A subworkflow's root comes as workflowRoot[BACKEND].
            _insert(tree, "workflowRoot" if event.key.startswith("workflowRoot[") else event.key, value)
        for key, node in tree.items():
            value = _plain(node) if isinstance(node, dict) else node
            whole[key] = whole[key] | value if isinstance(value, dict) and isinstance(whole.get(key), dict) else value
        return whole

    def _add_transition(self, event: Event, transition: Transition, tree: Json, whole: Json) -> None:
        details = self._json_of(transition.details) if transition.details else None
        if isinstance(details, dict):
            whole |= details
        tree[event.key] = _settled(event, tree.get(event.key), event.value)
        if transition.begins:
            tree.setdefault("start", event.time)
        if transition.ends:
            tree.setdefault("end", event.time)
        if transition.folder:
            whole["callRoot"] = self._amend_text(transition.folder)

    def _json_of(self, text: str) -> Any:
        try:
            value = msgspec.json.decode(text)
        except msgspec.DecodeError as error:  # a damaged line, like one that was cut short, costs only itself
            log_ignored(error)
            return None
        return value if self._amend_text(text) == text else _with_texts(value, self._amend_text)


def _with_texts(value: Any, amend: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {amend(key): _with_texts(item, amend) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, amend) for item in value]
    return amend(value) if isinstance(value, str) else value


def _event_in(line: bytes) -> Event | None:
    """None for a line that a crash cut short, or that its writer has just taken back."""
    try:
        return _DECODER.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        log_ignored(error)
        return None


def _line_at(stream: BinaryIO, offset: int) -> bytes:
    stream.seek(offset)
    return stream.readline()


def _value(event: Event) -> Any:
    with expecting(ValueError):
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
    if key.isalpha() and not isinstance(value, dict):
        tree[key] = value
        return
    steps: list[str | int] = []
    chunks = _SEPARATOR.split(key) if ":" in key else [key]
    for chunk in chunks:
        indexed = _INDEXED.fullmatch(chunk) if chunk.endswith("]") else None
        name, indexes = indexed.groups() if indexed else (chunk, "")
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
