"""Which study a sample sheet makes. Each plate's folder may have its own samples.tsv, with samples of the same names."""

import itertools
import os
from pathlib import Path, PurePath

from caper_like.base.streams import why_not_a_file
from caper_like.base.urls import is_remote, redact
from caper_like.planning.request import Request
from caper_like.planning.sheet_files import as_kept, file_of, was_moved_here
from caper_like.runs.labels import as_a_label
from caper_like.runs.sheet_history import Edition, histories, reserve_name, sheets_in


def study_of(request: Request, out_dir: Path, reserve: bool = False) -> str | None:
    """Through a pipe and without -s, there is none, and the workflow's name stands in.

    With `reserve`, a new study's name is kept from any other sheet that is being started at the same time.
    """
    sheet = redact(request.samples or "")
    if request.str_label:
        return as_a_label(request.str_label)
    if is_remote(sheet):
        return as_a_label(PurePath(sheet.partition("?")[0]).stem)
    if why_not_a_file(os.path.abspath(sheet)):
        return None
    file = file_of(sheet)
    path = PurePath(file.path)
    names = [as_a_label("-".join([*path.parts[at:-1], path.stem])) for at in range(len(path.parts) - 1, 0, -1)]
    editions = _last_of_each_sheet(out_dir)
    namesakes = [each for each in editions if PurePath(each.sheet).name == path.name]
    unnamed = [each for each in namesakes if each.study in names or was_run_without_a_name(each)]
    kept = as_kept(sheet, out_dir)
    moved = (each.study for each in unnamed if was_moved_here(file, each, out_dir))
    in_place = (each.study for each in unnamed if each.sheet == kept or (each.file and each.file.path == file.path))
    taken = {each.study for each in editions}
    free = (name for name in names if name not in taken and (not reserve or reserve_name(name, kept, out_dir)))
    return next(itertools.chain(moved, in_place, free), names[-1])


def note_on_a_new_name(edition: Edition, out_dir: Path) -> str | None:
    """For the first run of a sheet that has its folder in its study's name. It may be the old one, moved and edited."""
    plain = as_a_label(PurePath(edition.sheet).stem)
    if not edition.file or edition.study == plain or not was_run_without_a_name(edition):
        return None
    if any(histories(out_dir, edition.study)):
        return None
    return f"This is a new study, {edition.study}. The study {plain} is another sheet's."


def _last_of_each_sheet(out_dir: Path) -> list[Edition]:
    """Of all the project's studies, the newest first."""
    editions: list[Edition] = []
    for history in histories(out_dir):
        last = {edition.sheet: edition for edition in history}
        editions += (last[sheet] for sheet in sheets_in(history))
    return sorted(editions, key=lambda edition: edition.time, reverse=True)


def was_run_without_a_name(edition: Edition) -> bool:
    return all(row.label == as_a_label(row.name) for row in edition.rows[:1])
