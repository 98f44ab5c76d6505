"""Finding known secrets in text: as shells, URLs and JSON write them, and also where a message has cut one short."""

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from msgspec import Struct

from caper_like.base.lazy import lazy_pattern

UNMISTAKABLE = 6
"""A shorter secret is recognised only as a whole word."""
SHORTEST = 3
_SHORTEST_PIECE = 8
_LONG_PIECE = 16
_PLAIN_WORDS = lazy_pattern(r"[\W_]*+(?:(?:[A-Z]?[a-z]++|[A-Z]++)(?:[\W_]++|$))*")
_CUTS = ("...", "\u2026", "***")


class SecretMatch(Struct, frozen=True, order=True):
    start: int
    end: int
    secret: str


class _Spelling(Struct, frozen=True):
    text: str
    secret: str


class SecretSearch:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._by_piece: dict[str, list[tuple[_Spelling, int]]] = {}
        """Text is searched for a few pieces of each spelling, and a match is then followed in both directions."""
        for secret in sorted(secrets):
            for text in _spellings(secret):
                last = max(0, len(text) - _SHORTEST_PIECE)
                for offset in {*range(0, last, _SHORTEST_PIECE // 2), last}:
                    piece = text[offset : offset + _SHORTEST_PIECE]
                    self._by_piece.setdefault(piece, []).append((_Spelling(text, secret), offset))
            for text in _in_base64(secret.encode(errors="replace")):
                self._by_piece.setdefault(text, []).append((_Spelling(text, secret), 0))

    def find(self, text: str) -> list[SecretMatch]:
        found: set[SecretMatch] = set()
        for piece in [piece for piece in self._by_piece if piece in text]:
            for spelling, offset in self._by_piece[piece]:
                found.update(_matches(text, piece, spelling, offset))
        return sorted(found)


def is_plain(text: str) -> bool:
    """Whether it could as well be a few ordinary words."""
    return len(text) < _LONG_PIECE and bool(_PLAIN_WORDS.fullmatch(text))


def _matches(text: str, piece: str, spelling: _Spelling, offset: int) -> Iterator[SecretMatch]:
    at = text.find(piece)
    while at >= 0:
        shift = at - offset
        start = at
        end = at + len(piece)
        while start > max(0, shift) and text[start - 1] == spelling.text[start - 1 - shift]:
            start -= 1
        while end < min(len(text), shift + len(spelling.text)) and text[end] == spelling.text[end - shift]:
            end += 1
        if _is_a_match(text, start, end, spelling.text):
            yield SecretMatch(start, end, spelling.secret)
        at = text.find(piece, end)


def _is_a_match(text: str, start: int, end: int, spelling: str) -> bool:
    if len(spelling) < UNMISTAKABLE:
        return not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())
    if end - start == len(spelling) or not is_plain(text[start:end]):
        return True
    # The password Genomics2024 must not hide the word Genomics, which would also give that half away.
    return text[end : end + 4].lstrip().startswith(_CUTS) or text[max(0, start - 4) : start].rstrip().endswith(_CUTS)


def _spellings(secret: str) -> set[str]:
    import html

    data = secret.encode(errors="replace")
    found = {secret, quote(data, safe=""), quote(data), quote_plus(data), html.escape(secret), *_in_a_shell(secret)}
    found |= {repr(f"{secret}'\"")[1:-4], repr(data)[2:-1], secret.replace("'", "''")}
    found |= {line for line in map(str.strip, secret.splitlines()) if len(line) >= UNMISTAKABLE}
    for _ in range(2):  # JSON, and JSON inside JSON
        found |= {json.dumps(text, ensure_ascii=only_ascii)[1:-1] for text in found for only_ascii in (True, False)}
    return {text for text in found if len(text) >= SHORTEST}


def _in_a_shell(secret: str) -> Iterator[str]:
    """As scripts quote it, as `set -x` and `printf %q` print it, and as a shell leaves it when it was not quoted."""
    yield secret.replace("'", "'\\''")
    yield secret.replace("'", "'\"'\"'")
    yield re.sub(r'([$`"\\])', r"\\\1", secret)
    yield re.sub(r"([^\w@%+=:./~#-])", r"\\\1", secret)
    yield "".join(chr(byte) if byte < 128 else f"\\{byte:o}" for byte in secret.encode(errors="replace"))
    if len(secret) > UNMISTAKABLE:
        yield re.sub(r"""['"\\]""", "", secret)


def _in_base64(data: bytes) -> Iterator[str]:
    """As in the header that `curl -v -u user:password` prints. Its letters depend on how many bytes come before it."""
    import base64

    for skipped in range(3):
        whole_groups = (len(data) - skipped) // 3 * 3
        if whole_groups >= UNMISTAKABLE:
            yield base64.b64encode(data[skipped : skipped + whole_groups]).decode()
