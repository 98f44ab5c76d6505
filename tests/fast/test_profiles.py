"""[profile NAME] and [task PATTERN] in the configuration file, and the flags that go with them."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from caper_like import api
from caper_like.server.submitting import settings_under
from caper_like.settings import loading
from caper_like.settings.overrides import Override, as_text, override_list
from tests.support.cli import one_task, write
from tests.support.inside import Heard, problems_of, settings_with

FILE = """max-cpu=2
max-retries=5
[task align]
memory=8G

[profile Sherlock]
backend=slurm
max-cpu=32
local-out-dir=$ONLY_ON_SHERLOCK/runs

[profile laptop]
max-cpu=4
max-memory=8G
[profile laptop task align]
memory=4G
[defaults]
max-time=1h
"""


def load(text=FILE, heard=None, **flags):
    return loading.load(write("my.conf", text), flags, heard or Heard())


def overrides_of(settings):
    return [(str(each), str(each.place).rpartition("/")[2]) for each in settings.override]


def test_a_flag_beats_a_variable_which_beats_the_profile_which_beats_the_rest(monkeypatch):
    assert (load().max_cpu, load().max_memory, load().max_time, load().backend) == (2, None, 60, "local")
    assert (load(profile="laptop").max_cpu, load(profile="laptop").max_retries) == (4, 5)
    monkeypatch.setenv("LAUNCHER_PROFILE", "LAPTOP")
    assert load().max_cpu == 4
    monkeypatch.setenv("LAUNCHER_MAX_CPU", "6")
    assert (load().max_cpu, load(**{"max-cpu": "7"}).max_cpu) == (6, 7)


def test_the_file_may_choose_a_profile_and_only_that_one_is_judged(monkeypatch):
    assert load(f"profile=laptop\n{FILE}").max_memory == 8192
    assert "$ONLY_ON_SHERLOCK" in problems_of(load, f"profile=laptop\n{FILE}", profile="sherlock")[0].advice
    assert "cannot choose another" in problems_of(load, "[profile a]\nprofile=b", profile="a")[0].message


def test_an_unknown_profile_lists_the_known_ones():
    (problem,) = problems_of(load, profile="scg")
    assert (str(problem), problem.advice.rpartition(" are ")[2]) == (
        "--profile: There is no profile scg.",
        "Sherlock, laptop.",
    )


def test_overrides_add_up_and_keep_their_sources(monkeypatch):
    monkeypatch.setenv("LAUNCHER_OVERRIDE", "a*.cpu=2 'b.extra-param=--x --y'")
    settings = load(profile="laptop", override="wf.c.Queue=long")
    assert overrides_of(settings) == [
        ("align.memory=4G", "my.conf:15"),
        ("a*.cpu=2", "$LAUNCHER_OVERRIDE"),
        ("b.extra-param=--x --y", "$LAUNCHER_OVERRIDE"),
        ("wf.c.partition=long", "--override"),
    ]
    assert overrides_of(loading.restore(loading.remember(settings))) == overrides_of(settings)
    assert overrides_of(api._settings(None, {"override": ["d.extra-param=-a b"]}))[-1][0] == "d.extra-param=-a b"


@given(st.lists(st.text(min_size=1).map(str.strip).filter(bool), max_size=4))
def test_an_override_is_kept_as_it_was_typed(values):
    listed = tuple(Override("a.*", "extra-param", shlex.quote(value)) for value in values)
    assert override_list(as_text(listed)) == listed


@pytest.mark.parametrize(
    "header", ["[Task  align]", '[task "align"]', "[ task align ] # the aligner", "max-cpu=2\n  [task align]"]
)
def test_a_header_as_people_type_it(header):
    settings = load(f"\ufeff{header}\r\n\r\nMemory = 8 GB\r\nmax_retries: 2\r\n", heard := Heard())
    assert [str(each) for each in settings.override] == ["align.memory=8 GB", "align.max-retries=2"]
    assert (settings.max_retries, heard.warnings) == (1, [])


@pytest.mark.parametrize(
    "header", ["task.x", "task:x", "task", "tasks x", "tsak x", "task a b", "withName: x", "profile.x", "profil x"]
)
def test_a_header_that_only_looks_like_ours_is_warned_of(header):
    assert load(f"[{header}]\nmax-cpu=3", heard := Heard()).max_cpu == 3
    assert [(each.place.line, "apply to every task" in each.message) for each in heard.warnings] == [(1, True)]


@pytest.mark.parametrize("header", ["defaults", "local", "call", "file db", "slurm settings", "ask me", ""])
def test_other_headers_mean_nothing(header):
    assert load(f"[task x]\n[{header}]\nmax-cpu=3", heard := Heard()).max_cpu == 3 and not heard.warnings


def test_mistakes_in_overrides_name_their_place():
    load("[task x]\nmem=4G\nslurm-account=lab", heard := Heard())
    assert [(each.place.line, each.advice[:21]) for each in heard.warnings] == [
        (2, "Did you mean memory?"),
        (3, "slurm-account is a se"),
    ]
    problems = problems_of(load, "[task x]\nmemory=4\ncpu=0\nscratch=tmp\nscratch=$(id)\ngpu=many")
    assert [each.place.line for each in problems] == [2, 3, 4, 5, 6]
    for word, advice in (
        ("memory=4G", "TASK.KEY=VALUE"),
        ("x.memroy=4G", "Did you mean memory?"),
        ("x.time=soon", "90m"),
    ):
        assert advice in problems_of(load, override=word)[0].advice


def test_a_profile_that_was_typed_beats_the_servers_settings(monkeypatch):
    theirs = settings_with(max_cpu=16, max_retries=9, override="align.memory=64G other.cpu=2")
    monkeypatch.setattr("caper_like.server.submitting._settings_of", lambda server: theirs)
    effective = settings_under(None, load(profile="laptop", override="other.cpu=3"))
    assert (effective.max_cpu, effective.max_retries) == (4, 9)
    assert [str(each) for each in effective.override] == ["align.memory=4G", "other.cpu=3"]


def test_config_and_doctor_show_the_profile(launcher, monkeypatch):
    monkeypatch.setenv("LAUNCHER_CONF", str(write("my.conf", FILE)))
    shown = launcher("config", "--profile", "laptop")
    assert "Profile: laptop, set by --profile. The file has Sherlock, laptop." in shown.err
    assert any("align.memory=4G" in line and "my.conf:15" in line for line in shown.out.splitlines())
    assert "Profile: laptop" in launcher("doctor", "--profile", "laptop", "--engine", "embedded").out


@pytest.mark.usefixtures("embedded")
def test_rerun_keeps_the_profile_unless_it_is_given_another(launcher, monkeypatch):
    lines = (
        f"[profile {name}]\njob-setup=export SITE={name}\nnotify-url=\nmysql-db-password=x{name}\n" for name in "ab"
    )
    monkeypatch.setenv("LAUNCHER_CONF", str(write("my.conf", "disable-call-caching=true\n" + "".join(lines))))
    launcher("run", one_task("echo $SITE"), "--profile", "a")
    monkeypatch.setenv("LAUNCHER_PROFILE", "b")
    again = launcher("rerun", "last")
    assert again.json["outputs"] == {"w.t.out": "a"}
    monkeypatch.delenv("LAUNCHER_PROFILE")
    assert "was not kept" not in launcher("rerun", "last").err
    assert launcher("rerun", "last", "--profile", "b").json["outputs"] == {"w.t.out": "b"}
