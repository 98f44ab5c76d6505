"""Overrides as the user writes them: `PATTERN.KEY=VALUE`, or a key under `[task PATTERN]`."""

import os
import re
import shlex
from collections.abc import Callable, Iterable

from msgspec import Struct

from caper_like.base.errors import Place, nearest
from caper_like.base.lazy import lazy_pattern
from caper_like.base.quantities import parse_megabytes
from caper_like.settings.parsers import arguments, minutes, node_folder, whole_number

PATTERN = lazy_pattern(r"[A-Za-z0-9_.*?]{1,250}")
IMAGE_FILES = (".sif", ".simg", ".img")


def _gpus(text: str) -> None:
    if not re.fullmatch(r"(\w[\w.-]*:)?[0-9]{1,4}", text):
        raise ValueError("a count, or TYPE:COUNT")


def _name(text: str) -> None:
    if not re.fullmatch(r"\w[^\s\"'{}]*", text):
        raise ValueError("a name without spaces or quotes")


def _image(text: str) -> None:
    if re.search(r"[\\\"'{}\n]|^-", text):
        raise ValueError("an image's name or file, or a Conda environment")


KEYS: dict[str, Callable[[str], object]] = {
    "cpu": whole_number(1),
    "memory": parse_megabytes,
    "time": minutes,
    "gpu": _gpus,
    "disks": parse_megabytes,
    "partition": _name,
    "image": _image,
    "extra-param": arguments,
    "max-retries": whole_number(0),
    "scratch": node_folder,
}
# The words of WDL and of the other schedulers.
_SYNONYMS = {"cpus": "cpu", "queue": "partition", "docker": "image", "container": "image", "maxretries": "max-retries"}


class Override(Struct, frozen=True):
    pattern: str
    key: str
    text: str
    place: Place = Place("--override")
    in_profile: bool = False

    def __str__(self) -> str:
        return f"{self.pattern}.{self.key}={self.text}"


def key_named(word: str) -> str | None:
    word = word.lower().replace("_", "-")
    return word if word in KEYS else _SYNONYMS.get(word)


def key_advice(word: str) -> str:
    meant = nearest(word, KEYS) or next((key for key in KEYS if key in word or key.startswith(word[:3])), None)
    return f"Did you mean {meant}?" if meant else f"The keys for a task are {', '.join(KEYS)}."


def checked(pattern: str, key: str, text: str) -> Override:
    """Raises ValueError with a phrase that completes "expected ..."."""
    KEYS[key](text)
    if key == "image" and "://" not in text and (text.startswith(("~", ".")) or text.endswith(IMAGE_FILES)):
        text = os.path.abspath(os.path.expanduser(text))
    return Override(pattern, key, text)


def override_list(text: str) -> tuple[Override, ...]:
    return tuple(map(_from_word, arguments(text)))


def _from_word(word: str) -> Override:
    target, _, text = word.partition("=")
    pattern, _, name = target.strip().rpartition(".")
    if not PATTERN.fullmatch(pattern) or not text.strip():
        raise ValueError("TASK.KEY=VALUE, such as align.memory=32G")
    key = key_named(name)
    if not key:
        raise ValueError(f"a key that tasks have, and {name} is none. {key_advice(name)}".rstrip("."))
    return checked(pattern, key, text.strip())


def as_text(overrides: Iterable[Override]) -> str:
    return shlex.join(map(str, overrides))
