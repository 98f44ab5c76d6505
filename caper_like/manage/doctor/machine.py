"""Checking this machine: its folders, its limits and its container runtimes."""

import os
import resource
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from caper_like.base.quantities import count, format_megabytes
from caper_like.base.reporter import Reporter
from caper_like.cromwell.config import hard_links_work
from caper_like.jobs import capacity
from caper_like.jobs.environments.chooser import Environments
from caper_like.manage.doctor.check import Check
from caper_like.settings.catalogue import CLUSTERS, Settings

_LITTLE_SPACE = 10 * 2**30
_FEW_PROCESSES = 512
_FEW_FILES = 1024
_NODE_LOCAL = ("/tmp/", "/var/tmp/", "/local/", "/dev/shm/")


def check_folders(settings: Settings) -> Iterator[Check]:
    for key, shown, folder in (
        ("local-out-dir", settings.local_out_dir, settings.own_dir),
        ("local-loc-dir", settings.download_dir, settings.download_dir),
    ):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder) as file:  # a used-up quota shows only on writing
            file.write(bytes(4096))
            file.flush()
            os.fsync(file.fileno())
        free = shutil.disk_usage(folder).free
        message = f"{key} is {shown}, with {format_megabytes(free / 2**20)} free."
        if free < _LITTLE_SPACE:
            yield Check("folders", "warning", message, f"Free some space, or point {key} at a larger disk.")
        elif settings.backend in CLUSTERS and f"{shown}/".startswith(_NODE_LOCAL):
            message += " Each node usually has its own folder of this name, so jobs would not find your files."
            yield Check("folders", "warning", message, f"Point {key} at a shared disk.")
        else:
            yield Check("folders", "ok", message)
    yield _links(settings.own_dir)


def _links(own_dir: Path) -> Check:
    with tempfile.TemporaryDirectory(dir=own_dir) as folder:
        try:
            os.symlink(own_dir, f"{folder}/link")
        except OSError:
            message = "Symbolic links do not work in the output folder."
            return Check("links", "error", message, "Use another file system.")
    if hard_links_work(own_dir):
        return Check("links", "ok", "Hard and symbolic links work.")
    return Check("links", "ok", "Hard links do not work here, so globs will use symbolic links.")


def check_limits() -> Iterator[Check]:
    given = capacity.measure()
    yield Check("limits", "ok", f"This process has {count(given.cpu, 'CPU')} and {format_megabytes(given.memory_mb)}.")
    for limit, flag, least, fix in (
        (resource.RLIMIT_NPROC, "-u", _FEW_PROCESSES, "Cromwell needs about 100 threads."),
        (resource.RLIMIT_NOFILE, "-n", _FEW_FILES, "Wide scatters open many files."),
        (resource.RLIMIT_AS, "-v", 4 * 2**30, "Java reserves 2.5 GB beyond its heap."),
    ):
        value = resource.getrlimit(limit)[0]
        if 0 <= value < least:
            shown = value // 1024 if flag == "-v" else value
            yield Check("limits", "warning", f"ulimit {flag} is only {shown}.", f"Raise it. {fix}")
    if "_JAVA_OPTIONS" in os.environ:
        message = "_JAVA_OPTIONS is set. Neither Cromwell nor tasks get it."
        yield Check("limits", "warning", message, "Use java-heap-run.")


def check_containers(settings: Settings, reporter: Reporter) -> Iterator[Check]:
    environments = Environments(settings, {}, reporter)
    working = [runtime.program for runtime in environments.runtimes.values() if not runtime.obstacle]
    fix = "Install Apptainer, Docker or Podman, or load one with job-setup. Workflows without images need none."
    chosen = environments.runtimes.get(environments.mode)
    if chosen and chosen.obstacle:
        yield Check("containers", "error", f"environment is {chosen.kind}, but {chosen.obstacle}.", fix)
    elif working or environments.mode == "host":
        yield Check("containers", "ok", f"Available: {', '.join(working) or 'none, and none is asked for'}.")
    else:
        obstacles = "; ".join(runtime.obstacle or "" for runtime in environments.runtimes.values())
        yield Check("containers", "warning", f"No runtime: {obstacles}.", fix)
