"""Getting a tag's digest by the OCI distribution protocol. No layer is downloaded, and Docker Hub counts no pull."""

import hashlib
import re
import threading
from collections.abc import Callable
from urllib.parse import urlsplit

import requests
from requests.auth import HTTPBasicAuth

from caper_like.jobs.environments.image_name import ImageName
from caper_like.jobs.registries.logins import login_for
from caper_like.settings.catalogue import Settings

PAUSES = (2.0, 10.0)
_SECONDS = 10
_HOSTS = dict.fromkeys(("docker.io", "index.docker.io"), "registry-1.docker.io")
_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.v1+prettyjws",
)
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_PARAMETER = re.compile(r'(\w+)="([^"]*)"')
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3})(:\d+)?")
"""As for Docker, only these are spoken to without TLS."""

Signer = Callable[[requests.PreparedRequest], requests.PreparedRequest]


class NoDigest(Exception):
    """Its text is a clause that says why."""


class _RegistryOutage(NoDigest):
    pass


def digest_of(image: ImageName, settings: Settings, stop: threading.Event) -> str:
    for pause in PAUSES:
        try:
            return _ask(image, settings)
        except _RegistryOutage:
            if stop.wait(pause):
                raise
    return _ask(image, settings)


def _ask(image: ImageName, settings: Settings) -> str:
    host = _HOSTS.get(image.registry, image.registry)
    scheme = "http" if _LOOPBACK.fullmatch(host) else "https"
    url = f"{scheme}://{host}/v2/{image.name}/manifests/{image.tag}"
    signer = None
    reply = _request("HEAD", url, signer)
    if reply.status_code == 401:
        signer = _answer_to(reply.headers.get("WWW-Authenticate", ""), image, settings)
        reply = _request("HEAD", url, signer)
    _check(reply)
    digest = reply.headers.get("Docker-Content-Digest", "")
    if _DIGEST.fullmatch(digest):
        return digest
    reply = _request("GET", url, signer)  # the header is optional
    _check(reply)
    if not reply.headers.get("Content-Type", "").startswith(_MANIFESTS[:-1]):  # a signed one has another digest
        raise NoDigest("its registry gives no digest")
    return f"sha256:{hashlib.sha256(reply.content).hexdigest()}"


def _answer_to(challenge: str, image: ImageName, settings: Settings) -> Signer | None:
    login = login_for(image.registry, settings)
    password = HTTPBasicAuth(*login) if login else None
    kind, _, details = challenge.partition(" ")
    if kind.lower() != "bearer":
        return password
    parameters = dict(_PARAMETER.findall(details))
    realm = parameters.get("realm") or ""
    if not realm.startswith("https://") and not _LOOPBACK.fullmatch(urlsplit(realm).netloc):
        raise NoDigest("its registry wants a login without TLS")
    query = {"service": parameters.get("service") or "", "scope": f"repository:{image.name}:pull"}
    reply = _request("GET", realm, password, query)
    if password and not reply.ok:  # an expired login must not hide a public image
        reply = _request("GET", realm, None, query)
    _check(reply)
    return _bearer_of(reply)


def _bearer_of(reply: requests.Response) -> Signer:
    try:
        granted = reply.json()
        token = granted.get("token") or granted["access_token"]
    except (ValueError, KeyError, AttributeError):
        raise NoDigest("its registry gives no token") from None

    def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {token}"
        return request

    return sign


def _request(method: str, url: str, signer: Signer | None, query: dict[str, str] | None = None) -> requests.Response:
    headers = {} if query else {"Accept": ", ".join(_MANIFESTS)}
    try:
        reply = requests.request(method, url, params=query, headers=headers, auth=signer, timeout=_SECONDS)
    except requests.exceptions.SSLError:
        raise NoDigest("its registry's certificate is not trusted") from None
    except requests.RequestException:
        raise _RegistryOutage("its registry cannot be reached") from None
    if reply.status_code == 429 or reply.status_code >= 500:
        raise _RegistryOutage(f"its registry answers with status {reply.status_code}")
    return reply


def _check(reply: requests.Response) -> None:
    if not reply.ok:
        raise NoDigest(f"its registry does not show it to you (status {reply.status_code})")
