"""The page's links. One works although a secret stands in the path of its file, and does not give it away."""

import os
from urllib.parse import urlencode

from flask import has_request_context, request

from caper_like.base.digests import digest
from caper_like.diagnose.secrets import Secrets

_SALT = os.urandom(16).hex()
_paths: dict[str, str] = {}
"""By their stand-ins. After a restart, loading the page that has such a link makes it work again."""


def address(path: str, /, **query: object) -> str:
    """Below the private path, if the request came by it. Parameters that are empty are left out."""
    root = request.script_root if has_request_context() else ""
    parameters = urlencode({key: value for key, value in query.items() if value}, errors="replace")
    return f"{root}{path}?{parameters}".rstrip("?")


def stand_in_for(path: str, secrets: Secrets) -> str:
    if secrets.hide_known(path) == path:
        return path
    stand_in = digest(_SALT, path, length=32)
    _paths[stand_in] = path
    return stand_in


def path_behind(text: str) -> str:
    return _paths.get(text, text)
