"""What a setting is: a name, a way to read its text, a default and its help."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, cast, overload

from msgspec import Struct

from caper_like.base.errors import Place
from caper_like.settings.parsers import boolean

T = TypeVar("T")


class Given(Struct, frozen=True):
    """A value that the user set."""

    value: Any
    text: str
    place: Place
    in_profile: bool = False


class Values:
    """The values that were set, which never change. Subclasses declare a `Setting` for each."""

    def __init__(self, given: Mapping[str, Given] | None = None, file: Path | None = None) -> None:
        """`file` is the configuration file that was read."""
        self.given = dict(given or {})
        self.file = file

    def place_of(self, key: str) -> Place | None:
        return self.given[key].place if key in self.given else None


class Setting(Generic[T]):
    """One declaration gives the flag, the INI key, the variable, the help and the reference page."""

    def __init__(
        self,
        parse: Callable[[str], T],
        default: str | None,
        help: str,
        *,
        group: str,
        short: str = "",
        old_names: tuple[str, ...] = (),
        secret: bool = False,
        bare: str | None = None,
        init: tuple[str, ...] = (),
    ) -> None:
        """`bare` is what the flag means with no value; `init` names the backends whose starter file shows it."""
        self.parse, self.default, self.help, self.group = parse, default, help, group
        self.short, self.old_names = short, old_names
        self.secret, self.bare, self.init = secret, bare, init

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        self.key = name.replace("_", "-")
        self.variable = f"LAUNCHER_{name.upper()}"

    @overload
    def __get__(self, values: None, owner: type) -> Self: ...
    @overload
    def __get__(self, values: Values, owner: type) -> T: ...
    def __get__(self, values: Values | None, owner: type) -> Self | T:
        if values is None:
            return self
        if self.key in values.given:
            value = values.given[self.key].value
        else:
            value = None if self.default is None else self.parse(self.default)
        vars(values)[self._name] = value  # so that it is not asked again
        return cast(T, value)


def optional(parse: Callable[[str], T], help: str, **options: Any) -> Setting[T | None]:
    return Setting(parse, None, help, **options)


def switch(help: str, **options: Any) -> Setting[bool]:
    return Setting(boolean, "false", help, **options)
