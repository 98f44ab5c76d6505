"""Freeing the files of a shared store that no run holds."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from caper_like.base.task_paths import CALL_FOLDER
from caper_like.manage.cleanup.plans import DeletionPlan, bytes_freed
from caper_like.manage.cleanup.trees import folders_under
from caper_like.reuse.output_stamps import withheld_from_reuse
from caper_like.reuse.store import Store, name_of
from caper_like.runs import submitted
from caper_like.settings.catalogue import Settings


def plan_stores(plans: Sequence[DeletionPlan]) -> list[DeletionPlan]:
    """What the runs of these sweeps are the last to hold."""
    stores = (Store.of(submitted.settings_of(plan.run)) for plan in plans if plan.run)
    going = frozenset(path for plan in plans for path in plan.files if path.startswith("/"))
    found = []
    for store in {store.folder: store for store in stores if store.is_shared}.values():
        files = [file for file in store.unheld_files(going) if store.is_held(file)]
        if files:
            found.append(_plan_of(store, files, bytes_freed([*going, *files]) - bytes_freed(going)))
    return found


def plan_store(settings: Settings) -> list[DeletionPlan]:
    """All that no run holds, such as the files of a project that was removed."""
    store = Store.of(settings)
    if not store.is_shared:
        return []
    files = list(store.unheld_files())
    return [_plan_of(store, files, bytes_freed(files))]


@contextmanager
def still_unheld(plan: DeletionPlan) -> Iterator[DeletionPlan]:
    """A run that is going on meanwhile either has its hold seen, or reuses nothing from these."""
    store = plan.store
    assert store
    workflows = {f"{store.files}/{(name_of(file) or '').partition(CALL_FOLDER)[0]}" for file in plan.files}
    with withheld_from_reuse(workflows):
        files = [file for file in plan.files if os.path.lexists(file) and not store.is_held(file)]
        yield plan._replace(files=files, bytes=bytes_freed(files))
    store.drop_ended_holds()


def _plan_of(store: Store, files: list[str], freed: int) -> DeletionPlan:
    return DeletionPlan(store.folder, None, files, [], folders_under(store.files)[:-1], freed, 0, store=store)
