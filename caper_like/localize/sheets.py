"""Finding and replacing the locations inside sample sheets, leaving every other byte as it is.

Sheets are read in blocks of whole lines, so a table of any size takes little memory.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from caper_like.base.errors import Place, Refused
from caper_like.base.lazy import lazy_pattern

SUFFIXES = (".tsv", ".csv", ".json")
LONGEST_LINE = 64 * 2**20
_BLOCK = 2**20
_START = rb"(?:(?i:https?|s3|gs):(?:\\?/){2}|\\?/[\w.~\x80-\xff-])"
_BOM = b"\xef\xbb\xbf"


class _Format(Struct, frozen=True):
    cells: re.Pattern[bytes]
    """Group `quoted` or `bare` is a cell that holds a location. Other matches only step over quoted text."""
    hints: tuple[bytes, ...]
    """A block with none of these has no location in it."""
    decode: Callable[[bytes], str]
    encode: Callable[[str], bytes]
    separators: str = ""


def _table(separators: bytes) -> _Format:
    before = rb"(?<![^%s\r\n]) *" % separators
    after = rb"(?= *(?:[%s\r\n]|\Z))" % separators
    cell = rb'"(?P<quoted>%s(?:[^"\r\n]|"")*+)"%s|"(?:[^"]|"")*+"%s|(?P<bare>%s(?: *+[^%s \r\n]++)*+)'
    return _Format(
        re.compile(b"%s(?:%s)" % (before, cell % (_START, after, after, _START, separators))),
        (b"://", b'"/', b" /", b"\n/", b"\r/", *(bytes([separator]) + b"/" for separator in separators)),
        lambda cell: cell.decode(errors="surrogateescape").replace('""', '"'),
        lambda text: text.replace('"', '""').encode(errors="surrogateescape"),
        separators.decode(),
    )


def _json_text(cell: bytes) -> str:
    try:
        return str(json.loads(b'"%s"' % cell))
    except ValueError:
        return ""


_JSON = _Format(
    lazy_pattern(rb'"(?P<quoted>%s(?:[^"\\\n]|\\.)*+)"(?!\s*:)|"(?:[^"\\\n]|\\.)*+"(?P<bare>(?!))?' % _START),
    (b"/",),
    _json_text,
    lambda text: json.dumps(text)[1:-1].encode(),
)


def is_sheet(location: str) -> bool:
    return location.lower().endswith(SUFFIXES)


def locations(sheet: Path) -> Iterator[str]:
    """Every cell that is a URL or an absolute path."""
    form = _format_of(sheet)
    for block in _blocks(sheet):
        if block.startswith(b"/") or any(hint in block for hint in form.hints):
            for match in form.cells.finditer(block):
                cell = match["quoted"] or match["bare"]
                if cell:
                    yield form.decode(cell)


def rows_of(sheet: str, wanted: list[str]) -> dict[str, int | None]:
    """The line on which each of a few locations first stands."""
    rows: dict[str, int | None] = dict.fromkeys(wanted)
    lines_before = 0
    for block in _blocks(Path(sheet)):
        for location in wanted:
            at = -1 if rows[location] else block.find(os.fsencode(location))
            if at >= 0:
                rows[location] = lines_before + len(block[: at + 1].splitlines())
        if all(rows.values()):
            break
        if block != _BOM:
            lines_before += len(block.splitlines())
    return rows


def rewrite(sheet: Path, replacements: Mapping[str, str], output: BinaryIO) -> None:
    form = _format_of(sheet)

    def replace(match: re.Match[bytes]) -> bytes:
        group = "quoted" if match["quoted"] else "bare"
        new = replacements.get(form.decode(match[group])) if match[group] else None
        if new is None:
            return match[0]
        if group == "quoted":
            cell = form.encode(new)
        elif any(separator in new for separator in form.separators):
            cell = b'"%s"' % form.encode(new)
        else:
            cell = new.encode(errors="surrogateescape")
        return match.string[match.start() : match.start(group)] + cell + match.string[match.end(group) : match.end()]

    for block in _blocks(sheet):
        output.write(form.cells.sub(replace, block) if b"/" in block else block)


def _format_of(sheet: Path) -> _Format:
    if sheet.suffix.lower() == ".json":
        return _JSON
    with sheet.open("rb") as stream:
        sample = re.sub(rb'"[^"]*"', b"", stream.read(64 * 1024))
    if b"\0" in sample[:4] and sample.startswith((b"\xff\xfe", b"\xfe\xff")) and b":\0/\0/" in sample:
        raise Refused("This sheet lists URLs, but is UTF-16 text.", "Save it again as UTF-8.", Place(str(sheet)))
    # Spreadsheets save .csv with semicolons in much of Europe, and people misname tabbed files.
    lines = sample.splitlines()
    usual = b"\t,;" if sheet.suffix.lower() == ".tsv" else b",;\t"
    found = max(usual, key=lambda separator: sum(separator in line for line in lines))
    return _table(bytes([found]))


def _blocks(sheet: Path) -> Iterator[bytes]:
    with sheet.open("rb") as stream:
        if stream.peek(3).startswith(_BOM):
            yield stream.read(3)
        while block := stream.read(_BLOCK):
            rest = stream.readline(LONGEST_LINE)
            if len(rest) == LONGEST_LINE:
                raise LineTooLong
            yield block + rest


class LineTooLong(Exception):
    """A file with such a line is data, not a sheet."""
