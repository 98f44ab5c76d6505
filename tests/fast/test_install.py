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

PACKAGE = "/noarch/cromwell-89-0.tar.bz2"


@pytest.fixture
def channel(web, monkeypatch):
    jars = [f"share/cromwell/{tool}.jar" for tool in ("cromwell", "womtool")]
    index = {"name": "cromwell", "version": "89", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
    paths = {"paths_version": 1, "paths": [{"_path": jar, "path_type": "hardlink"} for jar in jars]}
    with tarfile.open(fileobj=(package := io.BytesIO()), mode="w:bz2") as archive:
        for name, text in {
            "info/index.json": json.dumps(index),
            "info/paths.json": json.dumps(paths),
            **dict.fromkeys(jars, "jar"),
        }.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    web.serve(PACKAGE, package.getvalue())
    listed = {Path(PACKAGE).name: index | {"sha256": hashlib.sha256(package.getvalue()).hexdigest()}}
    web.serve("/noarch/repodata.json", json.dumps({"packages": listed}))
    web.serve(f"/{rattler.Subdir.current()}/repodata.json", json.dumps({"packages": {}}))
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
