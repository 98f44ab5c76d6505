"""Loading a workflow with its imports."""

from typing import NamedTuple

from caper_like.base.errors import Problem
from caper_like.engine import Engine
from caper_like.localize.cache import Cache
from caper_like.localize.reading import read_bytes
from caper_like.wdl.bundle import Bundle, gather
from caper_like.wdl.interface import Interface

_LARGEST_ZIP = 256 * 2**20


class Workflow(NamedTuple):
    bundle: Bundle
    interface: Interface | None
    """As much as could be made out, even of a WDL with problems."""
    problems: list[Problem]


def load(wdl: str, imports: str | None, engine: Engine, cache: Cache) -> Workflow:
    """Raises Refused only if the files themselves cannot be read."""
    bundle = gather(wdl, imports, lambda location: read_bytes(location, cache, _LARGEST_ZIP))
    return Workflow(bundle, *engine.load(bundle))
