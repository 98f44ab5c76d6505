"""What a command loads. Most of a short run's time goes to that."""

import builtins
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from caper_like.base import errors, templates
from caper_like.base.lazy import IMPORTING_A_CLIENT
from caper_like.jobs import executors, retries
from caper_like.jobs.record import Try, Verdict
from caper_like.jobs.registries import tags
from caper_like.jobs.remote.kubernetes.api import ApiServer
from caper_like.storage import choosing
from tests.support.cli import REPOSITORY, Process, one_task, write
from tests.support.inside import Heard, settings_with

ONE_TASK = """version 1.0
workflow w { call t  output { String line = t.line } }
task t { command <<< echo hello >>> output { String line = read_string(stdout()) } }"""
LISTING_ITS_MODULES = """import sys
from caper_like.cli.main import main
try:
    main()
finally:
    with open("modules", "w") as file:
        file.write(" ".join(sys.modules))"""
OF_OTHER_WORK = (
    *("embedded.bucket", "embedded.intermediates", "embedded.resuming", "runs.intermediate_objects"),
    *("jobs.environments.base", "jobs.protection.inputs", "jobs.protection.refusals", "jobs.registries"),
    *("api", "authoring", "cromwell", "delivery", "diagnose", "manage", "server", "web", "cli.text", "cli.batches"),
    *("jobs.cluster", "jobs.schedulers", "jobs.remote.executor", "storage.http", "storage.s3", "storage.gcs"),
    *("jobs.clouds.base", "lifecycle.cloud_jobs"),
    *("storage.transfer", "localize.uploader", "localize.preview_cache", "localize.stub_cache"),
    *("planning.joint", "planning.pipelines", "planning.samples", "localize.repositories.git", "runs.finder"),
    *("inputs.sample_sheet", "inputs.json_reader", "inputs.yaml_reader", "checks.syntax", "embedded.stub"),
)
SLOW_TO_IMPORT = (
    "asyncio",
    "concurrent",
    "email",
    "http",
    "logging",
    "shutil",
    "ssl",
    "statistics",
    "tempfile",
    "zipfile",
)
CLIENTS = (
    "kubernetes",
    "caper_like.storage.http",
    "caper_like.jobs.remote.kubernetes.service",
    "caper_like.jobs.registries.client",
)
LIBRARIES = {"click", "msgspec", "typing_extensions"}


def modules_loaded_by(*words):
    subprocess.run([sys.executable, "-c", LISTING_ITS_MODULES, *words], check=True, capture_output=True)
    return set(Path("modules").read_text().split())


def below(packages, modules):
    prefixes = tuple(f"{package}." for package in packages)
    return sorted(name for name in modules if f"{name}.".startswith(prefixes))


def test_a_run_of_one_task_loads_only_what_it_uses():
    write("w.wdl", ONE_TASK)
    modules_loaded_by("validate", "w.wdl")  # bash is asked about a command only once
    at_the_start = subprocess.check_output([sys.executable, "-c", "import sys; print(*sys.modules)"], text=True)
    modules = modules_loaded_by("run", "w.wdl", "--engine", "embedded") - set(at_the_start.split())
    assert "caper_like.jobs.local.executor" in modules
    assert below([f"caper_like.{name}" for name in OF_OTHER_WORK], modules) == []
    assert below(["caper_like.cli.commands"], modules) == ["caper_like.cli.commands", "caper_like.cli.commands.run"]
    assert below(SLOW_TO_IMPORT, modules) == []
    packages = {name.partition(".")[0] for name in modules if not name.startswith("_")}
    assert packages - sys.stdlib_module_names <= {"caper_like", *LIBRARIES}


def test_list_loads_nothing_that_runs_a_workflow():
    packages = ("caper_like.planning", "caper_like.lifecycle", "caper_like.embedded", "caper_like.wdl.reading")
    assert below(packages, modules_loaded_by("list")) == []


def test_the_names_of_what_is_not_loaded_are_of_real_modules():
    top = Path(sys.modules["caper_like"].__file__).parent
    paths = [top / name.replace(".", "/") for name in OF_OTHER_WORK]
    assert [path for path in paths if not (path.is_dir() or path.with_suffix(".py").exists())] == []


