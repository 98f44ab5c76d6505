"""`launcher server`, in a terminal or as a job."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import flask

from caper_like.base.backoff import Backoff
from caper_like.base.claims import FolderGone, Superseded
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Problem, Refused, Unavailable
from caper_like.base.heartbeat import heartbeat
from caper_like.base.quantities import format_duration
from caper_like.base.reporter import Reporter
from caper_like.engine import ABORTED, Ending, Engine
from caper_like.jobs.clouds import cloud_for
from caper_like.jobs.executors import check_backend
from caper_like.lifecycle.host import Host, Stop
from caper_like.lifecycle.host_log import say_ending
from caper_like.lifecycle.inbox import Inbox
from caper_like.planning.engine_choice import engine_for_a_server
from caper_like.planning.engines import CROMWELL, engine_named
from caper_like.runs import hosts, index, submitted
from caper_like.runs.hosts import HostRecord
from caper_like.server import access, discovery, queueing
from caper_like.server.gateway import gateway
from caper_like.server.http import Listener
from caper_like.server.lifetime import Lifetime
from caper_like.settings import loading
from caper_like.settings.catalogue import Settings


def new_lifetime(settings: Settings, reporter: Reporter) -> Lifetime:
    texts = loading.remember(settings) | {"local-out-dir": str(settings.local_out_dir)}
    record = HostRecord(state="starting", settings=texts, cwd=os.getcwd())
    return Lifetime(discovery.folder_for(settings), record, reporter)


def checked_engine(settings: Settings, reporter: Reporter) -> Engine:
    check_backend(settings)
    cloud = cloud_for(settings)
    if cloud:
        Refused.raise_any(cloud.setting_problems())
    engine = engine_for_a_server(settings, reporter)
    engine.check()
    engine.prepare()
    settings.own_dir.mkdir(parents=True, exist_ok=True)
    return engine


def dry_run(settings: Settings, reporter: Reporter) -> Path:
    cloud = cloud_for(settings)
    if cloud:
        Refused.raise_any(cloud.setting_problems())
    folder = settings.own_dir / "dry-runs" / index.new_id()
    folder.mkdir(parents=True)
    engine_named(CROMWELL, settings, reporter).preview(folder, "server")
    return folder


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
            stack.callback(_stop_announcing, settings, lifetime)
            stack.enter_context(heartbeat(discovery.heartbeat_file(settings)))
        _warn_of_exposure(settings, listener, reporter)
        inbox = Inbox(lifetime.folder, reporter, lifetime.check)
        host = Host(engine, lifetime.folder, "server", inbox, say_ending(reporter), lifetime.check)
        routes = [gateway(host, lifetime.folder, reporter), *pages]
        listener.serve(routes, access.token(), open_to_all=settings.no_auth)
        rules = _StopRules(host, lifetime, reporter, lambda: on_ready(f"http://{listener.host}:{listener.port}"))
        host.run(rules.after_step, rules.after_error, allocation_ends=lifetime.record.job is not None)


def _stop_announcing(settings: Settings, lifetime: Lifetime) -> None:
    with ignoring(Superseded):  # the file is then the new server's
        with ignoring(FolderGone, OSError):
            lifetime.check()
        discovery.heartbeat_file(settings).unlink(missing_ok=True)


class _StopRules:
    """When a server stops, and what then becomes of its runs."""

    def __init__(self, host: Host, lifetime: Lifetime, reporter: Reporter, on_ready: Callable[[], None]) -> None:
        self._host, self._lifetime, self._reporter, self._on_ready = host, lifetime, reporter, on_ready

    def after_step(self) -> Stop | None:
        host, lifetime = self._host, self._lifetime
        reason = lifetime.reason_to_stop()
        if not reason:
            self._note_readiness()
            if not self._has_been_idle_for_long():
                return None
        is_needless = host.settings.exit_when_idle is not None and host.is_idle
        hands_over = reason == "hand over" and not is_needless
        if hands_over:
            lifetime.queue_successor(host.settings.max_handovers)
        with ignoring(OSError):
            lifetime.check()
        return Stop() if hands_over else Stop(self._ending_without_a_successor())

    def after_error(self, error: BaseException) -> Stop:
        ending = Ending.of(error) if isinstance(error, FolderGone) else self._ending_without_a_successor()
        return Stop(ending, error)

    def _note_readiness(self) -> None:
        if self._lifetime.record.state == "starting" and self._host.session.is_ready:
            Backoff(self._host.settings.file_error_wait, self._reporter).insist(lambda: self._lifetime.enter("ready"))
            self._host.idle_since = time.monotonic()
            self._on_ready()

    def _has_been_idle_for_long(self) -> bool:
        host, longest = self._host, self._host.settings.exit_when_idle
        if longest is None or not host.session.is_ready or not host.is_idle:
            return False
        if time.monotonic() - host.idle_since <= longest:
            return False
        self._reporter.note(f"No workflow for {format_duration(longest)}. Stopping.")
        return True

    def _ending_without_a_successor(self) -> Ending | None:
        aborts = self._host.settings.abort_on_exit
        if not self._host.is_idle:
            self._reporter.note(
                "Aborting every run." if aborts else "Jobs go on. A server on the same output folder will reattach."
            )
        return ABORTED if aborts else None


def queue_server(settings: Settings, reporter: Reporter) -> str:
    """Run the server as a job. Returns the job's id."""
    settings.own_dir.mkdir(parents=True, exist_ok=True)
    lifetime = new_lifetime(settings, reporter)
    folder, record = lifetime.folder, lifetime.record
    state = hosts.state_of(folder)
    if state not in ("stopped", "dead"):
        raise Unavailable(f"A server for {folder} is already {state}.", "Use it, or end it with `launcher hpc abort`.")
    record.job = queueing.plan_job(settings, "launcher_server", reporter)
    checked_engine(settings, reporter)
    folder.mkdir(parents=True, exist_ok=True)
    for old_log in folder.glob("leader-*.log"):
        old_log.unlink()
    queueing.queue_with_secrets(folder, record, settings)
    discovery.announce(settings, folder)
    return record.job.job_id


def settings_of_job(folder: Path, record: HostRecord) -> Settings:
    """On a shared node the usual port may be taken, and clients do not need to know it."""
    return loading.restore({"port": "0", **record.settings, **submitted.secrets_in(folder)})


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
