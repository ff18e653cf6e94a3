"""The limit on one solve's memory, checked before anything large is allocated."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import psutil

from lmv.errors import LimitError

VARIABLE = "LMV_MEMORY_GB"
SHARERS = "LMV_LOCAL_WORKERS"
"""The local cluster tells its workers here how many of them share the memory."""


@dataclass
class Need:
    """The most bytes that any step has asked for."""

    most: float = 0.0


_watched: ContextVar[Need | None] = ContextVar("need", default=None)


@functools.cache
def _installed() -> float:
    return float(psutil.virtual_memory().total)


def memory_limit() -> float:
    """Bytes that one solve may take: `LMV_MEMORY_GB`, or else the machine's memory."""
    given = os.environ.get(VARIABLE)
    return float(given) * 1e9 if given else _installed()


def own_share() -> float:
    """Bytes of the limit that this process can count on while its neighbours work too."""
    return memory_limit() / int(os.environ.get(SHARERS, 1))


@contextmanager
def watched_need() -> Iterator[Need]:
    token = _watched.set(need := Need())
    try:
        yield need
    finally:
        _watched.reset(token)


def require_memory(floats: float, what: str, remedy: str) -> None:
    """Refuse a step that would hold this many 8-byte numbers at once, if they cannot fit."""
    if need := _watched.get():
        need.most = max(need.most, 8 * float(floats))
    if 8 * floats > memory_limit():
        raise LimitError(
            f"{what} needs about {8 * floats / 1e9:,.1f} GB, and the limit is "
            f"{memory_limit() / 1e9:,.1f} GB. {remedy}"
        )


def default_to(limit: float) -> None:
    """Make this many bytes the limit, here and in child processes, unless the user has set one."""
    os.environ.setdefault(VARIABLE, str(limit / 1e9))
