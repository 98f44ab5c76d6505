"""Telling a misspelt input from a column that a lab keeps for its own reasons."""

import re
from collections.abc import Iterable

_USUAL_LAB_COLUMNS = frozenset(
    (
        *("age", "batch", "case", "cohort", "comment", "condition", "date", "donor", "group", "id", "index", "lane"),
        *("library", "name", "note", "notes", "patient", "plate", "project", "run", "sample", "sex", "site", "status"),
        *("strain", "study", "subject", "time", "tissue", "type", "well", "year"),
    )
)
_LETTERS_FOR_ONE_TYPO, _LETTERS_FOR_TWO_TYPOS = 5, 10
"""The letters that a name needs, before a word so close to it is unlikely to be another word."""


def folded(name: str) -> str:
    """Without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def closest_spelling(written: str, names: Iterable[str]) -> str | None:
    """The closest of the names that `written` may be a typo for. Of equally close ones, the first."""
    word = folded(written)
    typos = {name: _typos(word, folded(name)) for name in names}
    close = {name: number for name, number in typos.items() if number is not None}
    return min(close, key=close.__getitem__, default=None)


def is_a_labs_word(written: str) -> bool:
    return folded(written) in _USUAL_LAB_COLUMNS


def _typos(word: str, name: str) -> int | None:
    if word == name:
        return 0
    if word in _USUAL_LAB_COLUMNS or word[:1] != name[:1]:
        return 1 if len(name) >= _LETTERS_FOR_ONE_TYPO and _first_two_swapped(word) == name else None
    if f"{word}s" == name or word == f"{name}s":
        return 1
    length = max(len(word), len(name))
    if length < _LETTERS_FOR_ONE_TYPO:
        return 1 if sorted(word) == sorted(name) else None
    most = 2 if length >= _LETTERS_FOR_TWO_TYPOS else 1
    return next((number for number in range(1, most + 1) if _is_within(word, name, number)), None)


def _is_within(one: str, other: str, typos: int) -> bool:
    """A typo is a letter that is added, missing or wrong, or two that have changed places."""
    if one == other:
        return True
    if not typos or abs(len(one) - len(other)) > typos:
        return False
    while one and one[:1] == other[:1]:
        one, other = one[1:], other[1:]
    corrected = [(one[1:], other), (one, other[1:]), (one[1:], other[1:]), (_first_two_swapped(one), other)]
    return any(_is_within(*pair, typos - 1) for pair in corrected)


def _first_two_swapped(word: str) -> str:
    return word[1::-1] + word[2:]
