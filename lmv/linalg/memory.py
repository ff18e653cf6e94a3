"""The limit on one solve's memory, checked before anything large is allocated."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from lmv.errors import LimitError
from lmv.linalg.machine import process_memory
from lmv.rules import POSITIVE, written

VARIABLE = "LMV_MEMORY_GB"
SHARE = "LMV_WORKER_BYTES"
"""The variable by which the local cluster tells a worker its bytes while all are busy."""

_EXACT_SHARE = 0.3  # an exact fit may take this share of the memory, so two workers can hold one
_GIGABYTES = written(POSITIVE)


class Crowded(MemoryError):
    """A step that has room only while this machine's other workers are idle."""


@dataclass
class Allowance:
    """The memory budget of a study's steps, with a record of what they have asked for."""

    planned: float
    """The bytes that decide on landmarks, in place of those of the machine at hand."""
    crowded: bool = False
    """Whether other workers may be busy on this machine."""
    most: float = 0.0
    """The most bytes that any step has asked for."""
    forced_landmarks: bool = False
    """Whether an exact fit was too large for the plan."""


_budget: ContextVar[Allowance | None] = ContextVar("budget", default=None)


def memory_limit() -> float:
    """Bytes that one solve may take: `LMV_MEMORY_GB`, or else what the system grants."""
    given = os.environ.get(VARIABLE)
    return float(_GIGABYTES.check(VARIABLE, given)) * 1e9 if given else process_memory()


def worker_share() -> float:
    """The bytes of the limit that this process can count on while other workers are busy."""
    return min(memory_limit(), float(os.environ.get(SHARE, math.inf)))


@contextmanager
def budgeted(planned: float, crowded: bool = False) -> Iterator[Allowance]:
    """Run the steps inside under a study's memory budget."""
    budget = Allowance(planned, crowded)
    token = _budget.set(budget)
    try:
        yield budget
    finally:
        _budget.reset(token)


def affords_exact(floats: float) -> bool:
    """Whether "auto" takes an exact fit of this many numbers."""
    budget = _budget.get() or Allowance(memory_limit())
    fits = 8 * floats <= _EXACT_SHARE * budget.planned
    budget.forced_landmarks |= not fits
    return bool(fits)


def require_memory(floats: float, what: str, remedy: str) -> None:
    """Refuse a step that would hold this many 8-byte numbers at once, if they cannot fit."""
    if 8 * floats > memory_limit():
        raise LimitError(
            f"{what} needs about {8 * floats / 1e9:,.1f} GB, and the limit is "
            f"{memory_limit() / 1e9:,.1f} GB. {remedy}"
        )
    if budget := _budget.get():
        budget.most = max(budget.most, 8 * float(floats))
        if budget.crowded and 8 * floats > worker_share():
            raise Crowded(what)


def fits_in_memory(floats: float, what: str) -> bool:
    """Whether an optional step fits. In a study it raises instead, so that a rerun tries again."""
    if _budget.get():
        require_memory(floats, what, "Run the study again with more memory.")
    return bool(8 * floats <= memory_limit())


def cap_at(limit: float | None) -> None:
    """Make this a worker's default limit, unless the system grants less."""
    default_to(min(limit or math.inf, process_memory()))


def default_to(limit: float) -> None:
    """Make this many bytes the limit, here and in child processes, unless the user has set one."""
    os.environ.setdefault(VARIABLE, str(limit / 1e9))
