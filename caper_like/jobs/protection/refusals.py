"""Telling from a task's logs that the protection of its inputs stood in its way."""

import functools
import os
import re
from collections.abc import Iterator

from caper_like.base.debug_log import ignoring
from caper_like.base.files import names_in, read_bytes, real_path, tail
from caper_like.base.lazy import lazy_pattern
from caper_like.base.paths import is_within
from caper_like.jobs.environments.binds import MOST_BINDS
from caper_like.jobs.protection.landlock import LANDLOCK
from caper_like.jobs.protection.links import links_of
from caper_like.jobs.protection.namespace import USER
from caper_like.jobs.record import Job
from caper_like.reuse import lists
from caper_like.reuse.folder_listing import listing_of

_LOG_BYTES = 256 * 1024
_MOST_LINES, _MOST_LOGS, _LONGEST_LINE = 50, 20, 1000
_CANNOT_EXECUTE = 126
_NEVER_ITS_OWN_LOG = ("script", "rc", "stdout", "stderr")
_OWN_LOG = lazy_pattern(r"(.*\.)?(log|err|stderr)(\.txt)?")
_ERRORS_TO_A_FILE = lazy_pattern(r"""(?:[2&]>>?|>(?=\s*\S+\s+2>&1))\s*["']?(?:\./)?([^\s"'/;|&()<>]+)""")
_REFUSED = lazy_pattern(
    r"read-only file ?system|readonly database|resource busy|cross-device link|too many levels of symbolic links|is a symbolic link"
    r"|has \d+ other link|not a (normal|regular|directory or a regular) file|\b(erofs|ebusy|exdev)\b"
)
_USUAL_REFUSALS = (b"ead-only file", b"ermission denied")
_FORBIDDEN = lazy_pattern(r"permission denied|operation not permitted|not writ(e?)able")
_NEEDS_REAL_USERS = lazy_pattern(
    r"must be (owned by uid 0|setuid)|is owned by uid \d+|effective uid is not 0|no new privileges"
    r"|bad owner or permissions on|(chgrp|chown|ownership|changing group|setgroups|setegid|setgid)\b.*"
    r"(invalid argument|operation not permitted)|new[ug]idmap|starter-suid|setuid bit|user namespace"
    r"|(apptainer|singularity)\.conf.*owned by root|cannot (re-exec|clone|set up namespace)"
    r"|fusermount\d?: .*(not permitted|denied)|ping: .*not permitted"
)
_BASHS_OWN_WORDS = lazy_pattern(r"^\S+: line \d+: ")
_WORD = lazy_pattern(r"[^\s'\"`:,;()\[\]\u2018\u2019]+")


class TaskLogs:
    """Each is read once, however often it is searched."""

    def __init__(self, job: Job) -> None:
        self._task = job.task

    def lines(self, *patterns: re.Pattern[str]) -> Iterator[str]:
        for text in filter(None, self._texts):
            if any(pattern.search(text.lower()) for pattern in patterns):
                lines = (line[-_LONGEST_LINE:] for line in text.splitlines() if not line.startswith("+"))
                matching = (line for line in lines if any(each.search(line.lower()) for each in patterns))
                yield from list(dict.fromkeys(matching))[-_MOST_LINES:]

    @functools.cached_property
    def _texts(self) -> list[str]:
        """A task may have sent its errors to a log of its own. Its stdout may be data of any size."""
        work_dir = self._task.work_dir
        names = [name for name in names_in(work_dir) if name not in _NEVER_ITS_OWN_LOG]
        script = os.fsdecode(read_bytes(self._task.script) or b"") if names else ""
        named = set(_ERRORS_TO_A_FILE.findall(script))
        own = [name for name in names if name in named or _OWN_LOG.fullmatch(name)]
        texts = []
        for name in dict.fromkeys(["stderr", "stdout", *sorted(own)[:_MOST_LOGS]]):
            end = tail(f"{work_dir}/{name}", _LOG_BYTES)
            is_cut = name != "stdout" and len(end) >= _LOG_BYTES // 4  # a character has up to four bytes
            texts += [end, _refusals_in(f"{work_dir}/{name}")] if is_cut else [end]
        return texts


