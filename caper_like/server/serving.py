"""`launcher server`, in a terminal or as a job."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import flask

from caper_like.base.errors import Problem, Refused, Unavailable
from caper_like.base.files import read_json, write_json
from caper_like.base.lease import heartbeat
from caper_like.base.quantities import format_duration
from caper_like.base.reporter import Reporter
from caper_like.cromwell.installation import Installation
from caper_like.cromwell.session import check_database, configure, log_to
from caper_like.jobs.clouds import cloud_for
from caper_like.jobs.plain_path import plain_path
from caper_like.jobs.schedulers import scheduler_for
from caper_like.lifecycle.execute import rest
from caper_like.runs import hosts, index, submitted
from caper_like.runs.hosts import HostRecord
from caper_like.server import access, discovery, queueing
from caper_like.server.gateway import gateway
from caper_like.server.http import Listener
from caper_like.server.lifetime import Lifetime
from caper_like.server.service import Service
from caper_like.settings import loading
from caper_like.settings.catalogue import HIDDEN_FOLDER, Settings


def new_lifetime(settings: Settings, reporter: Reporter) -> Lifetime:
    texts = loading.remember(settings) | {"local-out-dir": str(settings.local_out_dir)}
    return Lifetime(
        discovery.folder_for(settings), HostRecord(state="starting", settings=texts, cwd=os.getcwd()), reporter
    )


def checked_engine(settings: Settings, reporter: Reporter) -> Installation:
    scheduler_for(settings)
    if cloud := cloud_for(settings):
        Refused.raise_any(cloud.setting_problems())
    engine = Installation(settings, reporter)
    engine.check_pins()
    check_database(settings)
    _ = engine.prepared
    return engine


def dry_run(settings: Settings, reporter: Reporter) -> Path:
    if cloud := cloud_for(settings):
        Refused.raise_any(cloud.setting_problems())
    relative = Path(HIDDEN_FOLDER, "dry-runs", index.new_id())
    root = plain_path(settings.local_out_dir)
    settings.own_dir.mkdir(parents=True, exist_ok=True)
    configure(Installation(settings, reporter), root, root / relative, single_run=False)
    return settings.local_out_dir / relative


def serve(
    settings: Settings,
    lifetime: Lifetime,
    reporter: Reporter,
    pages: Sequence[flask.Blueprint],
    on_ready: Callable[[str], None],
) -> None:
    """Returns when it was told to stop, or has been idle for long enough, or has handed over."""
    with ExitStack() as stack:
        # A successor may be on the same node as its predecessor, which has the port until it lets the folder go.
        listener = None if lifetime.record.job else _listen(settings)
        engine = checked_engine(settings, reporter)
        stack.enter_context(lifetime.holding())
        listener = listener or _listen(settings)
        lifetime.record.host, lifetime.record.port = listener.host, listener.port
        lifetime.enter("starting")
        discovery.announce(settings, lifetime.folder, f"{listener.host}:{listener.port}")
        if not settings.no_server_heartbeat:
            stack.callback(discovery.heartbeat_file(settings).unlink, missing_ok=True)
            stack.enter_context(heartbeat(discovery.heartbeat_file(settings)))
        if settings.cromwell_stdout:
            log_to(settings.cromwell_stdout, hosts.engine_folder(lifetime.folder, settings.backend))
        _warn_of_exposure(settings, listener, reporter)
        service = Service(engine, lifetime.folder, settings.java_heap_server, reporter)
        listener.serve(
            [gateway(service, lifetime.folder, reporter), *pages], access.token(), open_to_all=settings.no_auth
        )
        handed_over = False
        try:
            handed_over = _work(
                service, lifetime, reporter, lambda: on_ready(f"http://{listener.host}:{listener.port}")
            )
        finally:
            aborts = settings.abort_on_exit and not handed_over
            if not service.is_idle and not handed_over:
                reporter.note(
                    "Aborting every run." if aborts else "Jobs go on. A server on the same output folder will reattach."
                )
            service.close("Aborted" if aborts else None, allocation_ends=lifetime.record.job is not None)


def _work(service: Service, lifetime: Lifetime, reporter: Reporter, on_ready: Callable[[], None]) -> bool:
    """Returns whether a successor was queued."""
    patience = service.settings.exit_when_idle
    while not (reason := lifetime.reason_to_stop()):
        service.step()
        if lifetime.record.state == "starting" and service.engine.is_ready:
            lifetime.enter("ready")
            service.idle_since = time.monotonic()
            on_ready()
        if (
            patience is not None
            and service.engine.is_ready
            and service.is_idle
            and time.monotonic() - service.idle_since > patience
        ):
            reporter.note(f"No workflow for {format_duration(patience)}. Stopping.")
            return False
        rest(service.last_news if service.engine.is_ready else time.monotonic())
    if reason == "stop" or (patience is not None and service.is_idle):
        return False
    lifetime.queue_successor(service.settings.max_handovers)
    return True


def queue_server(settings: Settings, reporter: Reporter) -> str:
    """Run the server as a job. Returns the job's id."""
    settings.own_dir.mkdir(parents=True, exist_ok=True)
    lifetime = new_lifetime(settings, reporter)
    folder, record = lifetime.folder, lifetime.record
    if (state := hosts.state_of(folder)) not in ("stopped", "dead"):
        raise Unavailable(f"A server for {folder} is already {state}.", "Use it, or end it with `launcher hpc abort`.")
    record.job = queueing.plan_job(settings, "launcher_server", reporter)
    checked_engine(settings, reporter)
    write_json(folder / submitted.SECRETS, loading.secrets_of(settings), mode=0o600)
    for old_log in folder.glob("leader-*.log"):
        old_log.unlink()
    queueing.queue(folder, record)
    discovery.announce(settings, folder)
    return record.job.job_id


def settings_of_job(folder: Path, record: HostRecord) -> Settings:
    """On a shared node the usual port may be taken, and clients do not need to know it."""
    return loading.restore(
        {"port": "0", **record.settings, **(read_json(folder / submitted.SECRETS, dict[str, str]) or {})}
    )


def _listen(settings: Settings) -> Listener:
    return Listener(settings.hostname, settings.port, settings.place_of("port"))


def _warn_of_exposure(settings: Settings, listener: Listener, reporter: Reporter) -> None:
    if settings.no_auth:
        who = "every user of this machine" if listener.is_loopback else "anyone on the network"
        reporter.warn(
            Problem(f"no-auth is set: {who} can run commands as you.", "Remove it, and put the token in ~/.netrc.")
        )
    elif not listener.is_loopback:
        reporter.warn(Problem("The token crosses the network unencrypted.", "Prefer loopback and `ssh -L`."))
