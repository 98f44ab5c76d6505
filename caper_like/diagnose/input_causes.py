"""Causes that no log names, but that show in a failed task's command and in its inputs."""

import itertools
import os
import re
from collections.abc import Iterator

from caper_like.base.files import walk
from caper_like.base.lazy import lazy_pattern
from caper_like.base.task_paths import is_of_a_task
from caper_like.diagnose.causes import CauseMatch, custom_match
from caper_like.diagnose.causes.task import NOT_GZIP, TRUNCATED
from caper_like.diagnose.evidence import Evidence
from caper_like.inputs.file_names import SPLITS_A_WORD, indexes_apart, is_index_of, is_quoted
from caper_like.runs.document import command_of, decoded
from caper_like.runs.metadata import texts_in

_MOST_INPUTS = 20_000
_INCONCLUSIVE_CAUSES = (
    "unknown",
    "input-not-visible",
    "file-missing",
    "shell-syntax",
    "tools-missing",
    "output-missing",
    "glob-empty",
)
_ABOUT_AN_INDEX = lazy_pattern(r"index(?!Error|OutOf| out of)|\.(fai|dict|bai|csi|crai|tbi|idx|bwt)\b", re.IGNORECASE)
_LACKS_IT = lazy_pattern(
    r"error|exception|fail|missing|\bno\b|\bnot\b|cannot|can't|unable|require|\[E::", re.IGNORECASE
)
_WRITING = lazy_pattern(r"creat|writ", re.IGNORECASE)
_NAME_OF_SEVERAL_WORDS = lazy_pattern(r"\w[\w.+-]*([ ()&']+[\w.+][\w.+-]*)+\)?")
_OF_READS = (".gz", ".bgz", ".bam", ".cram", ".bcf", ".fq", ".fastq")
_FILES_NAMED = 4
_IN_INPUTS = lazy_pattern(r"""/inputs/(-?\d+/[^\s'":,;)]*[^\s'":,;).])""")
_NOT_THERE = lazy_pattern(
    r"no such file|not exist|not found|(cannot|can't|could not|failed to|unable to) ", re.IGNORECASE
)
_NO_SUCH_FILE = lazy_pattern(r"no such file|not exist|FileNotFound|NoSuchFile", re.IGNORECASE)
_LOCATION = lazy_pattern(r"""(?<![\w./:-])((s3|gs):)?/[^\s'"\u2019:,;)]*[^\s'"\u2019:,;).]""")
_ALSO_IN_AN_IMAGE = lazy_pattern(r"/(bin|sbin|lib\w*|usr|opt|etc|dev|proc|sys|launcher)/")
_TOGETHER = "link both into the task's folder at the start of the command (ln -s DATA INDEX .), and use those links"


def cause_in_inputs(failure: Evidence, match: CauseMatch) -> CauseMatch | None:
    if match.signature and match.signature.pattern in (TRUNCATED, NOT_GZIP):
        return _with_the_damaged_file(failure, match, match.signature)
    if match.cause.name not in _INCONCLUSIVE_CAUSES or not failure.attempt.call_root:
        return None
    folder = f"{failure.subject.locate(failure.attempt.call_root)}/inputs"
    files = _input_files(failure, folder)
    searches = [_split_texts(failure, match)]
    if files:
        searches.append(_split_names(failure, files))
        if not failure.remote_job:  # what it wrote there was never uploaded
            searches.append(_written_beside(failure, files))
        searches += [_indexes(failure, files), _not_there(failure, folder)]
    if failure.remote_job:
        searches.append(_on_the_host_only(failure))
    return next(itertools.chain(*searches), None)


def _input_files(failure: Evidence, folder: str) -> list[str]:
    remote = failure.job.task.remote if failure.job else None
    if remote:
        return list(itertools.islice(remote.inputs, _MOST_INPUTS))
    if not os.access(folder, os.R_OK):
        return []
    paths = (f"{parent}/{name}" for parent, _, names in walk(folder) for name in names)
    return list(itertools.islice(paths, _MOST_INPUTS))


