"""Asking Womtool, which has the last word on whether Cromwell takes a WDL."""

import json
import re
import tempfile
from pathlib import Path

from caper_like.base.commands import call
from caper_like.base.errors import Problem, Refused, Unavailable, excerpt_of
from caper_like.cromwell import java
from caper_like.cromwell.installation import Installation
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.interface import Input, Interface
from caper_like.wdl.types import parse_womtool_type

_JVM_TROUBLE = re.compile(
    r"Could not (create|reserve|allocate)|OutOfMemoryError|UnsupportedClassVersion|jarfile|no answer"
)
_POSITION = re.compile(r"line (\d+),? col(?:umn)? (\d+)", re.IGNORECASE)


def interface_of(bundle: Bundle, installation: Installation) -> Interface:
    """The inputs of a WDL that Womtool accepts. Raises Refused with Womtool's words for one that it does not."""
    with tempfile.TemporaryDirectory(prefix="launcher-") as folder:
        main = bundle.write(Path(folder))
        java_command = installation.java.command(installation.settings.java_heap_womtool)
        command = [*java_command, "-jar", str(installation.jar("womtool"))]
        reply = call([*command, "inputs", main.name], timeout=600, env=java.environment(), cwd=main.parent)
    if "StackOverflowError" in reply.words:
        advice = "Split its longest or most deeply nested expression into several declarations."
        raise Refused("This WDL is nested too deeply for Cromwell.", advice, bundle.place(bundle.main))
    if not reply.ok:
        if reply.code != 1 or _JVM_TROUBLE.search(reply.words):
            advice = (
                "This says nothing about the WDL. Check `ulimit -v` and java-heap-womtool, or use --ignore-womtool."
            )
            raise Unavailable(f"Womtool could not run: {reply.words[:500]}", advice)
        Refused.raise_any([_refusal(bundle, reply.words)])
    described = json.loads(reply.out[reply.out.index("{") :])
    inputs = {
        key: Input(parse_womtool_type(text), required=not _is_optional(text), of_call=key.count(".") > 1)
        for key, text in described.items()
    }
    return Interface(next(iter(inputs), "").partition(".")[0] or bundle.workflow_name, inputs)


def _is_optional(described: object) -> bool:
    return isinstance(described, str) and (" (optional" in described or described.endswith("?"))


def _refusal(bundle: Bundle, words: str) -> Problem:
    lines = [line for line in words.splitlines() if line.strip() and not line.startswith(("\tat ", "Picked up"))]
    text = "\n".join(lines[:12])
    blamed = max(bundle.documents, key=lambda name: (text.rfind(name), name == bundle.main))
    for name, document in bundle.documents.items():
        text = text.replace(name, document.origin)
    position = _POSITION.search(text)
    line, column = map(int, position.groups()) if position else (None, None)
    excerpt = excerpt_of(bundle.documents[blamed].text, line, column) if line and "^" not in text else ""
    return Problem(f"Womtool refuses this WDL: {text}", "Correct the WDL.", bundle.place(blamed, line, column), excerpt)
