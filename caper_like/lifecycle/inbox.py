"""Giving a run to a server or leader, and finding the runs that were given.

A server's runs are links in its folder, so a client on any host that shares the disk can hand one in.
"""

import time
import uuid
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from caper_like.base.claims import Superseded
from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.errors import LauncherError, Problem, as_launcher_error
from caper_like.base.files import exists, names_in
from caper_like.base.heartbeat import heartbeat
from caper_like.base.reporter import Reporter
from caper_like.base.signals import stop_when_file_appears
from caper_like.engine import Ending
from caper_like.lifecycle.ending import end
from caper_like.lifecycle.host_log import OfRun
from caper_like.lifecycle.run_source import SubmittedRuns
from caper_like.planning.prepare import Plan
from caper_like.runs import batches, index
from caper_like.runs.record import ENDED, Run

_RETRY_SECONDS = 2.0


@contextmanager
def staged(plan: Plan, reporter: Reporter) -> Iterator[Run]:
    """A new run, for the block to hand in. If staging or the block fails, the run has ended and says why."""
    run = plan.create_run()
    try:
        with heartbeat(run.heartbeat), stop_when_file_appears(run.abort_request):
            plan.stage(run)
        yield run
    except BaseException as error:
        end(run, Ending.of(error), reporter)
        raise


def hand_in(run: Run, host: Path, workflow_id: str, hold: bool) -> None:
    """From here on the server or leader in that folder writes the run's record. It need not be up yet."""
    run.update(**_once_handed_in(host, workflow_id, hold))
    put_in_the_inbox(run)


def draft_for(host: Path, plan: Plan, run_id: str) -> Run:
    """A run that is handed in from the start, which spares a write of its record. If staging fails, it is not."""
    run = plan.draft_run(run_id)
    with ignoring(LauncherError):  # it is staged again, and then ends with the reason
        plan.stage(run)
        run.record = replace(run.record, **_once_handed_in(host, str(uuid.uuid4()), hold=False))
    return run


def put_in_the_inbox(run: Run) -> None:
    if run.record.server and not run.has_a_leader:
        index.register(run, Path(run.record.server, "runs", run.record.run))


def restore_links_in(batch: Path) -> None:
    """The process that made its runs may have been cut off between a record and the links to it."""
    linked = set(names_in(batch / "runs"))
    for name in batches.runs_in(batch):
        with ignoring(LauncherError):  # it is named where it is shown
            run = None if name in linked else Run.open(batch.parents[1] / "runs" / name)
            if run and run.record.server == str(batch) and run.record.status not in ENDED:
                _restore_links_to(run)


def _restore_links_to(run: Run) -> None:
    for make_link in (index.register, put_in_the_inbox):
        with expecting(FileExistsError):
            make_link(run)


def _once_handed_in(host: Path, workflow_id: str, hold: bool) -> dict[str, Any]:
    status = "On Hold" if hold else "Submitted"
    return {"id": workflow_id, "server": str(host), "owner": None, "hold": hold, "status": status}


class Inbox(SubmittedRuns):
    """The runs that were handed to one server."""

    is_shared = True

    def __init__(self, server: Path, reporter: Reporter, check_owner: Callable[[], None]) -> None:
        super().__init__(reporter)
        self._server, self._check_owner = server, check_owner
        self._not_before: dict[str, float] = {}

    def reporter_for(self, run: Run) -> Reporter:
        return OfRun(run, self.reporter)

    def arrivals(self, known: Container[str]) -> Iterator[Run]:
        names = names_in(self._server / "runs")
        self.in_doubt.intersection_update(names)
        for name in sorted(names):
            if name in known or time.monotonic() < self._not_before.get(name, 0):
                continue
            self.in_doubt.discard(name)
            try:
                run = self._open(name)
            except (LauncherError, OSError) as error:
                self.put_off(name, error)
                continue
            if run:
                yield run

    def put_off(self, name: str, error: Exception) -> None:
        """The run keeps its link and its jobs, and is tried again."""
        if isinstance(error, Superseded):
            self._check_owner()
        self._not_before[name] = time.monotonic() + _RETRY_SECONDS
        if isinstance(error, OSError):
            self.in_doubt.add(name)
        cause = as_launcher_error(error).problems[0]
        message = f"Run {name} is left as it is for now, with its jobs. {cause.message}"
        self.reporter.warn(Problem(message, cause.advice, cause.place))

    def _open(self, name: str) -> Run | None:
        """The links in a copy of a server's folder lead to the original's runs."""
        link = self._server / "runs" / name
        run = Run.open(link)
        if run and run.record.status not in ENDED and not run.moved and self._is_ours(run.record.server):
            return run
        if run and run.record.status in ENDED and self._is_ours(run.record.server):
            end(run, Ending(run.record.status), self.reporter)  # its last owner may have died before it was done
        link.unlink(missing_ok=True)
        return None

    def forget(self, name: str) -> None:
        self._not_before.pop(name, None)
        with ignoring(OSError):
            (self._server / "runs" / name).unlink()

    def _is_ours(self, server: str | None) -> bool:
        return server is not None and exists(server) and self._server.samefile(server)


class BatchInbox(Inbox):
    """The runs of a batch, which are taken up a few at a time. The others wait in line, where they cost nothing."""

    def __init__(
        self,
        folder: Path,
        reporter: Reporter,
        check_owner: Callable[[], None],
        most_at_once: int,
        reporter_for: Callable[[Run], Reporter],
    ) -> None:
        super().__init__(folder, reporter, check_owner)
        self.most_at_once = most_at_once
        self.arrays_folder = folder / batches.ARRAYS
        self.cohort = folder.name
        self._reporter_for = reporter_for

    def reporter_for(self, run: Run) -> Reporter:
        return self._reporter_for(run)

    def announce(self, run: Run, reporter: Reporter) -> None:
        """Its progress shows that."""
