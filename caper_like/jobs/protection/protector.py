"""Carrying a plan out on the node: before the task starts, as it starts, and once it has ended."""

import os

from caper_like.base.paths import is_within
from caper_like.jobs.node.temporary import links_in
from caper_like.jobs.protection import landlock, namespace
from caper_like.jobs.protection.copies import Copy, can_clone, remove
from caper_like.jobs.protection.plan import COPIES, ProtectionPlan, decoded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable

CONTAINER, NONE = "container", "none"
"""What protects the originals, where neither a namespace nor Landlock does."""


class InputProtector:
    def __init__(self, plan: ProtectionPlan) -> None:
        self._plan = plan
        self.kind = NONE
        self._covers: list[Copy] = []
        """The copies that the task sees at their originals' paths."""
        self._replacements: dict[Copy, str] = {}
        """The copies that it sees at their own paths, each with what the link there led to."""
        self._mount_points: dict[str, str] = {}
        """The empty folders that stand in for links, each with what its link led to."""
        self._versions: dict[str, tuple[int, int] | None] = {}

    def start(self, spawn: "Callable[[], int]", become_the_task: "Callable[[], object]", own: "Collection[str]") -> int:
        """Returns the task's pid. `own` are its folders on the node. After an error, the inputs are as they were."""
        plan = self._plan
        try:
            self._replace(plan.replaced)
            self._watch(plan.watched)
            if plan.in_container:
                self.kind = CONTAINER
                self._cover(is_needed=True)
                self._make_mount_points()
            elif plan.may_use_namespace and namespace.is_possible():
                started = namespace.spawn(self._mounts(own), become_the_task)
                if started:
                    pid, self.kind = started
                    return pid
            if self.kind == NONE:
                exposed = self._do_without_mounts()
                may_restrict = exposed and plan.may_use_namespace
                restricted = landlock.spawn(exposed, [plan.folder, *own], become_the_task) if may_restrict else None
                if restricted:
                    self.kind = landlock.LANDLOCK
                    return restricted
            return spawn()
        except OSError:
            self.finish()
            raise

    def changed_input(self) -> str | None:
        """One without a private copy that is not as it was when the task began."""
        return next((path for path, version in self._versions.items() if _version_of(path) != version), None)

    def finish(self) -> None:
        """Keep only the copies that the task has altered, and have its links lead to those."""
        self._remove_mount_points()
        altered = [copy for copy in self._covers if copy.is_altered()]
        if altered:
            altered += [copy for copy in self._covers if copy not in altered and _leads_to_any(copy.links, altered)]
        for copy in [copy for copy in self._covers if copy not in altered]:
            remove(copy.path)
            self._covers.remove(copy)
        for copy, target in self._replacements.items():
            if not copy.is_altered():
                remove(copy.path)
                os.symlink(target, copy.path)
        for copy in altered:
            self._keep(copy)
        if altered:
            self._repoint(altered)
        self._covers, self._replacements = [], {}

    def _replace(self, originals: dict[str, str]) -> None:
        for path, original in originals.items():
            copy = Copy(original, path, follows_links=True)
            target = os.readlink(path) if os.path.islink(path) else original
            self._make(copy, self._plan.texts.get(path), target)
            self._replacements[copy] = target

    def _clone(self, originals: dict[str, str]) -> None:
        for link, original in originals.items():
            clone = Copy(original, link, follows_links=True, must_be_free=True)
            target = os.readlink(link)
            try:
                self._make(clone, None, target)
                self._replacements[clone] = target
            except OSError:  # noqa: S110 (as from another disk, so it stays a link)
                pass

    def _make(self, copy: Copy, text: bytes | None, target: str | None) -> None:
        """Half a copy is never left. `target` is that of the link which it replaces."""
        try:
            copy.make(text)
        except OSError as error:
            remove(copy.path)
            if target:
                os.symlink(target, copy.path)
            error.filename = f"launcher could not copy the input {copy.original}"
            raise

    def _cover(self, is_needed: bool) -> list[str]:
        """Returns the originals that could not be copied."""
        failed = []
        for original, path in self._plan.covered.items():
            if path in self._plan.replaced:
                continue
            copy = Copy(original, path, follows_links=False)
            try:
                self._make(copy, None, None)
                self._covers.append(copy)
            except OSError:
                if is_needed:
                    raise
                failed.append(original)
        return failed

    def _mounts(self, own: "Iterable[str]") -> "list[namespace.Mount]":
        plan = self._plan
        uncovered = self._cover(is_needed=False)
        read_only = [*plan.read_only, *uncovered]
        mounts = [(path, path, True) for path in read_only]
        mounts += [(path, original, False) for original, path in plan.covered.items() if original not in uncovered]
        self._make_mount_points()
        for link, original in plan.mounted.items():
            source = original if original in uncovered else plan.covered.get(original, original)
            mounts.append((source, os.path.realpath(link), source == original))
        if not read_only:
            return mounts
        for folder in map(os.path.realpath, (plan.folder, *own)):
            if any(is_within(folder, path) for path in read_only):
                mounts.append((folder, folder, False))
        return mounts

    def _make_mount_points(self) -> None:
        for link in self._plan.mounted:
            self._mount_points[link] = os.readlink(link)
            os.unlink(link)
            os.mkdir(link)

    def _remove_mount_points(self) -> None:
        for link, target in self._mount_points.items():
            if os.path.isdir(link):  # the task may have moved its inputs
                os.rmdir(link)  # and no more, in case something is still mounted there
                os.symlink(target, link)
        self._mount_points = {}

    def _do_without_mounts(self) -> set[str]:
        """Returns the originals that have no copy."""
        plan = self._plan
        self._remove_mount_points()
        for copy in self._covers:
            remove(copy.path)
        self._covers = []
        self._replace(plan.replaceable)
        if can_clone():
            self._clone({link: path for link, path in plan.clonable.items() if link not in plan.replaceable})
        private = {copy.original for copy in self._replacements}
        exposed = {*plan.covered, *plan.read_only} - private
        for original in exposed:
            self._watch(_files_in(original, os.path.realpath(plan.folder)))
        return exposed

    def _watch(self, files: "Iterable[str]") -> None:
        self._versions.update((file, _version_of(file)) for file in files)

    def _keep(self, copy: Copy) -> None:
        """Under its original's name, and beside the others from the same folder."""
        folders = sorted({os.path.dirname(original) for original in self._plan.covered})
        folder, name = os.path.split(copy.original)
        place = f"{self._plan.folder}/{COPIES}/{folders.index(folder)}/{name}"
        if copy.path != place:
            os.makedirs(os.path.dirname(place), exist_ok=True)
            os.rename(copy.path, place)
            copy.path = place

    def _repoint(self, altered: list[Copy]) -> None:
        folder = self._plan.folder
        outward = [link for link, target in links_in(folder) if not is_within(target, folder)]
        for link, real in [(link, os.path.realpath(link)) for link in outward]:
            for copy in altered:
                if is_within(real, copy.original):
                    os.unlink(link)
                    os.symlink(copy.path + real.removeprefix(copy.original), link)
                    break


def protector_from(plan_file: str) -> InputProtector:
    with open(plan_file, "rb") as stream:
        protector = InputProtector(decoded(stream.read()))
    os.unlink(plan_file)
    return protector


def _leads_to_any(links: list[str], copies: list[Copy]) -> bool:
    return any(is_within(os.path.realpath(link), copy.original) for link in links for copy in copies)


def _version_of(path: str) -> tuple[int, int] | None:
    """None for a file that is gone. Any other error is raised, since it shows no change."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    return status.st_size, status.st_mtime_ns


def _files_in(top: str, own: str) -> list[str]:
    """Of a folder that holds the task's own, the runs that write there are left out."""
    if not os.path.isdir(top):
        return [top]
    files = []
    for folder, folders, names in os.walk(top):
        if is_within(own, top):
            folders[:] = [name for name in folders if name != ".launcher" and not is_within(own, f"{folder}/{name}")]
        files += [f"{folder}/{name}" for name in names]
    return files
