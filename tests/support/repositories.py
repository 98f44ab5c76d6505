"""Git repositories in a test's own folder, which stand in for GitHub's, and a loopback server for them."""

import base64
import os
import subprocess
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from tests.support.loopback import LoopbackServer

_HOSTS = ("github.com", "gitlab.com", "bitbucket.org")


def keep_to_this_machine(monkeypatch, folder):
    """git finds https://github.com/ORG/REPO in `folder`. Dockstore has an address that is refused unasked."""
    options = [(f"url.file://{folder}/{host}/.insteadOf", f"https://{host}/") for host in _HOSTS]
    options += [(f"url.file://{folder}/{host}/.insteadOf", f"git@{host}:") for host in _HOSTS]
    options += [("uploadpack.allowFilter", "true")]
    monkeypatch.setenv("GIT_CONFIG_COUNT", str(len(options)))
    for number, (key, value) in enumerate(options):
        monkeypatch.setenv(f"GIT_CONFIG_KEY_{number}", key)
        monkeypatch.setenv(f"GIT_CONFIG_VALUE_{number}", value)
    monkeypatch.setenv("GIT_SSH_COMMAND", "false")
    monkeypatch.setenv("LAUNCHER_DOCKSTORE_URL", "http://")


class Repository:
    """Its commits are written by one `git fast-import` each, which is far cheaper than a working tree."""

    def __init__(self, name="lab/pipe"):
        self.folder = Path.home().parent / "github.com" / f"{name}.git"
        self.tips = {}
        for part in ("objects", "refs"):
            (self.folder / part).mkdir(parents=True)
        (self.folder / "HEAD").write_text("ref: refs/heads/main\n")
        (self.folder / "config").write_text("[core]\nbare = true\n[uploadpack]\nallowFilter = true\n")

    def commit(self, files, branch="main"):
        """A value is a file's text, ("link", target) or ("submodule", commit). A new branch begins at main."""
        parent = self.tips.get(branch) or self.tips.get("main")
        stream = f"commit refs/heads/{branch}\nmark :1\ncommitter A <a@example.org> 0 +0000\ndata 0\n"
        stream += f"from {parent}\n" if parent else ""
        for path, value in files.items():
            kind, text = value if isinstance(value, tuple) else ("file", value)
            if kind == "submodule":
                stream += f"M 160000 {text} {path}\n"
            else:
                stream += f"M {120000 if kind == 'link' else 100644} inline {path}\ndata {len(text.encode())}\n{text}\n"
        self.tips[branch] = self.git("fast-import", "--quiet", input=f"{stream}\nget-mark :1\n")
        return self.tips[branch]

    def tag(self, name, commit):
        self.git("-c", "user.name=A", "-c", "user.email=a@example.org", "tag", "--force", "-m", name, name, commit)

    def git(self, *arguments, **options):
        command = ["git", f"--git-dir={self.folder}", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout.strip()

    def go_down(self):
        self.folder.rename(self.folder.with_name("unreachable"))


class GitServer(LoopbackServer):
    """git's own HTTP backend, behind a login."""

    def __init__(self, login, on_request=lambda: None):
        super().__init__(_Handler)
        self._server.login, self._server.on_request = f"Basic {base64.b64encode(login.encode()).decode()}", on_request
        self._server.root = Path.home().parent / "github.com"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.on_request()
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.headers["Authorization"] != self.server.login:
            self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
            return
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
        }
        answer = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass
