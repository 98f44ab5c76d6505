"""`miniwdl run`, with tasks on the host as in the other measurements. miniwdl itself only has container backends."""

import os
import subprocess
from pathlib import Path

from WDL.CLI import main
from WDL.runtime import task_container


class Host(task_container.TaskContainer):
    def __init__(self, cfg, run_id, host_dir):
        super().__init__(cfg, run_id, host_dir)
        self.container_dir = host_dir

    @classmethod
    def global_init(cls, cfg, logger):
        pass

    @classmethod
    def detect_resource_limits(cls, cfg, logger):
        return {"cpu": os.cpu_count(), "mem_bytes": 2**40}

    def _run(self, logger, terminating, command):
        Path(self.host_dir, "command").write_text(command)
        with open(self.host_stdout_txt(), "w") as out, open(self.host_stderr_txt(), "w") as err:
            return subprocess.call(["bash", "../command"], cwd=self.host_work_dir(), stdout=out, stderr=err)


if __name__ == "__main__":
    task_container._backends["host"] = Host
    os.environ["MINIWDL__SCHEDULER__CONTAINER_BACKEND"] = "host"
    main()
