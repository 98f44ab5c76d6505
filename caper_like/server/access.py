"""The token that opens the gateway and the page."""

import hashlib
import hmac
import secrets
from pathlib import Path

from caper_like.base.writing import in_new_folder, write_text
from caper_like.settings.catalogue import home

NONCE_HEADER, PROOF_HEADER = "X-Launcher-Nonce", "X-Launcher-Proof"


def token_file() -> Path:
    return home() / "token"


def token() -> str:
    """It stays the same across restarts, so that it can stand in ~/.netrc. One that others could read is replaced."""
    file = token_file()
    if not file.exists() or file.stat().st_mode & 0o077 or not file.read_text().strip():
        write_text(in_new_folder(file), passing_token() + "\n", mode=0o600)
    return file.read_text().strip()


def passing_token() -> str:
    """For a link that is printed: it is worth nothing once its process has ended."""
    return secrets.token_urlsafe(32)


def private_path(port: int) -> str:
    """Browsers send a cookie to every port of a host, but only for its path. So ours has one that nobody can guess.

    It stays the same across restarts, so that a bookmark lasts.
    """
    # Not by `proof`, which a server gives to anyone, for any text.
    return "/" + hashlib.sha256(f"page {port} {token()}".encode()).hexdigest()[:24]


def proof(secret: str, nonce: str) -> str:
    """Shows a client that a server knows the token, before the client gives it away to whoever has the port."""
    return hmac.new(secret.encode(), nonce.encode(), "sha256").hexdigest()


def matches(offered: str | None, secret: str) -> bool:
    return offered is not None and hmac.compare_digest(offered.encode(errors="replace"), secret.encode())
