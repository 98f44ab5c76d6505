"""Running git in an empty, private repository. Nothing is checked out, so no hook, filter or LFS program runs.

It has no terminal. A login that the user has typed reaches it through its environment.
"""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from caper_like.base.commands import spawn
from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.errors import LauncherError, Refused, Unavailable
from caper_like.base.lazy import lazy_pattern
from caper_like.base.urls import redact

EVERY_REF = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_OPTIONS = ("core.hooksPath=/dev/null", "gc.auto=0", "maintenance.auto=false", "protocol.ext.allow=never")
_OF_ANOTHER_REPOSITORY = lazy_pattern(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|SHALLOW_FILE|.*OBJECT_DIRECTOR.*)|SSH_ASKPASS|LANGUAGE"
)
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
_HELPER = '!f() { printf "username=%s\\npassword=%s\\n" "$TYPED_USER" "$TYPED_PASSWORD"; }; f'
_LOCAL_TIMEOUT = 600.0
_FETCH_TIMEOUT_FACTOR = 4
"""A server may say nothing while it packs a large repository."""
_NOISE = lazy_pattern(r"warning:|hint:|Please make sure|and the repository|remote: (Total|\w+ objects:)|\w+ \w+: +\d+%")
_NO_PARTIAL_FETCH = lazy_pattern(r"unadvertised object|not support shallow")
_NO_SUCH_OBJECT = lazy_pattern(r"not our ref|couldn't find remote ref")
_ACCESS_DENIED = lazy_pattern(
    r"Authentication failed|could not read (Username|Password)|Permission denied|not found|error: 40[134]"
    r"|does not appear to be a git repository|Host key verification",
    re.IGNORECASE,
)


class NoSuchObject(Refused):
    pass


class _Failed(Exception):
    """With git's own words."""


class Git:
    def __init__(self, folder: Path, url: str, login: str, timeout: float) -> None:
        self.folder, self._url, self._timeout = folder, url, timeout
        inherited = {name: value for name, value in os.environ.items() if not _OF_ANOTHER_REPOSITORY.fullmatch(name)}
        self._variables = inherited | _NO_PROMPTS | {"LC_ALL": "C", "GIT_DIR": str(folder)}
        self._options = [word for option in (*_OPTIONS, f"remote.origin.url={url}") for word in ("-c", option)]
        if login:  # in the address, it would be on the command line of git's own helpers
            user, _, password = login.partition(":")
            self._variables |= {"TYPED_USER": unquote(user), "TYPED_PASSWORD": unquote(password)}
            section = "credential." + "/".join(url.split("/")[:3])
            if password:
                self._options += ["-c", f"{section}.helper="]
            self._options += [f"--config-env={section}.username=TYPED_USER", "-c", f"{section}.helper={_HELPER}"]

    def refs(self) -> str:
        with self._translating_errors():
            return self._text(["ls-remote", "--symref", "origin", "HEAD", "refs/heads/*", "refs/tags/*"], self._timeout)

    def fetch(self, *attempts: Sequence[str]) -> None:
        """Each is the arguments of a fetch. The next is for a server that cannot send so small a part."""
        with self._translating_errors():
            for arguments in attempts:
                try:
                    command = ["fetch", "--progress", "--no-tags", "--recurse-submodules=no", "origin", *arguments]
                    self._text(command, _FETCH_TIMEOUT_FACTOR * self._timeout)
                    return
                except _Failed as failure:
                    if arguments is attempts[-1] or not _NO_PARTIAL_FETCH.search(str(failure)):
                        raise

    def ask(self, *arguments: str) -> str | None:
        """Of what was fetched. None if git has no answer."""
        with ignoring(_Failed):
            return self._text(arguments, _LOCAL_TIMEOUT)
        return None

    def write(self, arguments: Sequence[str], out: IO[bytes], given: IO[bytes] | None = None) -> None:
        try:
            self._run(arguments, _LOCAL_TIMEOUT, out, given)
        except _Failed as failure:
            advice = f"Check that {self.folder.parent} has room, then run the command again."
            raise Unavailable(f"git {arguments[0]} failed for {self._url}: {failure}", advice) from None

    def read(self, *arguments: str) -> str:
        with tempfile.TemporaryFile() as out:
            self.write(arguments, out)
            return _text_of(out)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except _Failed as failure:
            raise self._error_for(str(failure)) from None

    def _error_for(self, words: str) -> LauncherError:
        message = f"Cannot fetch {self._url}: {words}"
        if _NO_SUCH_OBJECT.search(words):
            return NoSuchObject(message)
        if _ACCESS_DENIED.search(words):
            advice = (
                f"Check the name. If the repository is private, `git ls-remote {self._url}` must work "
                "without asking you anything: use a credential helper, or a key in your SSH agent."
            )
            return Refused(message, advice)
        advice = "Check the address. On a node without network, run `launcher fetch` first and add --offline."
        return Unavailable(message, advice)

    def _text(self, arguments: Sequence[str], timeout: float) -> str:
        with tempfile.TemporaryFile() as out:
            self._run(arguments, timeout, out, None)
            return _text_of(out)

    def _run(self, arguments: Sequence[str], timeout: float, out: IO[bytes], given: IO[bytes] | None) -> None:
        """It has no terminal, so neither git nor ssh can wait for a password."""
        with tempfile.TemporaryFile() as err:
            streams = {"stdin": given or subprocess.DEVNULL, "stdout": out, "stderr": err}
            try:
                process = spawn(["git", *self._options, *arguments], env=self._variables, **streams)
            except FileNotFoundError:
                advice = "Install it, or load its module, as in `module load git`. Or download the WDL yourself."
                raise Unavailable("A pipeline in a repository needs git, which is not on the PATH.", advice) from None
            try:
                if not _ends(process, (out, err), timeout):
                    raise _Failed(f"there was no answer for {timeout:g} s.")
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            if process.returncode:
                lines = (line.strip() for line in _text_of(err).splitlines())
                said = (re.sub("^(fatal|error): ", "", line) for line in lines if line and not _NOISE.match(line))
                raise _Failed(redact(" ".join(dict.fromkeys(said)))[-600:])


@contextmanager
def empty_repository(url: str, login: str, timeout: float) -> Iterator[Git]:
    with tempfile.TemporaryDirectory(prefix="launcher-git-", ignore_cleanup_errors=True) as folder:
        git = Git(Path(folder), url, login, timeout)
        git.read("init", "--quiet", "--bare", "--template=")
        yield git


def _ends(process: "subprocess.Popen[bytes]", streams: Sequence[IO[bytes]], timeout: float) -> bool:
    """`timeout` counts from the last output."""

    written = 0
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with expecting(subprocess.TimeoutExpired):
            process.wait(0.2)
            return True
        size = sum(os.fstat(stream.fileno()).st_size for stream in streams)
        if size > written:
            written = size
            deadline = time.monotonic() + timeout
    return False


def _text_of(stream: IO[bytes]) -> str:
    stream.seek(0)
    return stream.read().decode(errors="replace")
