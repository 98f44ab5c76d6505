"""The files that a job has uploaded, as its record of results tells them."""

import posixpath
from collections import defaultdict

from caper_like.base.digests import digest
from caper_like.base.paths import is_within
from caper_like.embedded import globbing
from caper_like.embedded.bucket.objects import Found
from caper_like.embedded.bucket.output_names import whole_path
from caper_like.embedded.bucket.script import OUTSIDE
from caper_like.jobs.record import Job
from caper_like.jobs.remote.record import WORK_DIR, Results, Uploaded, url_of


class TryFiles:
    def __init__(self, job: Job, results: Results) -> None:
        self.top = url_of(job, "").rstrip("/")
        self.files = {f"{self.top}/{name}": each for name, each in results.files.items()}
        self._folders = {self.top, *(f"{self.top}/{name}" for name in results.folders)}

    def url_of(self, path: str) -> str:
        """Of a path as the command saw it, whether or not there is such a file."""
        path = whole_path(path)
        if is_within(path, WORK_DIR):
            return self.top + path.removeprefix(WORK_DIR)
        return f"{self.top}/{OUTSIDE}{path}"

    def is_own(self, url: str) -> bool:
        return is_within(url, self.top)

    def find(self, url: str) -> Found | None:
        if url in self.files:
            return Found(self.files[url].size, self.files[url].md5 or url)
        if url not in self._folders:
            return None
        members = self.members_of(url)
        folders = sorted(each.removeprefix(url) for each in self._folders if each.startswith(f"{url}/"))
        files = sorted(f"{each.removeprefix(url)} {members[each].md5 or each}" for each in members)
        return Found(sum(each.size for each in members.values()), digest(*folders, *files, length=32), is_folder=True)

    def members_of(self, url: str) -> dict[str, Uploaded]:
        if url in self.files:
            return {url: self.files[url]}
        return {each: file for each, file in self.files.items() if each.startswith(f"{url}/")}

    def matches(self, pattern: str) -> set[str]:
        """The paths, as the command saw them."""
        names_in: dict[str, set[str]] = defaultdict(set)
        paths = set(map(self._path_of, self.files))
        for path in paths:
            while path != "/":
                path, name = posixpath.split(path)
                names_in[path].add(name)
        found = globbing.matches_of(pattern, WORK_DIR, lambda folder: list(names_in[posixpath.normpath(folder)]))
        return paths.intersection(map(posixpath.normpath, found))

    def _path_of(self, url: str) -> str:
        path = url.removeprefix(self.top)
        return path.removeprefix(f"/{OUTSIDE}") if path.startswith(f"/{OUTSIDE}/") else WORK_DIR + path
