"""One task of the shared runner: its processes, and the files that record it."""

import os
import time

from caper_like.jobs.node import records
from caper_like.jobs.node.processes import FIRST_SAMPLE_SECONDS, GRACE_SECONDS, MARK, SAMPLE_SECONDS, resident_bytes
from caper_like.jobs.node.starting import start
from caper_like.jobs.node.temporary import ShortLinks, Temporary

TYPE_CHECKING = False
if TYPE_CHECKING:
    import resource
    import signal

    from caper_like.jobs.protection.protector import InputProtector

    Request = tuple[str, str, str, list[str], bool, bytes, bytes]
    """The job's name, the prefix of its files, its work folder, its command, whether that is run bare, the plan that
    protects its inputs, and its record if that is not saved."""
else:
    import _signal as signal

_LONGEST_OUTAGE = 30.0


class SharedTask:
    def __init__(
        self, request: "Request", environment: dict[str, str], runner: str, links: ShortLinks, spare: Temporary | None
    ) -> None:
        """Starts it, once its try is claimed. After an OSError, that claim is given up."""
        self.name, self.prefix, self._work_dir, self._command, self._is_bare, plan, job = request
        self._environment = environment | {MARK: self.name}
        self._protector = _protector_of(plan) if plan else None
        self._began = time.time()
        self._output = b""
        self._peak_bytes = 0
        self._disk_was_full = False
        self._has_rc = not self._is_bare
        self.received: int | None = None
        self.result: records.Result | None = None
        self.waiter = 0
        """The process that waits for what a bare command has left writing."""
        self.kill_at: float | None = None
        """For the processes that it has left behind."""
        self.due = time.monotonic() + FIRST_SAMPLE_SECONDS
        """When to measure its memory, or if it is ending, to stop waiting."""
        try:
            self._start(links, spare)
        except OSError:
            os.unlink(f"{self.prefix}.started")
            raise
        try:  # noqa: SIM105 (contextlib would add to the start-up time)
            records.record_start(self.prefix, str(self.pid), self._began, runner, job)
        except OSError:
            pass  # one task's deleted folder must not cost the others their records

    @property
    def began(self) -> float:
        return self._began

    @property
    def is_running(self) -> bool:
        return not self.result or bool(self.waiter)

    def _start(self, links: ShortLinks, spare: Temporary | None) -> None:
        os.chdir(self._work_dir)
        try:
            # Cromwell would accept an output by way of a link that other tasks keep for a little longer.
            shared = links if self._is_bare else None
            self.temporary = Temporary(self._work_dir, self._environment.get("TMPDIR"), shared, spare)
            command = [*self._command, self.temporary.short_path(), *(("", records.BARE) if self._is_bare else ())]
            self.pipe = self._pipes_end = -1
            try:
                self.pipe, self._pipes_end = os.pipe()
                own = (self.temporary.folder,)
                self.pid = start(command, self._environment, self._pipes_end, self._protector, own, apart=True)
            except OSError:
                self.close_pipe()
                self.temporary.remove()
                raise
        finally:
            os.chdir("/")
        if not self._is_bare:
            self._close_the_pipes_end()

    def read(self) -> bool:
        """Returns whether there may be more."""
        data = os.read(self.pipe, 2**16)
        self._output = (self._output + data)[-records.KEPT_OUTPUT :]
        return bool(data)

    def close_pipe(self) -> None:
        self._close_the_pipes_end()
        if self.pipe >= 0:
            os.close(self.pipe)
        self.pipe = -1

    def _close_the_pipes_end(self) -> None:
        if self._pipes_end >= 0:
            os.close(self._pipes_end)
        self._pipes_end = -1

    def signal_group(self, number: int) -> bool:
        """Returns whether any process was in it."""
        try:
            os.killpg(self.pid, number)
        except OSError:
            return False
        return True

    def stop(self, signal_received: int) -> None:
        if self.is_running and not self.received:
            self.received = signal_received
            self.due = time.monotonic() + GRACE_SECONDS
            self.signal_group(signal.SIGTERM)

    def sample(self) -> None:
        if self.received:
            self.signal_group(signal.SIGKILL)
        self._peak_bytes = max(self._peak_bytes, resident_bytes(self.pid))
        self._disk_was_full = self._disk_was_full or records.lacks_room(self.prefix)
        self.due = time.monotonic() + SAMPLE_SECONDS

    def note_exit(self, status: int, usage: "resource.struct_rusage", await_writers: str) -> None:
        """Of its first process, or of its waiter."""
        result = records.result_of(status, usage, self.received, self._peak_bytes)
        if not self.result:
            self.result = result
            if self._is_bare and not result["signal"] and self.signal_group(0):
                self.waiter = self._start_a_waiter(await_writers)
        else:
            self.waiter = 0
            self.result["time"] = result["time"]
            if result["signal"]:
                self.result["signal"] = result["signal"]
                self.result["exit_code"] = result["exit_code"]
        if self.waiter:
            return
        self._close_the_pipes_end()
        self._disk_was_full = self._disk_was_full or records.lacks_room(self.prefix)
        self.due = time.monotonic() + GRACE_SECONDS  # for what still copies its streams
        if self.result["signal"]:
            self.signal_group(signal.SIGTERM)

    def _start_a_waiter(self, await_writers: str) -> int:
        """It joins the task's process group, and does there what a script does after its command."""
        shell, script = self._command
        preface = f'cd "$1" || exit; SECONDS={int(time.time() - self._began)} launcher_is_late=1\n'
        streams = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in (0, 1)]
        actions = [*streams, (os.POSIX_SPAWN_DUP2, self._pipes_end, 2)]
        command = [shell, "-c", preface + await_writers, script, self._work_dir]

        def spawn() -> int:
            return os.posix_spawnp(shell, command, self._environment, file_actions=actions, setpgroup=self.pid)

        try:
            return records.persisting(spawn)
        except OSError:
            if self.signal_group(0) and self.result:  # its files may be unfinished, so it must not pass for a success
                self.result |= {"signal": signal.SIGTERM, "exit_code": 128 + signal.SIGTERM}
            return 0

    def record(self) -> "records.Result | None":
        """What is on record of its end, which is empty if that is given up on. None if it is to be tried again."""
        result = self.result
        assert result
        self.temporary.remove()
        result |= records.findings(self._disk_was_full, self._output)
        try:
            if not self._has_rc:
                self._write_rc(result)
            if self._protector:
                result |= records.settle(self._protector)
                self._protector = None
            records.record_end(self.prefix, result, self._output)
        except (FileNotFoundError, PermissionError):
            return {}
        except OSError as error:
            self._disk_was_full = self._disk_was_full or error.errno in records.FULL
            self.due = time.monotonic() + 0.5
            is_hopeless = time.time() > float(result["time"] or 0) + _LONGEST_OUTAGE
            return {} if is_hopeless and not records.waits_for_room(result, error) else None
        return result

    def _write_rc(self, result: "records.Result") -> None:
        """Unless the command was killed, or bash could not read it."""
        rc = f"{self._work_dir}/rc"
        has_not_begun = result["exit_code"] and self._output and not os.path.lexists(f"{self._work_dir}/stdout")
        if not result["signal"] and not has_not_begun:
            try:
                records.write(rc, f"{result['exit_code']}\n".encode(), os.O_CREAT | os.O_EXCL)
            except FileExistsError:
                records.write(f"{os.path.dirname(self.prefix)}/{records.OWN_RC}", b"")
            except (FileNotFoundError, PermissionError):
                result["exit_code"] = result["exit_code"] or 1  # as its script would have ended
            except OSError:
                if os.path.lexists(rc):
                    os.unlink(rc)
                raise
        self._has_rc = True


def _protector_of(plan: bytes) -> "InputProtector":
    from caper_like.jobs.protection.plan import decoded
    from caper_like.jobs.protection.protector import InputProtector

    return InputProtector(decoded(plan))
