"""Taking the parts of a file of tests, and noting each that has another shape or an unknown name."""

from collections.abc import Collection
from typing import Any

from caper_like.base.errors import Problem, nearest
from caper_like.base.quantities import some_of
from caper_like.inputs.coerce import InputRules, coerce
from caper_like.inputs.values import MOST_PROBLEMS, InputDocument, KeyPath
from caper_like.wdl.types import Type

_MOST_NAMED = 20


def advice_on(name: str, known: Collection[str]) -> str:
    meant = nearest(name[:100], known)
    if meant:
        return f"Did you mean {meant}?"
    return f"Choose from {some_of(list(known), _MOST_NAMED)}." if known else "There are none, so remove it."


class SuiteReader:
    """What is wrong reads as empty, so that one pass finds every mistake."""

    def __init__(self, document: InputDocument) -> None:
        self.document = document
        self.problems = list(document.problems)

    def refuse(self, path: KeyPath, message: str, advice: str) -> None:
        if len(self.problems) < MOST_PROBLEMS:
            self.problems.append(Problem(message, advice, self.document.place(path)))

    def mapping(self, path: KeyPath, value: Any, example: str) -> dict[str, Any]:
        if isinstance(value, dict):
            return value
        self.refuse(path, f"{_name_at(path)} should hold names with values.", f"Write lines such as `{example}`.")
        return {}

    def known(self, path: KeyPath, values: dict[str, Any], names: Collection[str], what: str) -> dict[str, Any]:
        """Without the unknown names. `what` follows "is not"."""
        for name in values:
            if name not in names and len(self.problems) < MOST_PROBLEMS:
                self.refuse((*path, name), f"{name} is not {what}.", advice_on(name, names))
        return {name: value for name, value in values.items() if name in names}

    def items(self, path: KeyPath, value: Any) -> list[tuple[KeyPath, Any]]:
        if isinstance(value, list):
            return [((*path, index), item) for index, item in enumerate(value)]
        advice = "Put each item on a line that starts with `- `, or all in square brackets, even if there is only one."
        self.refuse(path, f"{_name_at(path)} should be a list.", advice)
        return []

    def texts(self, path: KeyPath, value: Any) -> list[tuple[KeyPath, str]]:
        found = ((at, self.single(at, item, "String")) for at, item in self.items(path, value))
        return [(at, text) for at, text in found if text is not None]

    def single(self, path: KeyPath, value: Any, kind: str) -> Any:
        """A String, Int, Float or Boolean, read as an input of that type would be. None if it is not one."""
        if kind == "String":
            if isinstance(value, str):
                return str(value)
            self.refuse(path, f"{_name_at(path)} should be text.", "Put it in quotes.")
            return None
        inspector = _YamlInspector(self)
        settled = coerce(value, Type(kind), path, inspector)
        return settled if inspector.is_sound else None


def _name_at(path: KeyPath) -> str:
    name = next(step for step in reversed(path) if isinstance(step, str))
    return f"This item of {name}" if isinstance(path[-1], int) else name


class _YamlInspector:
    rules = InputRules(int_bits=64, takes_overrides=False)
    may_lack_members = False

    def __init__(self, reader: SuiteReader) -> None:
        self._reader = reader
        self.is_sound = True

    def mistake(self, path: KeyPath, message: str, advice: str) -> None:
        self.is_sound = False
        self._reader.refuse(path, f"{_name_at(path)} {message}.", advice)

    def file(self, path: KeyPath, text: str, wdl_type: Type) -> str:
        return text
