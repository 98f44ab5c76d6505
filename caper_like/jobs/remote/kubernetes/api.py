"""Requests to Kubernetes's API server. The official client signs in and connects; its slow models are not used."""

import json
import os
import threading
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import urllib3
import yaml

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Problem
from caper_like.base.lazy import IMPORTING_A_CLIENT
from caper_like.jobs.record import Verdict
from caper_like.jobs.remote.kubernetes.objects import ApiFailure, ObjectList
from caper_like.jobs.remote.service import Busy, NoAnswer, Rejected
from caper_like.settings.catalogue import Settings

T = TypeVar("T")

ROLE_ADVICE = "Ask the cluster's administrator for the role in docs/kubernetes.md, or set kubernetes-namespace."
_SIGN_IN = "Sign in to the cluster again, so that `kubectl get jobs` works."
_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_PAGE_SIZE = 500
_CONNECTIONS = 32


class Refusal(Rejected):
    """With the server's own reason, such as NotFound."""

    def __init__(self, code: int, failure: ApiFailure) -> None:
        is_denied = code == 403 and " cannot " in failure.message
        if failure.message.startswith("namespaces "):
            advice = "Set kubernetes-namespace to one that exists."
        elif is_denied:
            advice = ROLE_ADVICE
        else:
            advice = "Change what the task asks for, or show this to the cluster's administrator."
        verdict = Verdict.NOT_PERMITTED if is_denied else Verdict.REFUSED
        super().__init__(Problem(f"{failure.message.rstrip('.')}.", advice), verdict)
        self.code, self.reason = code, failure.reason


class Login(NamedTuple):
    client: Any
    server: str
    namespace: str


class ApiServer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._login: Login | None = None
        self._is_stale = self._has_answered = False
        self._signing_in = threading.Lock()

    @property
    def login(self) -> Login:
        """It stays with the cluster and namespace that it began with, whatever the user chooses meanwhile."""
        with self._signing_in:
            if not self._login:
                self._login = _sign_in(self._settings)
            elif self._is_stale:
                with ignoring(Rejected):
                    renewed = _sign_in(self._settings)
                    if renewed.server == self._login.server:
                        self._login = self._login._replace(client=renewed.client)
            self._is_stale = False
            return self._login

    def ask(self, method: str, path: str, kind: type[T], body: object = None, **query: str) -> T:
        """`{namespace}` in the path stands for ours."""
        client, server, namespace = self.login
        headers = {"Accept": "application/json", "Content-Type": "application/json", "Accept-Encoding": "gzip"}
        from kubernetes.client.exceptions import ApiException

        try:
            request = client.param_serialize(
                method,
                path,
                {"namespace": namespace},
                list(query.items()),
                headers,
                body,
                auth_settings=["BearerToken"],
            )
            response = client.call_api(*request, _request_timeout=float(self._settings.scheduler_timeout))
            content = response.read()
        except (ApiException, urllib3.exceptions.HTTPError, OSError) as error:
            is_about_the_certificate = "SSL" in repr(error) and "CERT" in repr(error)
            why = "its certificate is not accepted" if is_about_the_certificate else "no answer came"
            raise NoAnswer(f"{server} cannot be reached: {why}") from None
        if response.status >= 300:
            raise self._error_for(response.status, content, response.getheader("Retry-After") or "")
        self._has_answered = True
        try:
            return msgspec.json.decode(content, type=kind)
        except msgspec.DecodeError:
            raise NoAnswer(f"what {server} sent is not an answer of Kubernetes") from None

    def list(self, path: str, kind: type[T], **query: str) -> list[T]:
        """Every page. If the token of one has expired, that is no answer, and the caller starts again."""
        found: list[T] = []
        onward: dict[str, str] = {}
        while True:
            page = self.ask("GET", path, ObjectList[kind], None, limit=str(_PAGE_SIZE), **query, **onward)  # type: ignore[valid-type]
            found += page.items or ()
            if not page.metadata.token:
                return found
            onward = {"continue": page.metadata.token}

    def _error_for(self, code: int, content: bytes, retry_after: str) -> Exception:
        try:
            failure = msgspec.json.decode(content, type=ApiFailure)
        except msgspec.DecodeError:  # a proxy's page
            return NoAnswer(f"the answer was {code}: {json.dumps(content[:100].decode(errors='replace'))}")
        seconds = float(retry_after) if retry_after.isdecimal() else 0
        if code == 401 or '"system:anonymous"' in failure.message:  # a plugin that cannot sign in gives no token
            self._is_stale = True
            if self._has_answered:
                return NoAnswer(f"your login has expired. {_SIGN_IN}")
            return Rejected(Problem("Kubernetes does not accept your login.", _SIGN_IN), Verdict.NOT_PERMITTED)
        if code == 429 or failure.reason == "Conflict" or "exceeded quota" in failure.message:
            return Busy(failure.message, seconds)
        if code >= 500 or code in (408, 410):
            return NoAnswer(failure.message or f"the answer was {code}", seconds)
        return Refusal(code, failure)


def _sign_in(settings: Settings) -> Login:
    """By the kubeconfig, as kubectl does, or else by the service account of the pod that we are in."""
    try:
        with IMPORTING_A_CLIENT:
            from kubernetes import client, config
    except ModuleNotFoundError:
        advice = "In launcher's checkout, run: pip install '.[kubernetes]' (or, anywhere: pip install kubernetes)"
        raise Rejected(Problem("This needs the kubernetes extra, which is not installed.", advice)) from None

    files = os.environ.get("KUBECONFIG") or "~/.kube/config"
    has_a_file = any(os.path.exists(os.path.expanduser(each)) for each in files.split(os.pathsep))
    if not has_a_file and "KUBERNETES_SERVICE_HOST" not in os.environ:
        advice = (
            "Get one from the cluster's administrator, and name it in KUBECONFIG. `kubectl get jobs` should then work."
        )
        raise Rejected(Problem(f"There is no kubeconfig at {files}.", advice))
    configuration = client.Configuration()
    try:
        if has_a_file:
            wanted = settings.kubernetes_context
            config.load_kube_config(files, wanted, configuration, persist_config=False)
            namespace = _namespace_in(files, wanted)
        else:
            config.load_incluster_config(configuration)
            namespace = _NAMESPACE_FILE.read_text().strip()
    except (
        config.ConfigException,
        OSError,
        yaml.YAMLError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
    ) as error:
        # Only the client's own words are sure to quote no token.
        why = str(error).rstrip(".") if isinstance(error, config.ConfigException | OSError) else "it is damaged"
        source = f"The kubeconfig {files}" if has_a_file else "This pod's service account"
        advice = "Check kubernetes-context, and that `kubectl get jobs` works."
        raise Rejected(Problem(f"{source} cannot be used: {why}.", advice)) from None
    configuration.retries = False
    configuration.connection_pool_maxsize = _CONNECTIONS
    return Login(client.ApiClient(configuration), configuration.host, settings.kubernetes_namespace or namespace)


def _namespace_in(files: str, wanted: str | None) -> str:
    from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

    context = KubeConfigLoader(KubeConfigMerger(files).config, wanted).current_context
    return str(context["context"].get("namespace") or "default")
