"""The cores and memory that this process was really given."""

import functools
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from caper_like.base.debug_log import ignoring, log_ignored

_CPU_VARIABLES = ("SLURM_CPUS_ON_NODE", "NSLOTS", "NCPUS", "PBS_NUM_PPN", "LSB_DJOB_NUMPROC")


class Capacity(Struct, frozen=True):
    cpu: int
    memory_mb: int


def measure(environ: Mapping[str, str] = os.environ, root: Path = Path("/")) -> Capacity:
    """The least of the hardware, the affinity mask, the cgroups and a scheduler's allocation."""
    texts = {name: environ.get(name, "") for name in (*_CPU_VARIABLES, "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU")}
    granted = {name: int(text) for name, text in texts.items() if text.isdecimal() and int(text[:18])}
    cpus = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    cpus += [granted[name] for name in _CPU_VARIABLES if name in granted]
    memories = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20]
    if "SLURM_MEM_PER_NODE" in granted:
        memories.append(granted["SLURM_MEM_PER_NODE"])
    elif "SLURM_MEM_PER_CPU" in granted:
        memories.append(granted["SLURM_MEM_PER_CPU"] * granted.get("SLURM_CPUS_ON_NODE", 1))
    cpus_of_groups, memories_of_groups = _limits_of_cgroups(root)
    return Capacity(min(cpus + cpus_of_groups), min(memories + memories_of_groups))


@functools.cache
def _limits_of_cgroups(root: Path) -> tuple[list[int], list[int]]:
    """In cores and in MB. They are read once, since a cohort asks for each of its samples."""
    cpus, memories = [], []
    for group in _cgroups(root):
        quota = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(quota) == 2 and quota[0] > 0:
            cpus.append(math.ceil(quota[0] / quota[1]))
        for name in ("memory.max", "memory.limit_in_bytes"):
            memories += [limit // 2**20 for limit in _numbers(group / name)]
    return cpus, memories


def _cgroups(root: Path) -> Iterator[Path]:
    """Our cgroups and all above them, since a limit at any level binds."""
    with ignoring(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group = Path(path.lstrip("/"))
            if not controllers or {"cpu", "memory"}.intersection(controllers.split(",")):
                yield from (root / "sys/fs/cgroup" / controllers / level for level in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    """Empty where a file is absent or says `max`."""
    try:
        return [int(word) for file in files for word in file.read_text().split()]
    except ValueError:
        return []
    except OSError as error:
        log_ignored(error)
        return []


def gpus(environ: Mapping[str, str] = os.environ, root: Path = Path("/")) -> list[str]:
    """Those that this process may use, as CUDA_VISIBLE_DEVICES names them. Only NVIDIA's can be found."""
    visible = environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        return [name.strip() for name in visible.split(",") if name.strip() and not name.startswith("-")]
    with ignoring(OSError):
        return [str(number) for number, _ in enumerate(os.listdir(f"{root}/proc/driver/nvidia/gpus"))]
    return []
