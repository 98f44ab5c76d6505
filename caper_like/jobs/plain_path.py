"""Cromwell writes its folder's path into shell scripts unquoted, and so do most WDLs. So it must be a plain one."""

import os
from pathlib import Path

from caper_like.base.debug_log import expecting
from caper_like.base.digests import digest
from caper_like.base.errors import Refused
from caper_like.base.lazy import lazy_pattern
from caper_like.settings.catalogue import home

_PLAIN = lazy_pattern(r"[A-Za-z0-9_./+-]+")


def plain_path(folder: Path) -> Path:
    """The folder's own path if that is plain, or else a link to it, the same one every time."""
    if _PLAIN.fullmatch(str(folder)):
        return folder
    links = home() / "links" if _PLAIN.fullmatch(str(home())) else Path(f"/tmp/launcher-links-{os.getuid()}")
    links.mkdir(mode=0o755, parents=True, exist_ok=True)
    link = links / digest(folder)
    with expecting(FileExistsError):
        link.symlink_to(folder)
    if links.lstat().st_uid != os.getuid() or link.readlink() != folder:
        raise Refused(
            f"Cromwell cannot work in {folder}, and {links} is not yours to make a link in.",
            "Set local-out-dir or LAUNCHER_HOME to a path of letters, digits and _./+- alone.",
        )
    return link
