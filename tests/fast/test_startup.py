"""What a command loads. Most of a short run's time goes to that."""

import subprocess
import sys
from pathlib import Path

from caper_like.base import errors
from tests.support.cli import one_task, write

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


def test_a_late_import_that_fails_after_an_upgrade_is_put_down_to_that(monkeypatch):
    error = ModuleNotFoundError("No module named 'caper_like.renamed'")
    assert "launcher itself failed" in str(errors.as_launcher_error(error))
    monkeypatch.setattr(errors, "__file__", str(write("errors.py", "")))
    assert "upgraded or removed" in str(errors.as_launcher_error(error))
