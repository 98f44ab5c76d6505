"""The folder of engines. Everything in it is built under a private name and published by one atomic link."""

import os
import shutil
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from caper_like.base.commands import call
from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.errors import Unavailable
from caper_like.base.locks import holding
from caper_like.base.reporter import Reporter
from caper_like.base.urls import redact
from caper_like.cromwell.releases import NO_SUCH_RELEASE, how_to_bring
from caper_like.settings.catalogue import Settings, home

_INSTALL_SECONDS = 3 * 3600
_ROOM_NEEDED = 2 * 2**30


def engine_dir(settings: Settings) -> Path:
    return settings.engine_dir or home() / "engine"


def installation(settings: Settings, version: int) -> Path:
    return engine_dir(settings) / f"cromwell-{version}"


def build_once(link: Path, build: Callable[[Path], None], reporter: Reporter) -> Path:
    """Return `link`, after having `build` fill a folder for it if need be. Conda's folders cannot be renamed."""
    if link.exists():
        return link

    def on_wait(holder: str) -> None:
        reporter.note(f"Waiting for {holder}, which is installing the engine.")

    try:
        with holding(link.with_name(f".{link.name}.lease"), on_wait):
            if not link.exists():
                _build(link, build)
    except PermissionError:
        raise Unavailable(f"Cannot write to {link.parent}.", "Set engine-dir to a folder of your own.") from None
    return link


def _build(link: Path, build: Callable[[Path], None]) -> None:
    link.unlink(missing_ok=True)  # one whose folder was deleted
    for interrupted in link.parent.glob(f".{link.name}-*"):
        shutil.rmtree(interrupted, ignore_errors=True)
    folder = link.with_name(f".{link.name}-{os.urandom(4).hex()}")
    folder.mkdir()
    try:
        build(folder)
        with expecting(FileExistsError):
            link.symlink_to(folder.name)
    finally:
        if link.resolve() != folder.resolve():
            shutil.rmtree(folder, ignore_errors=True)


def installed(settings: Settings, version: int, reporter: Reporter) -> Path:
    """The conda environment with this release of Cromwell and Womtool, and a Java."""
    return build_once(
        installation(settings, version), lambda prefix: _install(settings, version, prefix, reporter), reporter
    )


def _install(settings: Settings, version: int, prefix: Path, reporter: Reporter) -> None:
    if settings.offline:
        advice = "Run `launcher install` where there is network, or set cromwell and java."
        raise Unavailable(f"Cromwell {version} is not installed, and offline is set.", advice)
    if shutil.disk_usage(prefix).free < _ROOM_NEEDED:
        advice = "Free some space, or set engine-dir to a folder on a larger disk."
        raise Unavailable(f"The disk is too full: installing the engine in {prefix.parent} takes 2 GB.", advice)
    channel = redact(settings.conda_channel)
    reporter.note(f"Installing Cromwell {version} and Java from {channel} into {prefix.parent}. This happens once.")
    downloads = prefix.parent / f".downloads-{version}"  # kept after an interruption, for the next try
    program = [sys.executable, "-P", "-m", "caper_like.cromwell.conda_installer"]
    command = [*program, settings.conda_channel, str(version), str(prefix), str(downloads)]
    with reporter.transfer(f"Cromwell {version} and Java", None) as show:
        done = threading.Event()
        meter = threading.Thread(target=_show_growth, args=(downloads, show, done), daemon=True)
        meter.start()
        try:
            reply = call(command, timeout=_INSTALL_SECONDS)
        finally:
            done.set()
            meter.join()
        if reply.code == NO_SUCH_RELEASE:
            shutil.rmtree(downloads, ignore_errors=True)
            raise Unavailable(
                f"{channel} has no Cromwell or Womtool {version}. Its newest releases: {reply.words.splitlines()[-1]}.",
                f"Set cromwell-version to one that it has. Or {how_to_bring(version)}",
                settings.place_of("cromwell") or settings.place_of("cromwell-version"),
            )
        if not reply.ok or not (prefix / "share/cromwell/cromwell.jar").exists():
            raise Unavailable(
                f"Could not install Cromwell {version} from {channel}: {redact(' '.join(reply.words.split())[-500:])}",
                "Check the network. Without network, point conda-channel at a mirror, or set "
                "cromwell, womtool and java to your own.",
            )
    shutil.rmtree(downloads, ignore_errors=True)


def _show_growth(folder: Path, show: Callable[[int], None], done: threading.Event) -> None:
    while not done.wait(1):
        with ignoring(OSError):
            files = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
            show(sum(os.lstat(file).st_size for file in files))
