"""Which commit a branch, a tag or a short id stands for."""

import re
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from caper_like.base.errors import Refused, nearest
from caper_like.base.lazy import lazy_pattern
from caper_like.base.quantities import some_of
from caper_like.localize.repositories.names import RepositoryName

Kind = Literal["branch", "tag", "commit"]
HEAD = "HEAD"
WHOLE_ID = lazy_pattern(r"[0-9a-fA-F]{40}")
SHORT_ID = lazy_pattern(r"[0-9a-fA-F]{4,39}")
SHOWN_DIGITS = 7
_PREFIXES: dict[Kind, str] = {"branch": "refs/heads/", "tag": "refs/tags/", "commit": ""}


class Revision(Struct, frozen=True):
    kind: Kind
    name: str
    commit: str

    @property
    def ref(self) -> str:
        return _PREFIXES[self.kind] + self.name

    @property
    def short(self) -> str:
        return self.commit[:SHOWN_DIGITS]

    def __str__(self) -> str:
        if self.kind == "commit":
            return f"commit {self.commit}"
        return f"commit {self.commit} ({self.kind} {self.name})"


def listed_in(answer: str) -> dict[str, Revision]:
    """By ref, from what `git ls-remote --symref` has printed."""
    found: dict[str, Revision] = {}
    for commit, ref in re.findall(r"(?m)^([0-9a-f]{40})\t(.+?)(?:\^\{\})?$", answer):  # a tag's commit comes last
        kind = next(kind for kind, prefix in _PREFIXES.items() if ref.startswith(prefix))
        if kind != "commit" or ref == HEAD:
            found[ref] = Revision(kind, commit if ref == HEAD else ref.removeprefix(_PREFIXES[kind]), commit)
    default = re.search(r"(?m)^ref: (.+)\tHEAD$", answer)
    if default and default[1] in found:
        found[HEAD] = found[default[1]]
    return found


def interpretations_of(name: RepositoryName) -> list[tuple[str, str]]:
    """Each revision that it may mean, with the path that is then left."""
    if not name.is_of_a_page:
        return [(name.revision or HEAD, name.path)]
    parts = name.revision.split("/")
    return [("/".join(parts[:length]), "/".join(parts[length:])) for length in range(1, len(parts) + 1)]


def look_up(name: RepositoryName, refs: Mapping[str, Revision]) -> tuple[Revision, str] | None:
    """With the path. Raises Refused for a name that both a branch and a tag have."""
    for revision, path in interpretations_of(name):
        found = [refs[prefix + revision] for prefix in _PREFIXES.values() if prefix + revision in refs]
        if len({each.commit for each in found}) > 1:
            advice = f"Write refs/heads/{revision} for the branch, or refs/tags/{revision} for the tag."
            raise Refused(f"In {name.repository}, {revision} names two different commits.", advice)
        if found:
            return found[-1], path
    return None


def unknown(name: RepositoryName, refs: Mapping[str, Revision]) -> Refused:
    wanted = interpretations_of(name)[0][0]
    if not refs:
        return Refused(f"{name.repository} has no commits.", "Check the address.")
    tags = sorted((each.name for each in refs.values() if each.kind == "tag"), key=_by_number, reverse=True)
    branches = list(dict.fromkeys(each.name for each in refs.values() if each.kind == "branch"))
    meant = nearest(wanted, [*tags, *branches])
    advice = [f"Did you mean {meant}?"] if meant else []
    advice += [f"Its {kind} are {some_of(names)}." for kind, names in (("tags", tags), ("branches", branches)) if names]
    what = "default branch" if wanted == HEAD else f"branch, tag or commit {wanted}"
    return Refused(f"{name.repository} has no {what}.", " ".join(advice))


def _by_number(tag: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), tag)
