"""Identical calls in one run are replicates, as in a simulation. Each has a number, and so a key and a result of its own."""

from collections.abc import Callable

from caper_like.base.digests import digest
from caper_like.embedded.steps import CallPlace


class Replicates:
    def __init__(self) -> None:
        self._taken: dict[str, int] = {}
        """By key, with a bit for each number."""
        self._of_open_calls: dict[CallPlace, tuple[str, int]] = {}

    def number_of(self, place: CallPlace, key: str, usual: Callable[[], int]) -> int:
        """The one that the call usually has, so that it finds its own result in whatever order the calls come."""
        held = self._of_open_calls.get(place)
        if held and held[0] == key:
            return held[1]
        taken = self._taken.get(key, 0)
        number = usual()
        if taken & (1 << number):
            number = (~taken & (taken + 1)).bit_length() - 1  # the lowest that is free
        self._taken[key] = taken | (1 << number)
        self._of_open_calls[place] = key, number
        return number

    def close(self, place: CallPlace) -> None:
        self._of_open_calls.pop(place, None)


def replicate_key(key: str, number: int) -> str:
    return digest(key, number, length=len(key)) if number else key
