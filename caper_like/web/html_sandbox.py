"""A task's HTML report, made fit for its sandbox, in which any use of the browser's storage is an error.

The sandbox has no origin, so stand-ins for storage and cookies, kept in memory, go before the report's own scripts.
"""

import codecs
import functools
import re
from collections.abc import Iterator

from caper_like.web.rendering import FOLDER

_BLOCK = 2**16
_PROLOGUE = re.compile(rb"(\xef\xbb\xbf)?((\s|<!--.*?-->|<\?[^>]*>)*+<!doctype[^>]*>)?", re.IGNORECASE | re.DOTALL)
"""With a script before it, the browser would lay the report out by the rules of the 1990s."""


def with_storage_in_memory(path: str) -> Iterator[bytes]:
    with open(path, "rb") as stream:
        start = stream.read(_BLOCK)
        prologue = _PROLOGUE.match(start)
        if prologue and not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            start = start[: prologue.end()] + _script() + start[prologue.end() :]
        yield start
        yield from iter(lambda: stream.read(_BLOCK), b"")


@functools.cache
def _script() -> bytes:
    return b"<script>%s</script>" % (FOLDER / "static/storage.js").read_bytes()
