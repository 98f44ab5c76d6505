import os
import signal
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest
import responses
from hypothesis import HealthCheck, settings

from caper_like.base import backoff
from caper_like.storage import choosing
from tests.support import lab, scripted
from tests.support.cli import Launcher
from tests.support.repositories import keep_to_this_machine
from tests.support.web import WebServer

settings.register_profile(
    "quick", max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# Nothing may look for a cluster, a cloud or a registry that the tests did not start.
os.environ.update(
    SLURM_CONF=os.devnull, AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true", no_proxy="127.0.0.1,localhost"
)
_REGISTRIES = "127.0.0.1:*"
os.environ["LAUNCHER_ASK_REGISTRIES"] = _REGISTRIES  # for the fixtures that come before `work`
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.setdefault("TEST_ENGINE_DIR", str(Path(__file__).parent.parent / ".cache/engine"))


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    with nullcontext() if hasattr(config, "workerinput") else lab.session():
        return (yield)


def pytest_configure(config):
    config.addinivalue_line("markers", "cromwell: needs the real Cromwell; set from the test's folder and fixtures")


def pytest_itemcollected(item):
    if _needs_cromwell(item):
        item.add_marker("cromwell")


def _needs_cromwell(item):
    if "each_engine" in item.fixturenames:
        return item.callspec.params["each_engine"] == "cromwell"
    return "embedded" not in item.fixturenames and ("engine" in item.fixturenames or item.path.parent.name == "engine")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Each test process starts on an equal share of the list. Give each its part of the long tests, then of the slow ones.

    Some then wait for a scheduler while others keep the cores busy, and no long test begins last.
    """
    long, slow, fast = [], [], []
    for item in items:
        tier = fast if item.path.parent.name == "fast" else slow
        (long if item.get_closest_marker("long") else tier).append(item)
    items.clear()
    for processes in range(int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")), 0, -1):
        size = (len(long) + len(slow) + len(fast)) // processes
        of_long, of_slow = len(long) // processes, len(slow) // processes
        for tests, count in ((long, of_long), (slow, of_slow), (fast, size - of_long - of_slow)):
            items += tests[:count]
            del tests[:count]


@pytest.fixture(scope="session", autouse=True)
def signals_that_arrive():
    """`nohup` and `&` ignore some, and what the tests start would inherit that. A handler is not inherited."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
            with suppress(PermissionError):
                os.setsid()  # so that the terminal's own signals still reach nothing


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    """An empty working folder, with a home of its own and no way to install an engine."""
    for name in [name for name in os.environ if name.startswith("LAUNCHER_")]:
        monkeypatch.delenv(name)
    for name in ("user", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("LAUNCHER_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("LAUNCHER_CONDA_CHANNEL", (tmp_path / "no-channel").as_uri())
    monkeypatch.setenv("LAUNCHER_ASK_REGISTRIES", _REGISTRIES)
    keep_to_this_machine(monkeypatch, tmp_path)
    choosing._storage.cache_clear()  # a client keeps the address of the server that an earlier test had
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


@pytest.fixture
def launcher():
    with Launcher() as program:
        yield program


@pytest.fixture
def replies():
    """HTTP replies for this process alone. A request for any other URL fails."""
    with responses.RequestsMock(assert_all_requests_are_fired=False) as mock:
        yield mock


@pytest.fixture
def serve(replies):
    """Call it with a path and a body to get a URL that has them. For another process, use `web`."""

    def url_of(path, body="", **options):
        replies.upsert(responses.GET, f"http://files.test{path}", body=body, **options)
        return f"http://files.test{path}"

    return url_of


@pytest.fixture
def scripted_engine(monkeypatch):
    scripted.use(monkeypatch)


@pytest.fixture
def no_quick_retries(monkeypatch):
    """So that one injected error reaches the code above `retrying`, which then tries again without much of a pause."""
    monkeypatch.setattr(backoff, "QUICK_PAUSES", ())
    monkeypatch.setattr(backoff, "_LONGEST_PAUSE", 0.01)


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def engine(monkeypatch):
    """The real Cromwell, which scripts/test installs once for all tests."""
    folder = Path(os.environ["TEST_ENGINE_DIR"])
    assert (folder / "cromwell-89").exists(), f"No engine in {folder}. Run the tests with scripts/test."
    monkeypatch.setenv("LAUNCHER_ENGINE_DIR", str(folder))
    monkeypatch.setenv("LAUNCHER_ENGINE", "cromwell")
    return folder / "cromwell-89"


@pytest.fixture
def for_cromwell(monkeypatch):
    """Requests are judged by Cromwell's rules, but there is none to run them."""
    monkeypatch.setenv("LAUNCHER_ENGINE", "cromwell")


@pytest.fixture
def embedded(request, monkeypatch):
    if "engine" in request.fixturenames:
        request.getfixturevalue("engine")  # first, so that this one has the last word
    monkeypatch.setenv("LAUNCHER_ENGINE", "embedded")


@pytest.fixture(params=["cromwell", "embedded"])
def each_engine(request, monkeypatch):
    """The test runs once on each engine, and gets its name."""
    if request.param == "cromwell" or "engine" in request.fixturenames:
        request.getfixturevalue("engine")
    monkeypatch.setenv("LAUNCHER_ENGINE", request.param)
    return request.param


@pytest.fixture
def aws(monkeypatch, no_images):
    """Call it with a function from a request to (status, headers, body). No request of boto3's leaves the process."""
    from tests.support.aws import response

    def answer_with(answer):
        monkeypatch.setattr(
            "botocore.httpsession.URLLib3Session.send", lambda _, request: response(request, *answer(request))
        )

    for name in [name for name in os.environ if name.startswith("AWS_") and name != "AWS_EC2_METADATA_DISABLED"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://aws.test")
    answer_with(lambda request: pytest.fail(f"Nothing should be asked of AWS: {request.url}"))
    return answer_with


@pytest.fixture
def no_images(tmp_path, monkeypatch):
    """Keeps the machine's own Docker and Podman from being asked. Returns the script that answers for Docker."""
    (folder := tmp_path / "runtimes").mkdir()
    for name in ("docker", "podman"):
        (folder / name).write_text("#!/bin/sh\nexit 1\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return folder / "docker"


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)
