"""What every kind of environment offers."""

import functools
import re
import shlex
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from caper_like.base.commands import Reply, call
from caper_like.base.errors import Unavailable
from caper_like.base.lazy import lazy_pattern
from caper_like.base.reporter import Reporter
from caper_like.jobs.capacity import Capacity
from caper_like.jobs.job_variables import tool_environment
from caper_like.jobs.record import Job
from caper_like.localize.cache import Cache
from caper_like.settings.catalogue import Settings

PULL_SECONDS = 6 * 3600
_NO_SUCH_IMAGE = lazy_pattern(r"manifest unknown|not found|denied|unauthorized|invalid|\b40[34]\b", re.IGNORECASE)
_NO_NETWORK = lazy_pattern(r"dial tcp|no such host|i/o timeout|network is unreachable|proxyconnect", re.IGNORECASE)
_FULL_DISK = lazy_pattern(r"no space left on device|disk quota exceeded", re.IGNORECASE)
NOT_FOR_THIS_PROCESSOR = lazy_pattern(
    r"no matching manifest for|no match for platform|no image found in (manifest list|image index)|no child with platform"
)


class TransientPullError(Unavailable):
    """A pull failed for a reason that says nothing about the image, such as a registry that is down."""


class Bind(NamedTuple):
    source: str
    target: str
    is_read_only: bool = False

    @property
    def as_mount(self) -> str:
        """The value of --mount."""
        fields = ["type=bind", f"src={self.source}", f"dst={self.target}"]
        return csv_fields(*fields, *(["readonly"] if self.is_read_only else ()))


class Expanded(str):
    """A word of a command that is for the node's shell to expand. Any other is quoted."""


class Launch(NamedTuple):
    command: Sequence[str]
    stop: Sequence[str] = ()
    """Ends a task that signals do not reach, because a daemon runs it."""
    preamble: Sequence[str] = ()
    """Shell lines for the job script."""

    @property
    def line(self) -> str:
        return " ".join(word if isinstance(word, Expanded) else shlex.quote(word) for word in self.command)


class Runtime(ABC):
    kind: ClassVar[str]
    programs: ClassVar[tuple[str, ...]]
    takes: ClassVar[tuple[str, ...]]
    """The runtime attributes whose images it can run, the preferred one first."""
    room_advice: ClassVar[str] = ""
    """For a pull that has filled a disk."""

    def __init__(self, settings: Settings, cache: Cache, reporter: Reporter) -> None:
        self.settings, self.cache, self.reporter = settings, cache, reporter

    @functools.cached_property
    def program(self) -> str:
        """Empty if none is installed. It stays a bare name, because nodes may have it somewhere else."""
        path = tool_environment(self.settings).get("PATH")
        return next((name for name in self.programs if shutil.which(name, path=path)), "")

    @functools.cached_property
    def obstacle(self) -> str | None:
        """Why it cannot be used on this machine."""
        return None if self.program else f"{' or '.join(self.programs)} is not on PATH"

    @functools.cached_property
    def capacity(self) -> Capacity | None:
        """What its containers share, if that may be less than this machine."""
        return None

    def image_for(self, attribute: str, image: str) -> str:
        """An image as this runtime spells it."""
        return image

    @abstractmethod
    def stamp(self, image: str) -> str | None:
        """A value that changes when the image does, or None if it is not on this machine."""

    @abstractmethod
    def pull(self, image: str) -> None:
        """Bring an image here, or raise a LauncherError."""

    @abstractmethod
    def launch(self, job: Job, binds: Sequence[Bind], interactive: bool) -> Launch: ...

    def failed_pull(self, image: str, reply: Reply, advice: str) -> Unavailable:
        """`advice` is for an image that the registry does not have."""
        kind: type[Unavailable] = Unavailable
        if not _NO_SUCH_IMAGE.search(last_lines(reply)):
            offline = "The registry cannot be reached from here. Run `launcher fetch` first, on a node with network."
            kind = TransientPullError
            advice = offline if _NO_NETWORK.search(reply.words) else ""
        if _FULL_DISK.search(reply.words):
            kind = Unavailable
            advice = f"A disk or your quota is full. {self.room_advice}"
        elif NOT_FOR_THIS_PROCESSOR.search(reply.words):
            kind = Unavailable
            advice = "The image is not built for this processor. Use another image or machine."
        return kind(f"{self.program} could not pull {image}: {last_lines(reply)}", advice)

    def ask(self, *arguments: str, timeout: float = 60, variables: Mapping[str, str] | None = None) -> Reply:
        environment = {**tool_environment(self.settings), **(variables or {})}
        return call([self.program, *arguments], timeout=timeout, env=environment, stop=self.cache.stop)


def last_lines(reply: Reply) -> str:
    return " ".join(reply.words.splitlines()[-2:])[-600:]


def csv_fields(*fields: str) -> str:
    """The value of --mount, which every runtime reads as one line of CSV."""
    return ",".join('"' + field.replace('"', '""') + '"' if set(field) & set(',"\n') else field for field in fields)
