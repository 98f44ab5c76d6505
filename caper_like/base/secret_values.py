"""Finding secrets by their names: among a workflow's values, in a command, and in the environment."""

import json
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.lazy import lazy_pattern
from caper_like.base.secret_names import (
    assignments_in,
    looks_like_a_key,
    may_be_the_secret,
    names_a_secret,
    snake_case,
    surely_names_a_secret,
)
from caper_like.base.secret_search import SHORTEST, UNMISTAKABLE
from caper_like.base.urls import credentials_in

_NOT_SECRET_MEMBER = lazy_pattern(
    r"(?:.*_)?(?:user|username|login|email|host|hostname|server|domain|port|region|database|db|schema|bucket|project"
    r"|project_id|profile|name|type|uri|url|endpoint|left)"
)
"""Members of `credentials` that say whose they are. The same words stand in paths and logs for other reasons."""
_NAME_AND_VALUE = (("left", "right"), ("name", "value"), ("key", "value"))
_FIXED_TEXT = lazy_pattern(r"(?![/.~])[^$`<>{}()\[\]]+")
"""In a command, what is neither a path nor code."""
_LARGEST_FILE = 16 * 1024


def last_name(key: str) -> str:
    """Of `workflow.call.input`. What the workflow and the call are called says nothing of the value."""
    return key.rpartition(".")[2]


def is_under_a_secrets_name(names: Sequence[str]) -> bool:
    """`names` are those of an input or output, and of the members and keys inside it."""
    return names_a_secret(last_name(names[0])) or any(map(names_a_secret, names[1:]))


def members_of(value: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Each key, the name that its value goes by, and the value. In ("password", "x"), the second goes by the first."""
    names = {of_value: value[of_name] for of_name, of_value in _NAME_AND_VALUE if isinstance(value.get(of_name), str)}
    return ((key, names.get(key, key), item) for key, item in value.items())


def can_be_secret(value: Any) -> bool:
    """A short number is taken for a count."""
    if isinstance(value, str):
        return bool(value)
    return isinstance(value, int) and len(str(value)) >= UNMISTAKABLE


class FoundSecrets:
    """Secrets, each with the name that it was found under."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}
        self.files: dict[str, str] = {}
        """The path of `File credentials` is no secret. What the file holds is."""

    def in_values(self, values: Mapping[str, Any]) -> None:
        for key, value in values.items():
            self.in_value([key], value)

    def in_value(self, names: Sequence[str], value: Any) -> None:
        secret_name = ""
        for name in (last_name(names[0]), *names[1:]):
            secret_name = _secret_name_for(secret_name, name)
        self._search(value, secret_name)

    def in_command(self, text: str) -> None:
        for name, start, end in assignments_in(text):
            value = text[start:end].rstrip(";,")
            is_bare = text[start - 1] == "=" and not name.startswith("-") and not name.isupper()
            is_code = is_bare and re.fullmatch(r"[A-Za-z_.]+", value)  # as in Python's token=args.token
            is_fixed = _FIXED_TEXT.fullmatch(value) and not is_code
            if is_fixed and len(value) >= UNMISTAKABLE and surely_names_a_secret(name):
                self.values.setdefault(value, name.lstrip("-"))
        for credential in credentials_in(text):
            if _FIXED_TEXT.fullmatch(credential) and len(credential) >= UNMISTAKABLE:
                self.values.setdefault(unquote(credential), "the login in a URL")

    def in_variables(self, variables: Mapping[str, str]) -> None:
        self.in_values({name: value for name, value in variables.items() if len(value) >= UNMISTAKABLE})

    def in_file(self, path: str, name: str) -> None:
        """One that holds a key, or a few settings of which some are secrets, as .netrc does."""
        text = ""
        with ignoring(OSError, ValueError):
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_FILE:
                with open(path, encoding="utf-8-sig") as stream:
                    text = stream.read().strip()
        settings = re.findall(r"""([\w.-]++)(?=[ \t]*[=: ][ \t]*["']?([^\s"'=:][^\s"']*))""", text)
        named = {key: value for key, value in settings if surely_names_a_secret(key)}
        if "," in text.partition("\n")[0] and "\n" in text:  # a table, whose header has the names
            named = {}
        if text.startswith(("{", "-----BEGIN")) or not (named or "\n" in text):
            self._search(text, name)
        elif named:
            self.in_values(named)
        elif surely_names_a_secret(name):  # such as a user and a password, or a table of keys
            words = re.findall(r"""[^\s,;"']+""", text)
            self._search([word for word in words if looks_like_a_key(word) or word == text.rpartition("\n")[2]], name)

    def _search(self, value: Any, secret_name: str) -> None:
        if isinstance(value, dict):
            for _, name, item in members_of(value):
                self._search(item, _secret_name_for(secret_name, name))
        elif isinstance(value, list):
            for item in value:
                self._search(item, secret_name)
        elif secret_name and can_be_secret(value):
            self._add(str(value), secret_name)
        elif isinstance(value, str) and ("=" in value or " " in value or "@" in value):
            self.in_command(value)

    def _add(self, text: str, name: str) -> None:
        self.in_command(text)
        if text.startswith(("gs://", "s3://")) or ("/" in text and os.path.lexists(text)):
            self.files.setdefault(text, name)
            return
        members = _as_an_object(text)
        if members:
            self._search(members, name)
        elif len(text.strip()) >= SHORTEST and may_be_the_secret(name, text):
            self.values.setdefault(text.strip(), name)


def contents_of(files: Mapping[str, str]) -> dict[str, str]:
    """The secrets in the `files` of a FoundSecrets."""
    found = FoundSecrets()
    for path, name in files.items():
        found.in_file(path, name)
    return found.values


def _secret_name_for(secret_name: str, name: str) -> str:
    """The secret's name that a member falls under, if any."""
    if names_a_secret(name):
        return name
    return "" if secret_name and _NOT_SECRET_MEMBER.fullmatch(snake_case(name)) else secret_name


def _as_an_object(text: str) -> Any:
    with expecting(ValueError, RecursionError):
        return json.loads(text) if text.startswith("{") else None
    return None
