"""What a host gives each of its conductors."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from caper_like.base.backoff import Backoff
from caper_like.base.disk import Disk
from caper_like.base.reporter import Reporter, Row
from caper_like.engine import Session
from caper_like.jobs.task_limit import TaskLimit
from caper_like.lifecycle.notifier import Notifier
from caper_like.lifecycle.priorities import ProjectTimes
from caper_like.runs.record import Run

if TYPE_CHECKING:
    from concurrent.futures import Future

    from caper_like.jobs.cluster.pool import Pool

OnEnd = Callable[[Run, list[Row]], None]
"""Told of a run whose ending is on record, before anyone is notified. It may be called from any thread."""

CLOSING_SECONDS = 10.0
"""How long a host that is stopping goes on trying to write."""


class HostServices(Struct, frozen=True):
    session: Session
    wake: Callable[[], None]
    """Has the next step come at once."""
    in_background: "Callable[[Callable[[], None]], Future[None]]"
    has_many_runs: bool
    find_moved: Callable[[Path], Path | None]
    on_end: OnEnd
    new_backoff: Callable[[Reporter], Backoff]
    disk: Disk
    cap: TaskLimit
    notifier: Notifier
    job_pool: "Pool | None"
    """Only a batch has one."""
    cohort: str
    """The name of its batch, if it is one."""
    project_times: ProjectTimes
