"""The programs that a command on the host runs."""

import functools
import os
import stat
import time
from collections.abc import Set

from caper_like.base.digests import digest
from caper_like.base.files import names_in, real_path, status_of
from caper_like.reuse import versions
from caper_like.reuse.shell_command import Mentions, names_of
from caper_like.reuse.versions import ABSENCE, Version

_LISTING_SECONDS = 0.25
"""How long a look at the folders of PATH serves, since a scatter asks for each shard."""
_SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/sbin", "/usr/sbin")
_BUILT_IN = names_of(
    """
    [ [[ . : cd echo printf test true false set unset read for case esac done fi exit return kill wait pwd source
    shift trap eval type ulimit umask shopt function break continue let mapfile readarray
    """
)
_BASIC_TOOLS = names_of(
    """
    awk base64 basename bash bc bunzip2 bzcat bzip2 cat chgrp chmod chown cksum cmp column comm cp csplit curl cut
    dash date dd df diff dirname du egrep env expand expr fgrep file find flock fmt fold free gawk getconf grep
    gunzip gzip head hostname id install join ln ls mawk md5sum mkdir mkfifo mktemp more mv nice nl nohup nproc
    numfmt od paste pgrep pkill printenv ps readlink realpath rev rm rmdir rsync sed seq setsid sh sha1sum sha256sum
    sha512sum shuf sleep sort split stat stdbuf sum sync tac tail tar tee time timeout top touch tr truncate uname
    uniq unlink unxz unzip wc wget which whoami xargs xz xzcat yes zcat zgrep zip
    """
)
"""Every node has its own, and an update of the system must not rerun a study."""
_OF_THE_SYSTEM = Version("system")


def is_a_basic_tool(path: str) -> bool:
    folder, name = os.path.split(path)
    return folder in _SYSTEM_FOLDERS and (name in _BASIC_TOOLS or name in _BUILT_IN)


class Programs:
    """A command has hundreds of words that may be programs, too many to try each in each folder of PATH."""

    def __init__(self) -> None:
        self._names: dict[str, frozenset[str]] = {}
        self._listed_at = 0.0

    def named_in(self, mentions: Mentions, search_path: str) -> dict[str, str]:
        """By its name, where each is. A word that only may be one counts unless it is the system's, like `view`."""
        places = self.find((mentions.programs | mentions.other_words) - _BUILT_IN, search_path)
        return {
            name: path
            for name, path in places.items()
            if name in mentions.programs or os.path.dirname(path) not in _SYSTEM_FOLDERS
        }

    def find(self, names: Set[str], search_path: str) -> dict[str, str]:
        if time.monotonic() > self._listed_at + _LISTING_SECONDS:
            self._names = {}
            self._listed_at = time.monotonic()
        if not names:
            return {}
        found: dict[str, str] = {}
        for folder in _folders_of(search_path):
            for name in names & self._names_in(folder):
                if name not in found and _is_a_program(f"{folder}/{name}"):
                    found[name] = f"{folder}/{name}"
        return found

    def _names_in(self, folder: str) -> frozenset[str]:
        names = self._names.get(folder)
        if names is None:
            status = status_of(folder)
            names = _names_in(folder, status.st_mtime_ns) if status else frozenset()
            self._names[folder] = names
        return names


def version_of(path: str | None, known: Version | None = None) -> Version:
    """Its place counts too, since a short script may be the same in each release of a tool."""
    status = status_of(path) if path else None
    if not path or not status:
        return ABSENCE
    if is_a_basic_tool(path):
        return _OF_THE_SYSTEM
    above = os.path.dirname(os.path.dirname(path))
    virtual_environment = real_path(above) if status_of(f"{above}/pyvenv.cfg") else ""
    place = f"{real_path(path)} {virtual_environment}"
    stamp = digest(place, versions.stamp_of(status))
    if known and known.stamp == stamp:
        return known
    file = versions.of_path(path)
    return Version(stamp, digest(place, file.outline), file.content and digest(place, file.content, length=20))


def _is_a_program(path: str) -> bool:
    """Bash finds the script in `bash step.sh` on PATH, even if it may not be executed."""
    status = status_of(path)
    return bool(status and stat.S_ISREG(status.st_mode) and (status.st_mode & 0o111 or path.endswith(".sh")))


@functools.lru_cache(maxsize=16)
def _folders_of(search_path: str) -> list[str]:
    folders = (each for each in search_path.split(":") if each.startswith("/") and "\0" not in each)
    return list(dict.fromkeys(map(os.path.normpath, folders)))


@functools.lru_cache(maxsize=256)
def _names_in(folder: str, modified: int) -> frozenset[str]:
    return frozenset(names_in(folder) if os.access(folder, os.R_OK) else ())
