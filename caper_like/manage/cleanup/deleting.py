"""Deleting what a plan lists. A file that may not be deleted does not keep the others."""

import errno
import os
from collections.abc import Iterable, Sequence

from caper_like.base import removing
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Problem
from caper_like.base.quantities import count
from caper_like.base.records import write_json
from caper_like.base.urls import is_remote
from caper_like.base.writing import in_new_folder
from caper_like.localize.cache import failure
from caper_like.manage.cleanup import remains
from caper_like.manage.cleanup.needed_files import CleanupScope
from caper_like.manage.cleanup.plans import DeletionPlan
from caper_like.manage.cleanup.project_records import plan_project_records
from caper_like.manage.cleanup.run_files import folders_of, plan_runs
from caper_like.manage.cleanup.shared_store import plan_stores, still_unheld
from caper_like.reuse.output_stamps import withheld_from_reuse
from caper_like.runs import lineage
from caper_like.runs.record import Run
from caper_like.storage.base import StorageError
from caper_like.storage.choosing import storage_for

_FORBIDDEN = (errno.EACCES, errno.EPERM, errno.EROFS)


def clean_runs(runs: Sequence[Run], scope: CleanupScope, problems: list[Problem]) -> list[DeletionPlan]:
    """A run that is going on meanwhile either has its links seen, or reuses nothing from these."""
    folders = [top for run in runs for top in folders_of(run) if not is_remote(top)]
    with withheld_from_reuse(folders):
        planned = plan_runs(runs, scope)
        plans = [delete(plan, problems) for plan in (*planned, *plan_stores(planned))]
    if scope.everything:  # only now is it known which runs could be removed
        plans += [delete(plan, problems) for plan in plan_project_records(runs)]
    for folder in folders:
        with ignoring(OSError):
            os.rmdir(folder)  # the mark kept it
    return plans


def delete(plan: DeletionPlan, problems: list[Problem]) -> DeletionPlan:
    """Returns what was really deleted, and adds to `problems` if that is less."""
    if not plan.store:
        return _delete(plan, problems)
    with still_unheld(plan) as unheld:
        deleted = _delete(unheld, problems)
    for folder in plan.folders:
        with ignoring(OSError):
            os.rmdir(folder)  # the marks kept them
    return deleted


def _delete(plan: DeletionPlan, problems: list[Problem]) -> DeletionPlan:
    objects = list(filter(is_remote, plan.files))
    if plan.settings and objects:
        try:
            storage_for(objects[0], plan.settings).delete(objects)
        except StorageError as error:
            raise failure("delete", objects[0], error) from None
    refused = _remove(path for path in plan.files if not is_remote(path))
    if refused:
        left = [*refused, *plan.records]
    else:
        if plan.run and plan.records:
            with ignoring(OSError):  # a full disk must still be cleaned
                lineage.leave_trace(plan.run)
                if plan.remains:
                    write_json(in_new_folder(remains.file_of(plan.run.record.out_dir, plan.subject)), plan.remains)
        refused = _remove(plan.records)
        left = list(refused)
    for folder in plan.folders:
        with ignoring(OSError):
            removing.remove_empty_folder(folder)
    if not refused:
        return plan
    problems.append(_refusal(plan, refused))
    return _without(plan, set(left))


def _remove(paths: Iterable[str]) -> dict[str, OSError]:
    refused = {}
    for path in paths:
        try:
            removing.remove(path)
        except OSError as error:
            if error.errno not in _FORBIDDEN:
                raise
            refused[path] = error
    return refused


def _refusal(plan: DeletionPlan, refused: dict[str, OSError]) -> Problem:
    path, error = next(iter(refused.items()))
    message = f"{count(len(refused), 'file')} of {plan.subject} could not be deleted, such as {path}: {error.strerror}."
    advice = "Its folder is another user's, as when a container made it. Ask the owner, then run this command again."
    return Problem(message, advice)


def _without(plan: DeletionPlan, left: set[str]) -> DeletionPlan:
    kept_bytes = sum(os.lstat(path).st_size for path in left if os.path.lexists(path))
    return plan._replace(
        files=[path for path in plan.files if path not in left],
        records=[path for path in plan.records if path not in left],
        bytes=max(0, plan.bytes - kept_bytes),
    )
