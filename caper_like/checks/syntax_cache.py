"""Remembering which of a pipeline's commands bash has accepted, so that a later run starts no shell for them.

Their digests are kept for each main file.
"""

from collections.abc import Sequence

from caper_like import __version__
from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.errors import LauncherError
from caper_like.base.records import read_json_if_whole, write_json
from caper_like.base.writing import in_new_folder
from caper_like.checks.script import Script
from caper_like.settings.catalogue import home
from caper_like.wdl.reading.source import Diagnostic


def new_syntax_mistakes(scripts: Sequence[Script], origin: str) -> dict[Script, Diagnostic]:
    """`origin` is the pipeline's main file. Where bash cannot be asked, the tasks themselves will tell."""
    file = home() / "workflows" / f"{digest(origin, length=32)}.commands.json"
    keys = {script: digest(script.text, __version__, length=24) for script in scripts}
    accepted: set[str] = set()
    found: dict[Script, Diagnostic] = {}
    with ignoring(OSError, LauncherError):  # it only saves time
        accepted = read_json_if_whole(file, set[str]) or accepted
    unknown = [script for script in scripts if keys[script] not in accepted]
    if unknown:
        from caper_like.checks.syntax import mistakes_among, parse_errors_in

        with ignoring(OSError, LauncherError):
            complaints = parse_errors_in(unknown)
            found = mistakes_among(complaints)
            write_json(in_new_folder(file), [key for script, key in keys.items() if script not in complaints], 0o600)
    return found
