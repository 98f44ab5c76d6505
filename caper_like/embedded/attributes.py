"""What a task's runtime section means to the engine."""

import re
from collections.abc import Mapping

from msgspec import Struct

from caper_like.jobs.environments.chooser import IMAGE_ATTRIBUTES
from caper_like.jobs.resources import TEXT_ATTRIBUTES, BadAttribute
from caper_like.runs.events import accepts

FOR_THE_DISPATCHER = ("cpu", "memory", "environment", *IMAGE_ATTRIBUTES, *TEXT_ATTRIBUTES)
HEEDED = (*FOR_THE_DISPATCHER, "continueOnReturnCode", "failOnStderr", "maxRetries", "fpga")
_FORMS = {
    "continueOnReturnCode": (r"true|false|\*|\d+|\[(\d+(, \d+)*)?\]", 'a number, an array of numbers, true or "*"'),
    "failOnStderr": ("true|false", "true or false"),
    "maxRetries": (r"\d{1,9}", "a whole number"),
    "fpga": ("false", "false, because launcher cannot ask for an FPGA"),
}


class Rules(Struct, frozen=True):
    """By which an attempt is judged."""

    accepted_codes: str
    fails_on_stderr: bool
    max_retries: int

    def accepts(self, code: int) -> bool:
        return accepts(self.accepted_codes, code)


def rules_of(attributes: Mapping[str, str]) -> Rules:
    """Raises BadAttribute."""
    for name, (pattern, expected) in _FORMS.items():
        if name in attributes and not re.fullmatch(pattern, attributes[name]):
            raise BadAttribute(name, attributes[name], expected)
    codes = attributes.get("continueOnReturnCode", "0")
    return Rules(
        accepted_codes={"*": "true", "false": "0"}.get(codes, codes),
        fails_on_stderr=attributes.get("failOnStderr") == "true",
        max_retries=int(attributes.get("maxRetries", 0)),
    )
