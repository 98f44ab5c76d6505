"""Commits that are laid out as folders in the cache, and what a path in one means."""

import functools
import os
import re
from pathlib import Path

from msgspec import Struct

from caper_like.base.files import status_of
from caper_like.base.lazy import lazy_pattern
from caper_like.base.records import read_json_if_whole
from caper_like.settings.catalogue import HIDDEN_FOLDER

CHECKOUTS = "checkouts"
_TOP = lazy_pattern(rf"/.*?/{re.escape(HIDDEN_FOLDER)}/repositories/{CHECKOUTS}/[0-9a-f]+/repository(?=/|$)")
_SCRIPT = lazy_pattern(r".*\.(sh|bash|py|r|pl|pm|rb|jl|awk)", re.IGNORECASE)


class CheckoutContents(Struct):
    """Written last, so a checkout that has it was whole."""

    sizes: dict[str, int] = {}
    links: list[str] = []
    left_out: dict[str, str] = {}
    """By path, why it is not there, as in "is stored with Git LFS"."""
    lacks_a_submodule: bool = False


def top_for(repositories: Path, commit: str) -> Path:
    return repositories / CHECKOUTS / commit / "repository"


def top_of(path: str) -> str | None:
    """Of the checkout that `path` lies in."""
    found = _TOP.match(path) if f"/{CHECKOUTS}/" in path else None
    return found[0] if found else None


def contents_file(top: Path | str) -> Path:
    return Path(top).with_name("contents.json")


def as_in(top: str, path: str) -> str:
    """For a path in any checkout, the same path in this one."""
    own = top_of(path)
    return top + path.removeprefix(own) if own else path


def is_a_script(name: str) -> bool:
    """One may load those beside it, so it is the same only while they are."""
    return bool(_SCRIPT.fullmatch(name))


def why_missing(path: str, also_inside: bool = False) -> str | None:
    """Why a clone would have more at `path` than its checkout has, and what to do. It must not pass for absent."""
    top = top_of(path)
    status = status_of(str(contents_file(top))) if top else None
    if not top or not status:
        return None
    own = os.path.relpath(os.path.realpath(path), os.path.realpath(top))
    for lacking, why in _left_out(top, status.st_mtime_ns).items():
        is_inside = own == "." or lacking.startswith(f"{own}/")
        if f"{own}/".startswith(f"{lacking}/") or (also_inside and is_inside):
            return f"{lacking} in the pipeline's repository {why}. Clone the repository, and run the WDL there"
    return None


@functools.lru_cache(maxsize=16)
def _left_out(top: str, modified: int) -> dict[str, str]:
    return (read_json_if_whole(contents_file(top), CheckoutContents) or CheckoutContents()).left_out
