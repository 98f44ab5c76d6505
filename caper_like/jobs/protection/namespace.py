"""Starting a task with mounts that only it sees. Only Linux can."""

import os
import sys

from caper_like.base.paths import is_within
from caper_like.jobs.protection.system_calls import check, fork, libc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Mount = tuple[str, str, bool]
    """A source, its target, and whether it is read-only."""

MOUNT, USER = "mount", "user"
"""The kinds of namespace. Anyone but root needs a user namespace in order to mount."""
_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE = 1, 32, 4096, 16384, 1 << 19
_LOCKED_FLAGS = 2 | 4 | 8
"""nosuid, nodev and noexec, which a user namespace may not take off a mount. statvfs has the same bits for them."""
_MANY_MOUNTS, _DETACH = 1000, 2
_SECOND_VIEW = "/sys"
"""It is on every Linux, and holds no input."""

_kinds: list[str] = []
"""Those that have not yet failed here."""
if sys.platform == "linux":
    _kinds += [MOUNT, USER] if os.geteuid() == 0 else [USER]


def is_possible() -> bool:
    return bool(_kinds)


def spawn(mounts: "list[Mount]", become_the_task: "Callable[[], object]") -> tuple[int, str] | None:
    """Returns the pid and the kind of namespace, or None if these mounts cannot be had.

    Only trying tells: Ubuntu 24.04 grants the namespace, and then refuses every mount in it.
    """
    try:
        libc()  # here, so that no child has to load it
    except (ImportError, OSError):
        _kinds.clear()
    while _kinds:
        pid, failed_step = fork([lambda: _enter(_kinds[0]), lambda: _bind_all(mounts)], become_the_task)
        if pid:
            return pid, _kinds[0]
        if failed_step:  # other mounts may work
            break
        del _kinds[0]
    return None


def _bind_all(mounts: "list[Mount]") -> None:
    """Linux goes through all the mounts on a source's disk to bind it. So many files are bound from a second view."""
    has_many = len(mounts) > _MANY_MOUNTS
    if has_many:
        _mount("/", _SECOND_VIEW, _BIND | _RECURSIVE)
    for source, target, is_read_only in sorted(mounts, key=lambda mount: mount[1].count("/")):
        is_from_the_view = has_many and is_read_only and os.path.isfile(source)
        _bind(_SECOND_VIEW + source if is_from_the_view else source, target, is_read_only)
    if has_many:
        check(libc().umount2(os.fsencode(_SECOND_VIEW), _DETACH))


def _enter(kind: str) -> None:
    user = os.geteuid()
    group = os.getegid()
    check(libc().unshare(_NEW_MOUNTS | (_NEW_USERS if kind == USER else 0)))
    if kind == USER:
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(text.encode())
    # Our mounts stay ours, and those of the machine's automounter still arrive.
    _mount("none", "/", _RECURSIVE | _SLAVE)


def _bind(source: str, target: str, is_read_only: bool) -> None:
    try:
        _mount(source, target, _BIND | _RECURSIVE)
    except (FileNotFoundError, PermissionError):
        if os.path.exists(target):
            raise
        return  # the task cannot reach it either
    points = _mount_points_in(target) if is_read_only and os.path.isdir(target) else [target]
    for point in points:
        flags = os.statvfs(point).f_flag
        # A copy's source may lie in a folder that was made read-only just before.
        if bool(flags & _READ_ONLY) != is_read_only:
            _mount("none", point, _REMOUNT | _BIND | flags & _LOCKED_FLAGS | (_READ_ONLY if is_read_only else 0))


def _mount_points_in(folder: str) -> set[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = [line.split()[4] for line in table]
    points = (os.fsdecode(each.decode("unicode_escape").encode("latin-1")) for each in escaped)
    return {folder, *(point for point in points if is_within(point, folder) and os.path.exists(point))}


def _mount(source: str, target: str, flags: int) -> None:
    check(libc().mount(os.fsencode(source), os.fsencode(target), None, flags, None))
