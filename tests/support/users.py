"""Running launcher as another Unix user. The test itself must be root."""

import os
import shlex
import sys
from pathlib import Path

from tests.support.cli import REPOSITORY


def command_as(user, groups="", umask="022"):
    """The interpreter, the checkout and the engine may be below root's home, so a private mount shows them to all."""
    needed = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, REPOSITORY, os.environ["TEST_ENGINE_DIR"])}
    closed = {parent for path in needed for parent in path.parents if not parent.stat().st_mode & 0o001}
    lines = ["set -e", "views=$(mktemp -d)"]
    lines += [f"mkdir $views/{number}; mount --bind {path} $views/{number}" for number, path in enumerate(needed)]
    lines += [f"mkdir -p {parent}; mount -t tmpfs -o mode=755 open {parent}" for parent in sorted(closed)]
    lines += [f"mkdir -p {path}; mount --bind $views/{number} {path}" for number, path in enumerate(needed)]
    lines += ["umount $views/*; rmdir $views/* $views", f"umask {umask}"]
    identity = ["setpriv", "--reuid", user, "--regid", "nogroup", f"--groups={groups}" if groups else "--clear-groups"]
    lines.append(f'exec {shlex.join(identity)} env {sys.executable} -m caper_like "$@"')
    return ["unshare", "--mount", "bash", "-c", "\n".join(lines), "-"]
