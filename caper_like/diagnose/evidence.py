"""What a failed task left behind, and the lines of it that matter."""

import functools
import glob
import os
import re
from itertools import dropwhile, islice, takewhile

from msgspec import Struct

from caper_like.base.lazy import lazy_pattern
from caper_like.base.urls import is_remote, redact
from caper_like.diagnose.log_files import log_paths, stream_path, tail_of
from caper_like.diagnose.subject import Subject
from caper_like.jobs.record import Job, Verdict
from caper_like.runs.document import CallAttempt, Shard, decoded, leaves

_TAIL_BYTES = 16 * 1024
_LONGEST_LINE = 240
_LONGEST_SEARCHED = 1000
"""A longer line loses its middle before any signature is sought, which keeps the search linear."""
_SHORT_LOG = 100
_LOG_SUFFIXES, _MOST_OWN_LOGS = (".log", ".err", ".out", ".txt", ".stderr"), 10
_GLOB_NOISE = lazy_pattern(r"ln: failed to (access|create)|ln: [^*]*\*.*No such file")
"""What Cromwell's own backends print for a glob that matches nothing."""
_NOISE = lazy_pattern(
    r"^Picked up _JAVA_OPTIONS|^INFO: +(Converting SIF|Cleaning up)"
    r"|^\s+at [\w$.]+\(.*\)$|^\s*$"
    # From Cromwell's script: its `tee`s, which race for their pipes when it ends early, and its line after the command.
    r"|/(task\.sh|script): line \d+: .*/tmp\.\w+/(out|err)\.\d+: No such file or directory$"
    r'|/(task\.sh|script): line \d+: `\) +> "\$out[0-9a-f]{8}"'
)
_ERROR = lazy_pattern(
    r"error|exception|fatal|fail|not found|no such|denied|killed|cannot|can't|invalid|abort|\[E::", re.IGNORECASE
)
_COMPLAINT = lazy_pattern(
    r"HTTP\S* +(status )?[45]\d\d|unauthori|forbidden|unavailable|refused|timed out|missing|unable|could not|\bno\b",
    re.IGNORECASE,
)
_LINES_COMPARED = 10
_FRAME = lazy_pattern(r'\s*File ".*", line \d+')
_PROGRESS = lazy_pattern(
    r"(?i)\b(processed|elapsed|runtime|real time|cpu|memory|total|reads?|records?|done)\b.*\d|\d.*\b(reads|records)\b"
)
"""Figures with which a tool signs off, and which differ between any two samples."""
_ONLY_THE_ENDING = lazy_pattern(
    r"^Job \S+ (exited with return code|failed, because|was|has|could|cannot|lost|vanished)"
)
_ERROR_AMONG_DATA = lazy_pattern(
    r"(?<!\b0 )(?<!\bno )\b(error(?![ _-](rate|correct|model|prob))|\w*exception|fatal|traceback)\b(?!s?[:=\s]+0\b)"
    r"|\w(?-i:Error):|not found|no such file|permission denied|no space left|^killed|\[E::",
    re.IGNORECASE,
)
"""Stricter, because stdout is often data or statistics."""
_BOILERPLATE = lazy_pattern(
    r" which has not been declared as a valid return code.*|Check the content of stderr.*", re.DOTALL
)


class Excerpt(Struct):
    source: str
    lines: list[str]


