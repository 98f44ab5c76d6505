"""Doubt never destroys work: a file that cannot be read is not absent, and a job that cannot be seen is not dead."""

import errno
import json
import os
import threading
import time
import uuid
from pathlib import Path
from unittest.mock import Mock

import pytest

from caper_like.base.commands import Reply
from caper_like.base.errors import Unavailable
from caper_like.base.reporter import Reporter
from caper_like.jobs import command_log
from caper_like.jobs.node import records
from caper_like.jobs.record import Verdict, read_job
from caper_like.jobs.schedulers.lsf import Lsf
from caper_like.lifecycle.abort import abort
from caper_like.runs import hosts, index, secret_record, submitted
from caper_like.runs.jobs import jobs_of
from caper_like.runs.metadata import outputs_of
from caper_like.server import leader, serving
from caper_like.server.submitting import to_ours
from tests.support import scripted, stand_in
from tests.support.cli import eventually, is_gone, write
from tests.support.counted import ran
from tests.support.faults import Fault, deciding, failing
from tests.support.inside import Heard, Jobs, problems_of, run_named
from tests.support.scheduler_suite import until_exists, wrap

pytestmark = pytest.mark.usefixtures("scripted_engine", "no_quick_retries")


@pytest.fixture
def server():
    """A server's host with one run handed in. The test takes its steps."""
    plan, heard = scripted.plan(file_error_wait="0.5"), Heard()
    folder = plan.settings.own_dir / "server"
    run = to_ours(plan, folder, heard, str(uuid.uuid4()))
    host = scripted.host_for(folder, "server", plan.settings, heard)
    host.run, host.heard = run, heard
    host.until = lambda condition: eventually(lambda: host.step() or run.refresh() or condition())
    yield host
    write("go", "")
    host.abandon()


def test_a_server_keeps_a_run_whose_record_it_cannot_read(server):
    with failing(errno.ESTALE, "open", "run.json"):
        server.step()
    assert "Stale file handle" in server.heard.warnings[0].message and not server.is_idle
    server.until(lambda: server.run.record.status == "Succeeded")


@pytest.mark.parametrize("file", ["run.json", "submitted/settings.json"])
def test_damage_is_named_and_the_run_goes_on_once_it_is_mended(server, file):
    path = server.run.folder / file
    whole = path.read_bytes()
    path.write_bytes(whole[:20])
    server.step()
    (warning,) = server.heard.warnings
    assert ("damaged" in warning.message, warning.place.source, path.read_bytes()) == (True, str(path), whole[:20])
    path.write_bytes(whole)
    server.until(lambda: server.run.record.status == "Succeeded")


def test_settings_that_cannot_be_read_are_not_the_defaults(server):
    with failing(errno.ESTALE, "open", "settings.json"), pytest.raises(OSError, match="Stale"):
        submitted.settings_of(server.run)


def test_a_live_jobs_record_that_cannot_be_read_is_not_written_anew():
    with Jobs() as first, Jobs() as second:
        job = first.wait(first.submit(f"echo ran >>../../counter; {until_exists('go')}"), "running")
        first.dispatcher.stop()
        with failing(errno.ESTALE, "open", "job.json", times=2) as fault:
            second.dispatcher.run(job.task)
            adopted = eventually(lambda: second.dispatcher.jobs.get(job.task.folder))
        assert (fault.hits, adopted.last.job_id) == (2, job.last.job_id)
        write("go", "")
        assert (second.wait(adopted).last.exit_code, ran()) == (0, ["ran"])


def test_a_job_gets_no_verdict_while_its_files_cannot_be_read():
    with Jobs(job_setup="true") as jobs:  # the shared runner would tell it without a file
        job = jobs.wait(jobs.submit(until_exists("go")), "running")
        with failing(errno.EIO, "open", ".ended") as fault:
            write("go", "")
            eventually(lambda: is_gone(int(job.last.job_id)))
            before = fault.hits
            jobs._until(lambda: fault.hits > before + 1 or job.verdict)
            assert job.verdict is None
        assert (jobs.wait(job).verdict, job.last.exit_code) == (Verdict.EXITED, 0)


def test_a_record_that_cannot_be_saved_for_a_while_ends_nothing():
    with failing(errno.ESTALE, "rename", "job.json", times=3) as fault:
        run = scripted.run()
    assert (fault.hits, outputs_of(run), ran()) == (3, scripted.RIGHT_OUTPUTS, scripted.STEPS)


