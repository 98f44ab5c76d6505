"""launcher's own records: JSON files with a format version."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from caper_like.base.debug_log import ignoring, log_ignored
from caper_like.base.errors import Place, Refused, Unavailable
from caper_like.base.files import read_bytes
from caper_like.base.writing import Sync, write_bytes

T = TypeVar("T")

FORMAT = 1
"""The version of every record that this release writes."""


class Damaged(Unavailable):
    """One of our records is there, but is not what we wrote."""


class NewerFormat(Refused):
    """One of our records was written by a later release, whose fields this one would drop."""


class _Versioned(msgspec.Struct):
    format: int


def write_json(
    path: Path | str, value: object, mode: int = 0o666, *, sync: Sync = False, via: Path | str | None = None
) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n", mode, sync=sync, via=via)


def read_json(path: Path | str, kind: type[T]) -> T | None:
    """One of our own records, or None where it is absent. Raises OSError, Damaged or NewerFormat."""
    data = read_bytes(path)
    if data is None:
        return None
    try:
        value = msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        with ignoring(msgspec.DecodeError, UnicodeDecodeError):
            _refuse_if_newer(msgspec.json.decode(data, type=_Versioned).format, path)
        advice = "Restore the file from a backup, or delete its folder if you no longer need that."
        reason = error if data.strip() else "it is empty"
        raise Damaged(f"This record is damaged: {reason}.", advice, Place(os.path.realpath(path))) from None
    if isinstance(value, msgspec.Struct):
        _refuse_if_newer(getattr(value, "format", FORMAT), path)
    return value


def read_json_if_whole(path: Path | str, kind: type[T]) -> T | None:
    """For a file that can be made again, or that may be half written: damage counts as absence."""
    try:
        return read_json(path, kind)
    except Damaged as error:
        log_ignored(error)
        return None


def _refuse_if_newer(version: int, path: Path | str) -> None:
    if version > FORMAT:
        message = f"This record has format {version}, from a newer launcher. This release reads up to format {FORMAT}."
        raise NewerFormat(message, "Upgrade launcher. The record is left as it is.", Place(os.path.realpath(path)))
