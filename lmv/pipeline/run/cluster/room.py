"""How many workers this machine's memory has room for."""

from distributed.system import MEMORY_LIMIT

_FOR_SOLVES = 2 / 3
"""The rest of the memory is for the workers' caches and the driver."""


def local_workers(cores: int, need: float) -> int:
    """One for each core, or as many as can each hold a solve of `need` bytes at once."""
    return max(1, min(cores, int(_FOR_SOLVES * MEMORY_LIMIT / max(need, 1))))