def _with_the_damaged_file(failure: Evidence, match: CauseMatch, signature: re.Pattern[str]) -> CauseMatch:
    """A tool that reads from a pipe cannot say which file it was."""
    files = list(dict.fromkeys(path for path in texts_in(decoded(failure.attempt.inputs)) if path.endswith(_OF_READS)))
    complaint = next(filter(signature.search, failure.log_text.splitlines()), "")
    named = [path for path in files if re.search(rf"(?<![\w.-]){re.escape(os.path.basename(path))}", complaint)]
    if named:
        return match._replace(explanation=f"{match.explanation} That is its input {named[0]}.")
    if not files or any(ending in complaint for ending in _OF_READS):  # it names a file that is no input
        return match
    more = f" or {len(files) - _FILES_NAMED:,} more" if len(files) > _FILES_NAMED else ""
    listed = " or ".join(files[:_FILES_NAMED])
    return match._replace(explanation=f"{match.explanation} That is probably its input {listed}{more}.")


def _split_texts(failure: Evidence, match: CauseMatch) -> Iterator[CauseMatch]:
    """A String is often meant to be several words, so it counts only if a piece of it turns up alone."""
    for key, value in decoded(failure.attempt.inputs).items():
        if not isinstance(value, str) or len(value) > 200 or not _NAME_OF_SEVERAL_WORDS.fullmatch(value):
            continue
        if all(is_quoted(before) or not before.strip() for before in _before_each_use(value, failure)):
            continue
        first = SPLITS_A_WORD.split(value)[0]
        sign = SPLITS_A_WORD.findall(value)[0]
        piece = re.compile(rf"""[\s'"\u2018/]{re.escape(first)}['"\u2019:]|: {re.escape(first)}$""", re.MULTILINE)
        is_a_file = os.path.isfile(f"{failure.subject.locate(failure.attempt.call_root or '')}/execution/{first}")
        breaks_the_syntax = match.cause.name == "shell-syntax" and bool(set(value) & set("'()"))
        if is_a_file or breaks_the_syntax or piece.search(failure.log_text.replace(value, "")):
            yield custom_match(
                "split-name",
                f"The shell split its input {key}, {value}, at {_name_of_character(sign)}: the command uses it without quotes.",
                f'Write "~{{{key}}}" in the command, with the quotes. Or use a name of only letters, digits and _.',
                piece,
            )


def _before_each_use(text: str, failure: Evidence) -> list[str]:
    """The start of each line of the command that has this text."""
    command = command_of(failure.attempt) or ""
    return [line.partition(text)[0] for line in command.splitlines() if text in line]


def _name_of_character(sign: str) -> str:
    return "a space" if sign == " " else f"the character {sign}"


def _split_names(failure: Evidence, files: list[str]) -> Iterator[CauseMatch]:
    for name in filter(SPLITS_A_WORD.search, map(os.path.basename, files)):
        if all(map(is_quoted, _before_each_use(name, failure))):
            continue
        key = next((key for key, value in decoded(failure.attempt.inputs).items() if name in str(value)), "FILE")
        sign = _name_of_character(" " if " " in name else SPLITS_A_WORD.findall(name)[0])
        facts = f"The name of its input {name!r} has {sign}, and the command uses ~{{{key}}} without quotes."
        piece = re.compile(rf"{re.escape(SPLITS_A_WORD.split(name)[0])}(?![\w.-])|syntax error|unexpected EOF")
        is_certain = bool(piece.search(failure.log_text.replace(name, "")))
        conclusion = "So the shell split the name." if is_certain else "That may be why it failed."
        yield custom_match(
            "split-name",
            f"{facts} {conclusion}",
            f'Rename the file, or write "~{{{key}}}" in the command, with the quotes.',
            piece,
        )


