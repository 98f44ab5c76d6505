"""Choosing a backend's executor. Each is imported only by a run that uses it."""

from pathlib import Path
from typing import TYPE_CHECKING

from caper_like.base.errors import Refused, nearest
from caper_like.base.lazy import IMPORTING_A_CLIENT
from caper_like.base.reporter import Relay, Reporter
from caper_like.jobs.command_log import CommandLog
from caper_like.jobs.executor import Executor
from caper_like.settings.backends import has_remote_tasks
from caper_like.settings.catalogue import BACKENDS, CLUSTERS, KUBERNETES, Settings

if TYPE_CHECKING:
    from caper_like.jobs.cluster.pool import Pool
    from caper_like.jobs.remote.service import Service


def check_backend(settings: Settings) -> None:
    if settings.backend not in BACKENDS and not settings.backend_file:
        meant = nearest(settings.backend, BACKENDS)
        advice = (
            f"Did you mean {meant}?" if meant else f"Use one of {', '.join(BACKENDS)}, or define it in a backend file."
        )
        raise Refused(f"There is no backend {settings.backend}.", advice, settings.place_of("backend"))


def executor_for(
    settings: Settings,
    reporter: Reporter,
    log_folder: Path | None = None,
    pool: "Pool | None" = None,
    engine: str | None = None,
) -> Executor:
    """Where Cromwell submits the jobs itself, no task is handed over, so this machine's will do."""
    check_backend(settings)
    log = CommandLog(log_folder)
    reporter = Relay(reporter)
    if settings.backend in CLUSTERS:
        from caper_like.jobs.cluster.executor import ClusterExecutor

        return ClusterExecutor(settings, log, reporter, pool)
    if has_remote_tasks(settings.backend, engine or settings.engine):
        from caper_like.jobs.remote.executor import RemoteExecutor

        return RemoteExecutor(settings, log, reporter, service_for(settings))
    from caper_like.jobs.local.executor import LocalExecutor

    return LocalExecutor(settings, log, reporter)


def service_for(settings: Settings) -> "Service":
    with IMPORTING_A_CLIENT:
        return _service_for(settings)


def _service_for(settings: Settings) -> "Service":
    if settings.backend == KUBERNETES:
        from caper_like.jobs.remote.kubernetes.service import Kubernetes

        return Kubernetes(settings)
    if settings.backend == "gcp":
        from caper_like.jobs.remote.google_batch.service import GoogleBatch

        return GoogleBatch(settings)
    from caper_like.jobs.remote.aws_batch.service import AwsBatch

    return AwsBatch(settings)
