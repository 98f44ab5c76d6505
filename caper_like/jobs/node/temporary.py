"""A task's TMPDIR."""

import os

NAME = "tmp.000000"
"""Of the one in a task's work folder."""
IN_A_CONTAINER = "/launcher-tmp"
TMPDIR, SHORT_TMPDIR, OWN_TMP = "<launcher-tmp>", "<launcher-short-tmp>", "<launcher-own-tmp>"
"""In a command, these stand for the folders that are made on the node. The last holds a container's own /tmp."""
SCRATCH = "<launcher-scratch>"
"""The same, for its scratch folder."""
SHARED_TMP = {"/tmp": "tmp", "/var/tmp": "var"}
"""The machine's temporary folders, and what stands in for each in OWN_TMP."""
_LONGEST_PATH = 60
"""A Unix socket's path may have 103 bytes, and Python's multiprocessing adds 32 to TMPDIR."""
_PLACES_FOR_A_LINK = ("/tmp", "/var/tmp", "/dev/shm")
_LONGEST_PATH_BELOW_A_LINK = 36
_PREFIX, _RANDOM_BYTES = "launcher-", 5


class ShortLinks:
    """Short names for folders with long paths. Tasks share them, since deleting a link waits for the disk."""

    def __init__(self) -> None:
        self._links: dict[str, str] = {}
        self._users: dict[str, int] = {}

    def take(self, folder: str) -> str:
        """The folder's own path, if no link can be made."""
        if folder not in self._links:
            self._links[folder] = _link_to(folder)
            self._users[folder] = 0
        self._users[folder] += 1
        return self._links[folder] or folder

    def give_back(self, folder: str) -> None:
        self._users[folder] -= 1

    def delete_unused(self) -> None:
        for folder in [folder for folder, users in self._users.items() if not users]:
            del self._users[folder]
            try:
                os.unlink(self._links.pop(folder))
            except OSError:
                continue


class Temporary:
    def __init__(
        self, work_dir: str, site: str | None, links: ShortLinks | None = None, spare: "Temporary | None" = None
    ) -> None:
        """A folder for this task alone: inside the site's TMPDIR where that can be used, or else in its work folder.

        Whoever gives `links` deletes the unused ones. `spare` is that of a task of the same run which has just ended.
        """
        self._own = _made_in(site) if site and site.startswith("/") and is_bindable(site) else None
        self._work_dir, self._own_tmp = work_dir, ""
        self._links = links or ShortLinks()
        self._has_own_links = not links
        self._linked_folder = self._short_path = ""
        self.folder = self._own or f"{work_dir}/{NAME}"
        self._mode = 0
        """That which the folder had at first, if it was made in the work folder."""
        if not self._own and not (spare and self._take_over(spare)):
            try:
                os.mkdir(self.folder)
                self._mode = os.lstat(self.folder).st_mode
            except FileExistsError:
                pass

    def _take_over(self, spare: "Temporary") -> bool:
        """If it is as good as new. Deleting one folder and making another would wait for the disk."""
        try:
            if os.lstat(spare.folder).st_mode != spare._mode or os.listdir(spare.folder):
                return False
            os.rename(spare.folder, self.folder)
        except OSError:
            return False
        self._mode = spare._mode
        return True

    def filled_in(self, word: str) -> str:
        """A word of a command, with the folders that its placeholders stand for."""
        if SHORT_TMPDIR in word:
            word = word.replace(SHORT_TMPDIR, self.short_path())
        if OWN_TMP in word:
            word = word.replace(OWN_TMP, self._made_own_tmp())
        return word.replace(TMPDIR, self.folder)

    def _made_own_tmp(self) -> str:
        """On the node's disk, as the /tmp that it hides is."""
        if not self._own_tmp:
            place = os.path.dirname(self._own) if self._own else "/tmp"
            self._own_tmp = _made_in(place) or _made_in(self.folder) or self.folder
            for name in SHARED_TMP.values():
                os.makedirs(f"{self._own_tmp}/{name}", exist_ok=True)
        return self._own_tmp

    def short_path(self) -> str:
        """The folder's own, or one through a link to a folder above it."""
        if not self._short_path and len(os.fsencode(self.folder)) > _LONGEST_PATH:
            self._linked_folder = _highest_folder_to_link(self.folder)
            self._short_path = self._links.take(self._linked_folder) + self.folder.removeprefix(self._linked_folder)
        return self._short_path or self.folder

    def remove(self) -> None:
        """What a task leaves in its work folder stays, for diagnosis. So does a folder that an output links into."""
        if self._own_tmp:
            remove_tree(self._own_tmp)
        try:
            os.rmdir(self.folder)
        except FileNotFoundError:
            pass
        except OSError:
            self._remove_with_its_files()
        if self._linked_folder:
            self._links.give_back(self._linked_folder)
            self._linked_folder = ""
        if self._has_own_links:
            self._links.delete_unused()

    def _remove_with_its_files(self) -> None:
        try:  # noqa: SIM105 (contextlib would add to the start-up time)
            self._keep_what_is_linked_to()
        except OSError:
            pass
        if self._own:
            remove_tree(self._own)

    def _keep_what_is_linked_to(self) -> None:
        names = tuple(filter(None, (self._short_path, self._own, IN_A_CONTAINER)))
        kept = f"{self._work_dir}/{NAME}"
        links = [each for each in links_in(self._work_dir) if each[1].startswith(names)]
        if links and self._own:
            import shutil

            shutil.copytree(self._own, kept, symlinks=True, dirs_exist_ok=True)
        for link, target in links:
            os.unlink(link)
            os.symlink(kept + next(target.removeprefix(name) for name in names if target.startswith(name)), link)


