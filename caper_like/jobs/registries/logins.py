"""The user's login for a registry: what `docker login` or `podman login` has kept, or else that of its cloud."""

import base64
import os
import re
import subprocess
from pathlib import Path

import msgspec
from msgspec import Struct

from caper_like.base.debug_log import ignoring
from caper_like.base.lazy import IMPORTING_A_CLIENT
from caper_like.settings.catalogue import Settings

Login = tuple[bytes, bytes]
"""A user's name and password."""

_DOCKER_HUB = "https://index.docker.io/v1/"
_AMAZONS = re.compile(r"\d{12}\.dkr\.ecr\.([a-z\d-]+)\.amazonaws\.com")
_GOOGLES = re.compile(r"([a-z]+\.)?gcr\.io|[a-z\d-]+-docker\.pkg\.dev")
_SECONDS = 20


class _Entry(Struct):
    auth: str = ""


class _DockerConfig(Struct, rename="camel"):
    auths: dict[str, _Entry] = {}
    cred_helpers: dict[str, str] = {}
    creds_store: str = ""


class _HelperReply(Struct, rename="pascal"):
    username: str
    secret: str


def login_for(registry: str, settings: Settings) -> Login | None:
    """A cloud's comes first, since one that Docker has kept for it expires within hours."""
    amazons = _AMAZONS.fullmatch(registry)
    login = None
    if amazons and settings.backend == "aws":
        login = _of_amazon(region=amazons[1])
    elif _GOOGLES.fullmatch(registry) and settings.backend == "gcp":
        login = _of_google(settings)
    return login or next(filter(None, (_kept_in(file, registry) for file in _config_files())), None)


def _config_files() -> list[Path]:
    docker = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    podman = [os.environ.get("XDG_RUNTIME_DIR"), Path.home() / ".config"]
    return [docker / "config.json", *(Path(folder, "containers/auth.json") for folder in podman if folder)]


def _kept_in(file: Path, registry: str) -> Login | None:
    names = [_DOCKER_HUB, registry] if registry == "docker.io" else [registry, f"https://{registry}"]
    with ignoring(OSError, ValueError, msgspec.DecodeError, subprocess.CalledProcessError, subprocess.TimeoutExpired):
        config = msgspec.json.decode(file.read_bytes(), type=_DockerConfig)
        for name in names:
            entry = config.auths.get(name)
            helper = config.cred_helpers.get(name) or (entry and config.creds_store)
            if entry and entry.auth:
                return _decoded(entry.auth)
            if helper:
                return _from_a_helper(helper, name)
    return None


def _from_a_helper(helper: str, registry: str) -> Login:
    command = [f"docker-credential-{helper}", "get"]
    done = subprocess.run(command, input=registry.encode(), capture_output=True, check=True, timeout=_SECONDS)
    reply = msgspec.json.decode(done.stdout, type=_HelperReply)
    return reply.username.encode(), reply.secret.encode()


def _of_amazon(region: str) -> Login | None:
    with IMPORTING_A_CLIENT:
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError

    with ignoring(BotoCoreError, ClientError):
        granted = boto3.Session().client("ecr", region_name=region).get_authorization_token()
        return _decoded(granted["authorizationData"][0]["authorizationToken"])
    return None


def _of_google(settings: Settings) -> Login | None:
    with IMPORTING_A_CLIENT:
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.requests import Request

        from caper_like.storage.gcs import credentials

    login = credentials(settings.gcp_service_account_key_json)
    with ignoring(GoogleAuthError):
        if login:
            login.refresh(Request())
            return b"oauth2accesstoken", login.token.encode()
    return None


def _decoded(text: str) -> Login:
    user, _, password = base64.b64decode(text).partition(b":")
    return user, password
