import os
import subprocess
import sys
from pathlib import Path

from tests.support.released import FORMATS, unpack


def completed(typed):
    script = f"""eval "$(launcher completion bash)"
        COMP_WORDS=(launcher {typed}) COMP_CWORD={len(typed.split())}
        _launcher_completion launcher; echo "${{COMPREPLY[@]}}" """
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return subprocess.run(["bash", "-c", script], env=os.environ | path, capture_output=True, text=True).stdout.split()


def test_bash_completes_commands_flags_values_and_runs(launcher):
    unpack(FORMATS[-1])
    run = launcher("list", "served", "--json").json[0]["run"]
    offers = {
        "trou": "troubleshoot",
        "hpc su": "submit",
        "run w.wdl --slurm-part": "--slurm-partition",
        "run w.wdl -b sl": "slurm",
        "logs ser": "served",
        f"watch {run[:5]}": run,
    }
    assert {typed: " ".join(completed(typed)) for typed in offers} == offers
