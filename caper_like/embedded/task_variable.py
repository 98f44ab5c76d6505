"""What the variable `task` says of an attempt and its resources."""

import re
from collections.abc import Mapping

from caper_like.base.lazy import lazy_pattern
from caper_like.base.quantities import parse_megabytes
from caper_like.jobs.record import Environment
from caper_like.jobs.resources import Resources
from caper_like.wdl.evaluation.values import Extras, Record, from_json
from caper_like.wdl.reading.program import WdlTask

NO_PREVIOUS = Record.fromkeys(("container", "cpu", "memory", "gpu", "fpga", "disks", "max_retries"))
_SPECS_MEMORY_MB = 2048
_IN_POWERS_OF_TEN = lazy_pattern(r"([0-9]{1,15}(?:\.[0-9]{1,20})?)\s*([KMGT])B?", re.IGNORECASE)


def identity_of(task: WdlTask, title: str, retries: int) -> Record:
    return Record(
        name=task.name,
        id=title,
        attempt=retries,
        meta=from_json(task.meta),
        parameter_meta=from_json(task.parameter_meta),
        ext=Extras(),
    )


def resources_of(attributes: Mapping[str, str], request: Resources, environment: Environment) -> Record:
    return Record(
        container=environment.image if environment.is_container else None,
        cpu=float(request.cpu),
        memory=_bytes_of(attributes.get("memory", "").strip(), request),
        gpu=[request.gpu_type or "gpu"] * request.gpus,
        fpga=[],
        disks={},
    )


def _bytes_of(asked: str, request: Resources) -> int:
    """A task that asks for 4 GB gets 4 GiB. It is told of 4 GB, so that its sums come out as its author meant."""
    decimal = _IN_POWERS_OF_TEN.fullmatch(asked)
    if decimal and parse_megabytes(asked) == request.memory_mb:
        return round(float(decimal[1]) * 1000.0 ** " KMGT".index(decimal[2].upper()))
    return (request.memory_mb or _SPECS_MEMORY_MB) * 2**20
