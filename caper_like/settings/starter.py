"""The short configuration file that `launcher init` writes."""

from caper_like.settings.catalogue import SETTINGS


def starter_file(backend: str) -> str:
    lines = ["# Settings for launcher. See what is in effect with `launcher config`, and every key with `--all`."]
    for setting in sorted(SETTINGS.values(), key=lambda s: (s.key != "backend", not s.key.startswith(backend))):
        if backend in setting.init:
            assignment = f"backend={backend}" if setting.key == "backend" else f"#{setting.key}={setting.default or ''}"
            lines += ["", f"# {setting.help}", assignment]
    return "\n".join(lines) + "\n"
