"""The short configuration file that `launcher init` writes."""

from typing import Any

from caper_like.settings.catalogue import SETTINGS
from caper_like.settings.declaration import Setting


def starter_file(backend: str) -> str:
    lines = ["# Settings for launcher. See what is in effect with `launcher config`, and every key with `--all`."]

    def rank(setting: Setting[Any]) -> tuple[bool, bool]:
        """`backend` comes first, and then that backend's own keys."""
        return setting.key != "backend", not setting.key.startswith(backend)

    for setting in sorted(SETTINGS.values(), key=rank):
        if backend in setting.init:
            assignment = f"backend={backend}" if setting.key == "backend" else f"#{setting.key}={setting.default or ''}"
            lines += ["", f"# {setting.help}", assignment]
    return "\n".join(lines) + "\n"
