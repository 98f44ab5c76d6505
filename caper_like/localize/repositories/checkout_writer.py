"""Writing a commit's files as a clone has them. git checks nothing out, so nothing of the repository runs.

Links are written last, and only those that stay inside the folder. The list of contents is written at the end, and
each command checks the folder against it.
"""

import os
from contextlib import ExitStack
from pathlib import Path

from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.errors import LauncherError, Problem
from caper_like.base.files import is_link, status_of
from caper_like.base.locks import holding
from caper_like.base.records import read_json_if_whole, write_json
from caper_like.base.writing import in_new_folder, replacing
from caper_like.localize.repositories import checkouts
from caper_like.localize.repositories.checkouts import CheckoutContents
from caper_like.localize.repositories.git import EVERY_REF, Git
from caper_like.localize.repositories.repository import Repository
from caper_like.localize.repositories.revisions import SHOWN_DIGITS
from caper_like.localize.repositories.snapshot import LINK, SUBMODULE, TreeEntry
from caper_like.localize.repositories.tree import LFS_POINTER, Tree

_DEEPEST_SUBMODULE = 8


def checkout_of(repository: Repository, commit: str, tries_submodules_again: bool) -> Path:
    """What is missing from an earlier one is filled in. The rest stays, since runs may be reading it."""
    top = checkouts.top_for(repository.repositories.folder, commit)
    reporter = repository.repositories.reporter

    def is_whole() -> bool:
        contents = read_json_if_whole(checkouts.contents_file(top), CheckoutContents)
        if not contents or (contents.lacks_a_submodule and tries_submodules_again):
            return False
        has_its_files = all(_size_of(top / path) == size for path, size in contents.sizes.items())
        return has_its_files and all(is_link(str(top / path)) for path in contents.links)

    def on_wait(holder: str) -> None:
        reporter.note(f"Waiting for {holder}, which is fetching the files of {repository.identity}.")

    if commit not in repository.checked_out and not is_whole():
        with holding(top.parent.with_name(f"{commit}-writing"), on_wait):
            if not is_whole():
                _CheckoutWriter(top).write(Tree(repository, commit))
    repository.checked_out.add(commit)
    return top


class _CheckoutWriter:
    def __init__(self, top: Path) -> None:
        top.mkdir(parents=True, exist_ok=True)
        self._top = top.resolve()
        self._contents = CheckoutContents()
        self._before = read_json_if_whole(checkouts.contents_file(self._top), CheckoutContents)
        self._targets: dict[str, str] = {}

    def write(self, tree: Tree) -> None:
        self._write_files(tree, "", depth=0)
        self._make_links(tree)
        write_json(checkouts.contents_file(self._top), self._contents, sync=True)

    def _write_files(self, tree: Tree, start: str, depth: int) -> None:
        with ExitStack() as stack:
            git = None
            for own, entry in tree.snapshot.entries.items():
                path = start + own
                data = tree.snapshot.content(entry)
                if not self._is_safe(path):
                    self._contents.left_out[path] = "has a path that is not safe to write"
                elif entry.mode == SUBMODULE:
                    self._write_submodule(tree, own, path, depth)
                elif entry.mode == LINK:
                    self._targets[path] = os.fsdecode(data or b"/")
                elif data and data.startswith(LFS_POINTER):
                    self._contents.left_out[path] = "is stored with Git LFS, which is not fetched"
                else:
                    file = self._top / path
                    if not self._is_written(path, data):
                        if data is None and not git:
                            git = _with_large_files(tree, stack)
                        _write_file(file, entry, data, git)
                    self._contents.sizes[path] = file.stat().st_size

    def _is_safe(self, path: str) -> bool:
        folder = str((self._top / path).parent)
        return ".git" not in path.lower().split("/") and os.path.realpath(folder) == folder

    def _is_written(self, path: str, data: bytes | None) -> bool:
        size = self._before.sizes.get(path) if self._before else None
        if data is not None:
            size = len(data)
        return size is not None and _size_of(self._top / path) == size

    def _write_submodule(self, parent: Tree, own: str, path: str, depth: int) -> None:
        """A pipeline may well run without it."""
        if depth >= _DEEPEST_SUBMODULE:
            self._contents.left_out[path] = f"lies more than {_DEEPEST_SUBMODULE} submodules deep"
            return
        try:
            self._write_files(parent.submodule(own), f"{path}/", depth + 1)
        except LauncherError as error:
            self._contents.left_out[path] = "is a submodule that could not be fetched"
            self._contents.lacks_a_submodule = True
            problem = Problem(f"The submodule {path} is left out. {error}", "A run that needs its files will fail.")
            parent.repository.repositories.reporter.warn(problem)

    def _make_links(self, tree: Tree) -> None:
        """After the files, so that none is written through a link."""
        left_out, made = self._contents.left_out, self._contents.links
        for path, target in self._targets.items():
            if _has_a_target(tree, path) and self._is_safe(path):
                with expecting(FileExistsError):
                    os.symlink(target, in_new_folder(self._top / path))
                made.append(path)
            else:
                left_out[path] = "is a link that leads to none of its files"
        ends = {path: Path(os.path.realpath(self._top / path)) for path in made}
        for path, end in ends.items():
            # A disk that ignores letter case may follow a link otherwise than the commit does.
            if not end.is_relative_to(self._top) or not end.exists():
                (self._top / path).unlink()
                made.remove(path)
                left_out[path] = "is a link to a file that is not fetched"


def _write_file(file: Path, entry: TreeEntry, data: bytes | None, git: Git | None) -> None:
    """A large file has no `data`, and comes from `git`."""
    with replacing(in_new_folder(file), entry.permissions) as out:
        if data is not None:
            out.write(data)
        elif git:
            git.write(["cat-file", "blob", entry.id], out)


def _has_a_target(tree: Tree, path: str) -> bool:
    with ignoring(LauncherError):  # by way of a submodule that is left out
        return tree.has_file(path) or tree.has_folder(path)
    return False


def _with_large_files(tree: Tree, stack: ExitStack) -> Git:
    repository = tree.repository
    commit = f"commit {tree.commit[:SHOWN_DIGITS]} of {repository.identity}"
    repository.require_network(f"A large file of {commit}")
    repository.repositories.reporter.note(f"Fetching the large files of {commit}.")
    git = stack.enter_context(repository.repositories.git_for(repository.url))
    git.fetch(["--depth=1", tree.commit], EVERY_REF)
    return git


def _size_of(file: Path) -> int | None:
    status = status_of(str(file))
    return status.st_size if status else None
