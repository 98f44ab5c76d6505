"""The commands that a run's tasks have. Two runs that share none have nothing to reuse of each other's."""

import functools
from pathlib import Path

from caper_like.base.debug_log import log_ignored
from caper_like.base.digests import digest
from caper_like.base.errors import LauncherError
from caper_like.base.files import walk
from caper_like.wdl.reading.document_parser import parse
from caper_like.wdl.reading.tree import TaskDefinition

Commands = frozenset[str]


def commands_in(kept_wdl: Path) -> Commands | None:
    """None if the files are gone, or we cannot read them: they may then have any."""
    try:
        files = [_of_file(Path(parent, name).read_bytes()) for parent, _, names in walk(kept_wdl) for name in names]
    except (LauncherError, OSError, UnicodeError) as error:
        log_ignored(error)
        return None
    if not files or None in files:
        return None
    return Commands().union(*filter(None, files))


@functools.lru_cache(maxsize=1024)
def _of_file(content: bytes) -> Commands | None:
    document = parse(content.decode())
    return None if document.errors else Commands(map(_of_task, document.tasks))


def _of_task(task: TaskDefinition) -> str:
    """Less than Cromwell hashes, so that tasks that are the same to Cromwell are the same here."""
    parts = (part for command in task.commands for part in command.text.parts)
    words = "".join("".join(part.split()) for part in parts if isinstance(part, str))
    return digest(words, sorted(each.name for each in task.outputs), length=8)
