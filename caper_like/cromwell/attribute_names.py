"""Renaming runtime attributes in the copy of a WDL that Cromwell gets, where it would ignore or misread them."""

import re

from caper_like.cromwell.releases import FIRST_WITH_1_1
from caper_like.runs.attributes import DOCKER, GPU
from caper_like.wdl.bundle import BundledFile
from caper_like.wdl.dialects import DIALECTS
from caper_like.wdl.reading.source import Edit, Span

_BEFORE_A_SCHEME = re.compile(r"""\s*:\s*["'](docker://)""")


def renamed(document: BundledFile, cromwell: int, is_dispatched: bool) -> str:
    """Every line keeps its number."""
    parsed = document.parsed
    edits = []
    names = {"docker": DOCKER if is_dispatched else "docker"}
    if is_dispatched and cromwell >= FIRST_WITH_1_1:
        names["gpu"] = GPU
    heeds_container = _heeds_container(parsed.version)
    for section in (section for task in parsed.tasks for section in task.sections("runtime")):
        keys = [each.key for each in section.items]
        has_container = heeds_container and any(key.name == "container" for key in keys)
        here = dict(names)
        if has_container:
            here |= {"container": names["docker"], "docker": "original_docker"}
        for key in keys:
            if key.name not in here:
                continue
            edits.append(Edit(key.span, here[key.name]))
            scheme = _BEFORE_A_SCHEME.match(parsed.text, key.end)
            if scheme and here[key.name] == "docker":
                edits.append(Edit(Span(*scheme.span(1)), ""))  # Cromwell 89 cannot parse it
    return document.original.flattened(edits)


def names_images(document: BundledFile) -> bool:
    names = ["docker", "singularity", "conda"]
    if _heeds_container(document.version):
        names.append("container")
    return any(each.key.name in names for task in document.parsed.tasks for each in task.attributes("runtime"))


def _heeds_container(version: str) -> bool:
    return version in DIALECTS and DIALECTS[version].attribute("container") == "docker"
