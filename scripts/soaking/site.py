"""A cluster, a small disk and a web server, each of which can be broken for a while."""

import os
import shutil
import subprocess
import sys
import threading
import time
from abc import ABC, abstractmethod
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


class Site(ABC):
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
            backend = self._start_backend(stack)
            self.web = ThreadingHTTPServer(("127.0.0.1", 0), _Downloads)
            self.web.cutting, self.web.handle_error = False, lambda *_: None
            threading.Thread(target=self.web.serve_forever, daemon=True).start()
            stack.callback(lambda: [process.kill() for process in self.started if process.poll() is None])
            self._stack = stack.pop_all()
        engine = os.environ.get("LAUNCHER_ENGINE_DIR") or Path(os.environ.get("LAUNCHER_HOME", "~/.launcher"), "engine")
        self.env = os.environ | {
            "SLURM_CONF": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
            "LAUNCHER_ENGINE_DIR": os.path.expanduser(engine),
            "LAUNCHER_SCHEDULER_POLL_INTERVAL": "3",
            "LAUNCHER_STRICT": "false",
            "PYTHONPATH": str(SCRIPTS.resolve() / "soaking/flaky"),
            **backend,
        }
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
                env=self.env | self.variables_of(name) | {"LAUNCHER_ENGINE": engine},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=messages,
            )
        self.started.append(process)
        return process

    @abstractmethod
    def _start_backend(self, stack: ExitStack) -> dict[str, str]:
        """Returns the variables that lead launcher to it."""

    @abstractmethod
    def jobs(self) -> list[str]:
        """Those that run or wait."""

    def variables_of(self, name: str) -> dict[str, str]:
        return {"LAUNCHER_HOME": str(self.folder / name), "LAUNCHER_LOCAL_OUT_DIR": str(self.disk / name)}

    def counter_for(self, home: Path) -> str:
        """What tasks append to, for their lines to reach the file `counter` there."""
        return str(home / "counter")

    @contextmanager
    def frozen(self, component: str, daemon: str) -> Iterator[None]:
        send = [SCRIPTS / "lab/signal", self.folder / component, daemon]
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
        subprocess.run(["cp", "-a", self.disk, self.folder / "outputs"], check=True)  # tasks leave named pipes
        return self.folder


class SlurmSite(Site):
    def _start_backend(self, stack: ExitStack) -> dict[str, str]:
        subprocess.run([SCRIPTS / "lab/slurm", "up", self.folder / "slurm"], check=True, stdout=subprocess.DEVNULL)
        stack.callback(subprocess.run, [SCRIPTS / "lab/slurm", "down", self.folder / "slurm"])
        os.environ["SLURM_CONF"] = str(self.folder / "slurm/slurm.conf")  # the status of a queued run comes from Slurm
        return {"SLURM_CONF": os.environ["SLURM_CONF"], "LAUNCHER_BACKEND": "slurm"}

    def jobs(self) -> list[str]:
        return subprocess.check_output(["squeue", "--noheader"], env=self.env, text=True).splitlines()
