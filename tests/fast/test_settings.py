import stat
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from caper_like.base.quantities import parse_duration, parse_megabytes
from caper_like.cromwell.installation import Installation
from caper_like.settings import ini, loading
from caper_like.settings.catalogue import BACKENDS
from tests.support.cli import write
from tests.support.inside import Heard, problems_of

CAPERS_FILE = """backend=slurm

slurm-partition=normal
slurm-account=

local-hash-strat=path+modtime
local-loc-dir=~/data/tmp-caper/

cromwell=~/.caper/cromwell_jar/cromwell-52.jar
womtool=~/.caper/womtool_jar/womtool-52.jar
"""
PLACEHOLDERS = '-c ${cpu} ${if defined(gpu) then "--gres=gpu:" else ""}${gpu} -l h_vmem=$(expr ${memory_mb} / 2)m'


def load(text, heard=None, **flags):
    return loading.load(write("my.conf", text), flags, heard or Heard())


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("", "backend", "local"),
        ("[defaults]\n#port=8000\nbackend=Slurm", "backend", "slurm"),
        ("backend=sge\n[mine]\nsge-pe=smp\nsge-pe=smp\nsge-pe=", "sge_pe", "smp"),
        ("#slurm-partition=big\nslurm-partition=gpu", "slurm_partition", "gpu"),
        ("slurm-account=", "slurm_account", None),
        ('tmp-dir="/data/my work"  # scratch', "local_loc_dir", Path("/data/my work")),
        ("tmp-dir =\nlocal-loc-dir = /tmp/", "local_loc_dir", Path("/tmp")),
        ("slurm-qos=fast ", "slurm_qos", "fast"),
        ("java-heap-run=10G  ## note", "java_heap_run", 10240),
        ("pbs_queue=work", "pbs_queue", "work"),
        ("\ufeffBACKEND: pbs\r\n  pbs-queue = a\r\n", "pbs_queue", "a"),
        ("disable-call-caching=True", "disable_call_caching", True),
        ("slurm-extra-param=-t 48:00:00\n   --mem 64G", "slurm_extra_param", ["-t", "48:00:00", "--mem", "64G"]),
        ("slurm-extra-param=--comment 'a # b'", "slurm_extra_param", ["--comment", "a # b"]),
        (f"slurm-resource-param={PLACEHOLDERS}", "slurm_resource_param", PLACEHOLDERS),
        ("postgresql-db-password=#a%b#c", "postgresql_db_password", "#a%b#c"),
        ("ip=node1\nout-s3-bucket=s3://b\nno-server-heartbeat=True\nuse-gsutil-for-s3=True", "db", "file"),
    ],
)
def test_files_as_people_keep_them(text, name, value):
    heard = Heard()
    assert getattr(load(text, heard), name) == value
    assert heard.warnings == []


def test_a_caper_users_file_gets_our_engine():
    heard = Heard()
    settings = load(CAPERS_FILE, heard)
    assert settings.local_loc_dir == Path.home() / "data/tmp-caper"
    engine = Installation(settings, heard)
    engine.check_pins()
    assert engine.version == 89
    assert sorted(warning.place.line for warning in heard.warnings) == [9, 10]


@pytest.mark.parametrize(("key", "meant"), [("slurm-partiton", "slurm-partition"), ("lsf-partition", "lsf-queue")])
def test_an_unknown_key_names_the_nearest(key, meant):
    heard = Heard()
    load(f"\n{key}=a", heard)
    assert [(warning.place.line, warning.advice) for warning in heard.warnings] == [(2, f"Did you mean {meant}?")]


def test_every_mistake_is_reported_with_its_line():
    text = "max-retries=many\ntmp-dir=/a\nlocal-loc-dir=/b\nhunter2\nlocal-hash-strat=sha\nsge-pe=\u201csmp\u201d\nout-dir=$UNSET/x"
    problems = problems_of(load, text)
    assert [problem.place.line for problem in problems] == [1, 3, 4, 5, 6, 7]
    assert "line 2" in problems[1].message and "hunter2" not in str(problems) and "fingerprint" in problems[3].advice


