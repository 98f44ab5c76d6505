"""Combining flags, environment and file into the effective settings."""

import functools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Place, Problem, Refused, collecting, nearest
from caper_like.base.reporter import Reporter
from caper_like.base.urls import redact
from caper_like.settings import ini, overrides
from caper_like.settings.catalogue import SETTINGS, Settings, home
from caper_like.settings.declaration import Given
from caper_like.settings.file import ConfigurationFile, IniSection
from caper_like.settings.ignored_keys import LIFE_SCIENCES, UNUSED_KEYS
from caper_like.settings.overrides import Override

HIDDEN = "(hidden)"
OVERRIDE_SOURCES = "override-sources"
"""Kept beside a run's settings: where each of its overrides was set, a line each."""
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d"
_CURRENT_NAME = {name: key for key, setting in SETTINGS.items() for name in (key, *setting.old_names)}
_ENVIRONMENT_KEYS = ("environment", "docker", "singularity", "conda")


def configuration_file(named: str | None = None) -> Path | None:
    """The file to read: the one named, else ours, else Caper's."""
    named = named or os.environ.get("LAUNCHER_CONF")
    if named:
        return Path(named).expanduser()
    candidates = (home() / "default.conf", Path("~/.caper/default.conf").expanduser())
    return next((path for path in candidates if path.exists()), None)


def load(path: Path | None, flags: Mapping[str, str], reporter: Reporter) -> Settings:
    """Flag beats variable, which beats the profile, which beats the rest of the file. All mistakes come at once."""
    file = ConfigurationFile(path)
    problems = list(file.problems)
    for warning in file.warnings:
        reporter.warn(warning)
    variables = [
        ini.IniEntry(key, os.environ.get(setting.variable, ""), Place(f"${setting.variable}"))
        for key, setting in SETTINGS.items()
    ]
    typed = [ini.IniEntry(key, text, Place(f"--{key}")) for key, text in flags.items()]
    layers = [_given_in(file.general, problems, reporter), _parse(variables, problems), _parse(typed, problems)]
    chosen = functools.reduce(overlaid, layers).get("profile")
    if chosen:
        with collecting(problems):
            layers.insert(1, _given_in_a_profile(file.profile(chosen.value, chosen.place), problems, reporter))
    Refused.raise_any(sorted(problems, key=lambda each: (each.place and each.place.line) or math.inf))
    settings = Settings(functools.reduce(overlaid, layers), path)
    if settings.file_db and settings.db != "file":
        message = f"file-db has no effect, because db is {settings.db}."
        reporter.warn(Problem(message, "Remove one of the two.", settings.place_of("file-db")))
    return settings


def under_profile(settings: Settings, name: str | None) -> Settings:
    """Today's file and variables with a run's profile, if the file still has it."""
    if name and name != settings.profile:
        with ignoring(Refused):
            return load(settings.file, {"profile": name}, Reporter())
    return settings


def overlaid(below: Mapping[str, Given], above: Mapping[str, Given]) -> dict[str, Given]:
    replaced = _ENVIRONMENT_KEYS if any(key in above for key in _ENVIRONMENT_KEYS) else ()  # they are one choice
    merged = {key: value for key, value in below.items() if key not in replaced} | dict(above)
    if "override" in below and "override" in above:
        merged |= _given_overrides([*below["override"].value, *above["override"].value])
    return merged


def with_overrides(settings: Settings, later: Iterable[Override]) -> Settings:
    given = _given_overrides(list(later))
    return Settings(overlaid(settings.given, given), settings.file) if given else settings


def typed_now(settings: Settings) -> dict[str, Given]:
    """What came from flags and variables, or from a profile that one of those chose."""
    has_profile = "profile" in settings.given and settings.given["profile"].place.line is None
    return only(settings, lambda each: each.place.line is None or (has_profile and each.in_profile))


def only(settings: Settings, is_wanted: Callable[[Given | Override], bool]) -> dict[str, Given]:
    found = {key: given for key, given in settings.given.items() if key != "override" and is_wanted(given)}
    return found | _given_overrides(list(filter(is_wanted, settings.override)))


def _given_overrides(listed: list[Override]) -> dict[str, Given]:
    """Of two for the same tasks and key, only the later counts."""
    latest = {(each.pattern, each.key): number for number, each in enumerate(listed)}
    kept = tuple(listed[number] for number in sorted(latest.values()))
    return {"override": Given(kept, overrides.as_text(kept), kept[-1].place)} if kept else {}


def secrets_of(settings: Settings) -> dict[str, str]:
    return {key: given.text for key, given in settings.given.items() if SETTINGS[key].secret}


def restore(texts: Mapping[str, str]) -> Settings:
    """The settings that `remember` kept with a run."""
    entries = (ini.IniEntry(key, text, Place("the run's settings")) for key, text in texts.items() if key in SETTINGS)
    settings = Settings(_parse(entries, []))
    placed = zip(settings.override, texts.get(OVERRIDE_SOURCES, "").splitlines(), strict=False)
    return Settings(settings.given | _given_overrides([replace(each, place=Place(source)) for each, source in placed]))


