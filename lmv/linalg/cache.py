"""Keeping what a step has built, so that the next solve need not build it again."""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ParamSpec, TypeVar

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from lmv.linalg.memory import worker_share

P = ParamSpec("P")
T = TypeVar("T")

# A fit has a few steps with large results, and together they must leave room for the solve.
_SHARE_OF_MEMORY = 1 / 16
_MOST_BYTES = 1e9


def budget() -> float:
    """The bytes that the results of one step may hold."""
    return min(_SHARE_OF_MEMORY * worker_share(), _MOST_BYTES)


class Cache:
    """`cache(step, *values)` is `step(*values)`, built once for equal values.

    Each step keeps its latest `entries` results, as far as their `nbytes` fit the budget. The
    newest stays whatever its size.
    """

    def __init__(self, entries: int = 64) -> None:
        self._entries = entries
        self._kept: dict[object, LRUCache[Hashable, Any]] = {}

    def __call__(self, step: Callable[P, T], *values: P.args, **named: P.kwargs) -> T:
        return self.remember(step, (*values, *named.items()), partial(step, *values, **named))

    def remember(self, step: Hashable, values: object, build: Callable[[], T]) -> T:
        """The result of `build`, which depends on `values` alone, kept among this step's."""
        if step not in self._kept:
            self._kept[step] = LRUCache(self._entries, partial(_places, self._entries))
        kept = self._kept[step]
        key = _key(values)
        if key not in kept:
            # The next result is likely the size of the others, and must not join a full cache.
            if kept and kept.currsize + kept.currsize / len(kept) > kept.maxsize:
                kept.popitem()
            kept[key] = build()
        result: T = kept[key]
        return result


def _places(entries: int, result: object) -> int:
    """How many of a step's `entries` this result counts as."""
    parts = result if isinstance(result, list) else [result]
    share = sum(getattr(part, "nbytes", 0) for part in parts) / budget()
    return min(1 + int(share * entries), entries)


def digest(array: NDArray[Any]) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(array).data).digest()


def _key(value: Any) -> Hashable:
    """Arrays count by their content, and an object with a `key` by that attribute."""
    if isinstance(value, np.ndarray):
        return value.shape, digest(value)
    if isinstance(value, (tuple, list)):
        return tuple(map(_key, value))
    if isinstance(value, dict):
        return _key(list(value.items()))
    key: Hashable = getattr(value, "key", value)
    try:
        hash(key)
    except TypeError:
        return _Unhashable(key)
    return key


@dataclass(frozen=True)
class _Unhashable:
    """A user's kernel or loss need not be hashable, and is then looked up by comparing."""

    value: object = field(hash=False)
