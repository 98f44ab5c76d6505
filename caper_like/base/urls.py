"""Recognising remote files, and keeping credentials out of sight."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from caper_like.base.lazy import lazy_pattern

_REMOTE = lazy_pattern(r"(?:https?|s3|gs)://", re.IGNORECASE)
_URL_IN_TEXT = lazy_pattern(r"\b[A-Za-z][A-Za-z0-9]{1,15}://[^\s\"'<>\\]+")
_LOGIN = lazy_pattern(r"(?<=://)[^/?#]*@")
_SIGNING_PARAMETER = lazy_pattern(
    r"x-amz-.*|x-goog-.*|.*(token|signature|secret|password|credential|api_?key|accesskeyid|accessid).*"
    r"|auth|cred|key-pair-id|sig",
    re.IGNORECASE,
)
_SECRET_PARAMETER = lazy_pattern(r".*(token|signature|secret|password|api_?key)|sig|auth", re.IGNORECASE)
_BESIDE_A_SIGNATURE = lazy_pattern(r"expires|policy|s[eiprstv]|spr|sk[a-z]{1,3}", re.IGNORECASE)
"""Without one, these may name the file, as in `?sp=human`."""


def is_remote(location: str) -> bool:
    return _REMOTE.match(location) is not None


def without_credentials(url: str) -> str:
    """The URL less its login and signature: what names the file, and is safe to show and store."""
    address, _, query = _LOGIN.sub("", url, count=1).partition("?")
    pairs = list(filter(None, query.split("&")))
    kept = [pair for pair in pairs if not _SIGNING_PARAMETER.fullmatch(pair.partition("=")[0])]
    if any(pair.lower().startswith(("sig=", "signature=")) for pair in pairs):
        kept = [pair for pair in kept if not _BESIDE_A_SIGNATURE.fullmatch(pair.partition("=")[0])]
    return f"{address}?{'&'.join(kept)}" if kept else address


def credentials_in(text: str) -> Iterator[str]:
    """The values that `redact` takes out of the query of each URL, if they give access to anything."""
    if "://" not in text:
        return
    for url in _URL_IN_TEXT.findall(text):
        for pair in url.partition("?")[2].split("&"):
            name, _, value = pair.partition("=")
            if _SECRET_PARAMETER.fullmatch(name):
                yield value


def redact(text: str) -> str:
    """`text` with the credentials taken out of every URL in it."""
    if "://" not in text:
        return text
    return _URL_IN_TEXT.sub(lambda url: without_credentials(url[0]) if is_remote(url[0]) else url[0], text)


def redacted(value: object) -> Any:
    """JSON values, redacted. Going by way of their text is far quicker than walking 100,000 of them."""
    return msgspec.json.decode(redact(msgspec.json.encode(value).decode()))
