import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from caper_like.base import hostname
from caper_like.base.reporter import Reporter
from caper_like.jobs import job_variables
from caper_like.jobs.environments import binds, chooser
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Environment, Job, Phase, Try
from caper_like.jobs.resources import IMAGE, Resources
from caper_like.jobs.task import Task
from tests.support.cli import one_task, write
from tests.support.inside import Heard, Jobs, problems_of, settings_with, stdout_of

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
        (("docker",), {"docker": "default:1"}, {}, {"docker": "own:1", IMAGE: "new:1"}, "docker new:1"),
        (("singularity",), {}, ENCODE_META, {**ENCODE, IMAGE: "new:1"}, "singularity docker://new:1"),
        (("docker", "singularity"), {}, {}, {IMAGE: "/my.sif"}, "singularity /my.sif"),
        (("conda",), {"conda": "true"}, ENCODE_META, {IMAGE: "mine"}, "conda mine"),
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


def arguments_for(kind, image="a", answers="", variables=(), scheduler="local", **resources):
    """What a stand-in for the runtime is run with. `answers` are branches of a shell `case` on its first word."""
    write(f"bin/{kind}", f'#!/bin/sh\ncase $1 in {answers} run|--quiet) echo "$@";; esac').chmod(0o755)
    job = replace(job_in(Environment(kind, image), **resources), scheduler=scheduler)
    launch = Environments(settings_with(), {}, Reporter()).launch(job)
    script, environment = "\n".join([*launch.preamble, launch.line]), {"PATH": os.environ["PATH"], **dict(variables)}
    return subprocess.run(["/bin/bash", "-c", script], env=environment, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("kind", "variables", "scheduler", "words"),
    [
        ("docker", {}, "local", " --gpus 2 "),
        ("docker", {"CUDA_VISIBLE_DEVICES": "1,3", "SLURM_JOB_GPUS": "0,1,2,3"}, "local", ' --gpus "device=1,3" '),
        ("docker", {"CUDA_VISIBLE_DEVICES": "0,1", "SLURM_JOB_GPUS": "2,3"}, "slurm", ' --gpus "device=2,3" '),
        ("podman", {}, "local", " --device=nvidia.com/gpu=all "),
        ("podman", {"CUDA_VISIBLE_DEVICES": "1,3"}, "sge", " --device=nvidia.com/gpu=1 --device=nvidia.com/gpu=3 "),
        ("singularity", {}, "local", " --nv "),
    ],
)
def test_a_container_gets_the_gpus_that_its_job_was_granted(machine, kind, variables, scheduler, words):
    machine()
    with_gpus, without = (arguments_for(kind, variables=variables, scheduler=scheduler, gpus=n) for n in (2, 0))
    assert words in with_gpus and without == with_gpus.replace(words, " ")


def test_a_container_runs_as_the_user_with_their_groups(machine, monkeypatch):
    machine()
    monkeypatch.setattr(os, "getuid", lambda: 1234)
    assert f"--user 1234:{os.getgid()} " in arguments_for("docker", answers="info) echo [name=seccomp];;")
    assert "--user 0:0 " in arguments_for("docker", answers="info) echo [name=seccomp name=rootless];;")
    assert "keep-groups" in arguments_for("podman", answers="info) echo crun;;")
    assert "keep-groups" not in arguments_for("podman", answers="info) echo runc;;")


def test_podman_runs_an_image_by_its_full_name(machine):
    machine()
    assert " docker.io/lab/a:1 " in arguments_for("podman", "lab/a:1")
    assert " localhost/a:1 " in arguments_for("podman", "a:1", answers="image) echo localhost/a:1;;")