def test_a_run_works_with_its_standard_streams_closed():
    wdl = one_task(f"touch {Path('ran').absolute()}")
    subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", sys.executable, "-m", "caper_like", "run", wdl], check=True)
    assert Path("ran").exists()


KEEPING_AT_ONCE = """import pathlib
from caper_like.base import templates
from caper_like.cli.main import main
templates.KEEPING_SECONDS, keep = 0, templates._keep_code
templates._keep_code = lambda place: (keep(place), pathlib.Path("kept").touch())
main()"""
ACROSS_AN_UPGRADE = """version 1.0
workflow w { input { String top }  call upgrade { input: top = top }  call after { input: file = upgrade.file }
  output { String text = after.text } }
task upgrade { input { String top }
  command <<< until [ -e ~{top}/kept ]; do sleep 0.1; done; rm -r ~{top}/site/*; echo made >file >>>
  output { File file = "file" } }
task after { input { File file }  command <<< bash -c "cat ~{file}" # x.sh runs
  >>>  output { String text = read_string(stdout()) } }"""


def test_a_run_outlasts_the_removal_of_its_installation():
    for folder in ("caper_like", "backend_templates"):
        shutil.copytree(REPOSITORY / folder, f"site/{folder}")
    arguments = ["run", write("w.wdl", ACROSS_AN_UPGRADE), f"top={Path.cwd()}", "--engine=embedded", "--job-setup=true"]
    run = Process(
        [sys.executable, "-c", KEEPING_AT_ONCE, *arguments], env=os.environ | {"PYTHONPATH": f"{Path.cwd()}/site"}
    )
    assert run.wait().json["outputs"] == {"w.text": "made"}
    (script,) = Path("w").glob("*/call-after/.launcher/try-1.sh")
    assert "/.launcher/release-" in script.read_text() and not os.listdir("site")


def test_a_job_that_met_an_upgrade_in_the_queue_runs_again(monkeypatch):
    job = SimpleNamespace(task=SimpleNamespace(remote=None), last=Try("t", submitted=1, verdict=Verdict.NOT_STARTED))
    assert not retries.mishap_of(job, None)
    monkeypatch.setattr(templates, "_kept", [SimpleNamespace(path_of=lambda file: Path("copy"), copied_at=2)])
    assert "upgraded" in retries.mishap_of(job, None)
    job.last.submitted = 3
    assert not retries.mishap_of(job, None)


@pytest.mark.parametrize(
    "load",
    [
        lambda: choosing.storage_for("http://files.test/a", settings_with(download_timeout=987)),
        lambda: executors.service_for(settings_with(backend="kubernetes")),
        lambda: ApiServer(settings_with()).login,
        lambda: tags.stamp_of("a", settings_with(), Heard(), None),
    ],
)
def test_no_client_is_imported_while_another_thread_may_import_one(load, monkeypatch):
    """Clients share `requests`, of which two threads that import it at once may each get half."""
    real_import, is_alone = builtins.__import__, []

    def stop_at_a_client(name, *arguments):
        if not name.startswith(CLIENTS):
            return real_import(name, *arguments)
        with ThreadPoolExecutor(1) as pool:
            is_alone.append(not pool.submit(try_the_lock).result())
        raise Reached

    with monkeypatch.context() as patch, pytest.raises(Reached):
        patch.setattr(builtins, "__import__", stop_at_a_client)
        load()
    assert is_alone == [True]


class Reached(BaseException):
    pass


def try_the_lock():
    is_free = IMPORTING_A_CLIENT.acquire(blocking=False)
    if is_free:
        IMPORTING_A_CLIENT.release()
    return is_free


def test_a_late_import_that_fails_after_an_upgrade_is_put_down_to_that(monkeypatch):
    error = ModuleNotFoundError("No module named 'caper_like.renamed'")
    assert "launcher itself failed" in str(errors.as_launcher_error(error))
    monkeypatch.setattr(errors, "__file__", str(write("errors.py", "")))
    assert "upgraded or removed" in str(errors.as_launcher_error(error))
