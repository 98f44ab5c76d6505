"""Installing from a loopback channel whose `cromwell` package holds two stand-in jars."""

import hashlib
import io
import json
import os
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import rattler

from caper_like.base.reporter import Reporter
from caper_like.cromwell.installation import Installation
from tests.support.cli import one_task, write
from tests.support.inside import Heard, problems_of, settings_with

PACKAGE = "/osx-64/cromwell-89-0.tar.bz2"
JAVA = "lib/jvm/bin/java"


def publish(web, platform, name, version, files, depends=()):
    """Returns the package's entry in the channel's list."""
    index = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": depends, "subdir": platform}
    paths = {"paths_version": 1, "paths": [{"_path": path, "path_type": "hardlink"} for path in files]}
    with tarfile.open(fileobj=(package := io.BytesIO()), mode="w:bz2") as archive:
        for path, text in {"info/index.json": json.dumps(index), "info/paths.json": json.dumps(paths), **files}.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    web.serve(f"/{platform}/{name}-{version}-0.tar.bz2", package.getvalue())
    return {f"{name}-{version}-0.tar.bz2": index | {"sha256": hashlib.sha256(package.getvalue()).hexdigest()}}


@pytest.fixture
def channel(web, monkeypatch):
    """As on an ARM machine, the channel has a Java for this platform, but Cromwell only for another."""
    jars = {f"share/cromwell/{tool}.jar": "jar" for tool in ("cromwell", "womtool")}
    listed = {"noarch": {}, "linux-64": {}}
    for platform in ("osx-64", str(rattler.Subdir.current())):
        java = f"#!/bin/sh\necho 'openjdk version \"17.0.1\"' # for {platform}"
        listed[platform] = publish(web, platform, "openjdk", "17", {JAVA: java})
    listed["osx-64"] |= publish(web, "osx-64", "cromwell", "89", jars, ["findutils", "openjdk >=17,<18"])
    for platform, packages in listed.items():
        web.serve(f"/{platform}/repodata.json", json.dumps({"packages": packages}))
    monkeypatch.setenv("LAUNCHER_CONDA_CHANNEL", f"http://{web.address}")
    return web


def jar(**flags):
    return Installation(settings_with(**flags), Reporter()).jar("cromwell")


def test_concurrent_installs_download_once_and_later_ones_need_no_network(channel):
    with ThreadPoolExecutor(3) as pool:
        assert {path.read_text() for path in pool.map(lambda _: jar(), range(3))} == {"jar"}
    assert [path for path, _ in channel.requests].count(PACKAGE) == 1
    channel.requests.clear()
    assert jar().exists() and channel.requests == []


def test_an_install_that_was_killed_does_no_harm(channel, launcher):
    channel.files[PACKAGE].faults.append(("stall", 10))
    killed = launcher.start("install")
    assert channel.stalled.wait(60)
    for process in (killed.popen, *killed.popen.children()):
        process.kill()
    killed.popen.wait()
    assert jar().read_text() == "jar"
    assert len(list(Path(os.environ["LAUNCHER_HOME"], "engine").iterdir())) == 2  # the link and its folder


@pytest.mark.usefixtures("for_cromwell")
def test_no_channel_is_unavailable_and_leaves_no_run(launcher):
    assert "conda-channel" in launcher("run", one_task("true"), code=3).err
    assert launcher.statuses() == []


@pytest.mark.parametrize(
    ("version", "words"), [(None, "Java is missing"), ("1.8.0_392", "is Java 8"), ("11.0.2", "needs 17")]
)
def test_missing_or_old_java_is_named(version, words):
    if version:
        write("java", f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2").chmod(0o755)
    assert words in problems_of(lambda: Installation(settings_with(java="./java"), Reporter()).java)[0].message


def test_a_jar_of_ones_own_by_url_is_kept(serve, replies):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("cromwell-engine-version.conf", 'cromwell.engine.version: "86-abc-SNAP"')
    url, heard = serve("/my.jar", content.getvalue()), Heard()
    engine = Installation(settings_with(cromwell=url, womtool=write("womtool-88.jar", "")), heard)
    engine.check_pins()
    assert engine.version == 86 and "Womtool 88" in heard.warnings[0].message
    replies.calls.reset()
    assert jar(cromwell=url).read_bytes() == content.getvalue() and len(replies.calls) == 0


def test_a_jar_that_is_not_one_is_refused():
    assert "is not a jar" in problems_of(jar, cromwell=write("page.jar", "<html>"))[0].message
    assert "no jar at" in problems_of(jar, cromwell="cromwell-86.jar")[0].message


def test_google_batch_is_refused_on_a_cromwell_that_lacks_it():
    engine = Installation(settings_with(backend="gcp", cromwell=write("cromwell-82.jar", "")), Reporter())
    assert "needs Cromwell 88" in problems_of(engine.check_pins)[0].message


def test_a_release_that_the_channel_lacks_is_not_blamed_on_the_network(channel):
    (problem,) = problems_of(jar, cromwell_version=92)
    assert problem.message.endswith("has no Cromwell or Womtool 92. Its newest releases: 89.")
    assert "--cromwell cromwell-92.jar" in problem.advice and "network" not in problem.advice


def test_a_java_on_the_path_without_a_compiler_is_only_the_last_resort(channel, monkeypatch):
    def java(**flags):
        return Installation(settings_with(cromwell=write("cromwell-89.jar", ""), **flags), Reporter()).java.path

    theirs = write("java", "#!/bin/sh\necho 'openjdk version \"17.0.1\"'")
    theirs.chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()))
    assert java(offline=True) == theirs
    compiler = write("javac", "")
    assert java() == theirs
    compiler.unlink()
    assert str(java()).endswith(JAVA)


def test_a_newer_jar_runs_on_the_packaged_java_of_this_platform(channel, monkeypatch):
    monkeypatch.setenv("PATH", str(Path.cwd()))
    java = Installation(settings_with(cromwell=write("cromwell-92.jar", "")), Reporter()).java
    assert java.path.read_text().endswith(f"for {rattler.Subdir.current()}")


@pytest.mark.parametrize(("release", "warnings"), [(89, 0), (90, 1)])
def test_a_release_newer_than_the_tested_ones_gets_a_warning(release, warnings):
    Installation(settings_with(cromwell=write(f"cromwell-{release}.jar", "")), heard := Heard()).check_pins()
    assert ["untested with Cromwell 90" in each.message for each in heard.warnings] == [True] * warnings
