"""Finding a Java that fits, and starting it."""

import re
import resource
import shutil
from pathlib import Path
from typing import NamedTuple

from caper_like.base.commands import call
from caper_like.base.errors import Place, Unavailable
from caper_like.jobs import capacity
from caper_like.jobs.job_variables import without_secrets

# They are meant for users' own tools, and would override the heap that we ask for.
_OPTION_VARIABLES = ("_JAVA_OPTIONS", "JDK_JAVA_OPTIONS")
_LEAST_HEAP_MB, _BESIDE_THE_HEAP_MB, _RESERVED_BESIDE_THE_HEAP_MB = 256, 768, 2560
_MOST_CPUS = 8  # thread pools grow with this, and shared nodes limit a user's threads
_USE_OURS = "Load a newer Java, or remove the java setting, and launcher will use its own."


class Java(NamedTuple):
    path: Path
    version: int

    @property
    def compiler(self) -> Path:
        """Only a JDK has it. Without it, Cromwell runs without our additions."""
        return self.path.resolve().with_name("javac")

    def command(self, heap_mb: int, optimise: bool = False) -> list[str]:
        """The optimising compiler costs seconds at the start, and only pays for itself in hashing large files."""
        given = capacity.measure()
        address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
        heap_mb = min(heap_mb, given.memory_mb - _BESIDE_THE_HEAP_MB)
        if address_space != resource.RLIM_INFINITY:  # SGE's h_vmem, and many login nodes
            heap_mb = min(heap_mb, address_space // 2**20 - _RESERVED_BESIDE_THE_HEAP_MB)
        return [
            str(self.path),
            f"-Xmx{max(heap_mb, _LEAST_HEAP_MB)}m",
            f"-XX:ActiveProcessorCount={min(given.cpu, _MOST_CPUS)}",
            "-XX:CompressedClassSpaceSize=256m",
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
    inherited = {name: value for name, value in without_secrets().items() if name not in _OPTION_VARIABLES}
    return inherited | {"LC_ALL": "C.UTF-8", "MALLOC_ARENA_MAX": "2"}


def examine(program: str, cromwell_version: int, place: Place | None = None) -> Java:
    """Raises Unavailable if this Java is missing, broken or too old."""
    found = shutil.which(program) or shutil.which(f"{program}/bin/java")
    if not found:
        raise Unavailable(f"Java is missing: there is no program {program}.", _USE_OURS, place)
    reply = call([found, "-Xmx32m", "-XX:CompressedClassSpaceSize=64m", "-version"], timeout=60, env=environment())
    printed = re.search(r'version "(?:1\.)?(\d+)', reply.words)
    if not reply.ok or not printed:
        advice = "Check `ulimit -v` and `ulimit -u`, which are often low on login nodes."
        raise Unavailable(f"Java does not start: {found} says: {reply.words[:300]}", advice, place)
    version = int(printed[1])
    needed = needed_for(cromwell_version)
    if version < needed:
        message = f"Java is too old: {found} is Java {version}, and Cromwell {cromwell_version} needs {needed}."
        raise Unavailable(message, _USE_OURS, place)
    return Java(Path(found), version)