def _written_beside(failure: Evidence, files: list[str]) -> Iterator[CauseMatch]:
    wanted = set(re.findall(r"/execution/(\S+?)\.?(?:\s|$)", failure.engine_text))
    written = (path for path in files if os.path.basename(path) in wanted and not os.path.islink(path))
    for path in written:
        yield custom_match(
            "output-missing",
            f"It wrote {os.path.basename(path)} beside its input, as {path}, and not in its own folder.",
            "Link the input into the task's folder first (ln -s FILE .), and give the tool that link. "
            "Or move the result there at the end of the command.",
        )


def _indexes(failure: Evidence, files: list[str]) -> Iterator[CauseMatch]:
    if not any(_ABOUT_AN_INDEX.search(line) and _LACKS_IT.search(line) for line in failure.log_text.splitlines()):
        return
    for data, index in indexes_apart(files):
        yield custom_match(
            "index-not-beside",
            f"The index {os.path.basename(index)} is an input of the task, but is not beside {os.path.basename(data)}, "
            "where tools look for it.",
            f"Put both files in one folder before the run. Or {_TOGETHER}.",
            _ABOUT_AN_INDEX,
        )
    names = set(map(os.path.basename, files))
    mentioned = (path for path in files if os.path.basename(path) in failure.log_text)
    for path in filter(os.path.islink, mentioned):
        beside = os.path.dirname(os.path.realpath(path))
        name = os.path.basename(path)
        others = sorted(os.listdir(beside)) if os.access(beside, os.R_OK) else []
        indexes = [each for each in others if each not in names and is_index_of(name, each)]
        if indexes:
            yield custom_match(
                "index-not-an-input",
                f"It seems to need an index of {name}. The original has {indexes[0]} beside it, but a task gets only "
                "the files that are its inputs.",
                f"Give the task another File input, and pass it {indexes[0]}.",
                _ABOUT_AN_INDEX,
            )


def _not_there(failure: Evidence, folder: str) -> Iterator[CauseMatch]:
    complaints = filter(_NOT_THERE.search, reversed(failure.log_text.splitlines()))
    of_reading = (line for line in complaints if not _WRITING.search(re.sub(r"/\S+", "", line)))
    for inside in itertools.chain.from_iterable(map(_IN_INPUTS.findall, of_reading)):
        path = f"{folder}/{inside}"
        name = os.path.basename(inside)
        evidence = re.compile(re.escape(inside))
        if os.path.islink(path) and not os.path.exists(path):
            explanation = f"Its input {name} is a link to {os.readlink(path)}, which is gone."
            yield custom_match("input-not-visible", explanation, "Put that file back, or correct the input.", evidence)
        elif not os.path.lexists(path) and os.path.isdir(os.path.dirname(path)):
            explanation = f"It looked for {name} beside its inputs, and none of them has that name."
            advice = "A task gets only the files that are its inputs. Give it this one as another File input."
            yield custom_match("input-not-visible", explanation, advice, evidence)


def _on_the_host_only(failure: Evidence) -> Iterator[CauseMatch]:
    """A path in a String or in a list is enough on a shared disk, but a remote job gets only its File inputs."""
    complaints = filter(_NO_SUCH_FILE.search, reversed(failure.log_text.splitlines()))
    for found in itertools.chain.from_iterable(map(_LOCATION.finditer, complaints)):
        location = found[0]
        is_a_url = bool(found[1])
        if is_a_url and is_of_a_task(location):
            explanation = f"It tried to open {location} as a file, but that is in the bucket."
        elif os.path.isfile(location) and not _ALSO_IN_AN_IMAGE.match(location):
            explanation = f"It looked for {location}, which is on this machine. Its job cannot see that."
        else:
            continue
        advice = (
            "A task gets only its File inputs. For a list, give it the Array[File], and use write_lines in the task."
        )
        yield custom_match("input-not-visible", explanation, advice, re.compile(re.escape(location)))
