import os
from pathlib import Path

import pytest

from caper_like.base.reporter import Reporter
from caper_like.jobs.environments import binds, chooser
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Environment, Job, Phase, Task, Try
from caper_like.jobs.resources import Resources
from tests.support.cli import one_task, write
from tests.support.inside import problems_of, settings_with

ENCODE = {"docker": "enc/atac:2", "singularity": "https://images.invalid/atac.sif", "conda": "encd"}
ENCODE_META = {f"default_{name}": image for name, image in ENCODE.items()}


@pytest.fixture
def machine(work, monkeypatch):
    """Only the choice is tested here, so the programs need only exist. tests/lab runs the real ones."""

    def with_programs(*names):
        for name in names:
            write(f"bin/{name}", "#!/bin/sh\n").chmod(0o755)
        monkeypatch.setenv("PATH", str(work / "bin"))

    return with_programs


@pytest.mark.parametrize(
    ("programs", "flags", "meta", "task", "chosen"),
    [
        ((), {}, {}, {}, "host"),
        ((), {"environment": "host"}, ENCODE_META, ENCODE, "host"),
        (("docker", "apptainer"), {}, {}, {"docker": "a:1"}, "docker a:1"),
        (("docker", "apptainer"), {"backend": "slurm"}, {}, {"docker": "a:1"}, "singularity docker://a:1"),
        (("podman",), {}, {}, {"singularity": "docker://a:1"}, "podman a:1"),
        (("conda",), {}, ENCODE_META, {}, "conda encd"),
        (("singularity",), {"singularity": "true"}, ENCODE_META, {}, f"singularity {ENCODE['singularity']}"),
        (("singularity",), {"singularity": "/my.sif"}, ENCODE_META, ENCODE, "singularity /my.sif"),
        (("singularity",), {"singularity": "a/b:1"}, {}, {}, "singularity docker://a/b:1"),
        (("docker",), {"docker": "default:1"}, {}, {"docker": "own:1"}, "docker own:1"),
        (("docker",), {"docker": "true"}, {"caper_docker": "old:1"}, {}, "docker old:1"),
        (("docker", "conda"), {}, {}, {"docker": "a", "conda": "e", "environment": "conda"}, "conda e"),
    ],
)
def test_the_choice(machine, programs, flags, meta, task, chosen):
    machine(*programs)
    assert str(Environments(settings_with(**flags), meta, Reporter()).choose(task)) == chosen


def test_images_without_a_runtime_are_refused_before_launch(machine, launcher):
    machine()
    refusal = launcher("run", one_task("true", 'docker: "a:1"'), code=2).err
    assert (
        "docker a:1" in refusal
        and "apptainer or singularity is not on PATH" in refusal
        and "--environment host" in refusal
    )
    assert launcher.statuses() == []


def test_two_environments_are_refused():
    assert (
        "both set" in problems_of(Environments, settings_with(docker="true", conda="true"), {}, Reporter())[0].message
    )


def job_in(environment, **resources):
    folder = Path("out/call-t").absolute()
    task = Task(str(folder), "t", f"{folder}/execution", "", {}, str(folder.parent))
    return Job(task, "local", Resources(**resources), Phase.WAITING, 0, environment=environment, tries=[Try("t_1")])


@pytest.mark.parametrize(
    ("kind", "flag"), [("docker", "--gpus 2"), ("podman", "--device nvidia.com/gpu=all"), ("singularity", "--nv")]
)
def test_gpus_are_passed_through(machine, kind, flag):
    machine(kind)
    environments = Environments(settings_with(), {}, Reporter())
    assert [flag in " ".join(environments.launch(job_in(Environment(kind, "a"), gpus=n)).command) for n in (2, 0)] == [
        True,
        False,
    ]


def test_docker_runs_as_the_user(machine):
    machine("docker")
    command = Environments(settings_with(), {}, Reporter()).launch(job_in(Environment("docker", "a"))).command
    assert f"--user {os.getuid()}:{os.getgid()}" in " ".join(command)


def test_binds_follow_links_and_never_hide_the_image(work):
    real, task = write("real/a.fq", ""), job_in(Environment()).task
    for link, target in (("links/a.fq", real), (f"{task.folder}/inputs/1/a.fq", work / "links/a.fq")):
        Path(link).parent.mkdir(parents=True)
        Path(link).symlink_to(target)
    mentioned = binds.folders_of(
        ["/", "/bin/sh", "/usr/lib", "/etc/passwd", "/no/such/file", str(write("ref/hg38.fa", ""))]
    )
    assert [bind.target for bind in binds.binds_for(task, mentioned)] == sorted(
        ["/etc/passwd", *(f"{work}/{name}" for name in ("links", "out", "real", "ref"))]
    )


def test_hundreds_of_folders_become_a_few(work):
    mentioned = binds.folders_of(str(write(f"data/{n}/a.fq", "")) for n in range(200))
    assert [bind.target for bind in binds.binds_for(job_in(Environment()).task, mentioned)] == [
        f"{work}/data",
        f"{work}/out",
    ]


def test_a_pull_is_tried_again_and_its_failure_is_not_final(machine, monkeypatch):
    monkeypatch.setattr(chooser, "PULL_PAUSES", (0, 0))
    machine("docker")
    write(
        "bin/docker",
        """#!/bin/sh
        case "$1" in
          pull) echo >>pulls; [ -e registry-is-up ] || { echo "connection refused" >&2; exit 1; }; echo >pulled ;;
          image) [ -e pulled ] && echo sha256:1 ;;
        esac""",
    )
    environments, image = Environments(settings_with(), {}, Reporter()), Environment("docker", "a:1")
    assert "connection refused" in problems_of(environments.prepare(image).result)[0].message
    assert Path("pulls").read_text() == "\n" * 3
    write("registry-is-up", "")
    assert environments.prepare(image).result() == "sha256:1"
