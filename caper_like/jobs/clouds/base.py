"""What both clouds offer. An SDK is imported only by the method that calls the cloud."""

import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from caper_like.base.errors import Problem
from caper_like.base.lazy import lazy_pattern
from caper_like.settings.catalogue import SETTINGS, Settings

API_SECONDS = 10
LOST_MACHINE = lazy_pattern(r"VM\w+\(5000\d\)|Host EC2 \(instance \S+\) terminated")
"""How each provider says that a job's machine was taken away."""
_FOLDER = lazy_pattern(r"[a-z0-9][a-z0-9._-]+(/[\w./+=-]*)?", re.ASCII)  # Cromwell's job scripts do not quote it


def with_log(reason: str, command: Sequence[str]) -> str:
    return f"{reason}\nThe job's own log also covers the copying of files. Read it with: {shlex.join(command)}"


class Cloud(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    scheme: ClassVar[str]
    required: ClassVar[tuple[str, ...]]

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @property
    def out_dir(self) -> str:
        return self._text(f"{self.name}-out-dir").rstrip("/")

    @property
    def folders(self) -> dict[str, str]:
        """By setting, those that are set and well-formed."""
        texts = {key: self._text(key).rstrip("/") for key in (f"{self.name}-out-dir", f"{self.name}-loc-dir")}
        prefix = f"{self.scheme}://"
        return {
            key: url for key, url in texts.items() if url.startswith(prefix) and _FOLDER.fullmatch(url[len(prefix) :])
        }

    def setting_problems(self) -> Iterator[Problem]:
        """They are judged here, not when they are read, so that a mistake in them stops no other backend."""
        for key in self.required:
            if not self._text(key):
                advice = f"Set it. {SETTINGS[key].help}"
                yield Problem(f"{self.title} needs {key}.", advice, self.settings.place_of("backend"))
        for key in (f"{self.name}-out-dir", f"{self.name}-loc-dir"):
            if self._text(key) and key not in self.folders:
                advice = f"Expected {self.scheme}://BUCKET/FOLDER, in letters, digits and _./+=- alone."
                yield Problem(f"{key} cannot be {self._text(key)!r}.", advice, self.settings.place_of(key))

    @property
    def environment(self) -> dict[str, str]:
        """The variables that Cromwell's own SDK needs."""
        return {}

    @abstractmethod
    def credential_problem(self) -> Problem | None:
        """Whether there are credentials that Cromwell can use. Raises StoreError if the SDK is not installed."""

    def permission_problem(self, own_file: str) -> Problem | None:
        """Whether Cromwell may do all that it does besides writing. `own_file` is the URL of one in the output folder."""
        return None

    @abstractmethod
    def cancel(self, job_ids: Sequence[str]) -> None:
        """Raises Unavailable unless every job is gone or on its way."""

    @abstractmethod
    def reasons(self, job_ids: Sequence[str]) -> dict[str, str]:
        """Why jobs failed, and how to read their logs. Those that cannot be asked after are left out."""

    def _text(self, key: str) -> str:
        return str(self.settings.given[key].value) if key in self.settings.given else ""
