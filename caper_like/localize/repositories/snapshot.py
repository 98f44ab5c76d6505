"""One commit of a repository, as one zip file: the list of all its files, and the content of the small ones.

A single file is published by a rename and is quick on NFS. No link or name in it can lead anywhere on the disk.
"""

import io
import re
import tempfile
import zipfile
import zlib
from typing import IO

import msgspec
from msgspec import Struct

from caper_like.base.debug_log import ignoring
from caper_like.localize.repositories.git import EVERY_REF, Git, NoSuchObject

LARGEST_KEPT = 256 * 2**10
LINK, SUBMODULE = "120000", "160000"
_LISTING = "listing.json"


class TreeEntry(Struct, frozen=True, array_like=True):
    mode: str
    id: str

    @property
    def permissions(self) -> int:
        """Of a file, before the umask."""
        return 0o777 if self.mode.endswith("755") else 0o666


class TreeListing(Struct):
    entries: dict[str, TreeEntry]
    submodules: dict[str, str]
    """The address of each, by its folder."""


class Snapshot:
    def __init__(self, data: bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        listing = msgspec.json.decode(self._zip.read(_LISTING), type=TreeListing)
        self.entries, self.submodules = listing.entries, listing.submodules
        self._kept = set(self._zip.namelist())

    @classmethod
    def if_whole(cls, data: bytes) -> "Snapshot | None":
        with ignoring(zipfile.BadZipFile, zlib.error, KeyError, msgspec.DecodeError):
            return cls(data)
        return None

    def content(self, entry: TreeEntry) -> bytes | None:
        """None for a large file."""
        return self._zip.read(entry.id) if entry.id in self._kept else None


def take(git: Git, commit: str) -> bytes:
    """Raises NoSuchObject."""
    small = f"--filter=blob:limit={LARGEST_KEPT}"
    git.fetch(["--depth=1", small, commit], EVERY_REF)
    if git.ask("cat-file", "-t", commit) != "commit\n":
        raise NoSuchObject(commit)
    rows = re.findall(r"(\d+) \w+ (\w+)\t([^\0]+)", git.read("ls-tree", "-r", "-z", commit))
    entries = {path: TreeEntry(mode, id) for mode, id, path in rows if not {"", ".", ".."} & set(path.split("/"))}
    fetched = re.findall(r"(\w+) blob (\d+)", git.read("cat-file", "--batch-all-objects", "--batch-check"))
    wanted = {id for id, size in fetched if int(size) <= LARGEST_KEPT} & {each.id for each in entries.values()}
    listing = TreeListing(entries, _submodules(git, commit) if ".gitmodules" in entries else {})
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_LISTING, msgspec.json.encode(listing))
        with tempfile.TemporaryFile() as asked, tempfile.TemporaryFile() as contents:
            asked.write("".join(f"{id}\n" for id in sorted(wanted)).encode())
            asked.seek(0)
            git.write(["cat-file", "--batch"], contents, asked)
            contents.seek(0)
            for header in contents:
                id, _, size = header.decode().split()
                archive.writestr(id, contents.read(int(size) + 1)[:-1])
    return packed.getvalue()


def take_large_file(git: Git, commit: str, entry: TreeEntry, out: IO[bytes]) -> None:
    git.fetch(["--filter=blob:none", entry.id], ["--depth=1", "--no-filter", commit], ["--no-filter", *EVERY_REF])
    git.write(["cat-file", "blob", entry.id], out)


def _submodules(git: Git, commit: str) -> dict[str, str]:
    listed = git.ask("config", "--no-includes", "--null", "--list", f"--blob={commit}:.gitmodules") or ""
    pairs = (pair.partition("\n") for pair in listed.split("\0"))
    values = {key: value for key, _, value in pairs}
    names = (key.removesuffix(".path") for key in values if key.endswith(".path"))
    return {values[f"{name}.path"].strip("/"): values.get(f"{name}.url", "") for name in names}
