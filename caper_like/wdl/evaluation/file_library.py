"""The functions of the standard library that read and write files. Each public method is one of them."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from caper_like.base.lazy import lazy_pattern
from caper_like.wdl.dialects import Dialect
from caper_like.wdl.evaluation.values import (
    BadValue,
    File,
    Pair,
    Record,
    Value,
    as_json,
    checked,
    coerce,
    files_in,
    from_json,
    is_primitive,
    items_of,
    shown,
    text_of,
)
from caper_like.wdl.reading.source import Source
from caper_like.wdl.types import Type

_UNIT = lazy_pattern(r"([KMGTP]?)(i?)B?", re.IGNORECASE)


class Files(Protocol):
    """What an expression may do with files where it stands. Each method raises BadValue for what cannot be done."""

    def read(self, path: str) -> bytes: ...
    def total_size(self, paths: Sequence[str]) -> int: ...
    def write(self, name: str, content: bytes) -> File: ...
    def glob(self, pattern: str) -> list[File]: ...
    def stream(self, name: str) -> File: ...

    # From WDL 1.2 on, which file some text means.
    def in_work_folder(self, path: str, source: Source) -> str: ...
    def in_full(self, path: str, source: Source) -> str: ...
    def path_of(self, text: str, wanted: Type, source: Source) -> File | None: ...
    def is_same(self, one: str, other: str, source: Source) -> bool: ...


class FileLibrary:
    def __init__(self, files: Files, dialect: Dialect) -> None:
        self._files, self._dialect = files, dialect

    def stdout(self) -> File:
        return self._files.stream("stdout")

    def stderr(self) -> File:
        return self._files.stream("stderr")

    def glob(self, pattern: str) -> list[File]:
        return self._files.glob(pattern)

    def size(self, value: Value, unit: str = "B") -> float:
        divisor = bytes_in_a(unit, self._dialect)
        return self._files.total_size(_paths_in(value)) / divisor

    def read_string(self, path: str) -> str:
        return self._text(path).rstrip("\r\n") if self._dialect.follows_spec else self._text(path).strip(_JAVA_BLANKS)

    def read_int(self, path: str) -> Value:
        return self._read_one(path, "Int")

    def read_float(self, path: str) -> Value:
        return self._read_one(path, "Float")

    def read_boolean(self, path: str) -> Value:
        return self._read_one(path, "Boolean")

    def read_lines(self, path: str) -> list[str]:
        text = self._text(path)
        if self._dialect.follows_spec:
            return text.removesuffix("\n").split("\n") if text else []
        if not text and self._dialect.is_draft:
            return [""]
        text = text.rstrip("\n")
        return text.split("\n") if text else []

    def read_tsv(self, path: str, has_header: bool = False, names: Sequence[str] | None = None) -> list[Value]:
        if self._dialect.follows_spec:
            rows = [line.split("\t") for line in self.read_lines(path)]
        elif text := self._text(path):
            rows = [line.rstrip("\t").split("\t") for line in text.split("\n") if line]
        else:
            rows = [[""]]
        if not has_header and names is None:
            return rows
        header = rows[0] if rows else []
        return _records(names or header, rows[1:] if has_header else rows)

    def read_map(self, path: str) -> dict[str, str]:
        rows = self.read_tsv(path)
        wrong = [row for row in rows if len(row) != 2]
        if wrong:
            raise BadValue(f"each line must have two columns, but one is {shown(wrong[0])}")
        if self._dialect.follows_spec and len(dict(rows)) < len(rows):
            raise BadValue("a key is there twice")
        return dict(rows)

    def read_object(self, path: str) -> Value:
        records = self.read_objects(path)
        if len(records) != 1:
            raise BadValue("the file must have one line of names and one of values")
        return records[0]

    def read_objects(self, path: str) -> list[Value]:
        return self.read_tsv(path, has_header=True)

    def read_json(self, path: str) -> Value:
        def number(text: str) -> int | float:
            value = checked(float(text))
            is_an_int = not self._dialect.follows_spec and value == int(value) and abs(value) < 2**31
            return int(value) if is_an_int else value

        try:
            content = json.loads(self._text(path), parse_float=number, parse_constant=number)
            json.dumps(content, ensure_ascii=False).encode()  # half of a surrogate pair could never be recorded
            return from_json(content)
        except (ValueError, RecursionError) as error:
            raise BadValue(f"the file is not JSON: {error}") from None

    def write_lines(self, lines: Value) -> File:
        rows = [[line] for line in items_of(lines)]
        return self._write_rows("lines", rows or ([] if self._dialect.follows_spec else [[""]]))

    def write_tsv(self, rows: Value, has_header: bool = False, names: Sequence[str] | None = None) -> File:
        if rows and isinstance(rows[0], dict):
            has_header |= not self._dialect.follows_spec
            names = names or list(rows[0])
            rows = [["" if cell is None else cell for cell in row.values()] for row in rows]
        if has_header and names and any(len(row) != len(names) for row in rows):
            raise BadValue("the header and the rows differ in length")
        return self._write_rows("tsv", [names, *rows] if has_header and names else rows)

    def write_map(self, entries: Value) -> File:
        return self._write_rows("map", items_of(entries))

    def write_object(self, record: Value) -> File:
        return self._write_rows("object", [record.keys(), record.values()])

    def write_objects(self, records: Value) -> File:
        if any(record.keys() != records[0].keys() for record in records):
            raise BadValue("the objects differ in their members")
        rows = ([record[name] for name in records[0]] for record in records)
        return self._write_rows("objects", [records[0].keys(), *rows] if records else [])

    def write_json(self, value: Value) -> File:
        dialect = self._dialect
        if dialect.follows_spec:
            _require_json(value)
        elif type(value) is dict and not dialect.is_draft:
            value = {key: text_of(item, dialect) if is_primitive(item) else item for key, item in value.items()}
        return self._write("json", json.dumps(as_json(value), separators=(",", ":"), ensure_ascii=False))

    def _text(self, path: str) -> str:
        return self._files.read(path).decode(errors="replace").replace("\r\n", "\n")

    def _read_one(self, path: str, kind: str) -> Value:
        text = self._text(path).strip()
        try:
            return coerce(text, Type(kind), self._dialect)
        except BadValue:
            raise BadValue(f"{path} must hold one {kind}, but holds {shown(text) if text else 'nothing'}") from None

    def _write_rows(self, kind: str, rows: Iterable[Iterable[Value]]) -> File:
        return self._write(kind, "".join("\t".join(text_of(v, self._dialect) for v in row) + "\n" for row in rows))

    def _write(self, kind: str, text: str) -> File:
        content = text.encode()
        return self._files.write(f"write_{kind}_{hashlib.md5(content, usedforsecurity=False).hexdigest()}.tmp", content)


_JAVA_BLANKS = "".join(map(chr, range(33)))


def bytes_in_a(unit: str, dialect: Dialect) -> int:
    parsed = _UNIT.fullmatch(unit) if unit else None
    if not parsed:
        raise BadValue(f"{shown(unit)} is no unit. Use B, KB, MB, GB, TB, KiB, MiB, GiB or TiB")
    base = 1000 if dialect.follows_spec and not parsed[2] else 1024
    return int(base ** " KMGTP".index(parsed[1].upper() or " "))


def _paths_in(value: Value) -> list[str]:
    """In an array, any text is a path. In a struct or a Map, only a File is."""
    if isinstance(value, list):
        return [path for item in value for path in _paths_in(item)]
    return [value] if isinstance(value, str) else list(files_in(value))


def _records(names: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Value]:
    if len(set(names)) < len(names):
        raise BadValue("two columns have the same name")
    wrong = [row for row in rows if len(row) != len(names)]
    if wrong:
        raise BadValue(f"there are {len(names)} names, but one line is {shown(wrong[0])}")
    return [Record(zip(names, row, strict=True)) for row in rows]


def _require_json(value: Any) -> None:
    if isinstance(value, Pair) or (isinstance(value, dict) and not all(isinstance(key, str) for key in value)):
        raise BadValue(f"JSON has no pairs, and only text as keys, so it cannot hold {shown(value)}")
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        for item in items:
            _require_json(item)
