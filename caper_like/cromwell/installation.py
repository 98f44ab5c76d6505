"""Which Cromwell, Womtool and Java to use: the user's where they are set and fit, else ours."""

import functools
import re
import zipfile
from pathlib import Path
from typing import Literal, NamedTuple

from caper_like.base.debug_log import log_ignored
from caper_like.base.digests import digest, stamp
from caper_like.base.errors import LauncherError, Problem, Refused
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote, redact
from caper_like.cromwell import java
from caper_like.cromwell.install import build_once, engine_dir, installation, installed
from caper_like.cromwell.java import Java
from caper_like.cromwell.releases import FIRST_WITH_GOOGLE_BATCH, NEWEST_TESTED, OLDEST
from caper_like.cromwell.warm_up import ADDITIONS, warm_up
from caper_like.localize.cache import Cache
from caper_like.settings.catalogue import Settings

Tool = Literal["cromwell", "womtool"]


class _PinnedJar(NamedTuple):
    location: str
    version: int


class Installation:
    """Each part is found, or installed, when it is first asked for."""

    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self.settings, self._reporter = settings, reporter
        self._pinned = functools.cache(self._examine_pin)

    @property
    def version(self) -> int:
        pinned = self._pinned("cromwell")
        return pinned.version if pinned else self.settings.cromwell_version

    def jar(self, tool: Tool) -> Path:
        pinned = self._pinned(tool)
        if pinned:
            return self._local(pinned.location)
        return installed(self.settings, self.version, self._reporter) / f"share/cromwell/{tool}.jar"

    @property
    def has_womtool(self) -> bool:
        """Without an installation."""
        return bool(self._pinned("womtool")) or installation(self.settings, self.version).exists()

    def check_pins(self) -> None:
        """Warn about jars that will be passed over, disagree or are untested, and refuse one that the backend cannot use."""
        womtool = self._pinned("womtool")
        if womtool and womtool.version != self.version:
            message = f"Womtool {womtool.version} may judge a WDL differently from Cromwell {self.version}."
            self._reporter.warn(Problem(message, "Remove this setting.", self.settings.place_of("womtool")))
        place = self.settings.place_of("cromwell") or self.settings.place_of("cromwell-version")
        if self.version > NEWEST_TESTED:
            message = f"launcher is untested with Cromwell {self.version}. The newest that it was tested with is {NEWEST_TESTED}."
            advice = (
                "It reads Cromwell's scripts and database, which can change with a release. "
                "Try a small workflow first, and check its status and outputs."
            )
            self._reporter.warn(Problem(message, advice, place))
        if self.version < FIRST_WITH_GOOGLE_BATCH and self.settings.backend == "gcp":
            message = f"The gcp backend needs Cromwell {FIRST_WITH_GOOGLE_BATCH} or later, not {self.version}."
            raise Refused(message, "Remove this setting.", place)

    @functools.cached_property
    def java(self) -> Java:
        womtool = self._pinned("womtool")
        newest = max(self.version, womtool.version if womtool else 0)
        if self.settings.java:
            return java.examine(self.settings.java, newest, self.settings.place_of("java"))
        # A jar of one's own may be newer than any package, so its Java comes with a release that can be installed.
        packaged = min(max(newest, self.settings.cromwell_version), NEWEST_TESTED)
        ours = packaged if self._pinned("cromwell") else self.version
        on_the_path = None
        if self._pinned("cromwell") and not installation(self.settings, ours).exists():
            on_the_path = self._java_on_the_path(newest)
        if on_the_path and on_the_path.compiler.exists():
            return on_the_path  # a jar of one's own should not cost a gigabyte
        if on_the_path:
            self._reporter.note(f"{on_the_path.path} has no javac, which launcher's checks need. Using its own Java.")
        try:
            return java.examine(str(installed(self.settings, ours, self._reporter) / "lib/jvm/bin/java"), newest)
        except LauncherError as error:
            if not on_the_path:
                raise
            self._reporter.note(f"{error} Using {on_the_path.path} after all.")
            return on_the_path

    def _java_on_the_path(self, cromwell_version: int) -> Java | None:
        try:
            return java.examine("java", cromwell_version)
        except LauncherError as error:
            self._reporter.note(f"{error} Using launcher's own.")
            return None

    @functools.cached_property
    def prepared(self) -> Path:
        """The migrated tables, our compiled additions and the class archive, which fit only this very jar and Java."""
        program = self.java.path.resolve()
        jar = self.jar("cromwell").resolve()
        additions = (file.read_text() for file in ADDITIONS)
        key = digest(jar, stamp(jar), program, stamp(program), *additions)
        link = engine_dir(self.settings) / f"prepared-{self.version}-{key}"
        return build_once(
            link, lambda folder: warm_up(self.java, jar, self.version, folder, self._reporter), self._reporter
        )

    def _examine_pin(self, tool: Tool) -> _PinnedJar | None:
        """A jar that the user set, with its release, unless it is too old to use."""
        location = getattr(self.settings, tool)
        if not location:
            return None
        place = self.settings.place_of(tool)
        named = re.search(rf"{tool}-(\d+)[^/]*\.jar$", location.partition("?")[0])
        is_too_old = named and int(named[1]) < OLDEST
        if not is_too_old and not is_remote(location) and not Path(location).is_file():
            advice = "Correct the path, or remove the setting to use ours."
            raise Refused(f"There is no jar at {location}.", advice, place)
        version = int(named[1]) if named else _version_inside(self._local(location), tool)
        if version is None:
            advice = "Download it again, or remove the setting."
            raise Refused(f"{redact(location)} is not a jar of {tool}.", advice, place)
        if version < OLDEST:
            message = f"{tool} {version} is older than {OLDEST}, so launcher's own is used instead."
            self._reporter.warn(Problem(message, "Remove this setting. Caper's init wrote it.", place))
            return None
        return _PinnedJar(location, version)

    def _local(self, location: str) -> Path:
        if not is_remote(location):
            return Path(location)
        cache = Cache(self.settings, self._reporter, engine_dir(self.settings) / "jars")
        return cache.path_of(location) if cache.has(location) else cache.fetch(location)


def _version_inside(jar: Path, tool: Tool) -> int | None:
    try:
        with zipfile.ZipFile(jar) as archive:
            text = archive.read("cromwell-engine-version.conf" if tool == "cromwell" else "womtool-version.conf")
    except (zipfile.BadZipFile, KeyError) as error:
        log_ignored(error)
        return None
    found = re.search(rb"\d+", text)
    return int(found[0]) if found else None
