"""A loopback web server, for what `responses` cannot do: stall, cut a connection, or answer another process."""

import hashlib
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

from tests.support.loopback import LoopbackServer


@dataclass
class File:
    content: bytes
    headers: dict = field(default_factory=dict)
    faults: list = field(default_factory=list)
    """For each request in turn: None, a status code, ("cut", bytes sent) or ("stall", bytes sent)."""
    ranges: bool = True
    validators: bool = True
    login: str | None = None
    redirect: str | None = None


class WebServer(LoopbackServer):
    def __init__(self):
        self.files, self.requests, self.stalled = {}, [], threading.Event()
        self.go_on = threading.Event()
        super().__init__(_Handler)
        self._server.handle_error = lambda *_: None

    def serve(self, path, content=b"", **options):
        self.files[path] = File(content.encode() if isinstance(content, str) else content, **options)
        return f"http://{self.address}{path}"

    def __exit__(self, *_):
        self.go_on.set()
        super().__exit__()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        web = self.server.owner
        web.requests.append((self.path, self.headers.get("Range")))
        file = web.files.get(self.path) or web.files.get(self.path.partition("?")[0])
        fault = file.faults.pop(0) if file and file.faults else None
        if not file or isinstance(fault, int):
            return self.send_error(fault or 404)
        if file.login and self.headers.get("Authorization") != file.login:
            return self.send_error(401)
        tag = f'"{hashlib.sha1(file.content).hexdigest()}"'
        validators = (file.headers.get("Last-Modified") or tag, tag)
        resumes = file.ranges and self.headers.get("Range") and self.headers.get("If-Range") in validators
        start = int(self.headers["Range"][6:-1]) if resumes else 0
        body = file.content[start:]
        self.send_response(302 if file.redirect else 206 if resumes else 200)
        headers = {"Content-Length": len(body), "ETag": file.validators and tag, "Location": file.redirect}
        headers["Content-Range"] = resumes and f"bytes {start}-{len(file.content) - 1}/{len(file.content)}"
        for name, value in (headers | file.headers).items():
            if value is not None and value is not False:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: fault[1]] if fault else body)
        if fault and fault[0] == "stall":
            web.stalled.set()
            web.go_on.wait(60)
            self.wfile.write(body[fault[1] :])
        return None

    def do_POST(self):
        web = self.server.owner
        web.requests.append((self.path, self.rfile.read(int(self.headers["Content-Length"] or 0))))
        self.send_response(200 if self.path in web.files else 500)
        self.end_headers()
        self.wfile.write(web.files[self.path].content if self.path in web.files else b"")

    def do_DELETE(self):
        self.do_POST()

    def log_message(self, *_):
        pass
