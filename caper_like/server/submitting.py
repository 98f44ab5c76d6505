"""Submitting runs to a server: ours, or a plain Cromwell or Caper one."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from caper_like.base.errors import Problem, Refused, collecting
from caper_like.base.reporter import Reporter
from caper_like.lifecycle.batch import Batch
from caper_like.lifecycle.inbox import hand_in, staged
from caper_like.planning.preflight import Answers
from caper_like.planning.prepare import Plan
from caper_like.planning.request import Destination, Request
from caper_like.runs import hosts
from caper_like.runs.record import Run
from caper_like.server import discovery
from caper_like.server.discovery import Ours
from caper_like.settings import loading
from caper_like.settings.backends import is_dispatched
from caper_like.settings.catalogue import CLOUD, DATABASE, ENGINE, SETTINGS, Settings

_THE_SERVERS_OWN = {
    "local-out-dir",
    "backend-file",
    *(key for key, each in SETTINGS.items() if each.group in (ENGINE, DATABASE, CLOUD)),
} - {"engine", "spot", "gcp-loc-dir", "aws-loc-dir", "gcp-monitoring-script"}


class Submitted(NamedTuple):
    run: str | None
    id: str
    status: str


def settings_under(server: Path, settings: Settings) -> Settings:
    """The server's settings beat the client's file, and the client's flags beat both, where one run can differ."""
    theirs = _settings_of(server).given
    mine = {key: given for key, given in settings.given.items() if key not in _THE_SERVERS_OWN}
    return Settings(loading.overlaid(loading.overlaid(mine, theirs), loading.typed_now(Settings(mine))))


def plans_for(
    requests: Sequence[Request], settings: Settings, reporter: Reporter, destination: Destination = "server"
) -> list[Plan]:
    """Check them all, and refuse them all if any is wrong."""
    plans: list[Plan] = []
    problems: list[Problem] = []
    answers: Answers = {}
    for request in requests:
        with collecting(problems):
            plans += Plan(replace(request, destination=destination), settings, reporter, answers).of_each_sample()
    Refused.raise_any(dict.fromkeys(problems))
    return plans


def submit(requests: Sequence[Request], settings: Settings, reporter: Reporter, hold: bool) -> Iterator[Submitted]:
    server = discovery.find(settings)
    requests = [replace(request, client_settings=settings) for request in requests]
    if isinstance(server, Ours):
        for run in _submit_to_ours(server, requests, settings, reporter, hold):
            yield Submitted(run.record.run, run.record.id or "", run.record.status)
        return
    backend = settings.backend if "backend" in settings.given else None
    for plan in plans_for(requests, settings, reporter, "foreign server"):
        workflow_id = server.submit(plan.stage_apart(), plan.checked.bundle.main, hold, backend)
        yield Submitted(None, workflow_id, "On Hold" if hold else "Submitted")


def _submit_to_ours(
    server: Ours, requests: Sequence[Request], settings: Settings, reporter: Reporter, hold: bool
) -> Iterable[Run]:
    if server.state != "ready":
        state = "still starting" if server.state == "starting" else "queued"
        reporter.note(f"The server is {state}, and will take this once it is up.")
    effective = settings_under(server.folder, settings)
    for key in sorted(loading.typed_now(settings).keys() & _THE_SERVERS_OWN):
        if not SETTINGS[key].secret and loading.shown(settings, key) != loading.shown(effective, key):
            reporter.warn(Problem(f"{key} is ignored: the server's own counts.", place=settings.place_of(key)))
    _warn_of_the_cap(server.folder, effective, reporter)
    plans = plans_for(requests, effective, reporter)
    fit_to(server.folder, plans)
    if requests[0].samples:
        return _as_a_batch(plans, server.folder, reporter, hold)
    return (to_ours(plan, server.folder, reporter, hold=hold) for plan in plans)


def fit_to(server: Path, plans: Sequence[Plan]) -> None:
    """Before any of them gets a run, since one may be refused."""
    record = hosts.read(server)
    if record:
        for plan in plans:
            plan.fit_to_a_server_in(record.cwd)


def _as_a_batch(plans: list[Plan], server: Path, reporter: Reporter, hold: bool) -> list[Run]:
    plans[0].engine.prepare()
    batch = Batch(plans, reporter, server)
    reporter.note(str(batch))
    batch.make_runs()
    batch.hand_to(server, hold)
    return batch.runs


def _warn_of_the_cap(server: Path, settings: Settings, reporter: Reporter) -> None:
    """A run's dispatcher keeps it to its own cap. It cannot go above the server's, and a cloud has no dispatcher."""
    own = settings.max_concurrent_tasks
    theirs = _settings_of(server).max_concurrent_tasks
    if own > theirs or (own < theirs and not is_dispatched(settings.backend, settings.engine)):
        message = f"max-concurrent-tasks is ignored: the server's own, {theirs}, counts."
        reporter.warn(Problem(message, place=settings.place_of("max-concurrent-tasks")))


def _settings_of(server: Path) -> Settings:
    record = hosts.read(server)
    return loading.restore(record.settings if record else {})


def to_ours(plan: Plan, server: Path, reporter: Reporter, workflow_id: str | None = None, hold: bool = False) -> Run:
    plan.engine.prepare()  # not in the server's own thread, where it would hold up every run
    with staged(plan, reporter) as run:
        hand_in(run, server, workflow_id or str(uuid.uuid4()), hold)
    return run
