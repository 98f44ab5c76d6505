"""What breaks. Each fault returns its name, or None if there was nothing to hit yet."""

import json
import os
import random
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from soaking.kubernetes_site import KubernetesSite
from soaking.promises import Broken, await_that, lives
from soaking.user import User

_MOST_JVM_KILLS = 3
"""At five in ten minutes, a server gives up on purpose."""


class Faults:
    def __init__(self, user: User, dice: random.Random) -> None:
        self._user, self._site, self._dice = user, user.site, dice
        self.full_disks: list[float] = []
        self.deleted_pods = 0

    def draw(self, number: int) -> list[Callable[[], str | None]]:
        is_alone = self._user.mode in ("run", "detached")
        weights = {
            self._kill_launcher: 4,
            self._stop_launcher: 2,
            self._hang_up: is_alone,
            self._kill_jvm: 2 * (self._user.engine == "cromwell"),
            self._freeze_the_owner: 2 if is_alone else 0.7,  # a leader's or server's lease takes 30 s to expire
            self._fill_disk: 2,
            self._fail_file_operations: 2,
        }
        if isinstance(self._site, KubernetesSite):
            weights |= {self._delete_a_pod: 6, self._stop_s3: 4, self._freeze_the_api_server: 1}
        else:
            weights |= {self._stop_controller: 1}
        drawn = self._dice.choices(list(weights), list(weights.values()), k=number)
        while drawn.count(self._kill_jvm) > _MOST_JVM_KILLS:
            drawn.remove(self._kill_jvm)
        return drawn

    def _kill_launcher(self) -> str | None:
        return self._end_the_owner(signal.SIGKILL) and f"kill -9 {self._user.mode}"

    def _stop_launcher(self) -> str | None:
        if self._user.mode == "leader":
            return self._end_the_owner(signal.SIGUSR1) and "hand-over"
        self._user.aborts += [time.time()] * (self._user.mode != "server")
        return self._end_the_owner(signal.SIGTERM) and f"SIGTERM {self._user.mode}"

    def _end_the_owner(self, number: int) -> bool | None:
        if not (owner := self._user.owner()):
            return None
        with suppress(psutil.NoSuchProcess):
            owner.send_signal(number)
        await_that(lambda: not lives(owner), f"signal {number} does not end the {self._user.mode}")
        claims = [
            run["status"] for run in self._user.listed() if run["status"] in ("Running", "Submitted", "Preparing")
        ]
        if claims and number != signal.SIGUSR1:
            raise Broken(f"a run claims to be {claims[0]} after its {self._user.mode} died")
        return True

    def _hang_up(self) -> str | None:
        if not (owner := self._user.owner()):
            return None
        with suppress(psutil.NoSuchProcess):
            owner.send_signal(signal.SIGHUP)
        time.sleep(1)
        if (run := self._user.newest()) and run.status in ("Lost", "Aborting", "Aborted"):
            raise Broken(f"after a hang-up the run is {run.status}")
        return "hang-up"

    def _kill_jvm(self) -> str | None:
        with suppress(psutil.Error):
            for child in owner.children() if (owner := self._user.owner()) else ():
                if "cromwell.CromwellApp" in child.cmdline():
                    child.kill()
                    return "kill -9 JVM"
        return None

    def _freeze_the_owner(self) -> str | None:
        """It is made to look like a process on another host that has long been silent, and wakes when it is replaced."""
        user = self._user
        if not (owner := user.owner()) or not (run := user.newest()):
            return None
        folder = Path(run.record.server or run.folder)
        record_file = folder / ("server.json" if run.record.server else "run.json")
        try:
            owner.suspend()
            await_that(lambda: all(_is_stopped(each.id) for each in owner.threads()), "the owner does not freeze")
            if user.owner() != owner:
                return None
            record = json.loads(record_file.read_text())
            record_file.write_text(json.dumps(record | {"owner": record["owner"] | {"host": "elsewhere"}}))
            for file in (record_file, folder / "heartbeat", run.folder / "run.json"):
                with suppress(FileNotFoundError):
                    os.utime(file, (0, 0))
            user.start_a_server() if user.mode == "server" else user.launcher("resume", "last")
            await_that(lambda: user.owner() or user.newest().status == "Succeeded", "nobody takes the run over")
            time.sleep(self._dice.uniform(0, 4))
        except psutil.NoSuchProcess:
            return None
        finally:
            with suppress(psutil.NoSuchProcess):
                owner.resume()
        await_that(lambda: not lives(owner), "the owner that was replaced goes on")
        return "frozen owner"

    def _stop_controller(self) -> str:
        with self._site.frozen("slurm", "slurmctld"):
            time.sleep(self._dice.uniform(2, 12))
        return "controller stopped"

    def _delete_a_pod(self) -> str | None:
        pods = self._site.pods()
        if not pods:
            return None
        pod, grace = self._dice.choice(pods), self._dice.choice((1, 30))
        self._site.kubectl("delete", pod, "--wait=false", "--ignore-not-found", f"--grace-period={grace}")
        self.deleted_pods += 1
        return "deleted pod"

    def _stop_s3(self) -> str:
        with self._site.s3_stopped():
            time.sleep(self._dice.uniform(0.5, 8))
        return "S3 stopped"

    def _freeze_the_api_server(self) -> str:
        with self._site.frozen("kubernetes", "api"):
            time.sleep(self._dice.uniform(2, 12))
        return "API server frozen"

    def _fill_disk(self) -> str:
        with self._site.disk_full():
            time.sleep(self._dice.uniform(0.5, 4))
            self.full_disks.append(time.time())  # now, since a task may run again as soon as there is room
        return "disk full"

    def _fail_file_operations(self) -> str:
        (flag := self._user.home / "flaky").touch()
        time.sleep(self._dice.uniform(0.5, 4))
        flag.unlink()
        return "file errors"


def _is_stopped(thread: int) -> bool:
    return psutil.Process(thread).status() == psutil.STATUS_STOPPED