class Evidence:
    """The facts of one failure. Files are read only when asked for."""

    def __init__(self, subject: Subject, shard: Shard | None, messages: list[str]) -> None:
        """Without a shard, it is a failure of the workflow itself."""
        self.subject, self.shard = subject, shard
        self.attempt = shard.last if shard else CallAttempt()
        self.messages = [_searchable(_BOILERPLATE.sub("", message).strip()) for message in messages]
        self.job: Job | None = subject.job_of(self.attempt)

    @classmethod
    def of_shard(cls, subject: Subject, shard: Shard) -> "Evidence":
        return cls(subject, shard, list(leaves(shard.last.failures)))

    @property
    def verdict(self) -> Verdict | None:
        return self.job.verdict if self.job else None

    @property
    def remote_job(self) -> Job | None:
        """Its job, if that shared no disk with this machine."""
        return self.job if self.job and self.job.task.remote else None

    @property
    def stdout(self) -> str | None:
        return stream_path(self.subject, self.attempt, self.job, "stdout")

    @property
    def exit_code(self) -> int | None:
        code = self.job.last.exit_code if self.job else self.attempt.return_code
        return code if isinstance(code, int) else None

    @functools.cached_property
    def logs(self) -> dict[str, list[str]]:
        """The end of each log that has something to say, by path. A line is kept only where it first appears."""
        logs: dict[str, list[str]] = {}
        seen: set[str] = set()
        found = {path: read_lines(self.subject, path) for path in log_paths(self.subject, self.attempt, self.job)}
        found |= self._errors_in([self.stdout] if self.stdout else [])
        if not any(found.values()):
            found |= self._errors_in(self._own_logs())
        for path, all_lines in found.items():
            lines = [line for line in all_lines if line not in seen]
            if not self.job:
                lines = [line for line in lines if not _GLOB_NOISE.match(line)]
            if lines:
                logs[path] = lines
                seen.update(lines)
        return logs

    def _errors_in(self, paths: list[str]) -> dict[str, list[str]]:
        """In files that may also hold data: from the first line that tells of an error to the end."""
        errors = {}
        for path in paths:
            lines = read_lines(self.subject, path)
            is_binary = any("\0" in line for line in lines)
            if not is_binary:
                errors[path] = list(dropwhile(lambda line: not _ERROR_AMONG_DATA.search(line), lines))
        return errors

    def _own_logs(self) -> list[str]:
        """A command may send its messages to a file of its own, as in `tool > tool.log 2>&1`."""
        if not self.stdout or is_remote(self.stdout):
            return []
        work_dir = os.path.dirname(self.stdout)
        names = sorted(glob.glob("*.*", root_dir=work_dir))
        paths = (f"{work_dir}/{name}" for name in names if name.endswith(_LOG_SUFFIXES))
        return list(islice(filter(os.path.isfile, paths), _MOST_OWN_LOGS))

    @functools.cached_property
    def engine_text(self) -> str:
        """What the engine and the scheduler said."""
        words = [self.job.last.detail, str(self.job.problem or "")] if self.job else []
        return "\n".join([*self.messages, *map(_searchable, words)]).strip()

    @functools.cached_property
    def log_text(self) -> str:
        """What the job said, less the commands that `set -x` prints."""
        return "\n".join(line for lines in self.logs.values() for line in lines if not re.match(r"\++ ", line))

    @property
    def text(self) -> str:
        return f"{self.engine_text}\n{self.log_text}".strip()

    @property
    def has_logged_an_error(self) -> bool:
        return bool(_ERROR_AMONG_DATA.search(self.log_text))

    @property
    def _engine_lines(self) -> list[str]:
        """For a task that ran, the engine's message only repeats the exit code."""
        messages = (message for message in self.messages if not _ONLY_THE_ENDING.search(message))
        return [line for message in messages for line in message.splitlines() if not _NOISE.search(line)]

    def error_lines(self, signature: re.Pattern[str] | None) -> list[str]:
        """The errors themselves, by which failures are told apart. Lines of progress differ in any case."""
        log_lines = self.log_text.splitlines()
        lines = self._engine_lines
        if self.job and self.job.problem:
            lines.append(self.job.problem.message)
        lines += _last_errors(log_lines, signature)
        if lines:
            return lines
        if log_lines or not self.stdout or is_remote(self.stdout):
            return log_lines[-1:]
        return read_lines(self.subject, self.stdout)[-1:]

    def excerpts(self, signature: re.Pattern[str] | None, most: int) -> list[Excerpt]:
        excerpts = [Excerpt(path, _lines_that_matter(lines, signature, most)) for path, lines in self.logs.items()]
        engine_lines = [_short(line, 2 * _LONGEST_LINE) for line in self._engine_lines[:most]]
        if engine_lines:
            is_cromwell = not self.subject.run or self.subject.run.record.engine == "cromwell"
            excerpts.append(Excerpt("Cromwell" if is_cromwell else "The engine", engine_lines))
        if self.job and self.verdict is not Verdict.EXITED:
            detail = self.job.last.detail
            if detail and detail not in str(self.logs):
                excerpts.append(Excerpt(self.job.scheduler, [_short(detail, 2 * _LONGEST_LINE)]))
        return excerpts

    def requested(self, attribute: str) -> str | None:
        attributes = decoded(self.attempt.runtime_attributes)
        return str(attributes[attribute]) if attribute in attributes else None


def read_lines(subject: Subject, path: str) -> list[str]:
    text = subject.secrets.hide_in_a_log(tail_of(path, subject.settings, _TAIL_BYTES))
    # A progress bar rewrites its line, and only its last state was ever seen.
    lines = (_searchable(line.rstrip().rpartition("\r")[2]) for line in text.split("\n"))
    return [line for line in lines if not _NOISE.search(line)]


def _last_errors(lines: list[str], signature: re.Pattern[str] | None) -> list[str]:
    """With the reason, which may follow an error, and its place, which in a traceback comes before it."""
    patterns = [_ERROR, _COMPLAINT, signature] if signature else [_ERROR, _COMPLAINT]
    errors = [line for line in lines if any(pattern.search(line) for pattern in patterns)]
    end = lines[-_LINES_COMPARED:]
    counted = {*end, *errors[-1:]}
    if signature:
        counted.update(filter(signature.search, errors))
    reasons = []
    if errors:
        after_the_last = takewhile(lambda line: line != errors[-1], reversed(end))
        reasons = [line for line in after_the_last if not _PROGRESS.search(line)]
    frames = [line for line in end if _FRAME.match(line)]
    return [*dict.fromkeys(line for line in errors if line in counted), *reasons, *frames[-1:]]


def _lines_that_matter(lines: list[str], signature: re.Pattern[str] | None, most: int) -> list[str]:
    """The end of a log, after the lines that may name the cause. A tool's usage text often follows its error."""
    if len(lines) <= most + 2:
        return list(map(_short, lines))
    earlier = lines[: -most + 2]
    found = (next(filter(pattern.search, earlier), None) for pattern in (signature, _ERROR) if pattern)
    telling = {next(filter(None, found), None), lines[0] if len(lines) <= _SHORT_LOG else None}
    head = list(dict.fromkeys(line for line in earlier if line in telling))
    return list(map(_short, [*head, "...", *lines[-most + 2 :]] if head else lines[-most:]))


def _searchable(text: str) -> str:
    if len(text) <= _LONGEST_SEARCHED:
        return text
    return "\n".join(_short(line, _LONGEST_SEARCHED) for line in text.splitlines())


def _short(line: str, longest: int = _LONGEST_LINE) -> str:
    line = redact(line)
    return line if len(line) <= longest else f"{line[: longest // 2]} ... {line[-longest // 2 :]}"
