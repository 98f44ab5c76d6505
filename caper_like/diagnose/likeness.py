"""The one rule for "the same cause": two failures differ in nothing but each sample's own names and paths.

A name that several samples have, such as that of a reference, is nobody's own.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from msgspec import Struct

from caper_like.base.lazy import lazy_pattern
from caper_like.diagnose.evidence import Evidence
from caper_like.inputs.file_names import SPLITS_A_WORD
from caper_like.runs.document import decoded
from caper_like.runs.metadata import texts_in

_MOST_TEXTS_OF_AN_INPUT = 200
_MOST_GROUPS_COMPARED = 50
# What differs even between two tries of one sample: folders, ids, times and addresses.
_INCIDENTAL = lazy_pattern(
    r"/(attempt-\d+|cacheCopy)(?=/)|(?<=/shard-)\d+|(?<=/inputs/)-?\d+|(?<=\w)\[\d+\]|\b\w+\.\w+:(\d+|NA):\d\d?\b"
    r"|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|(?<![^\W_])[0-9a-f]{32,}|\b(0x|i-)[0-9a-f]{6,}"
    r"|(?<=/tmp)[\w.]{6,}|(?<=/launcher)[-.][\w.-]+"
    r"|\b\d{4}[-/]\d\d[-/]\d\d(T|\b)|\b\d\d/\d\d/\d{4}|(?<!\d)\d\d?:\d\d:\d\d([.,]\d+)?"
    r"|\b((Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?(\d\d )?(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[ -]+\d+"
    r"|\b\d+(\.\d+)? ?(ms|s|secs?|seconds|minutes)\b|(?i:\b(pid|process)[ =:]+)\d+"
    r"|(?<=[: ] ) *\d+(?= (Killed|Done|Exit \d|Segmentation|Aborted|Illegal|Terminated|Broken|Bus error|User defined))"
)
_WORD = r"[^\W_]+|\S"

_Word = tuple[str, frozenset[str]]
"""Its text, and if it is an own name, what it is the name of."""


class Likeness(Struct):
    """What a failure is compared by."""

    kind: str = ""
    """Its cause, task and exit code."""
    text: str = ""
    names: dict[str, list[str]] = {}
    """The sample's names and paths that are in the text, each with the inputs that it is from."""


def likeness_of(failure: Evidence, kind: str, lines: Iterable[str]) -> Likeness:
    text = "\n".join(lines)
    folder = failure.attempt.call_root
    if folder:
        text = text.replace(folder, "")
    text = _INCIDENTAL.sub("", failure.subject.secrets.hide(text))
    names: dict[str, list[str]] = defaultdict(list)
    for role, name in dict.fromkeys(_names_of(failure)):
        if name and name in text:
            names[name].append(role)
    return Likeness(kind, text, dict(names))


def same_causes(failures: Sequence[tuple[str, Likeness]]) -> list[list[int]]:
    """Given each failure with its sample, the positions of those that have one cause, in their order."""
    owners: dict[tuple[str, str], set[str]] = defaultdict(set)
    for sample, likeness in failures:
        for name, roles in likeness.names.items():
            for role in roles:
                owners[name, role].add(sample)
    groups: list[list[int]] = []
    by_pattern: dict[tuple[object, ...], list[int]] = {}
    by_length: dict[tuple[str, int], list[tuple[list[_Word], list[int]]]] = defaultdict(list)
    for position, (_, likeness) in enumerate(failures):
        own = {
            name: frozenset(role for role in roles if len(owners[name, role]) == 1)
            for name, roles in likeness.names.items()
        }
        words = _words(likeness.text, {name: roles for name, roles in own.items() if roles})
        pattern = (likeness.kind, *(roles or text for text, roles in words))
        # A name such as `1` may also stand in the text by chance, and then the patterns differ.
        similar = by_length[likeness.kind, len(words)]
        alike = (group for first, group in similar[:_MOST_GROUPS_COMPARED] if all(map(_is_alike, first, words)))
        group = by_pattern.get(pattern) or next(alike, [])
        if not group:
            groups.append(group)
            similar.append((words, group))
        group.append(position)
        by_pattern[pattern] = group
    return groups


def _is_alike(one: _Word, other: _Word) -> bool:
    return one[0] == other[0] or bool(one[1] & other[1])


def _words(text: str, own: Mapping[str, frozenset[str]]) -> list[_Word]:
    """An own name is one word, however many it has."""
    several = sorted((name for name in own if not name.isalnum()), key=len, reverse=True)
    pattern = "|".join([*(rf"{re.escape(name)}(?![^\W_])" for name in several), _WORD])
    return [(word, own.get(word, frozenset())) for word in re.findall(pattern, text)]


def _names_of(failure: Evidence) -> Iterator[tuple[str, str]]:
    subject, shard, job = failure.subject, failure.shard, failure.job
    if subject.run:
        yield "run", subject.run.record.run
        label = subject.run.record.str_label or ""
        yield "label", label
        # A study's name comes before the sample's, and either may have a hyphen.
        yield from (("label", label[hyphen.end() :]) for hyphen in re.finditer("-", label))
    yield "job", str((job and job.last.job_id) or failure.attempt.job_id or "")
    yield "host", (job and job.last.host) or ""
    if shard:
        yield from (("shard", index) for index in shard.indexes)
        yield from _names_in(decoded(failure.attempt.inputs))
    # A task gets its own item of a list as an input, and the other items are not its own.
    shared = {key: value for key, value in subject.inputs.items() if not (shard and isinstance(value, list))}
    yield from _names_in(shared)


def _names_in(inputs: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in inputs.items():
        for text in islice(texts_in(value), _MOST_TEXTS_OF_AN_INPUT):
            folder, name = posixpath.split(_INCIDENTAL.sub("", text))
            stems = (name[: dot.start()] for dot in re.finditer(r"\.", name))
            first_word = SPLITS_A_WORD.split(name, maxsplit=1)[0]  # what is left of it where the shell splits it
            yield from ((key, each) for each in (posixpath.join(folder, name), folder, name, first_word, *stems))