def test_a_mac_keeps_its_name_on_another_network(machine, monkeypatch):
    machine()
    write("bin/scutil", '#!/bin/sh\n[ "$*" = "--get LocalHostName" ] && echo Adas-Mac').chmod(0o755)
    monkeypatch.setattr(hostname, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(hostname, "_names", [])
    assert hostname.this_host() == "Adas-Mac.local"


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


def test_a_docker_that_is_podman_is_run_as_podman(machine):
    machine()
    answers = "info) case $3 in *Buildah*) echo 1.28.2;; *Host*) echo crun;; *) exit 125;; esac;;"
    assert arguments_for("docker", answers=answers, gpus=1) == arguments_for("podman", answers=answers, gpus=1)


def test_docker_on_arm_emulates_an_image_that_is_only_for_intel(machine):
    machine("docker")
    refusal = "echo no matching manifest for linux/arm64/v8 in the manifest list entries >&2; exit 1"
    pull = f"[ $3 = --platform=linux/amd64 ] || {{ {refusal}; }}; echo >pulled"
    write("bin/docker", f"#!/bin/sh\ncase $1 in pull) {pull};; image) [ -e pulled ] && echo sha256:1;; esac")
    environments = Environments(settings_with(), {}, heard := Heard())
    assert environments.prepare(Environment("docker", "a")).result() == "sha256:1" and "emulated" in heard.notes[-1]
    for processor, image, is_told in (
        ("aarch64", "amd64", True),
        ("aarch64", "arm64", False),
        ("x86_64", "amd64", False),
    ):
        arguments = arguments_for("docker", answers=f"info) echo {processor};; image) echo linux/{image};;")
        assert (" --platform=linux/amd64 a " in arguments) == is_told


@pytest.mark.parametrize("kind", ["docker", "podman", "singularity"])
@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("write /tmp/layer: no space left on device", "is full"),
        ("write /home/a/.apptainer/cache/blob: disk quota exceeded", "is full"),
        ("no image found in manifest list for architecture arm64", "not built for this processor"),
    ],
)
def test_a_pull_that_cannot_work_is_not_repeated_or_blamed_on_the_name(machine, kind, words, advice):
    machine(kind)
    write(f"bin/{kind}", f'#!/bin/sh\ncase "$*" in *pull*) echo "$*" >>pulls; echo {words} >&2;; esac; exit 1')
    image = Environment(kind, "docker://a" if kind == "singularity" else "a")
    (problem,) = problems_of(Environments(settings_with(), {}, Reporter()).prepare(image).result)
    pulls = [line for line in Path("pulls").read_text().splitlines() if "--platform" not in line]
    assert words in problem.message and advice in problem.advice and "tag" not in problem.advice and len(pulls) == 1


@pytest.mark.parametrize(
    ("flags", "variables", "free_in_tmp", "cache", "unpacked_in"),
    [
        ({}, {}, 10**12, "", "tmp"),
        ({"image_dir": "images"}, {}, 10**9, f"images/apptainer-cache-{os.getuid()}", "images"),
        ({"image_dir": "images"}, {"SINGULARITY_CACHEDIR": "mine", "APPTAINER_TMPDIR": "own"}, 10**9, "", "own"),
    ],
)
def test_where_apptainer_pulls(machine, monkeypatch, work, flags, variables, free_in_tmp, cache, unpacked_in):
    machine("apptainer"), Path("tmp").mkdir()
    write("bin/apptainer", '#!/bin/sh\necho "$APPTAINER_CACHEDIR|$APPTAINER_TMPDIR" >$4; echo >$APPTAINER_TMPDIR/layer')
    for name, value in {"TMPDIR": "tmp", "APPTAINER_CACHEDIR": "", "APPTAINER_TMPDIR": "", **variables}.items():
        monkeypatch.setenv(name, value and str(work / value))
    free = {str(work / "tmp"): free_in_tmp}
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free.get(str(path), 10**13)))
    Environments(settings_with(**flags), {}, Reporter()).prepare(Environment("singularity", "docker://a")).result()
    cached, unpacked = next(work.rglob("*.sif")).read_text().strip().split("|")
    assert (cached, Path(unpacked).parent) == (cache and str(work / cache), work / unpacked_in)
    assert not Path(unpacked).exists()


def test_containers_share_the_memory_of_their_virtual_machine(no_images):
    run = 'while [ "$1" != a ]; do shift; done; shift; exec /bin/bash "$1"'
    info = f"case $3 in *MemTotal*) echo 64 {100 * 2**20};; esac"
    no_images.write_text(f"#!/bin/sh\ncase $1 in info) {info};; image) echo sha256:1;; run) {run};; esac")
    with Jobs(environment="docker") as jobs:
        jobs.wait(jobs.submit("sleep 300", name="first", docker="a", memory="60 MiB"), "running")
        second = jobs.submit("true", name="second", docker="a", memory="60 MiB")
        assert jobs._until(lambda: second.reason.startswith("for free memory") or second.tries) is True
        jobs.submit("true", name="large", docker="a", memory="200 MiB")
    assert "the virtual machine that runs containers has" in jobs.heard.warnings[0].message


@pytest.mark.parametrize("flags", [{}, {"job_setup": "true"}, {"conda": "e"}], ids=["plain", "job script", "conda"])
def test_on_a_mac_a_task_gets_the_bash_on_path(monkeypatch, work, flags):
    write("bin/bash", '#!/bin/sh\nWHICH=newer exec /bin/bash "$@"').chmod(0o755)
    write("bin/conda", '#!/bin/sh\nshift 3; [ $1 = /bin/sh ] && echo 1 || exec "$@"').chmod(0o755)
    monkeypatch.setenv("PATH", f"{work}/bin:{os.environ['PATH']}")
    monkeypatch.setattr(job_variables, "sys", SimpleNamespace(platform="darwin"))
    with Jobs(**flags) as jobs:
        assert stdout_of(jobs.run("echo $WHICH")) == "newer\n"