def test_a_run_that_gives_up_says_why_and_leaves_its_job_running(launcher):
    write("first.sh", f"echo $$ >pid; {until_exists('go')}")
    once_it_runs = Fault(errno.EIO, lambda point, path: point.operation == "rename" and "call-" in path and ran(), 1e9)
    with deciding(once_it_runs):
        (problem,) = problems_of(scripted.run, file_error_wait="0.2")
    (run,) = index.all_runs()
    assert "Input/output error" in problem.message and f"launcher abort {run.record.run}" in problem.advice
    assert not is_gone(int(Path("pid").read_text())) and launcher.statuses() == ["Lost"]
    (finding,) = launcher("troubleshoot", "--json").json["problems"]
    assert finding["message"] == problem.message
    write("go", "")
    assert (outputs_of(scripted.take_over(run)), ran()) == (scripted.RIGHT_OUTPUTS, scripted.STEPS)
    assert run_named("last").record.problems == []


def test_a_request_to_stop_a_task_is_kept_until_its_record_has_it(server):
    write("first.sh", until_exists("go"))
    server.until(ran)
    (job,) = jobs_of(server.run)
    with failing(errno.EIO, "rename", "job.json") as fault:
        server.run.ask("cancel-1", job.task.folder)
        server.until(lambda: fault.hits > 2)
        assert "cancel-1" in server.run.requests()
    server.until(lambda: server.run.record.status == "Failed")
    assert read_job(job.task.folder).verdict is Verdict.STOPPED


def test_a_server_outlasts_an_outage_but_fails_a_run_whose_folder_stays_gone(server):
    write("first.sh", until_exists("go"))
    server.until(lambda: [job for job in jobs_of(server.run) if job.last.started])
    with failing(errno.EIO, "listdir", server.run.record.run):
        server.until(lambda: server.heard.warnings)  # after 2 s, which is past file-error-wait
    assert server.run.record.status == "Running"
    (job,) = jobs_of(server.run)
    Path(job.task.folder).rename("elsewhere"), write("go", "")
    server.until(lambda: server.run.record.status == "Failed")
    assert f"{job.task.folder}/.launcher/job.json: No such file" in server.run.record.problems[0].message


def test_a_server_does_not_wait_for_a_path_that_is_refused(monkeypatch):
    monkeypatch.setattr(scripted.Scripted, "open", Mock(side_effect=PermissionError(errno.EACCES, "Permission denied")))
    with pytest.raises(PermissionError):
        scripted.host_for("server", "server", scripted.plan().settings)


def test_a_server_goes_on_after_a_full_disk_even_if_rolling_back_fails_at_first(server, monkeypatch):
    write("first.sh", until_exists("go"))
    server.until(ran)
    roll_back = Mock(side_effect=[OSError(errno.ESTALE, "Stale file handle"), None])
    monkeypatch.setattr(server.session, "roll_back", roll_back)
    with failing(errno.ENOSPC, "open", "room"):
        server.until(lambda: roll_back.called)
    write("go", "")
    server.until(lambda: server.run.record.status == "Succeeded")
    assert (roll_back.call_count, ran()) == (2, ["first", *scripted.STEPS])  # it ran while the disk was full


def test_a_task_inside_a_job_that_hands_over_starts_again_despite_an_error(server):
    write("first.sh", f"echo $$ >pid; {until_exists('go')}")
    server.until(lambda: Path("pid").exists() and [job for job in jobs_of(server.run) if job.last.started])
    with failing(errno.ESTALE, "mkdir", times=1) as fault:
        server.close(allocation_ends=True)
    (job,) = jobs_of(server.run)
    assert (fault.hits, job.phase, job.last.verdict) == (1, "waiting", Verdict.PREEMPTED)


def test_records_are_synced_and_a_jobs_before_it_is_submitted(work, monkeypatch):
    """A record is synced under its temporary name, and then renamed by the same thread."""
    stand_in.install(work / "site", "lsf")
    monkeypatch.setenv("PATH", f"{work / 'site'}:{os.environ['PATH']}")
    last_step, synced, submit = {}, [], Lsf.submit
    monkeypatch.setattr(Lsf, "submit", lambda *arguments: synced.append("submitted") or submit(*arguments))

    def note(point, path):
        if point.operation == "rename" and last_step.get(threading.current_thread()) == "fsync":
            synced.append(os.path.basename(path))
        last_step[threading.current_thread()] = point.operation if path.endswith(".part") else None

    with deciding(note):
        run = scripted.run(backend="lsf", scheduler_poll_interval=1, shared_fs_wait=0)
        hosts.HostRecord(state="queued", settings={}, cwd="/").save(run.staged)
        assert "hidden.json" not in synced
        secret_record.write(run, secret_record.SecretRecord(1, {"hunter2hunter2": "password"}))
    assert {"run.json", "server.json", "metadata.json", "hidden.json"} < set(synced)
    assert [name for name in synced if name in ("job.json", "submitted")] == ["job.json", "submitted"] * 2


