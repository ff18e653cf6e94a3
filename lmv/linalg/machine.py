"""The memory that the system grants. Dask's own figure sees only the root of the cgroups."""

import functools
import math
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


@functools.cache
def shared_memory() -> float:
    """The bytes that this process shares with others: the machine's, or those of its job."""
    limits = psutil.virtual_memory().total, _of_cgroups(), _of_slurm(), _of_ulimit("RSS")
    return float(min(limits))


@functools.cache
def process_memory() -> float:
    """The bytes left for this process. `ulimit -v` and `-d` also count its mapped libraries."""
    used = psutil.Process().memory_info()
    left = _of_ulimit("AS") - used.vms, _of_ulimit("DATA") - getattr(used, "data", 0)
    return max(min(shared_memory(), *left), 1e6)


def _of_cgroups() -> float:
    """The least limit of the process's cgroup and its parents, where Slurm or Docker set it."""
    least = math.inf
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        names = ["memory.limit_in_bytes"] if controllers else ["memory.max", "memory.high"]
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            for name in names:
                with suppress(OSError, ValueError):  # not mounted here, or "max"
                    least = min(least, int((_CGROUPS / controllers / folder / name).read_text()))
    return least


def _of_slurm() -> float:
    """The memory that the Slurm job asked for. Some sites enforce it without a cgroup."""
    names = "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE"
    values = (os.environ.get(name, "") for name in names)
    node, cpu, cpus = (int(value) if value.isdecimal() else 0 for value in values)
    return 2**20 * (node or cpu * cpus) or math.inf


def _of_ulimit(kind: str) -> float:
    code = getattr(psutil, f"RLIMIT_{kind}", None)
    if code is None:
        return math.inf
    soft = psutil.Process().rlimit(code)[0]
    return soft if soft > 0 else math.inf
