"""The environment variables that a run began with. Of a secret, only the name is kept."""

import functools
import os
import re

from caper_like.base.debug_log import ignoring
from caper_like.base.lazy import lazy_pattern
from caper_like.base.records import read_json_if_whole, write_json
from caper_like.base.secret_names import names_a_secret, without_assigned_secrets
from caper_like.base.urls import redact
from caper_like.jobs.job_variables import allocation, submit_environment
from caper_like.runs.record import Run

_NAME = "environment.json"
_SESSION_VARIABLE = lazy_pattern(
    r"LAUNCHER_.*|SLURM_(?!CONF$|CLUSTERS$).*|(PBS|LSB)_(JOB|O_|NODE|QUEUE|HOSTS|ARRAY).*|JOB_(ID|NAME|SCRIPT)|NSLOTS"
    r"|SGE_(O_|TASK).*|SSH_.*|XDG_(RUNTIME|SESSION).*|DBUS_.*|KRB5CCNAME|DISPLAY|XAUTHORITY|TMP(DIR)?|(OLD)?PWD|HOSTNAME"
    r"|HOME|_|SHLVL|TMUX.*|STY|WINDOW(ID)?|(COLOR)?TERM(CAP|_.*)?|COLUMNS|LINES|(VSCODE|STARSHIP|JPY|JUPYTERHUB)_.*"
)
"""They belong to one login, terminal or job. launcher's own are kept as settings."""


def keep(run: Run) -> None:
    current = submit_environment() if allocation() else os.environ
    write_json(run.folder / _NAME, _to_keep(tuple(current.items())), mode=0o600)


@functools.lru_cache(maxsize=1)  # a cohort asks for each of its samples
def _to_keep(variables: tuple[tuple[str, str], ...]) -> dict[str, str | None]:
    return {
        name: None if _is_withheld(name, value) else value
        for name, value in variables
        if not _SESSION_VARIABLE.fullmatch(name) and _is_text(name)
    }


def kept_with(run: Run) -> dict[str, str | None]:
    """None stands for a value that was not kept. Another user's run has none that we may read."""
    with ignoring(PermissionError):
        return read_json_if_whole(run.folder / _NAME, dict[str, str | None]) or {}
    return {}


def of(run: Run) -> dict[str, str]:
    """For the page, with today's secrets and login. A run that kept none gets those of this process."""
    kept = kept_with(run)
    if not kept:
        return dict(os.environ)
    todays = {
        name: value
        for name, value in os.environ.items()
        if _SESSION_VARIABLE.fullmatch(name) or _is_withheld(name, value) or (name in kept and kept[name] is None)
    }
    return lasting(kept) | todays


def lasting(kept: dict[str, str | None]) -> dict[str, str]:
    """Those with a value that still means the same."""
    return {name: value for name, value in kept.items() if value is not None and not _SESSION_VARIABLE.fullmatch(name)}


@functools.cache
def _is_withheld(name: str, value: str) -> bool:
    return names_a_secret(name) or without_assigned_secrets(redact(value)) != value or not _is_text(value)


def _is_text(text: str) -> bool:
    return text.isascii() or not re.search(r"[\ud800-\udfff]", text)
