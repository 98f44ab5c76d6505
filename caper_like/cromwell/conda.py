"""Installs Cromwell's conda package: python -m caper_like.cromwell.conda CHANNEL VERSION PREFIX DOWNLOADS

It is a process of its own, so that the solver's memory is given back and Ctrl-C ends it at once.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(channel: str, version: str, prefix: Path, downloads: Path) -> None:
    records = await rattler.solve(
        [channel],
        [f"cromwell {version}.*"],
        gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(install(sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)  # the interpreter can crash if it shuts down while rattler's threads still run
