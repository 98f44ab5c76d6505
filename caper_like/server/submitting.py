"""Submitting runs to a server: ours, or a plain Cromwell or Caper one."""

import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from caper_like.base.errors import Problem, Refused, collecting
from caper_like.base.reporter import Reporter
from caper_like.cromwell import rest
from caper_like.cromwell.config import provider_name
from caper_like.lifecycle.handing_in import hand_in
from caper_like.planning.prepare import Plan
from caper_like.planning.request import Request
from caper_like.runs import hosts
from caper_like.runs.record import Run
from caper_like.server import discovery
from caper_like.server.discovery import Ours
from caper_like.settings import loading
from caper_like.settings.catalogue import CLOUD, DATABASE, ENGINE, SETTINGS, Settings

_THE_SERVERS_OWN = {
    "local-out-dir",
    "backend-file",
    *(key for key, each in SETTINGS.items() if each.group in (ENGINE, DATABASE, CLOUD)),
} - {"spot", "gcp-loc-dir", "aws-loc-dir", "gcp-monitoring-script"}


class Submitted(NamedTuple):
    run: str | None
    id: str
    status: str


def settings_under(server: Path, settings: Settings) -> Settings:
    """The server's settings beat the client's file, and the client's flags beat both, where one run can differ."""
    theirs = loading.restore(record.settings if (record := hosts.read(server)) else {}).given
    mine = {key: given for key, given in settings.given.items() if key not in _THE_SERVERS_OWN}
    return Settings(loading.overlaid(loading.overlaid(mine, theirs), loading.typed_now(Settings(mine))))


def plans_for(
    requests: Sequence[Request], settings: Settings, reporter: Reporter, elsewhere: bool = False
) -> list[Plan]:
    """Check them all, and refuse them all if any is wrong."""
    plans: list[Plan] = []
    problems: list[Problem] = []
    for request in requests:
        with collecting(problems):
            plans.append(Plan(request, settings, reporter, runs_elsewhere=elsewhere))
    Refused.raise_any(dict.fromkeys(problems))
    return plans


def submit(requests: Sequence[Request], settings: Settings, reporter: Reporter, hold: bool) -> Iterator[Submitted]:
    server = discovery.find(settings)
    if isinstance(server, Ours):
        if server.state != "ready":
            reporter.note(
                f"The server is {'still starting' if server.state == 'starting' else 'queued'}, and will take this once it is up."
            )
        effective = settings_under(server.folder, settings)
        for key in sorted(loading.typed_now(settings).keys() & _THE_SERVERS_OWN):
            if not SETTINGS[key].secret and loading.shown(settings, key) != loading.shown(effective, key):
                reporter.warn(Problem(f"{key} is ignored: the server's own counts.", place=settings.place_of(key)))
        for plan in plans_for(requests, effective, reporter):
            record = to_ours(plan, server.folder, hold=hold).record
            yield Submitted(record.run, record.id or "", record.status)
        return
    # Without -b, the choice is that server's.
    backend = {"backend": provider_name(settings.backend)} if "backend" in settings.given else {}
    for plan in plans_for(requests, settings, reporter, elsewhere=True):
        workflow_id = str(uuid.uuid4())
        server.submit(*rest.submission(plan.stage_apart(), plan.checked.bundle.main, workflow_id, hold, backend))
        yield Submitted(None, workflow_id, "On Hold" if hold else "Submitted")


def to_ours(plan: Plan, server: Path, workflow_id: str | None = None, hold: bool = False) -> Run:
    run = plan.create_run()
    plan.stage_or_fail(run)
    hand_in(run, server, workflow_id or str(uuid.uuid4()), hold)
    return run