def lasting_path(path: str, work_dir: str) -> str:
    """Of a file that a task has named by its TMPDIR, which was a link or a mount. Any other path stays as it is."""
    if path.startswith(f"{IN_A_CONTAINER}/"):
        return f"{work_dir}/{NAME}{path.removeprefix(IN_A_CONTAINER)}"
    above, is_temporary, below = path.partition(f"/{NAME}/")
    for link in (f"{place}/{_PREFIX}" for place in _PLACES_FOR_A_LINK if is_temporary):
        if above.startswith(link) and work_dir.endswith(above[len(link) + 2 * _RANDOM_BYTES :]):
            return f"{work_dir}/{NAME}/{below}"
    return path


def _highest_folder_to_link(path: str) -> str:
    """For a shard, that is the folder of its call."""
    folder = os.path.dirname(path)
    while len(os.fsencode(path.removeprefix(os.path.dirname(folder)))) <= _LONGEST_PATH_BELOW_A_LINK:
        folder = os.path.dirname(folder)
    return folder


def _link_to(folder: str) -> str:
    """Empty if none can be made."""
    for place in _PLACES_FOR_A_LINK:
        link = f"{place}/{_new_name()}"
        try:
            os.symlink(folder, link)
        except OSError:
            continue
        return link
    return ""


def links_in(top: str) -> list[tuple[str, str]]:
    paths = (f"{folder}/{name}" for folder, folders, files in os.walk(top) for name in folders + files)
    return [(path, os.readlink(path)) for path in paths if os.path.islink(path)]


def is_bindable(path: str) -> bool:
    """Whether a container's runtime can be told of it without quoting."""
    return not set(path) & set(":,\"'\\\n")


def remove_tree(folder: str) -> None:
    """As far as it can be, also where a task has made its folders read-only."""
    try:
        os.rmdir(folder)
    except OSError:
        import shutil

        make_writable(folder)
        shutil.rmtree(folder, ignore_errors=True)


def make_writable(folder: str) -> None:
    for parent, folders, _ in os.walk(folder):
        for path in (f"{parent}/{name}" for name in folders):
            try:
                if not os.path.islink(path):
                    os.chmod(path, os.stat(path).st_mode | 0o700)
            except OSError:
                continue


def _made_in(site: str) -> str | None:
    folder = os.path.join(site, _new_name())
    try:
        os.mkdir(folder, 0o700)
    except OSError:
        return None
    return folder


def _new_name() -> str:
    return _PREFIX + os.urandom(_RANDOM_BYTES).hex()
