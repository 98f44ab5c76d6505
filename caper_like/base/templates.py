"""Filling in the files under backend_templates/."""

import functools
import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the folder inside the package; a checkout has it beside the package.
FOLDER = (
    next(path for path in (_PACKAGE.parent, _PACKAGE) if (path / "backend_templates/job.sh").exists())
    / "backend_templates"
)


def hocon(value: object) -> str:
    """A value as a HOCON literal. JSON is HOCON, and nothing is substituted inside its strings."""
    return json.dumps(str(value) if isinstance(value, Path) else value)


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters.update(hocon=hocon, shell=lambda value: shlex.quote(str(value)))
    return environment


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)
