"""Combining flags, environment and file into the effective settings."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from caper_like.base.errors import Place, Problem, Refused, nearest
from caper_like.base.files import decode_text
from caper_like.base.reporter import Reporter
from caper_like.base.urls import redact
from caper_like.settings import ini
from caper_like.settings.catalogue import SETTINGS, Settings, home
from caper_like.settings.declaration import Given
from caper_like.settings.unused import LIFE_SCIENCES, UNUSED_KEYS

HIDDEN = "(hidden)"
_LARGEST_FILE = 2**20
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d"
_CURRENT_NAME = {name: key for key, setting in SETTINGS.items() for name in (key, *setting.old_names)}
_ENVIRONMENT_KEYS = ("environment", "docker", "singularity", "conda")


def configuration_file(named: str | None = None) -> Path | None:
    """The file to read: the one named, else ours, else Caper's."""
    if named:
        return Path(named).expanduser()
    candidates = (home() / "default.conf", Path("~/.caper/default.conf").expanduser())
    return next((path for path in candidates if path.exists()), None)


def load(file: Path | None, flags: Mapping[str, str], reporter: Reporter) -> Settings:
    """Flag beats environment, which beats file. Every mistake is reported at once."""
    problems: list[Problem] = []
    sources = (
        _file_entries(file, problems, reporter) if file else [],
        [ini.Entry(key, os.environ.get(s.variable, ""), Place(f"${s.variable}")) for key, s in SETTINGS.items()],
        [ini.Entry(key, text, Place(f"--{key}")) for key, text in flags.items()],
    )
    given: dict[str, Given] = {}
    for entries in sources:
        given = overlaid(given, _parse(entries, problems))
    Refused.raise_any(problems)
    settings = Settings(given)
    if settings.file_db and settings.db != "file":
        message = f"file-db has no effect, because db is {settings.db}."
        reporter.warn(Problem(message, "Remove one of the two.", settings.place_of("file-db")))
    return settings


def overlaid(below: Mapping[str, Given], above: Mapping[str, Given]) -> dict[str, Given]:
    replaced = _ENVIRONMENT_KEYS if any(key in above for key in _ENVIRONMENT_KEYS) else ()  # they are one choice
    return {key: value for key, value in below.items() if key not in replaced} | dict(above)


def typed_now(settings: Settings) -> dict[str, Given]:
    """What came from flags and variables, not from a file."""
    return {key: given for key, given in settings.given.items() if given.place.line is None}


def secrets_of(settings: Settings) -> dict[str, str]:
    return {key: given.text for key, given in settings.given.items() if SETTINGS[key].secret}


def restore(texts: Mapping[str, str]) -> Settings:
    """The settings that `remember` kept with a run."""
    entries = (ini.Entry(key, text, Place("the run's settings")) for key, text in texts.items() if key in SETTINGS)
    return Settings(_parse(entries, []))


def changed(settings: Settings, **texts: str) -> Settings:
    return Settings(settings.given | restore({key.replace("_", "-"): text for key, text in texts.items()}).given)


def remember(settings: Settings) -> dict[str, str]:
    """What was set, without secrets, in a form that means the same from any folder."""
    return {key: shown(settings, key) for key in settings.given if not SETTINGS[key].secret}


def shown(settings: Settings, key: str) -> str:
    """A setting's effective value, fit to print."""
    setting, given = SETTINGS[key], settings.given.get(key)
    if setting.secret and (given or setting.default):
        return HIDDEN
    value = setting.__get__(settings, Settings)
    return redact(str(value) if isinstance(value, Path | str) else given.text if given else setting.default or "")


def _file_entries(file: Path, problems: list[Problem], reporter: Reporter) -> Iterator[ini.Entry]:
    try:
        with file.open("rb") as stream:
            data = stream.read(_LARGEST_FILE + 1)
    except OSError as error:
        advice = "Check the path, or write a new file with: launcher init BACKEND"
        raise Refused(f"Cannot read this configuration file: {error.strerror}.", advice, Place(str(file))) from None
    if len(data) > _LARGEST_FILE:
        raise Refused("A configuration file may hold 1 MiB at most.", "Check the path.", Place(str(file)))
    for entry in ini.parse(decode_text(data, str(file)), str(file)):
        if isinstance(entry, Problem):
            problems.append(entry)
        elif entry.key in _CURRENT_NAME:
            yield entry._replace(key=_CURRENT_NAME[entry.key])
        elif entry.key == LIFE_SCIENCES and entry.text.lower() not in ("", "false"):
            reporter.warn(Problem(f"This key is ignored: {UNUSED_KEYS[entry.key]}.", "Remove it.", entry.place))
        elif entry.key not in UNUSED_KEYS:
            reporter.warn(Problem(f"Unknown key {entry.key} is ignored.", _suggestion(entry.key), entry.place))


def unused_entries(file: Path) -> list[ini.Entry]:
    """The lines of a readable file that set one of Caper's keys to no effect."""
    entries = ini.parse(decode_text(file.read_bytes(), str(file)), str(file))
    return [entry for entry in entries if isinstance(entry, ini.Entry) and entry.key in UNUSED_KEYS and entry.text]


def _suggestion(key: str) -> str:
    # People carry one scheduler's word over to another.
    analogies = (key.replace("-partition", "-queue"), key.replace("-queue", "-partition"))
    match = next((other for other in analogies if other in SETTINGS), None) or nearest(key, [*SETTINGS, *UNUSED_KEYS])
    return f"Did you mean {match}?" if match else "See every key with: launcher config --all"


def _parse(entries: Iterable[ini.Entry], problems: list[Problem]) -> dict[str, Given]:
    given: dict[str, Given] = {}
    for key, text, place in entries:
        if not text:
            continue  # left empty in a template
        setting = SETTINGS[key]
        if text[0] in _CURLY_QUOTES and not setting.secret:
            problems.append(Problem(f"The value of {key} is in curly quotes.", "Remove the quotes.", place))
            continue
        try:
            value = setting.parse(text)
        except ValueError as expected:
            shown_text = "this" if setting.secret else repr(redact(text))
            problems.append(Problem(f"{key} cannot be {shown_text}.", f"Expected {expected}.", place))
            continue
        if key in given and given[key].value != value:
            message = f"{key} is already set to another value on line {given[key].place.line}."
            problems.append(Problem(message, "Keep one of the two lines.", place))
        given.setdefault(key, Given(value, text, place))
    return given
