from pathlib import Path

import pytest

from caper_like.base.commands import Reply
from caper_like.jobs.record import Verdict
from caper_like.jobs.resources import Resources
from caper_like.jobs.schedulers import scheduler_for
from caper_like.jobs.schedulers.base import Rejected, Submission, Ticket
from caper_like.jobs.site import submit_environment
from tests.support.cli import one_task
from tests.support.inside import settings_with

FULL = Resources(cpu=4, memory_mb=8192, minutes=90, gpus=2)
SLURM_PARAM = '-c ${cpu} ${if defined(memory_mb) then "--mem=" else ""}${memory_mb} ${true="-t " false="" defined(time)}${time*60}'
SGE_PARAM = (
    '${if cpu > 1 then "-pe " + sge_pe + " " + cpu else ""} -l h_vmem=$(expr ${memory_mb} / ${cpu})m ${"-l gpu=" + gpu}'
)


def submission(resources=FULL):
    return Submission("name", Path("/r/job.sh"), Path("/r/job.log"), resources)


def command(resources, **flags):
    return " ".join(scheduler_for(settings_with(**flags)).command(submission(resources)))


@pytest.mark.parametrize(
    ("flags", "resources", "part"),
    [
        ({"backend": "slurm"}, FULL, "--cpus-per-task=4 --mem=8192M --time=90 --gres=gpu:2 /r/job.sh"),
        ({"backend": "slurm"}, Resources(), "--cpus-per-task=1 /r/job.sh"),
        ({"backend": "slurm", "memory_per_cpu": True}, FULL, "--mem-per-cpu=2048M"),
        ({"backend": "slurm", "memory_resource": "none"}, FULL, "--cpus-per-task=4 --time=90"),
        ({"backend": "slurm", "slurm_partition": "a", "slurm_qos": "q"}, Resources(queue="b"), "--partition=b --qos=q"),
        ({"backend": "slurm", "slurm_resource_param": SLURM_PARAM}, FULL, "-c 4 --mem=8192 -t 120 /r/job.sh"),
        ({"backend": "slurm", "slurm_resource_param": SLURM_PARAM}, Resources(), "-c 1 /r/job.sh"),
        ({"backend": "sge", "sge_pe": "shm"}, FULL, "-pe shm 4 -l h_vmem=2048M,h_rt=01:30:00,gpu=2"),
        (
            {"backend": "sge", "sge_pe": "p", "memory_resource": "mem_free,h_rss", "memory_per_cpu": False},
            FULL,
            "mem_free=8192M,h_rss=8192M",
        ),
        (
            {"backend": "sge", "sge_pe": "shm", "sge_resource_param": SGE_PARAM},
            FULL,
            "-pe shm 4 -l h_vmem=2048m -l gpu=2 /r",
        ),
        ({"backend": "sge", "sge_resource_param": SGE_PARAM}, Resources(memory_mb=100), "job.log -l h_vmem=100m /r"),
        ({"backend": "pbs", "pbs_dialect": "pro"}, Resources(), "-l select=1:ncpus=1 /r/job.sh"),
        ({"backend": "lsf", "memory_unit": "gb"}, FULL, "-M 8 -R rusage[mem=8]"),
    ],
)
def test_settings_shape_the_request(flags, resources, part):
    assert part in command(resources, **flags)


def test_a_wrong_placeholder_is_named():
    with pytest.raises(Rejected, match=r"slurm-resource-param cannot be read.*cores"):
        command(FULL, backend="slurm", slurm_resource_param="-c ${cores}")


def test_jobs_do_not_inherit_the_submitting_job(monkeypatch):
    for name in ("SLURM_MEM_PER_NODE", "SLURM_JOB_ID", "PBS_JOBID", "XDG_RUNTIME_DIR", "SBATCH_ACCOUNT", "PBS_DEFAULT"):
        monkeypatch.setenv(name, "1")
    kept = {name for name in submit_environment() if name.startswith(("SLURM", "SBATCH", "PBS", "XDG_RUN"))}
    assert kept == {"SLURM_CONF", "SBATCH_ACCOUNT", "PBS_DEFAULT"}


def slurm_that_answers(monkeypatch, **answers):
    """For what the lab's Slurm cannot do: cgroups, several clusters, and queueing a job that is over a limit."""
    slurm, asked = scheduler_for(settings_with(backend="slurm")), []
    monkeypatch.setattr(
        slurm, "ask", lambda *words, **_: asked.append(words) or Reply(0, answers.get(words[0], ""), "")
    )
    return slurm, asked


def test_a_cgroup_kill_of_a_step_is_out_of_memory(monkeypatch):
    slurm, _ = slurm_that_answers(monkeypatch, sacct="7|FAILED|1:0|n1|4G|\n7.batch|OUT_OF_MEMORY|0:125|n1||4190000K\n")
    ending = slurm.endings([Ticket("7", submission())])["7"]
    assert (ending.verdict, round(ending.peak_memory_mb), ending.memory_limit_mb) == (Verdict.OUT_OF_MEMORY, 4092, 4096)


def test_a_job_id_is_told_from_a_banner_and_keeps_its_cluster(monkeypatch):
    slurm, asked = slurm_that_answers(
        monkeypatch, sbatch="Quota: 12 of 500 GB\n7;west\n", squeue="7|PENDING|PartitionTimeLimit\n"
    )
    ticket = Ticket(slurm.submit(submission()), submission())
    assert slurm.states([ticket]) == {"7;west": ("stuck", "PartitionTimeLimit")}
    slurm.cancel([ticket])
    assert asked[-1] == ("scancel", "--clusters=west", "7")


def test_a_missing_scheduler_is_unavailable(launcher):
    assert "bsub: No such file" in launcher("run", one_task("true"), "-b", "lsf", code=3).err
    assert "Did you mean slurm?" in launcher("run", "w.wdl", "-b", "slrum", code=2).err


@pytest.mark.parametrize("runtime", ['memory: "4g"', "cpu: 0.5", 'time: "soon"'])
@pytest.mark.usefixtures("for_cromwell")
def test_a_request_that_cannot_be_read_is_refused_before_launch(launcher, runtime):
    refusal = launcher("run", one_task("true", runtime), code=2).err
    assert "w.wdl:8" in refusal and f"the runtime attribute {runtime.partition(':')[0]} is" in refusal
