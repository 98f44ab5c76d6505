"""The cohorts that every release has stored list, gather, clean up and are reused."""

from pathlib import Path

import pytest

from tests.support.cli import REPOSITORY, write
from tests.support.released import unpack

VERSIONS = [
    f"cohorts/{path.name.partition('.')[0]}" for path in (REPOSITORY / "tests/formats/cohorts").glob("*.tar.xz")
]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", ["embedded", "cromwell"])
def test_it_is_listed_gathered_and_cleaned_up(launcher, monkeypatch, version, name):
    monkeypatch.chdir(unpack(version) / name)
    listed = launcher("list", "--json").json
    assert len(listed) == 6 and {run["status"] for run in listed} == {"Succeeded"}
    launcher("cleanup", f"pilot-{name}", "--all", "--delete")
    launcher("cleanup", f"{name}-*", "--delete")
    assert not list(Path("w").glob("*/call-align/execution/aligned"))
    for folder in ("results", "anew"):
        launcher("outputs", f"{name}-*", "--to", folder)
        texts = [Path(f"{folder}/{name}-{sample}/result/counts").read_text() for sample in ("liver", "lung")]
        assert texts == ["liver ACGT\n", "lung ACGT\n"]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_late_sample_runs_only_what_is_new(launcher, monkeypatch, version):
    monkeypatch.chdir(unpack(version) / "embedded")
    command = ("run", "w.wdl", "--samples", "samples.tsv", "-s", "embedded", "--engine", "embedded")
    write("samples.tsv", "sample\nliver\nlung\nskin\n")
    launcher(*command)
    assert len(list(Path("w").glob("*/call-align/execution"))) == 3
    assert len(list(Path("w").glob("*/call-index/execution"))) == 1
    launcher("cleanup", "embedded-*", "pilot-embedded", "--delete")
    assert "3 finished before" in launcher(*command).err
