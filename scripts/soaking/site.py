"""A cluster, a small disk and a web server, each of which can be broken for a while."""

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

SCRIPTS = Path(__file__).parent.parent
DATA = bytes(range(256)) * 8192


class _Downloads(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] else 0
        self.send_response(206 if start else 200)
        self.send_header("ETag", '"data"')
        self.send_header("Content-Length", str(len(DATA) - start))
        self.send_header("Content-Range", f"bytes {start}-{len(DATA) - 1}/{len(DATA)}")
        self.end_headers()
        # An uninterrupted request may only be a look at the headers, so the cuts go on until one is resumed.
        cuts = self.server.cutting and not start
        self.server.cutting &= not start
        self.wfile.write(DATA[start : len(DATA) // 3 if cuts else None])

    def log_message(self, *_: object) -> None:
        pass


class Site:
    def __init__(self, folder: Path) -> None:
        self.folder, self.disk = folder, folder / "disk"
        self._stack = ExitStack()
        self._keep = False
        self.started: list[psutil.Popen] = []

    def __enter__(self) -> "Site":
        self.folder.chmod(0o755)
        with ExitStack() as stack:
            stack.callback(lambda: self._keep or shutil.rmtree(self.folder))
            self.disk.mkdir()
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "soak", self.disk], check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", self.disk])
            subprocess.run([SCRIPTS / "lab/slurm", "up", self.folder / "slurm"], check=True, stdout=subprocess.DEVNULL)
            stack.callback(subprocess.run, [SCRIPTS / "lab/slurm", "down", self.folder / "slurm"])
            self.web = ThreadingHTTPServer(("127.0.0.1", 0), _Downloads)
            self.web.cutting, self.web.handle_error = False, lambda *_: None
            threading.Thread(target=self.web.serve_forever, daemon=True).start()
            stack.callback(lambda: [process.kill() for process in self.started if process.poll() is None])
            self._stack = stack.pop_all()
        engine = os.environ.get("LAUNCHER_ENGINE_DIR") or Path(os.environ.get("LAUNCHER_HOME", "~/.launcher"), "engine")
        self.env = os.environ | {
            "SLURM_CONF": str(self.folder / "slurm/slurm.conf"),
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
            "LAUNCHER_ENGINE_DIR": os.path.expanduser(engine),
            "LAUNCHER_BACKEND": "slurm",
            "LAUNCHER_SCHEDULER_POLL_INTERVAL": "3",
            "LAUNCHER_STRICT": "false",
            "PYTHONPATH": str(SCRIPTS.resolve() / "soaking/flaky"),
        }
        os.environ["SLURM_CONF"] = self.env["SLURM_CONF"]  # the status of a queued run comes from Slurm
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start(self, name: str, engine: str, *arguments: object) -> psutil.Popen:
        """launcher, with the home and the output folder of the episode `name`."""
        home = self.folder / name
        with (home / "messages").open("a") as messages:
            print(f"\n[{time.strftime('%X')}] $ launcher", *arguments, file=messages, flush=True)
            process = psutil.Popen(
                [sys.executable, "-m", "caper_like", *map(str, arguments)],
                cwd=home,
                env=self.env
                | {
                    "LAUNCHER_ENGINE": engine,
                    "LAUNCHER_HOME": str(home),
                    "LAUNCHER_LOCAL_OUT_DIR": str(self.disk / name),
                },
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=messages,
            )
        self.started.append(process)
        return process

    def slurm(self, *command: str) -> list[str]:
        return subprocess.run(command, env=self.env, check=True, capture_output=True, text=True).stdout.splitlines()

    @contextmanager
    def controller_stopped(self) -> Iterator[None]:
        send = [SCRIPTS / "lab/signal", self.folder / "slurm", "slurmctld"]
        subprocess.run([*send, "STOP"], check=True)
        try:
            yield
        finally:
            subprocess.run([*send, "CONT"], check=True)

    @contextmanager
    def disk_full(self) -> Iterator[None]:
        with suppress(OSError), (self.disk / "filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(DATA)
        try:
            yield
        finally:
            (self.disk / "filler").unlink()

    def keep_evidence(self) -> Path:
        self._keep = True
        shutil.copytree(self.disk, self.folder / "outputs", symlinks=True, ignore_dangling_symlinks=True)
        return self.folder