def test_settings_that_disagree_get_a_warning():
    heard = Heard()
    load("db=mysql\nfile-db=~/db", heard)
    assert heard.warnings[0].place.line == 2


def test_an_environment_flag_replaces_the_files_choice():
    settings = load("singularity=a.sif", environment="host")
    assert (settings.environment, settings.singularity) == ("host", None)


def test_config_shows_sources_and_hides_secrets(launcher, monkeypatch):
    write(Path.home() / ".caper/default.conf", "max-retries=2\nsge-pe=a\nsge-queue=a\nmysql-db-password=hunter2\n")
    monkeypatch.setenv("LAUNCHER_SGE_PE", "b")
    monkeypatch.setenv("LAUNCHER_SGE_QUEUE", "b")
    arguments = ("config", "--sge-queue", "c", "--pbs-extra-param", " -l a", "--pbs-extra-param", "-l b")
    shown = launcher(*arguments, "--json").json
    assert shown["max-retries"] == {"value": "2", "source": f"{Path.home()}/.caper/default.conf:1"}
    assert shown["sge-pe"] == {"value": "b", "source": "$LAUNCHER_SGE_PE"}
    assert shown["sge-queue"] == {"value": "c", "source": "--sge-queue"}
    assert shown["local-hash-strat"] == {"value": "path+modtime", "source": "default"}
    assert shown["pbs-extra-param"]["value"].split() == ["-l", "a", "-l", "b"]
    assert "hunter2" not in str(shown) + launcher(*arguments).out


def test_init_never_overwrites_silently(launcher):
    file = Path(launcher("init", "slurm").out.strip())
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    file.write_text("backend=sge\n")
    assert "--force" in launcher("init", "pbs", code=2).err
    launcher("init", "pbs", "--force")
    assert file.with_suffix(".conf.1").read_text() == "backend=sge\n"
    assert "scheduler, not the cluster" in launcher("init", "sherlock", code=2).err


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_starter_file_loads_with_its_keys_uncommented(backend):
    from caper_like.settings.starter import starter_file

    heard = Heard()
    text = "\n".join(
        line[1:] if line[1:2].isalpha() and line[0] == "#" else line for line in starter_file(backend).split("\n")
    )
    assert (load(text, heard).backend, heard.warnings) == (backend, [])


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90m", 5400), ("1h30m", 5400), ("1.5", 5400), ("2 Days", 172800), ("1-00:30:00", 88200), ("2hr", 7200)],
)
def test_durations(text, seconds):
    assert parse_duration(text, bare_unit="h") == seconds


@pytest.mark.parametrize("text", ["", "soon", "-1h", "1h30", "1,5h", "5 parsecs"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="a duration"):
        parse_duration(text)


def test_sizes_are_binary_and_need_a_unit():
    assert [parse_megabytes(text) for text in ("4G", "4 gb", "1.5GiB", "100k", "2 Gi")] == [4096, 4096, 1536, 1, 2048]
    with pytest.raises(ValueError, match="unit"):
        parse_megabytes("4096")


@given(
    st.text(st.characters(exclude_characters='"\n\r', exclude_categories=["Cs"])),
    st.sampled_from(["", " # note", "\t"]),
)
def test_a_quoted_value_comes_back_whole(value, after):
    assert [entry.text for entry in ini.parse(f'key = "{value}"{after}\n', "f")] == [value]


@given(st.text())
def test_any_text_gives_entries_or_problems_on_its_own_lines(text):
    assert all(1 <= item.place.line <= text.count("\n") + 1 for item in ini.parse(text, "f"))


def test_the_closed_life_sciences_api_gets_a_warning():
    loading.load(write("my.conf", "gcp-prj=p\nuse-google-cloud-life-sciences=True"), {}, heard := Heard())
    assert [(warning.place.line, "Batch is used" in warning.message) for warning in heard.warnings] == [(2, True)]
