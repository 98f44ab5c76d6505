"""The installation's own files: filling in those under backend_templates/, and keeping all through an upgrade."""

import functools
import json
import shlex
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import was_upgraded

if TYPE_CHECKING:
    import jinja2

    from caper_like.base.kept_code import KeptCode

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the folder inside the package; a checkout has it beside the package.
FOLDER = (
    next(path for path in (_PACKAGE.parent, _PACKAGE) if (path / "backend_templates/job.sh").exists())
    / "backend_templates"
)
KEEPING_SECONDS = 5.0
"""A shorter run has little to lose, and is spared the reading."""
_timers: list[threading.Timer] = []
_kept: "list[KeptCode]" = []


def keep_code_soon(place: Path) -> None:
    """So that this process outlasts an upgrade. `place` is a folder that its jobs can see."""
    if not _timers:
        timer = threading.Timer(KEEPING_SECONDS, _keep_code, [place])
        timer.daemon = True
        _timers.append(timer)
        timer.start()


def _keep_code(place: Path) -> None:
    with ignoring(OSError, ImportError):  # it is being upgraded at this moment
        from caper_like.base.kept_code import KeptCode

        code = KeptCode(place, FOLDER)
        if not was_upgraded():
            code.serve_imports()
            _kept.append(code)


def of_this_release(file: Path) -> Path:
    """Where a file of the installation is as it was when this process began."""
    return _kept[0].path_of(file) if _kept else file


def was_replaced_since(file: Path, moment: float) -> bool:
    """Whether a job of that time has named a file of the installation, which is now another release's."""
    return of_this_release(file) != file and moment < _kept[0].copied_at


def template_file(name: str) -> Path:
    return of_this_release(FOLDER / name)


def hocon(value: object) -> str:
    """A value as a HOCON literal. JSON is HOCON, and nothing is substituted inside its strings."""
    return json.dumps(str(value) if isinstance(value, Path) else value)


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: template_file(name).read_text("utf-8")),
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
