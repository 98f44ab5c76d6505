"""Finding before launch the numbers and scatters that would be too large for Cromwell."""

import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from caper_like.base.errors import Problem
from caper_like.planning.checked import Checked
from caper_like.planning.engines import too_large_for_cromwell

_CPU_SECONDS = 0.5


def limit_problems(every_run: Sequence[Checked]) -> Iterator[Problem]:
    """Of a long sheet only the first rows are tried. The others would fail with the cause, in their turn."""
    until = time.process_time() + _CPU_SECONDS
    for each in every_run:
        if time.process_time() > until:
            return
        of_sample = f"Sample {each.request.str_label}: " if each.request.samples else ""
        for problem in too_large_for_cromwell(each.bundle, each.inputs):
            yield replace(problem, message=of_sample + problem.message)