def changed(settings: Settings, **texts: str) -> Settings:
    new = restore({key.replace("_", "-"): text for key, text in texts.items()})
    return Settings(settings.given | new.given)


def remember(settings: Settings) -> dict[str, str]:
    """What was set, without secrets, in a form that means the same from any folder."""
    texts = {key: shown(settings, key) for key in settings.given if not SETTINGS[key].secret}
    sources = "\n".join(" ".join(str(each.place).splitlines()) for each in settings.override)
    if sources:
        texts[OVERRIDE_SOURCES] = sources
    return texts


def shown(settings: Settings, key: str) -> str:
    """A setting's effective value, fit to print."""
    setting = SETTINGS[key]
    given = settings.given.get(key)
    if setting.secret and (given or setting.default):
        return HIDDEN
    if key == "override":
        return overrides.as_text(replace(each, text=redact(each.text)) for each in settings.override)
    value = setting.__get__(settings, Settings)
    if value and isinstance(value, Path | str):
        return redact(str(value))
    return redact(given.text if given else setting.default or "")


def _given_in(part: IniSection, problems: list[Problem], reporter: Reporter) -> dict[str, Given]:
    general = _parse(_known(part.entries, reporter), problems)
    return overlaid(general, _given_overrides(list(_overrides_in(part, problems, reporter))))


def _given_in_a_profile(profile: IniSection, problems: list[Problem], reporter: Reporter) -> dict[str, Given]:
    found = _given_in(profile, problems, reporter)
    if "profile" in found:
        advice = "Move this line above the first section."
        raise Refused("A profile cannot choose another.", advice, found["profile"].place)
    found |= _given_overrides([replace(each, in_profile=True) for each in Settings(found).override])
    return {key: replace(given, in_profile=True) for key, given in found.items()}


def _overrides_in(part: IniSection, problems: list[Problem], reporter: Reporter) -> Iterator[Override]:
    for pattern, (name, text, place) in part.for_tasks:
        key = overrides.key_named(name)
        if not key:
            advice = overrides.key_advice(name)
            if name in _CURRENT_NAME:
                advice = f"{name} is a setting of the whole run, so move it above the first section."
            reporter.warn(Problem(f"{name} is ignored under [task {pattern}].", advice, place))
        elif text:
            try:
                yield replace(overrides.checked(pattern, key, text), place=place)
            except ValueError as expected:
                problems.append(Problem(f"{key} cannot be {redact(text)!r}.", f"Expected {expected}.", place))


def _known(entries: list[ini.IniEntry], reporter: Reporter) -> Iterator[ini.IniEntry]:
    for entry in entries:
        if entry.key in _CURRENT_NAME:
            yield entry._replace(key=_CURRENT_NAME[entry.key])
        elif entry.key == LIFE_SCIENCES and entry.text.lower() not in ("", "false"):
            reporter.warn(Problem(f"This key is ignored: {UNUSED_KEYS[entry.key]}.", "Remove it.", entry.place))
        elif entry.key not in UNUSED_KEYS:
            reporter.warn(Problem(f"Unknown key {entry.key} is ignored.", _suggestion(entry.key), entry.place))


def profiles_in_words(settings: Settings) -> str:
    """Empty where the file has none."""
    names = [each.name for each in ConfigurationFile(settings.file).profiles.values()]
    chosen = f"{settings.profile}, set by {settings.place_of('profile')}" if settings.profile else "none is chosen"
    return f"Profile: {chosen}. The file has {', '.join(names)}." if names else ""


def unused_entries(file: Path) -> list[ini.IniEntry]:
    """The lines of a readable file that set one of Caper's keys to no effect."""
    return [entry for entry in ConfigurationFile(file).general.entries if entry.key in UNUSED_KEYS and entry.text]


def _suggestion(key: str) -> str:
    if key in ("cpu", "memory", "time", "gpu", "image"):
        return f"To set the {key} of some tasks, put it under a line such as: [task align]"
    # People carry one scheduler's word over to another.
    analogies = (key.replace("-partition", "-queue"), key.replace("-queue", "-partition"))
    match = next((other for other in analogies if other in SETTINGS), None) or nearest(key, [*SETTINGS, *UNUSED_KEYS])
    return f"Did you mean {match}?" if match else "See every key with: launcher config --all"


def _parse(entries: Iterable[ini.IniEntry], problems: list[Problem]) -> dict[str, Given]:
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
            advice = f"Expected {expected}.".replace("?.", "?")  # the phrase may end in "Did you mean ...?"
            problems.append(Problem(f"{key} cannot be {shown_text}.", advice, place))
            continue
        if key == "override":
            given = overlaid(given, _given_overrides([replace(each, place=place) for each in value]))
            continue
        if key in given and given[key].value != value:
            message = f"{key} is already set to another value on line {given[key].place.line}."
            problems.append(Problem(message, "Keep one of the two lines.", place))
        given.setdefault(key, Given(value, text, place))
    return given
