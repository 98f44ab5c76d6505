"""A sample sheet, as a spreadsheet saves it: a column for each input, and a row for each sample or lane."""

import csv
import io
import itertools
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from caper_like.base.errors import Place, Problem, Refused
from caper_like.base.files import decode_text
from caper_like.base.lazy import lazy_pattern
from caper_like.inputs.columns import LABEL, column_named
from caper_like.inputs.json_reader import parse_json
from caper_like.inputs.sheet_header import SheetHeader
from caper_like.inputs.short_rows import ShortRows
from caper_like.inputs.values import LARGEST, MOST_PROBLEMS, InputDocument, KeyPath, Untyped
from caper_like.wdl.interface import Interface
from caper_like.wdl.types import PRIMITIVES, Type

MOST_ROWS = 100_000
_ROWS_ABOVE_THE_HEADER = 30
_DECIMAL_COMMA = lazy_pattern(r"-?(0,\d+|\d+,(\d{1,2}|\d{4,}))")
"""1,250 could be either of two numbers."""


class SheetCell(NamedTuple):
    line: int
    text: str


class SheetSample(NamedTuple):
    label: str
    line: int
    document: InputDocument
    others: dict[int, list[SheetCell]]
    """The filled cells of each column that is no input, by its position."""


class _SheetLine(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""


class SampleSheet:
    def __init__(self, data: bytes, name: str, interface: Interface, folder: str = "") -> None:
        """Raises Refused if it is no table. Other mistakes are in `problems`. Relative paths start in `folder`."""
        if len(data) > LARGEST:
            raise Refused("This sheet is larger than 64 MiB.", "Split it.", Place(name))
        if data.startswith(b"PK\x03\x04"):
            raise Refused("This is a spreadsheet's own file.", "Save it as CSV, or as text with tabs.", Place(name))
        self._name, self._interface = name, interface
        text = decode_text(data, name)
        csv.field_size_limit(LARGEST)
        self._separator, self._header = self._find_the_header(text)
        self._has_decimal_commas = self._separator == ";" and bool(re.search(r";-?\d+,\d+(;|$)", text, re.MULTILINE))
        self.place = Place(name, self._header.line)
        self.header = SheetHeader(self._header.cells, interface, self.place)
        self.columns, self._labels = self.header.columns, self.header.label
        self.problems = self.header.problems[:MOST_PROBLEMS]
        self.warnings = list(self.header.warnings)
        self._short_rows = ShortRows(self._header.cells, self.columns, self._separator, folder)
        by_label = self._rows_by_label(text)
        self.names_in_the_first_column = self._as_the_first_column_names_them(by_label)
        self.samples = [self._sample(label, rows) for label, rows in by_label.items()]
        self.problems += self._short_rows.problems
        self.warnings += self._short_rows.warnings
        if not self.samples and not self.problems:
            self._mistake(self._header, "This sheet has a header, but no sample.", "Add a row for each.")

    def _mistake(self, row: _SheetLine, message: str, advice: str) -> None:
        if len(self.problems) < MOST_PROBLEMS:
            self.problems.append(Problem(message, advice, Place(self._name, row.line)))

    def _rows(self, text: str, separator: str, strict: bool) -> Iterator[_SheetLine]:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
        line = 1
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                if any(cells):
                    yield _SheetLine(line, cells)
                line = reader.line_num + 1
        except csv.Error:
            advice = 'A cell that begins with " must end with it. Inside such a cell, write "" for ".'
            raise Refused("The quotes in this row do not match.", advice, Place(self._name, line)) from None

    def _find_the_header(self, text: str) -> tuple[str, _SheetLine]:
        """The row that names the most inputs, by whichever separator. What stands above it is a title."""

        def fitness(candidate: tuple[str, _SheetLine]) -> tuple[int, int]:
            names = set(filter(None, candidate[1].cells))
            known = sum(name.lower() == LABEL or bool(column_named(name, self._interface)) for name in names)
            return known, 0 if known else len(names)

        separators = ",;\t" if self._name.lower().endswith(".csv") else "\t,;"
        candidates = [
            (separator, row)
            for separator in separators
            for row in itertools.islice(self._rows(text[: 2**20], separator, strict=False), _ROWS_ABOVE_THE_HEADER)
        ]
        if not candidates:
            raise Refused("This sheet is empty.", "Start one with: launcher inputs WDL --samples", Place(self._name))
        best = max(candidates, key=fitness)
        # An earlier row that names several inputs is the header, even if a row below it names more.
        by_that_separator = (each for each in candidates if each[0] == best[0])
        return next(each for each in by_that_separator if each is best or fitness(each)[0] > 1)

    def _as_the_first_column_names_them(self, by_label: dict[str, list[_SheetLine]]) -> dict[str, str]:
        """By label. Empty unless an input further right names the samples, and the first column could do so too.

        An input such as `sample` may repeat in rows that are meant as separate runs, so those are never joined.
        """
        first = self.header.first
        if self.header.has_a_label_column or self._labels == first or self._labels not in self.columns:
            return {}
        every = [name for rows in by_label.values() for name in {row.cell(first) for row in rows}]
        if "" in every or len(set(every)) < len(every):
            return {}
        for label, rows in by_label.items():
            other = next((row for row in rows if row.cell(first) != rows[0].cell(first)), None)
            if other:
                naming = self._header.cell(self._labels)
                leftmost = self._header.cell(first)
                message = f"This row and row {rows[0].line} have the same {naming}, {label}, but differ in {leftmost}."
                advice = f"If they are one sample, make {naming} the first column. If they are two, name them in a "
                raise Refused(message, f"{advice}column called label.", Place(self._name, other.line))
        return {label: rows[0].cell(first) for label, rows in by_label.items()}

    def _rows_by_label(self, text: str) -> dict[str, list[_SheetLine]]:
        found: dict[str, list[_SheetLine]] = {}
        below = "\n" * (self._header.line - 1) + text.split("\n", self._header.line - 1)[-1]
        for number, row in enumerate(itertools.islice(self._rows(below, self._separator, strict=True), 1, None)):
            if number == MOST_ROWS:
                raise Refused(f"This sheet has more than {MOST_ROWS:,} rows.", "Split it.", Place(self._name))
            label = row.cell(self._labels)
            stray = next((at for at, cell in enumerate(row.cells) if cell and not self._header.cell(at)), None)
            if row.cell(0).startswith("#") and not self._header.cell(0).startswith("#"):
                if any(row.cells[1:]):
                    message = "This row begins with #, so it is left out."
                    self.warnings.append(Problem(message, place=Place(self._name, row.line)))
            elif [cell.lower() for cell in row.cells[:2]] == [cell.lower() for cell in self._header.cells[:2]]:
                self._mistake(row, "This row is a second header.", "Remove it, and see that the columns below it fit.")
            elif stray is not None:
                advice = f"Name the column. A cell that holds {self._separator!r} must be in quotes."
                self._mistake(row, f"Column {stray + 1} has a value, but no name in the header.", advice)
            elif not self._short_rows.admits(row.cells, Place(self._name, row.line)):
                continue
            elif not label:
                message = f"The column {self._header.cell(self._labels)} is empty, so this row has no name."
                advice = "Fill it in. Rows of one sample, such as its lanes, each repeat its name."
                if not self.header.has_a_label_column:
                    advice += " If another column has the names, call that one label."
                self._mistake(row, message, advice)
            else:
                found.setdefault(label, []).append(self._without_na(row))
                if any(self._separator in cell.partition("\n")[2] for cell in row.cells):
                    message = "A cell in quotes begins here, and takes in lines that look like further rows."
                    self.warnings.append(Problem(message, 'If they are, remove its ".', Place(self._name, row.line)))
        return found

    def _without_na(self, row: _SheetLine) -> _SheetLine:
        """R and spreadsheets write NA for an empty cell. In a String it may be meant, as for the gene or for Namibia."""
        cells = list(row.cells)
        for at, column in self.columns.items():
            may_be_meant = column.innermost.kind == "String" or row.cell(at) in column.innermost.choices
            if means_nothing(row.cell(at)) and not may_be_meant:
                is_required = self._interface.inputs[f"{self._interface.name}.{column.input}"].required
                if column.type.optional or not is_required:
                    cells[at] = ""
        return _SheetLine(row.line, cells)

    def _sample(self, label: str, rows: list[_SheetLine]) -> SheetSample:
        document = InputDocument.named(self._name)
        if len(rows) > 1 and not any(each.is_of_items or each.type.kind == "Array" for each in self.columns.values()):
            message = f"{label} is also the name of row {rows[0].line}, and no column takes a list."
            self._mistake(rows[1], message, "Give each row a name of its own.")
            rows = rows[:1]
        for at, column in self.columns.items():
            filled = [row for row in rows if row.cell(at)]
            if not filled:
                continue
            path: KeyPath = (column.input, *column.members)
            document.lines[path] = filled[0].line
            document.lines.setdefault(path[:1], filled[0].line)
            if not column.is_of_items:
                gather = self._list if column.type.kind == "Array" else self._one_value
                _put(document.values, path, gather(at, rows, filled, document))
                continue
            siblings = [at for at, each in self.columns.items() if each.input == column.input]
            with_an_item = [row for row in rows if any(map(row.cell, siblings))]
            items = document.values.setdefault(column.input, [{} for _ in with_an_item])
            if at == siblings[0]:
                self._refuse_repeated_files(siblings, with_an_item)
            for index, row in enumerate(with_an_item):
                noted_indexes, _ = document.item_lines.get(path[:1], ((), ()))
                if len(noted_indexes) == index:
                    document.note_item(path[:1], index, row.line)
                if row.cell(at):
                    _put(items[index], column.members, self._value(row, at, column.type))
        others = {at: [SheetCell(row.line, row.cell(at)) for row in rows if row.cell(at)] for at in self.header.others}
        return SheetSample(label, rows[0].line, document, others)

    def _refuse_repeated_files(self, positions: list[int], rows: list[_SheetLine]) -> None:
        """Of the rows that each add an item with a file."""
        columns = [self.columns[at] for at in positions]
        if not any("File" in str(column.type) for column in columns):
            return
        seen: dict[tuple[str, ...], _SheetLine] = {}
        for row in rows:
            paths = tuple(os.path.normpath(row.cell(at)) for at in positions)
            earlier = seen.setdefault(paths, row)
            if earlier is not row:
                message = f"The column {columns[0].name} has the same file as row {earlier.line} of the same sample."
                self._mistake(row, message, "Its reads would count twice. Remove the row, or correct it.")

    def _one_value(self, at: int, rows: list[_SheetLine], filled: list[_SheetLine], document: InputDocument) -> Any:
        first, column = filled[0], self.columns[at]
        for row in (row for row in filled if row.cell(at) != first.cell(at)):
            message = f"The column {column.name} differs from row {first.line} of the same sample."
            advice = f"This input takes one {column.type} for each sample. "
            advice += "Make the rows agree, or give them different names."
            self._mistake(row, message, advice)
        return self._value(first, at, column.type)

    def _list(self, at: int, rows: list[_SheetLine], filled: list[_SheetLine], document: InputDocument) -> list[Any]:
        """Each row adds its item, or the items of its JSON."""
        column = self.columns[at]
        items = list[Any]()
        whole_lists = set[str]()
        item_rows = list[_SheetLine]()
        for row in filled:
            value = self._value(row, at, column.type)
            is_whole = isinstance(value, list) and (not value or _depth_of(value) >= column.depth)
            if row.cell(at) in whole_lists:
                continue  # a list for the whole sample, which each of its rows repeats
            if is_whole:
                whole_lists.add(row.cell(at))
            else:
                item_rows.append(row)
            if not is_whole and row is filled[0] and len(filled) < len(rows):
                empty = next(each for each in rows if not each.cell(at))
                message = f"The column {column.name} is empty here, but not in row {row.line} of the same sample."
                self._mistake(empty, message, 'Fill it in. A list for the whole sample is written as JSON: ["a"]')
            document.note_item((column.input, *column.members), len(items), row.line)
            items += value if is_whole else [value]
        self._refuse_repeated_files([at], item_rows)
        return items

    def _value(self, row: _SheetLine, at: int, wanted: Type) -> Any:
        text = row.cell(at)
        name = self.columns[at].name
        inner = wanted.parameters[0] if wanted.kind == "Array" else wanted
        if text[0] in "[{" and wanted.kind not in PRIMITIVES:
            cell = InputDocument.named(self._name)
            try:
                value = parse_json(text, cell)
                Refused.raise_any(cell.problems)
            except Refused as refusal:
                self._mistake(row, f"In the column {name}: {refusal.problems[0].message}", refusal.problems[0].advice)
                return []
            return value
        if inner.kind == "Float" and self._separator == ";" and _DECIMAL_COMMA.fullmatch(text):
            return Untyped(text.replace(",", "."))
        if inner.kind == "Int":
            may_be_thousands = text.endswith(".000")
        else:
            may_be_thousands = inner.kind == "Float" and self._has_decimal_commas
        if may_be_thousands and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
            message = f"The column {name} has {text}, which may mean {float(text):g} or {text.replace('.', '')}."
            self._mistake(row, message, "Write the number without a point.")
        if wanted.kind == "Array" and inner.kind == "String" and re.search("[,;]", text):
            advice = 'Write it as JSON: ["a", "b"] is two items, and ["a, b"] is one.'
            self._mistake(row, f"The column {name} has {text[:60]!r}, which may be one item or several.", advice)
        return Untyped(text)


def means_nothing(text: str) -> bool:
    return text.upper() in ("NA", "N/A", "#N/A")


def _put(holder: dict[str, Any], path: KeyPath, value: Any) -> None:
    for step in path[:-1]:
        holder = holder.setdefault(str(step), {})
    holder[str(path[-1])] = value


def _depth_of(value: Any) -> int:
    return 1 + max(map(_depth_of, value), default=0) if isinstance(value, list) else 0
