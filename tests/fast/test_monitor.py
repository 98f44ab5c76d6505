"""The script that measures a task on Google Batch."""

import os
import subprocess

from caper_like.base.templates import FOLDER
from tests.support.cli import write


def test_it_reports_cpu_since_its_start_and_the_peak_of_memory(work):
    """Each `sleep` moves a made-up machine on by a second, and the last one fails, which ends the script."""
    for second, (ticks, available_mb) in enumerate([(500, 7000), (650, 5000), (900, 6500)]):
        write(f"{second}/stat", f"cpu  {ticks} 100 {ticks} 99999 7 0 0\ncpu0 1 1 1 1\n")
        write(
            f"{second}/meminfo", f"MemTotal: {8000 * 1024} kB\nMemFree: 1 kB\nMemAvailable: {available_mb * 1024} kB\n"
        )
    (work / "proc").symlink_to("0")
    write("bin/sleep", "#!/bin/sh\nnext=$(($(readlink proc) + 1)); [ -d $next ] && ln -sfn $next proc").chmod(0o755)
    script = (FOLDER / "monitor.sh").read_text().replace("</proc/", "<proc/")
    environment = {"PATH": f"{work}/bin:{os.defpath}"}
    log = subprocess.run(["sh", "-c", script], env=environment, capture_output=True, text=True, timeout=60).stdout
    assert [line.split("\t") for line in log.splitlines()] == [
        ["launcher-monitor", "0", "0", "1000"],
        ["launcher-monitor", "1", "3", "3000"],
        ["launcher-monitor", "2", "8", "3000"],
    ]
