"""A stand-in for an image registry, on loopback. Like Docker Hub, it wants a token even for a public image."""

import base64
import hashlib
import json
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

from tests.support.loopback import LoopbackServer

INDEX = "application/vnd.oci.image.index.v1+json"


class Registry(LoopbackServer):
    def __init__(self):
        self.manifests, self.requests, self.faults = {}, [], []
        self.login = None
        """USER:PASSWORD, if its images are private."""
        self.tells_digests = True
        super().__init__(_Handler)

    def push(self, image, manifest):
        self.manifests[image] = manifest
        return _digest_of(manifest)


def _digest_of(manifest):
    return f"sha256:{hashlib.sha256(manifest).hexdigest()}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, url = self.server.owner, urlsplit(self.path)
        registry.requests.append((self.command, url.path))
        if registry.faults:
            return self._reply(registry.faults.pop(0))
        if url.path == "/token":
            return self._grant(registry, parse_qs(url.query)["scope"][0])
        name, _, tag = url.path.removeprefix("/v2/").partition("/manifests/")
        if self.headers["Authorization"] != f"Bearer repository:{name}:pull":
            challenge = f'Bearer realm="http://{registry.address}/token",service="stand-in"'
            return self._reply(401, headers={"WWW-Authenticate": challenge})
        manifest = registry.manifests.get(f"{name}:{tag}")
        if not manifest or INDEX not in self.headers["Accept"]:
            return self._reply(404)
        digest = {"Docker-Content-Digest": _digest_of(manifest)} if registry.tells_digests else {}
        return self._reply(200, manifest, {"Content-Type": INDEX, **digest})

    do_HEAD = do_GET

    def _grant(self, registry, scope):
        sent = self.headers["Authorization"]
        login = sent and base64.b64decode(sent.removeprefix("Basic ")).decode()
        self._reply(200, json.dumps({"token": scope}).encode()) if login == registry.login else self._reply(401)

    def _reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
