"""Submitting, finding, following and deleting Jobs."""

import functools
import itertools
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Problem
from caper_like.jobs.remote.kubernetes import states
from caper_like.jobs.remote.kubernetes.api import ROLE_ADVICE, ApiServer, Refusal
from caper_like.jobs.remote.kubernetes.manifest import JOB_LABEL, RUN_LABEL, TASK, job_for
from caper_like.jobs.remote.kubernetes.objects import (
    AccessReview,
    BatchJob,
    ClusterEvent,
    ClusterNode,
    Pod,
    ServerVersion,
)
from caper_like.jobs.remote.service import JobRequest, NoAnswer, Rejected, Service, Status, Ticket
from caper_like.settings.catalogue import Settings

T = TypeVar("T")

PERMISSIONS = (("batch", "jobs", ("create", "list", "delete")), ("", "pods", ("list",)), ("", "events", ("list",)))
"""All that launcher needs, in its own namespace."""
_JOBS = "/apis/batch/v1/namespaces/{namespace}/jobs"
_PODS, _EVENTS = "/api/v1/namespaces/{namespace}/pods", "/api/v1/namespaces/{namespace}/events"
_OLDEST = (1, 29)
_TOO_OLD = Problem("This Kubernetes is too old to run sidecar containers.", "Use a cluster with version 1.29 or later.")
_RUNS_IN_A_QUERY = 200


class Kubernetes(Service):
    title = "Kubernetes"
    uploads_from_a_sidecar = True
    forgets_removed_jobs = True
    bucket_advice = (
        "Put keys that may read the inputs and write kubernetes-out-dir in a Secret, and name it in kubernetes-secret. "
        "Or set kubernetes-service-account to an account with those rights."
    )
    query_pauses = (1.0, 15.0)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._api = ApiServer(settings)
        self._first_seen: dict[tuple[str, str], float] = {}
        """By job and state. The cluster's clock may differ from ours, so its timestamps are not used."""

    def site(self) -> str:
        login = self._api.login
        return f"the namespace {login.namespace} of {login.server}"

    def check(self) -> list[Problem]:
        """What would keep jobs from running. It asks the cluster."""
        try:
            version = self._api.ask("GET", "/version", ServerVersion).git_version
            missing = ", ".join(self._missing_permissions())
        except Rejected as rejection:
            return [rejection.problem]
        except NoAnswer as silence:
            return [Problem(f"Kubernetes does not answer: {silence}.", "Check that `kubectl get jobs` works.")]
        problems = [Problem(f"In {self.site()}, you may not {missing}.", ROLE_ADVICE)] if missing else []
        is_too_old = tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST
        return [*problems, _TOO_OLD] if is_too_old else problems

    def submit(self, request: JobRequest) -> str:
        try:
            job = self._api.ask("POST", _JOBS, BatchJob, job_for(request, self.settings))
        except Refusal as refusal:
            if refusal.reason != "AlreadyExists":
                raise
            return request.name
        # An old server drops the field, and the pod would wait for the copier for ever.
        if not any(each.restart_policy for each in job.spec.template.spec.init_containers):
            self.cancel(Ticket(request.name, request.run, request.name))
            raise Rejected(_TOO_OLD)
        return request.name

    def find(self, ticket: Ticket) -> str | None:
        return ticket.name if self._api.list(_JOBS, BatchJob, fieldSelector=f"metadata.name={ticket.name}") else None

    def statuses(self, tickets: Sequence[Ticket]) -> Mapping[str, Status]:
        """One query for the pods. The Jobs, their events and the nodes are asked for only where those leave a doubt."""
        pods = self._pods_of(tickets)
        in_doubt = [each for each in tickets if each.name not in pods or pods[each.name].metadata.deletion_timestamp]
        jobs = {job.metadata.name: job for job in self._of_runs(_JOBS, BatchJob, in_doubt)}
        nodes = functools.cache(self._nodes)
        complaints = functools.cache(self._complaints)
        now = time.monotonic()
        start_wait = self.settings.kubernetes_start_wait
        seen: dict[tuple[str, str], float] = {}

        def status_of(name: str) -> Status:
            def lasted(state: str) -> float:
                return now - seen.setdefault((name, state), self._first_seen.get((name, state), now))

            if name not in pods:
                return states.of_a_job(jobs[name], lambda: complaints().get(name, ""), lasted, start_wait)
            status = states.of_a_pod(pods[name], lasted, start_wait, nodes)
            is_unwanted = name not in jobs or jobs[name].metadata.deletion_timestamp
            if status.state == "ended" and pods[name].metadata.deletion_timestamp and is_unwanted:
                return states.DELETED
            return status

        names = {ticket.name for ticket in tickets}
        found = {name: status_of(name) for name in names if name in pods or name in jobs}
        of_others = {key: since for key, since in self._first_seen.copy().items() if key[0] not in names}
        self._first_seen = of_others | seen
        return found

    def cancel(self, ticket: Ticket) -> None:
        self._delete(ticket, "Foreground")  # the Job then stays for as long as any pod of it does

    def remove(self, ticket: Ticket) -> None:
        self._delete(ticket, "Background")

    def _delete(self, ticket: Ticket, policy: str) -> None:
        """Without a policy, its pod would go on."""
        try:
            self._api.ask("DELETE", f"{_JOBS}/{ticket.name}", object, propagationPolicy=policy)
        except Refusal as refusal:
            if refusal.reason != "NotFound":
                raise

    def _pods_of(self, tickets: Sequence[Ticket]) -> dict[str, Pod]:
        """A Job may get a second pod, which then finds the try claimed. The one that has got furthest counts."""

        def progress(pod: Pod) -> tuple[bool, bool]:
            task = pod.status.container(TASK).state
            return bool(task.running or task.terminated), pod.status.phase != "Failed"

        pods = sorted(self._of_runs(_PODS, Pod, tickets), key=progress)
        return {pod.metadata.labels.get(JOB_LABEL, ""): pod for pod in pods}

    def _of_runs(self, path: str, kind: type[T], tickets: Sequence[Ticket]) -> Iterator[T]:
        runs = iter(sorted({ticket.run for ticket in tickets}))
        while some := ",".join(itertools.islice(runs, _RUNS_IN_A_QUERY)):
            yield from self._api.list(path, kind, labelSelector=f"{RUN_LABEL} in ({some})")

    def _complaints(self) -> dict[str, str]:
        """By Job, the latest reason why its pod could not be made."""
        with ignoring(Refusal):
            events = self._api.list(_EVENTS, ClusterEvent, fieldSelector="involvedObject.kind=Job,reason=FailedCreate")
            events.sort(key=lambda event: event.last_timestamp or "")
            return {event.involved_object.name: event.message for event in events}
        return {}

    def _nodes(self) -> list[ClusterNode]:
        """None for a user who may not see them."""
        with ignoring(Refusal):
            return self._api.list("/api/v1/nodes", ClusterNode)
        return []

    def _missing_permissions(self) -> Iterator[str]:
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        for group, resource, verbs in PERMISSIONS:
            for verb in verbs:
                wanted = {"namespace": self._api.login.namespace, "group": group, "resource": resource, "verb": verb}
                review = self._api.ask("POST", path, AccessReview, {"spec": {"resourceAttributes": wanted}})
                if not review.status.allowed:
                    yield f"{verb} {resource}"
