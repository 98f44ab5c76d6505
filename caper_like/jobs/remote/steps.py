"""The three commands of a job, from the scripts in backend_templates/remote, and what their exit codes mean."""

import functools
import re
import shlex
from enum import IntEnum

from caper_like.base.templates import template_file
from caper_like.jobs.remote.record import ROOT
from caper_like.jobs.remote.service import Steps
from caper_like.settings.catalogue import HIDDEN_FOLDER, Settings
from caper_like.storage.choosing import storage_for

OWN_DIR = f"{ROOT}/{HIDDEN_FOLDER}"
_UPLOAD_PATIENCE = 15
"""Times file-error-wait. Giving up on an upload throws a finished task away."""
_ESCAPE = "\N{SINGLE HIGH-REVERSED-9 QUOTATION MARK}"
_PICTURES = {chr(code): chr(0x2400 + code) for code in range(32)} | {"\x7f": "\N{SYMBOL FOR DELETE}"}
_ESCAPED = (_ESCAPE, "\N{FULLWIDTH SOLIDUS}", *_PICTURES.values())
_SPELLINGS = _PICTURES | {letter: _ESCAPE + letter for letter in _ESCAPED}
_LETTERS = {spelling: letter for letter, spelling in _SPELLINGS.items()}
_SPELLING = re.compile("|".join(_LETTERS))


class Exit(IntEnum):
    NO_INPUT = 66
    TAKEN = 73
    """Another job, or a pause, has claimed the try."""
    DISK_FULL = 74
    COPY_FAILED = 75
    DENIED = 77


def steps_for(location: str, settings: Settings, has_sidecar: bool) -> Steps:
    sidecar = ["sidecar"] if has_sidecar else []
    start = _address_of(location, settings) + script_text("copier")

    def copier(step: str, patience: float) -> list[str]:
        return ["sh", "-c", start + script_text(step), step, ROOT, rclone_path(location), str(round(patience))]

    return Steps(
        fetch=copier("fetch", settings.file_error_wait),
        task=["bash", f"{OWN_DIR}/wrapper.sh", ROOT, f"{OWN_DIR}/task.sh", *sidecar],
        upload=[*copier("upload", _UPLOAD_PATIENCE * settings.file_error_wait), *sidecar],
    )


@functools.cache
def script_text(name: str) -> str:
    """Without comments and indents, since a request has little room."""
    lines = (line.strip() for line in template_file(f"remote/{name}.sh").read_text().splitlines())
    return "".join(f"{line}\n" for line in lines if line and not line.startswith("#"))


def rclone_path(url: str) -> str:
    return rclone_name(url.replace("://", ":", 1))


def rclone_name(name: str) -> str:
    """rclone writes a control character as its picture, and an escape before a real picture."""
    return "".join(_SPELLINGS.get(letter, letter) for letter in name)


def plain_name(name: str) -> str:
    return _SPELLING.sub(lambda found: _LETTERS[found[0]], name)


def _address_of(location: str, settings: Settings) -> str:
    """So that jobs find the same S3 server as this machine."""
    endpoint, region = storage_for(location, settings).address
    return f"HOST_S3_ENDPOINT={shlex.quote(endpoint)} HOST_S3_REGION={shlex.quote(region)}\n"
