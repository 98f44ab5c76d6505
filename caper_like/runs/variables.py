"""The environment variables that a run began with. Of a secret, only the name is kept."""

import functools
import os
import re

from caper_like.base.debug_log import ignoring
from caper_like.base.records import read_json_if_whole, write_json
from caper_like.base.secret_names import names_a_secret, without_assigned_secrets
from caper_like.base.urls import redact
from caper_like.base.variables import Variables, current_variables
from caper_like.jobs.job_variables import allocation, submit_environment
from caper_like.runs.record import Run

_NAME = "environment.json"
_OF_A_SESSION = (
    *("JOB_ID", "JOB_NAME", "JOB_SCRIPT", "NSLOTS", "KRB5CCNAME", "DISPLAY", "XAUTHORITY", "TMP", "TMPDIR", "HOSTNAME"),
    *("PWD", "OLDPWD", "HOME", "_", "SHLVL", "STY", "WINDOW", "WINDOWID", "COLUMNS", "LINES"),
    *("TERM", "TERMCAP", "COLORTERM", "COLORTERMCAP"),
)
_STARTS_OF_A_SESSION = (
    *(f"{name}_{word}" for name in ("PBS", "LSB") for word in ("JOB", "O_", "NODE", "QUEUE", "HOSTS", "ARRAY")),
    *("LAUNCHER_", "SLURM_", "SGE_O_", "SGE_TASK", "SSH_", "XDG_RUNTIME", "XDG_SESSION", "DBUS_", "TMUX", "TERM_"),
    *("COLORTERM_", "VSCODE_", "STARSHIP_", "JPY_", "JUPYTERHUB_"),
)
_OF_THE_SITE = ("SLURM_CONF", "SLURM_CLUSTERS")


def keep(run: Run) -> None:
    current = tuple(submit_environment().items()) if allocation() else current_variables()
    write_json(f"{run.folder}/{_NAME}", _to_keep(current), mode=0o600)


@functools.lru_cache(maxsize=1)  # a cohort asks for each of its samples
def _to_keep(variables: Variables) -> dict[str, str | None]:
    return {
        name: None if _is_withheld(name, value) else value
        for name, value in variables
        if not _is_of_a_session(name) and _is_text(name)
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
        if _is_of_a_session(name) or _is_withheld(name, value) or (name in kept and kept[name] is None)
    }
    return lasting(kept) | todays


def lasting(kept: dict[str, str | None]) -> dict[str, str]:
    """Those with a value that still means the same."""
    return {name: value for name, value in kept.items() if value is not None and not _is_of_a_session(name)}


def _is_of_a_session(name: str) -> bool:
    """It belongs to one login, terminal or job. launcher's own are kept as settings."""
    return name in _OF_A_SESSION or (name.startswith(_STARTS_OF_A_SESSION) and name not in _OF_THE_SITE)


@functools.cache
def _is_withheld(name: str, value: str) -> bool:
    return names_a_secret(name) or without_assigned_secrets(redact(value)) != value or not _is_text(value)


def _is_text(text: str) -> bool:
    return text.isascii() or not re.search(r"[\ud800-\udfff]", text)
