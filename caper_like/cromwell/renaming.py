"""Renaming runtime attributes in the copy of a WDL that Cromwell gets, where it would ignore or misread them."""

import re

from caper_like.cromwell.releases import FIRST_WITH_1_1
from caper_like.runs.attributes import DOCKER, GPU
from caper_like.wdl import scan
from caper_like.wdl.dialects import DIALECTS

_BEFORE_A_SCHEME = re.compile(r"""\s*:\s*["'](docker://)""")


def renamed(source: str, cromwell: int, is_dispatched: bool) -> str:
    """Every line keeps its number."""
    outline, edits = scan.outline(source), []
    names = {"docker": DOCKER if is_dispatched else "docker"}
    if is_dispatched and cromwell >= FIRST_WITH_1_1:
        names["gpu"] = GPU
    heeds_container = _heeds_container(outline.version)
    for keys in outline.runtime_sections:
        has_container = heeds_container and any(key.text == "container" for key in keys)
        here = names | {"container": names["docker"], "docker": "original_docker"} if has_container else names
        for key in (key for key in keys if key.text in here):
            edits.append((key, here[key.text]))
            if here[key.text] == "docker" and (scheme := _BEFORE_A_SCHEME.match(source, key.end)):
                edits.append((scan.Span(*scheme.span(1), scheme[1]), ""))  # Cromwell 89 cannot parse it
    return scan.rewrite(source, edits)


def names_images(source: str) -> bool:
    outline = scan.outline(source)
    names = ["docker", "singularity", "conda"] + ["container"] * _heeds_container(outline.version)
    return any(key.text in names for key in outline.runtime_keys)


def _heeds_container(version: str) -> bool:
    return version in DIALECTS and DIALECTS[version].attribute("container") == "docker"
