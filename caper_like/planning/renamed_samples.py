"""Noticing that a project has run a sheet's samples under the names in its first column, which no longer names them."""

from collections.abc import Callable, Iterator
from pathlib import Path

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError, Problem
from caper_like.inputs.sample_sheet import SampleSheet
from caper_like.runs import submitted
from caper_like.runs.projects import Projects


def renamed_samples(
    sheet: SampleSheet, workflow: str, label_of: Callable[[str], str], out_dir: Path
) -> Iterator[Problem]:
    """Otherwise each would be there twice, once under each name. Only runs from before there were studies can be so."""
    names = {label_of(old): new for new, old in sheet.names_in_the_first_column.items() if old != new}
    if not names:
        return
    for run in Projects().runs_under(out_dir):
        record = run.record
        column = sheet.columns[sheet.header.label]
        name = names.get(record.str_label or "")
        if not name or record.study or record.name != workflow:
            continue
        with ignoring(LauncherError, OSError):
            value = submitted.inputs_of(run).get(f"{workflow}.{column.input}")
            for member in column.members:
                value = value.get(member) if isinstance(value, dict) else None
            if str(value).lstrip("0") == name.lstrip("0"):  # an Int has lost its zeros
                first = sheet.header.cells[sheet.header.first]
                keep = f"copy {first} to a column" if sheet.header.first in sheet.columns else f"rename {first} to"
                message = (
                    f"The column {column.name} now names the samples, but {name} has run as {record.str_label}, "
                    f"after the column {first}."
                )
                advice = f"To go on with those runs, {keep} label. For new names, make {column.name} the first column."
                yield Problem(message, advice, sheet.place)
                return