def _refusals_in(log: str) -> str:
    """A tool may say much more after it was refused. All of a long log is searched, but only for the usual words."""
    lines: dict[bytes, None] = {}
    with ignoring(OSError), open(log, "rb") as stream:
        while len(lines) < _MOST_LINES and (part := stream.read(_LOG_BYTES) + stream.readline(_LONGEST_LINE)):
            for words in [each for each in _USUAL_REFUSALS if each in part]:
                lines |= dict.fromkeys(line for line in part.splitlines() if words in line)
    return b"\n".join(lines).decode(errors="replace")


def refusal_of(job: Job, logs: TaskLogs) -> str | None:
    """The line which shows that the task tried to alter an input. After a success, it must name the input."""
    for line in logs.lines(_REFUSED, _FORBIDDEN):
        words = _words_of(line)
        named = _inputs_named(job, line, words)
        if not _REFUSED.search(line.lower()):
            is_protected = bool(named) if job.last.protection == LANDLOCK else any(map(_is_only_readable, named))
            is_refusal = job.last.exit_code != _CANNOT_EXECUTE and is_protected
        else:
            is_about_another_file = any(word.startswith("/") and not is_within(word, job.task.root) for word in words)
            is_refusal = bool(named) or (bool(job.last.exit_code) and not is_about_another_file)
        if is_refusal:
            return line
    return None


def namespace_trouble_of(job: Job, logs: TaskLogs) -> str | None:
    """In a user namespace, no program gains rights, and the files of all other users seem to be nobody's."""
    if job.last.protection == LANDLOCK:
        return _landlock_trouble_of(job, logs)
    if job.last.protection != USER:
        return None
    lost_rights = [_FORBIDDEN] if os.geteuid() == 0 and job.last.exit_code else []
    lines = logs.lines(_NEEDS_REAL_USERS, *lost_rights)
    return next((line for line in lines if job.last.exit_code or not re.search("warn|info", line.lower())), None)


def _landlock_trouble_of(job: Job, logs: TaskLogs) -> str | None:
    """No program gains rights under it either, and nothing can be added to a folder above an input."""
    if refusal_of(job, logs):
        return None
    for line in logs.lines(_NEEDS_REAL_USERS, _FORBIDDEN):
        paths = [word for word in _words_of(line) if word.startswith("/") and "\0" not in word]
        if job.last.exit_code or any(map(_could_be_made, paths)):
            return line
    return None


def _could_be_made(path: str) -> bool:
    folder = os.path.dirname(path)
    if os.path.lexists(path):
        return False
    return os.access(folder, os.W_OK) or _could_be_made(folder)


def _words_of(line: str) -> list[str]:
    return _WORD.findall(_BASHS_OWN_WORDS.sub("", line))


def _inputs_named(job: Job, line: str, words: list[str]) -> list[str]:
    """By a whole path, by a link in the work folder, or by a bare name after the task has changed its folder."""
    links = links_of(job)
    targets = [*links.values()]
    targets += [path for target in links.values() for path in lists.paths_in_a_list(target)]
    reals = {real_path(target) for target in targets}
    named = [target for link, target in links.items() if link in line]
    named += [target for target in {*targets, *reals} if target in line]
    files = [*reals]
    for folder in filter(os.path.isdir, reals):
        files += listing_of(folder).paths
        reals = reals | set(map(real_path, listing_of(folder).links))
    by_name = {os.path.basename(file): file for file in [*files, *targets]}
    # A container with many inputs has the folders that hold them read-only, and so their neighbours too.
    has_whole_folders = job.environment.is_container and len(reals) > MOST_BINDS
    for word in (word for word in words if "\0" not in word):
        path = os.path.join(job.task.work_dir, word)
        if any(is_within(os.path.realpath(path), real) for real in reals):
            named.append(os.path.realpath(path))
        elif not word.startswith("/") and os.path.basename(word) in by_name:
            named.append(by_name[os.path.basename(word)])
        elif word.startswith("/") and has_whole_folders:
            folder = os.path.dirname(word)
            if any(is_within(real, folder) for real in reals):
                named.append(word)
    return named


def _is_only_readable(path: str) -> bool:
    return os.access(path, os.R_OK) and not os.access(path, os.W_OK)
