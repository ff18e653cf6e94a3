"""A few costly results, kept for the next solve within a budget of memory."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from lmv.linalg.memory import own_share

T = TypeVar("T")

_ENTRIES = 64


def budget() -> float:
    """How many floats one cache may hold."""
    return min(own_share() / 16, 1e9) / 8


def digest(*arrays: NDArray[Any]) -> bytes:
    """A key for the shapes and contents of arrays."""
    hashed = hashlib.sha256(repr([array.shape for array in arrays]).encode())
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.digest()


@dataclass(frozen=True)
class _Key:
    """A key for values that may hold a user's kernel or loss, which need not be hashable."""

    value: object

    def __hash__(self) -> int:
        try:
            return hash(self.value)
        except TypeError:
            return 0


class Cache(Generic[T]):
    """Drops what was used longest ago. The newest entry stays, whatever its size."""

    def __init__(self) -> None:
        self._entries: dict[_Key, tuple[T, float]] = {}

    def get(self, key: object, floats: float, build: Callable[[], T]) -> T:
        """The value of this key. Room for about `floats` numbers is made before it is built."""
        entry = self._entries.pop(hashable := _Key(key), None)
        if entry is None:
            while self._entries and not self._has_room(floats):
                del self._entries[next(iter(self._entries))]
            entry = build(), floats
        self._entries[hashable] = entry
        return entry[0]

    def _has_room(self, floats: float) -> bool:
        held = sum(size for _, size in self._entries.values())
        return len(self._entries) < _ENTRIES and held + floats <= budget()
