"""A test's inputs. Each has a list of values, and every combination is a case."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from caper_like.authoring.testing.yaml_reader import SuiteReader, advice_on
from caper_like.base.quantities import count
from caper_like.inputs.validation import full_key
from caper_like.inputs.values import InputDocument, KeyPath
from caper_like.wdl.interface import Interface

_GROUP = "$"


class _MatrixColumn(NamedTuple):
    name: str
    path: KeyPath
    values: list[Any]


class Matrix:
    def __init__(self, path: KeyPath, value: Any, reader: SuiteReader) -> None:
        self._path, self._document = path, reader.document
        self._groups: list[list[_MatrixColumn]] = []
        """The inputs of one group go through their values together."""
        for name, listed in reader.mapping(path, value, "threads: [1, 4]").items():
            if name.startswith(_GROUP):
                members = reader.mapping((*path, name), listed, "bam: [a.bam, b.bam]")
                self._add((*path, name), members, reader)
            else:
                self._add(path, {name: listed}, reader)

    def _add(self, path: KeyPath, members: dict[str, Any], reader: SuiteReader) -> None:
        group: list[_MatrixColumn] = []
        earlier = {column.name for column in self._columns}
        for name, values in members.items():
            at = (*path, name)
            if name in earlier:
                reader.refuse(at, f"{name} is given twice in this test.", "Keep one of the two.")
            elif values == []:
                reader.refuse(at, f"{name} has no value, so the test would never run.", "For an empty array: [[]]")
            elif reader.items(at, values):
                group.append(_MatrixColumn(name, at, values))
        for column in group[1:]:
            if len(column.values) != len(group[0].values):
                values_given = count(len(column.values), "value")
                message = f"{column.name} has {values_given}, and {group[0].name} has {len(group[0].values):,}."
                advice = f"The inputs under {path[-1]} go together, so give each the same number."
                reader.refuse(column.path, message, advice)
        if group:
            self._groups.append(group)

    @property
    def _columns(self) -> list[_MatrixColumn]:
        return [column for group in self._groups for column in group]

    @property
    def size(self) -> int:
        return math.prod(len(group[0].values) for group in self._groups)

    @property
    def varying(self) -> list[str]:
        return [column.name for column in self._columns if len(column.values) > 1]

    def check_names(self, interface: Interface, reader: SuiteReader) -> None:
        bare = {key.partition(".")[2]: key for key in interface.inputs}
        unknown = [
            column
            for column in self._columns
            if not full_key(column.name, interface) and not interface.is_override(f"{interface.name}.{column.name}")
        ]
        for column in unknown:
            message = f"{column.name} is not an input of {interface.name}."
            reader.refuse(column.path, message, advice_on(column.name, bare))
        given = {full_key(column.name, interface) for column in self._columns}
        for name, key in bare.items():
            if interface.inputs[key].required and key not in given and not unknown:
                message = f"The required input {name} ({interface.inputs[key].type}) is missing."
                reader.refuse(self._path, message, "Add it to this test's inputs.")

    def cases(self) -> Iterator[InputDocument]:
        """Each is an inputs file, whose lines are those of its values in the file of tests."""
        for indexes in itertools.product(*(range(len(group[0].values)) for group in self._groups)):
            case = InputDocument.named(self._document.name)
            for group, index in zip(self._groups, indexes, strict=True):
                for column in group:
                    case.values[column.name] = column.values[index]
                    case.lines[column.name,] = self._document.place((*column.path, index)).line or 0
            yield case
