"""Finding a Java that fits, and starting it."""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from caper_like.base.commands import call
from caper_like.base.errors import Place, Unavailable
from caper_like.jobs.site import without_secrets

# They are meant for users' own tools, and would override the heap that we ask for.
_OPTION_VARIABLES = ("_JAVA_OPTIONS", "JDK_JAVA_OPTIONS")
_USE_OURS = "Load a newer Java, or remove the java setting, and launcher will use its own."


class Java(NamedTuple):
    path: Path
    version: int

    def command(self, heap_mb: int, optimise: bool = False) -> list[str]:
        """The optimising compiler costs seconds at the start, and only pays for itself in hashing large files."""
        return [
            str(self.path),
            f"-Xmx{heap_mb}m",
            "-XX:+UseSerialGC",
            *([] if optimise else ["-XX:TieredStopAtLevel=1"]),
            "-XX:+ExitOnOutOfMemoryError",
            "-XX:-UsePerfData",
            "-Dfile.encoding=UTF-8",
        ]


def needed_for(cromwell_version: int) -> int:
    return 17 if cromwell_version >= 88 else 11


def environment() -> dict[str, str]:
    """Under LC_ALL=C, Java cannot open a file with an accent in its name."""
    inherited = {name: value for name, value in without_secrets(os.environ).items() if name not in _OPTION_VARIABLES}
    return inherited | {"LC_ALL": "C.UTF-8"}


def examine(program: str, cromwell_version: int, place: Place | None = None) -> Java:
    """Raises Unavailable if this Java is missing, broken or too old."""
    if not (found := shutil.which(program) or shutil.which(f"{program}/bin/java")):
        raise Unavailable(f"Java is missing: there is no program {program}.", _USE_OURS, place)
    reply = call([found, "-Xmx32m", "-version"], timeout=60, env=environment())
    if not reply.ok or not (printed := re.search(r'version "(?:1\.)?(\d+)', reply.words)):
        advice = "Check `ulimit -v` and `ulimit -u`, which are often low on login nodes."
        raise Unavailable(f"Java does not start: {found} says: {reply.words[:300]}", advice, place)
    if (version := int(printed[1])) < (needed := needed_for(cromwell_version)):
        message = f"Java is too old: {found} is Java {version}, and Cromwell {cromwell_version} needs {needed}."
        raise Unavailable(message, _USE_OURS, place)
    return Java(Path(found), version)
