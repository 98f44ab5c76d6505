"""The one rule for what is hidden on the page, in a report and in exported logs.

A value is a secret if its own name, or that of the struct or map around it, speaks of one. It is then hidden wherever
it turns up, also in a command or a log.
"""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from caper_like.base.errors import LauncherError
from caper_like.base.secret_names import HIDDEN, names_a_secret, without_assigned_secrets
from caper_like.base.urls import redact
from caper_like.runs import submitted
from caper_like.runs.record import Run

_UNMISTAKABLE = 6
"""A shorter secret is hidden in text only as a whole word, and a shorter number is taken for a count."""
_SHORTEST_WORD = 3
_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[()][A-Z0-9]|[=>78M])")


class Secrets:
    def __init__(self, *values: Mapping[str, Any]) -> None:
        self._known = {
            value for name, value in os.environ.items() if len(value) >= _UNMISTAKABLE and names_a_secret(name)
        }
        self._pattern: re.Pattern[str] | None = None
        self.learn(*values)

    @classmethod
    def of_runs(cls, runs: Iterable[Run]) -> "Secrets":
        return cls(*(values for run in runs for values in _kept_with(run)))

    def learn(self, *values: Mapping[str, Any]) -> None:
        if new := {secret for each in values for secret in _secrets_in(each, is_secret=False)} - self._known:
            self._known, self._pattern = self._known | new, None

    def hide(self, text: str) -> str:
        return without_assigned_secrets(self.hide_known(text))

    def hide_in_a_log(self, text: str) -> str:
        """Its colour codes go first, since one may stand in the middle of a secret."""
        return self.hide(_ESCAPES.sub("", text))

    def is_one(self, text: str) -> bool:
        return text in self._known

    def hide_known(self, text: str) -> str:
        """For a WDL, in which `token=expression` is code."""
        self._pattern = self._pattern or _pattern_for(self._known)
        return redact(self._pattern.sub(HIDDEN, text))

    def hide_in(self, value: Any, is_secret: bool = False) -> Any:
        """A JSON value. By its name, a secret is hidden here even if it is too short to be told in text."""
        if isinstance(value, dict):
            return {key: self.hide_in(item, is_secret or names_a_secret(key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide_in(item, is_secret) for item in value]
        if is_secret and _can_be_secret(value):
            return HIDDEN
        return self.hide(value) if isinstance(value, str) else value

    def hide_at(self, names: Iterable[str], value: Any) -> Any:
        """A part of a value, given the keys that lead to it."""
        return self.hide_in(value, any(map(names_a_secret, names)))


def _kept_with(run: Run) -> Iterator[Mapping[str, Any]]:
    yield run.record.labels
    with suppress(LauncherError, OSError):  # a run with a damaged file must still be shown
        yield (given := submitted.inputs_of(run))
        yield submitted.options_of(run)
        if (workflow := submitted.workflow_of(run)) and workflow.interface:
            yield {key: each.default.evaluate(given) for key, each in workflow.interface.inputs.items() if each.default}
        yield {"secret": submitted.secrets_in(run.folder)}


def _can_be_secret(value: Any) -> bool:
    return bool(value) if isinstance(value, str) else isinstance(value, int) and len(str(value)) >= _UNMISTAKABLE


def _secrets_in(value: Any, is_secret: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets_in(item, is_secret or names_a_secret(key))
    elif isinstance(value, list):
        items = value if is_secret else (item for item in value if isinstance(item, dict | list))
        yield from (secret for item in items for secret in _secrets_in(item, is_secret))
    elif is_secret and _can_be_secret(value):
        yield str(value)


def _pattern_for(secrets: Iterable[str]) -> re.Pattern[str]:
    spellings = {each for secret in secrets for each in _spellings(secret) if len(each) >= _SHORTEST_WORD}
    patterns = (
        re.escape(text) if len(text) >= _UNMISTAKABLE else rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"
        for text in sorted(spellings, key=len, reverse=True)
    )
    return re.compile("|".join(patterns) or r"\A(?!)")


def _spellings(secret: str) -> set[str]:
    """As it stands in a URL, a script, JSON, and JSON inside JSON. A key of several lines may be printed in part."""
    found = {secret, quote(secret, safe="", errors="replace"), shlex.quote(secret).removeprefix("'").removesuffix("'")}
    found |= {line for line in map(str.strip, secret.splitlines()) if len(line) >= _UNMISTAKABLE}
    for _ in range(2):
        found |= {json.dumps(text, ensure_ascii=only_ascii)[1:-1] for text in found for only_ascii in (True, False)}
    return found
