"""A home and an output folder as a release wrote them. scripts/record-format made the archives."""

import os
import tarfile
from pathlib import Path

from tests.support.cli import REPOSITORY, write

FORMATS = sorted(path.name.partition(".")[0] for path in (REPOSITORY / "tests/formats").glob("*.tar.xz"))


def unpack(version):
    """Into the test's own home, and the folder `out` beside it, which is returned."""
    root = Path(os.environ["LAUNCHER_HOME"]).parent

    def filled_in(data):
        return data.replace(b"/@ROOT@", bytes(root)).replace(b"@HOST@", os.uname().nodename.encode())

    with tarfile.open(REPOSITORY / f"tests/formats/{version}.tar.xz") as archive:
        for member in archive:
            path = root / member.name
            if member.isdir():
                path.mkdir()
            elif member.issym():
                path.symlink_to(os.fsdecode(filled_in(member.linkname.encode())))
            elif member.isfile():  # a killed task also leaves named pipes
                original = archive.extractfile(member).read()
                write(path, filled_in(original)).chmod(member.mode)
                os.utime(path, ns=(0, int(member.pax_headers.get("comment", member.mtime * 10**9))))
    return root / "out"


def snapshot(*folders):
    """Every file's content and every link's target."""
    paths = (path for folder in folders for path in Path(folder).rglob("*"))
    return {path: os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes() for path in paths}
