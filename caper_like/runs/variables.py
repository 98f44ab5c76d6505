"""The environment variables that a run began with, so that the page can repeat it with the same programs."""

import functools
import os
import re
from contextlib import suppress

from caper_like.base.files import read_json_if_whole, write_json
from caper_like.base.secret_names import names_a_secret, without_assigned_secrets
from caper_like.base.urls import redact
from caper_like.runs.record import Run

_NAME = "environment.json"
_OF_THE_MOMENT = re.compile(
    r"LAUNCHER_.*|SLURM_(?!CONF$|CLUSTERS$).*|(PBS|LSB)_(JOB|O_|NODE|QUEUE|HOSTS|ARRAY).*|JOB_.*|SGE_(O_|TASK).*|NSLOTS"
    r"|SSH_.*|XDG_(RUNTIME|SESSION).*|DBUS_.*|KRB5CCNAME|DISPLAY|TMUX.*|TERM|TMP(DIR)?|(OLD)?PWD|HOSTNAME|HOME"
)
"""They belong to one login or one job. launcher's own are kept as settings."""


def keep(run: Run) -> None:
    kept = {
        name: value
        for name, value in os.environ.items()
        if not _is_todays(name, value) and not re.search(r"[\ud800-\udfff]", name + value)
    }
    write_json(run.folder / _NAME, kept, mode=0o600)


def of(run: Run) -> dict[str, str]:
    """With today's secrets and login. A run that kept none gets those of this process."""
    with suppress(PermissionError):
        if kept := read_json_if_whole(run.folder / _NAME, dict[str, str]):
            return kept | {name: value for name, value in os.environ.items() if _is_todays(name, value)}
    return dict(os.environ)


@functools.cache
def _is_todays(name: str, value: str) -> bool:
    return (
        bool(_OF_THE_MOMENT.fullmatch(name)) or names_a_secret(name) or without_assigned_secrets(redact(value)) != value
    )
