"""A repository, and what the download cache holds of it. Whatever is written there is whole or absent."""

import posixpath
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

from caper_like.base.digests import digest
from caper_like.base.errors import LauncherError, Problem, Refused
from caper_like.base.files import names_in, read_bytes
from caper_like.base.records import read_json_if_whole, write_json
from caper_like.base.reporter import Reporter
from caper_like.base.writing import in_new_folder, write_bytes
from caper_like.localize.cache import safe_name
from caper_like.localize.repositories import revisions, snapshot
from caper_like.localize.repositories.git import EVERY_REF, Git, NoSuchObject, empty_repository
from caper_like.localize.repositories.names import RepositoryName, identity_of, without_login
from caper_like.localize.repositories.revisions import HEAD, SHORT_ID, SHOWN_DIGITS, WHOLE_ID, Revision
from caper_like.localize.repositories.snapshot import Snapshot, TreeEntry
from caper_like.settings.catalogue import HIDDEN_FOLDER, Settings


def folder_in_the_cache(settings: Settings) -> Path:
    """Hidden, since a user may keep clones of their own in local-loc-dir."""
    return settings.download_dir / HIDDEN_FOLDER / "repositories"


class Repositories:
    """Those of one command. Each is asked once, so that all the runs of that command get the same commit."""

    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self.settings = settings
        self.reporter = reporter
        self.folder = folder_in_the_cache(settings)
        self._known: dict[str, Repository] = {}
        self._logins: dict[str, str] = {}

    def at(self, url: str, login: str = "") -> "Repository":
        url, its_own = without_login(url)
        if login or its_own:
            self._logins.setdefault(_server_of(url), login or its_own)
        if url not in self._known:
            self._known[url] = Repository(url, self)
        return self._known[url]

    def git_for(self, url: str) -> AbstractContextManager[Git]:
        """A login also serves for the submodules on the same server."""
        return empty_repository(url, self._logins.get(_server_of(url), ""), self.settings.download_timeout)


class Repository:
    def __init__(self, url: str, repositories: Repositories) -> None:
        self.url, self.repositories = url, repositories
        self.identity = identity_of(url)
        self._settings, self._reporter = repositories.settings, repositories.reporter
        self.folder = (
            repositories.folder / f"{safe_name(posixpath.basename(self.identity))[:60]}-{digest(self.identity)}"
        )
        self._refs: dict[str, Revision] | LauncherError | None = None
        self._commits: dict[str, str] = {}
        self._snapshots: dict[str, Snapshot] = {}
        self.checked_out: set[str] = set()
        """The commits whose checkouts this command has found whole."""

    def resolve(self, name: RepositoryName) -> tuple[Revision, str]:
        """With the path that is left of the name. Without network, it is what the name meant when it was last used."""
        first, path = revisions.interpretations_of(name)[0]
        if WHOLE_ID.fullmatch(first):
            return Revision("commit", first.lower(), first.lower()), path
        known = self.remembered()
        if SHORT_ID.fullmatch(first) and first in known:
            return known[first], path
        earlier = revisions.look_up(name, known) if self._settings.offline else None
        if earlier:
            return earlier
        self.require_network(self.identity if first == HEAD else f"Version {first} of {self.identity}")
        try:
            refs = self._listed()
        except LauncherError as error:
            earlier = revisions.look_up(name, known)
            if not earlier:
                raise
            message = f"{error} Using commit {earlier[0].short}, which was fetched before, and may not be the newest."
            self._reporter.warn(Problem(message, "With --offline, the server is not asked."))
            return earlier
        found = revisions.look_up(name, refs)
        if found:
            return found
        commit = self._commit_that_begins(first.lower(), refs) if SHORT_ID.fullmatch(first) else None
        if commit:
            return Revision("commit", first, commit), path
        raise revisions.unknown(name, refs)

    def remembered(self) -> dict[str, Revision]:
        """By ref, the commit that each had when it was last used."""
        folder = self.folder / "refs"
        found: dict[str, Revision] = {}
        for file in (name for name in names_in(folder) if name.endswith(".json")):
            found |= read_json_if_whole(folder / file, dict[str, Revision]) or {}
        if HEAD in found:
            found[HEAD] = found.get(found[HEAD].ref, found[HEAD])
        return found

    def remember(self, revision: Revision) -> None:
        """Only once its commit is in the cache."""
        is_default = isinstance(self._refs, dict) and self._refs.get(HEAD) == revision
        known = self.remembered()
        refs = [revision.ref, HEAD] if is_default else [revision.ref]
        for ref in refs:
            if known.get(ref) != revision:
                write_json(in_new_folder(self.folder / "refs" / f"{digest(ref)}.json"), {ref: revision})

    def snapshot(self, commit: str) -> Snapshot:
        if commit not in self._snapshots:
            file = self.folder / f"{commit}.zip"
            self._snapshots[commit] = Snapshot.if_whole(read_bytes(file) or b"") or self._fetch(commit, file)
        return self._snapshots[commit]

    def write_large_file(self, commit: str, entry: TreeEntry, shown: str, out: IO[bytes]) -> None:
        self.require_network(shown)
        self._reporter.note(f"Fetching {shown}.")
        with self.repositories.git_for(self.url) as git:
            snapshot.take_large_file(git, commit, entry, out)

    def require_network(self, what: str) -> None:
        if self._settings.offline:
            cache = self._settings.download_dir
            advice = f"Run `launcher fetch` with the same arguments where there is network. The cache is {cache}."
            raise Refused(f"{what} is not downloaded, and offline is set.", advice)

    def _fetch(self, commit: str, file: Path) -> Snapshot:
        self.require_network(f"Commit {commit[:SHOWN_DIGITS]} of {self.identity}")
        self._reporter.note(f"Fetching commit {commit[:SHOWN_DIGITS]} of {self.identity}.")
        try:
            with self.repositories.git_for(self.url) as git:
                data = snapshot.take(git, commit)
        except NoSuchObject:
            advice = "Check the id. A commit can also vanish when its branch is rewritten or deleted."
            raise NoSuchObject(f"{self.url} has no commit {commit}.", advice) from None
        write_bytes(in_new_folder(file), data, sync=True)
        return Snapshot(data)

    def _listed(self) -> dict[str, Revision]:
        if self._refs is None:
            try:
                with self.repositories.git_for(self.url) as git:
                    self._refs = revisions.listed_in(git.refs())
            except LauncherError as error:  # or each of a thousand runs would wait for a dead server
                self._refs = error
        if isinstance(self._refs, LauncherError):
            raise self._refs
        return self._refs

    def _commit_that_begins(self, start: str, refs: dict[str, Revision]) -> str | None:
        """A server knows only whole ids, so it may take the list of all commits, which comes without their files."""
        cached = (name.removesuffix(".zip") for name in names_in(self.folder) if name.endswith(".zip"))
        known = {each for each in (*cached, *(ref.commit for ref in refs.values())) if each.startswith(start)}
        if len(known) == 1 and len(start) >= SHOWN_DIGITS:
            return known.pop()
        if start not in self._commits:
            with self.repositories.git_for(self.url) as git:
                git.fetch(["--filter=tree:0", *EVERY_REF])
                found = [each for each in git.read("rev-list", "--all").split() if each.startswith(start)]
            if len(found) > 1:
                raise Refused(f"Several commits of {self.url} begin with {start}.", "Give more of the id.")
            self._commits[start] = "".join(found)
        return self._commits[start] or None


def _server_of(url: str) -> str:
    return "/".join(url.split("/")[:3])
