"""Causes that no log names, but that show in a failed task's command and in its folder of inputs."""

import itertools
import os
import re
from collections.abc import Iterator

from caper_like.base.files import walk
from caper_like.diagnose.causes import Cause, Match
from caper_like.diagnose.evidence import Case
from caper_like.runs.document import command_of, decoded
from caper_like.wdl.file_names import SPLITS_A_WORD, indexes_apart, is_index_of, is_quoted

_MOST_INPUTS = 20_000
_LEAVES_IT_OPEN = ("unknown", "input-not-visible", "shell-syntax", "tools-missing", "output-missing", "glob-empty")
_ABOUT_AN_INDEX = re.compile(r"index|\.(fai|dict|bai|csi|crai|tbi|idx|bwt)\b", re.IGNORECASE)
_IN_INPUTS = re.compile(r"""/inputs/(-?\d+/[^\s'":,;)]*[^\s'":,;).])""")
_NOT_THERE = re.compile(
    r"no such file|not exist|not found|(cannot|can't|could not|failed to|unable to) ", re.IGNORECASE
)
_TOGETHER = "link both into the task's folder at the start of the command (ln -s DATA INDEX .), and use those links"


def from_its_files(case: Case, so_far: Match) -> Match | None:
    if so_far.cause.name not in _LEAVES_IT_OPEN or not case.attempt.call_root:
        return None
    folder = f"{case.subject.locate(case.attempt.call_root)}/inputs"
    every_file = (f"{parent}/{name}" for parent, _, names in walk(folder) for name in names)
    if not os.access(folder, os.R_OK) or not (files := list(itertools.islice(every_file, _MOST_INPUTS))):
        return None
    clues = (_split_names(case, files), _written_beside(case, files), _indexes(case, files), _not_there(case, folder))
    return next(itertools.chain(*clues), None)


def _found(name: str, explanation: str, advice: str, evidence: re.Pattern[str] | None = None) -> Match:
    return Match(Cause(name, "", explanation, advice), explanation, advice, evidence)


def _split_names(case: Case, files: list[str]) -> Iterator[Match]:
    command = command_of(case.attempt) or ""
    for name in filter(SPLITS_A_WORD.search, map(os.path.basename, files)):
        lines = (line.partition(name)[0] for line in command.splitlines() if name in line)
        if all(map(is_quoted, lines)):
            continue
        key = next((key for key, value in decoded(case.attempt.inputs).items() if name in str(value)), "FILE")
        sign = "a space" if " " in name else f"the character {SPLITS_A_WORD.findall(name)[0]}"
        facts = f"The name of its input {name!r} has {sign}, and the command uses ~{{{key}}} without quotes."
        piece = re.compile(rf"{re.escape(SPLITS_A_WORD.split(name)[0])}(?![\w.-])|syntax error|unexpected EOF")
        is_certain = bool(piece.search(case.logged.replace(name, "")))
        yield _found(
            "split-name",
            f"{facts} {'So the shell split the name.' if is_certain else 'That may be why it failed.'}",
            f'Rename the file, or write "~{{{key}}}" in the command, with the quotes.',
            piece,
        )


def _written_beside(case: Case, files: list[str]) -> Iterator[Match]:
    wanted = set(re.findall(r"/execution/(\S+?)\.?(?:\s|$)", case.told))
    for path in (path for path in files if os.path.basename(path) in wanted and not os.path.islink(path)):
        yield _found(
            "output-missing",
            f"It wrote {os.path.basename(path)} beside its input, as {path}, and not in its own folder.",
            "Link the input into the task's folder first (ln -s FILE .), and give the tool that link. "
            "Or move the result there at the end of the command.",
        )


def _indexes(case: Case, files: list[str]) -> Iterator[Match]:
    if not _ABOUT_AN_INDEX.search(case.logged):
        return
    for data, index in indexes_apart(files):
        yield _found(
            "index-not-beside",
            f"The index {os.path.basename(index)} is an input of the task, but is not beside {os.path.basename(data)}, "
            "where tools look for it.",
            f"Put both files in one folder before the run. Or {_TOGETHER}.",
            _ABOUT_AN_INDEX,
        )
    names = set(map(os.path.basename, files))
    for path in (path for path in files if os.path.islink(path) and os.path.basename(path) in case.logged):
        beside, name = os.path.dirname(os.path.realpath(path)), os.path.basename(path)
        others = sorted(os.listdir(beside)) if os.access(beside, os.R_OK) else []
        if indexes := [each for each in others if each not in names and is_index_of(name, each)]:
            yield _found(
                "index-not-an-input",
                f"It seems to need an index of {name}. The original has {indexes[0]} beside it, but a task gets only "
                "the files that are its inputs.",
                f"Give the task another File input, and pass it {indexes[0]}.",
                _ABOUT_AN_INDEX,
            )


def _not_there(case: Case, folder: str) -> Iterator[Match]:
    complaints = filter(_NOT_THERE.search, reversed(case.logged.splitlines()))
    for inside in (found for line in complaints for found in _IN_INPUTS.findall(line)):
        path, name, evidence = f"{folder}/{inside}", os.path.basename(inside), re.compile(re.escape(inside))
        if os.path.islink(path) and not os.path.exists(path):
            explanation = f"Its input {name} is a link to {os.readlink(path)}, which is gone."
            yield _found("input-not-visible", explanation, "Put that file back, or correct the input.", evidence)
        elif not os.path.lexists(path) and os.path.isdir(os.path.dirname(path)):
            explanation = f"It looked for {name} beside its inputs, and none of them has that name."
            advice = "A task gets only the files that are its inputs. Give it this one as another File input."
            yield _found("input-not-visible", explanation, advice, evidence)