class TestSecrets:
    """However a run ends, the user is told and its secrets are deleted."""

    FLAGS = {"mysql_db_password": "hunter2", "on_finish": "echo $LAUNCHER_STATUS >>told"}

    @pytest.fixture(autouse=True)
    def note_what_was_kept(self, monkeypatch):
        def note_and_delete(folder):
            self.kept += (path.read_text() for path in Path().glob(".launcher/runs/*/secrets.json"))
            delete(folder)

        self.kept, delete = [], submitted.delete_secrets
        monkeypatch.setattr(submitted, "delete_secrets", note_and_delete)

    def check(self, status):
        assert Path("told").read_text() == f"{status}\n"
        assert any("hunter2" in text for text in self.kept)
        assert not [path for path in Path.cwd().rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]

    def test_when_staging_for_a_server_fails(self, monkeypatch):
        monkeypatch.setattr(scripted.Scripted, "stage", Mock(side_effect=Unavailable("No room.")))
        problems_of(to_ours, scripted.plan(**self.FLAGS), Path("server").absolute(), Heard())
        self.check("Failed")

    def test_when_launcher_itself_fails(self, monkeypatch):
        monkeypatch.setattr(scripted.ScriptedSession, "keep_up", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            scripted.run(**self.FLAGS)
        self.check("Failed")

    def test_when_a_server_cannot_take_the_run_up(self, monkeypatch):
        plan = scripted.plan(**self.FLAGS)
        to_ours(plan, folder := plan.settings.own_dir / "server", Heard())
        monkeypatch.setattr(scripted.ScriptedSession, "attach", Mock(side_effect=Unavailable("No.")))
        host = scripted.host_for(folder, "server", plan.settings)
        host.step(), host.close()
        self.check("Failed")

    def test_when_it_is_aborted_with_no_server_up(self):
        run = to_ours(scripted.plan(**self.FLAGS), Path("server").absolute(), Heard())
        abort([run_named(run.record.run)], Reporter())
        self.check("Aborted")

    def test_when_its_leader_cannot_be_queued(self, work, monkeypatch):
        stand_in.install(work / "site", "torque")
        monkeypatch.setenv("PATH", f"{work / 'site'}:{os.environ['PATH']}")
        wrap(
            monkeypatch,
            "qsub",
            '[[ $* != *leader.sh ]] || { echo "qsub: Unauthorized Request" >&2; exit 1; }; real "$@"',
        )
        plan = scripted.plan(backend="pbs", **self.FLAGS)
        assert "refuses the leader job" in problems_of(leader.submit, plan, Heard())[0].message
        assert "refuses the leader job" in problems_of(serving.queue_server, plan.settings, Heard())[0].message
        self.check("Failed")


def test_a_run_keeps_a_log_of_what_it_started(launcher):
    jobs = list(jobs_of(scripted.run()))
    log = launcher("logs", "last", "--scheduler").out
    assert [f"$ /bin/bash {job.task.script}\n    started as process {job.last.job_id}" in log for job in jobs] == [
        True
    ] * 2


def test_the_log_of_a_schedulers_commands_is_capped_and_holds_no_secrets(monkeypatch):
    monkeypatch.setattr(command_log, "LARGEST", 5000)
    log = command_log.CommandLog(Path.cwd())
    command = ["sbatch", "--export=API_TOKEN=hunter2", "--comment=https://me:hunter2@host/x?X-Amz-Signature=hunter2"]
    for _ in range(20):
        log.add(command, Reply(1, "x" * 100_000, "Variable_List = DB_PASSWORD=hunter2"), 0.25)
    texts = [path.read_text() for path in Path.cwd().iterdir()]
    assert len(texts) <= 2 and max(map(len, texts)) < 8000 and "hunter2" not in "".join(texts)
    assert "(exit code 1, 0.25 s)" in "".join(texts)


def test_a_job_that_waited_for_room_has_not_run_on_a_full_disk(monkeypatch):
    write_for_real, refused_at = records.write, []

    def write_once_there_is_room(*arguments):
        if not refused_at:
            refused_at.append(time.time())
            raise OSError(errno.ENOSPC, "")
        write_for_real(*arguments)

    assert records.claim("try-1")
    monkeypatch.setattr(records, "write", write_once_there_is_room)
    records.record_start("try-1", "7")
    assert json.loads(Path("try-1.started").read_text())["time"] > refused_at[0]
