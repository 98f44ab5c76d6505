"""Noting what a task depends on, and telling later whether any of it has changed."""

import functools
import glob
import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec.structs import replace

from caper_like.base.digests import digest
from caper_like.base.files import read_bytes, status_of
from caper_like.base.lazy import lazy_pattern
from caper_like.base.secret_names import names_a_secret, without_assigned_secrets
from caper_like.base.urls import redact
from caper_like.reuse import programs, versions
from caper_like.reuse.dependencies import (
    FILE,
    INPUT,
    OBJECT,
    OUTPUT,
    PATTERN,
    PROGRAM,
    SETTING,
    VARIABLE,
    WRITTEN,
    Dependencies,
    in_words,
    is_same,
    kind_of,
    version_on_disk,
)
from caper_like.reuse.named_files import NamedFiles, TaskFacts
from caper_like.reuse.shell_command import Mentions
from caper_like.reuse.versions import ABSENCE, Version
from caper_like.settings.catalogue import Settings

_JOB_SETUP = f"{SETTING} job-setup"
_INCIDENTAL_VARIABLES = lazy_pattern(
    r"(OLD)?PWD|PATH|TE?MP(DIR)?|_JAVA_OPTIONS|HOST(NAME)?|SHLVL|_|TERM|COLUMNS|LINES|DISPLAY|RANDOM|SECONDS|BASH.*|IFS|N[FR]"
    r"|(SLURMD?|PBS|LSB|SGE|SSH|XDG|DBUS|JOB|LAUNCHER)_.*|NSLOTS|NCPUS|CUDA_VISIBLE_DEVICES|OMP_NUM_THREADS|L?SCRATCH"
)
"""They tell where and when a task runs, and not what it is to do. NF and NR are awk's own."""
_SCRIPT = lazy_pattern(r".*\.(sh|bash|py|r|pl|rb|jl)", re.IGNORECASE)
_LARGEST_SCRIPT = 2**18


class CurrentVersions:
    """The files, programs and variables of this process, as a run with these settings finds them."""

    def __init__(self, settings: Settings, variables: Callable[[], Mapping[str, str]]) -> None:
        """`variables` gives those that a task on the host gets, after job-setup."""
        self._setup, self._get_variables = settings.job_setup or "", variables
        self._programs = programs.Programs()
        self._compares_inputs = settings.local_hash_strat == "path+modtime"  # else the key has all that is asked for

    @functools.cached_property
    def _variables(self) -> Mapping[str, str]:
        return self._get_variables()

    @functools.cached_property
    def _set_by_the_setup(self) -> set[str]:
        """Its text stands for these, whose values may differ each time, as with `mktemp`."""
        return set(Mentions(self._setup, {}).assigned)

    def of_task(self, facts: TaskFacts, may_take_long: bool = True) -> Dependencies:
        """It may read a few hundred MB. Where that may not be, it raises SlowToRead."""
        mentions = Mentions(facts.command, self._variables if facts.sees_the_host else {})
        found = NamedFiles(facts, may_take_long).versions(mentions)
        if facts.sees_the_host:
            for script in _scripts_among([*facts.inputs, *mentions.paths]):
                mentions.variables |= script.variables - mentions.assigned.keys()
                mentions.programs |= script.programs
            names = sorted(name for name in mentions.variables if not _INCIDENTAL_VARIABLES.fullmatch(name))
            found |= {f"{VARIABLE} {name}": self._of_variable(name) for name in names}
            found[_JOB_SETUP] = self.version_of(_JOB_SETUP)
        if facts.environment_kind == "host":
            found |= self._programs_of(mentions)
        return found

    def _programs_of(self, mentions: Mentions) -> Dependencies:
        """One in a folder that the command adds to PATH is a file that it names."""
        usual = self._variables.get("PATH", os.defpath)
        found = {}
        for name, path in self._programs.named_in(mentions, mentions.assigned.get("PATH", usual)).items():
            if "PATH" not in mentions.assigned or self._programs.find({name}, usual).get(name) == path:
                found[f"{PROGRAM} {name}"] = programs.version_of(path)
            elif not programs.is_a_basic_tool(path):
                found[f"{FILE} {path}"] = replace(versions.of_path(path), is_only_read=True)
        return found

    def changed(self, dependencies: Mapping[str, Version], with_inputs: bool = False) -> list[str]:
        """Those that are no longer as they were, in a user's words."""
        skipped = (WRITTEN, OUTPUT) if with_inputs or self._compares_inputs else (WRITTEN, OUTPUT, INPUT)
        return [
            in_words(name)
            for name, then in dependencies.items()
            if kind_of(name) not in (*skipped, OBJECT) and not is_same(name, then, self.version_of(name, then))
        ]

    def newer_than(self, dependencies: Iterable[str], moment: float) -> list[str]:
        """For a result of format 1, which has no record of what it read."""

        def is_newer(name: str) -> bool:
            kind, _, subject = name.partition(" ")
            paths = {FILE: [subject], PATTERN: glob.iglob(subject), PROGRAM: [self._program(subject) or ""]}
            statuses = (status_of(path) for path in paths.get(kind, ()) if not programs.is_a_basic_tool(path))
            return any(status.st_mtime > moment for status in statuses if status)

        return [in_words(name) for name in dependencies if is_newer(name)]

    def version_of(self, name: str, known: Version | None = None) -> Version:
        kind, _, subject = name.partition(" ")
        if kind == PROGRAM:
            return programs.version_of(self._program(subject), known)
        if kind == VARIABLE:
            return self._of_variable(subject)
        if kind == SETTING:
            return Version(_digest_of_a_value(self._setup, subject))
        return version_on_disk(name, known)

    def _program(self, name: str) -> str | None:
        return self._programs.find({name}, self._variables.get("PATH", os.defpath)).get(name)

    def _of_variable(self, name: str) -> Version:
        value = None if name in self._set_by_the_setup else self._variables.get(name)
        return Version(_digest_of_a_value(value, name)) if value else ABSENCE


def _scripts_among(paths: Iterable[str]) -> Iterator[Mentions]:
    for path in filter(_SCRIPT.fullmatch, paths):
        status = status_of(path)
        if status and stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_SCRIPT and os.access(path, os.R_OK):
            yield _mentions_in(path, versions.stamp_of(status))


@functools.lru_cache(maxsize=256)
def _mentions_in(script: str, stamp: str) -> Mentions:
    return Mentions(os.fsdecode(read_bytes(script) or b""), {}, is_shell=script.endswith("sh"))


@functools.lru_cache(maxsize=1024)
def _digest_of_a_value(value: str, name: str) -> str:
    """Others may read the record, so guessing a password from it must be slow."""
    if not names_a_secret(name) and without_assigned_secrets(redact(value)) == value:
        return digest(value)
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(value), name.encode(), 300_000).hex()[:8]
