"""Where each start began and its objective at each iteration, for those who ask for it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from lmv.arrays import Array, Indices, Mask
from lmv.linalg.memory import require_memory

_KEPT: ContextVar[bool] = ContextVar("history", default=False)


@contextmanager
def histories(kept: bool = True) -> Iterator[None]:
    """The solves inside fill in their starts' `history` and `start_point`."""
    token = _KEPT.set(kept)
    try:
        yield
    finally:
        _KEPT.reset(token)


def kept_row(values: ArrayLike) -> Array:
    """The values as one start's row of a table, which is empty unless histories are kept."""
    return np.array([values if _KEPT.get() else ()], dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Trace:
    """A record of the objective along a batch of starts, which may drop out and come back.

    With no `value`, it records nothing.
    """

    value: Callable[[Array, Array], Array] | None
    starts: Indices
    records: list[tuple[Indices, Array]]
    """For each step, the starts that took it and their objectives."""
    first_values: list[Array]
    """The values at the labels before the first step, with a row for each start."""

    @staticmethod
    def of(value: Callable[[Array, Array], Array], count: int) -> "Trace":
        return Trace(value, np.arange(count), [], []) if _KEPT.get() else UNTRACED

    def __getitem__(self, rows: Indices | Mask) -> "Trace":
        """The trace of only these starts, which writes to the same record."""
        return replace(self, starts=self.starts[rows]) if self.value else self

    def __call__(self, beta: Array, z: Array) -> None:
        """Record that each of its starts has taken one more step, to this point."""
        if not self.value:
            return
        if not self.records:
            self.first_values.append(z.copy())
        self.records.append((self.starts, self.value(beta, z)))

    def start_points(self, count: int) -> Array:
        return self.first_values[0] if self.value else np.empty((count, 0))

    def history(self, last: Array) -> Array:
        """The objectives, with a row for each start.

        Each row ends in its entry of `last`, which is free of the steps' own rounding.
        """
        if not self.value:
            return np.empty((len(last), 0))
        lengths = np.bincount(np.concatenate([starts for starts, _ in self.records]))
        require_memory(3 * len(last) * lengths.max(), "The history", "Use fewer starts.")
        table = np.full((len(last), lengths.max()), np.nan)
        taken = np.zeros_like(lengths)
        for starts, values in self.records:
            table[starts, taken[starts]] = values
            taken[starts] += 1
        table[self.starts, lengths - 1] = last
        return table


UNTRACED = Trace(None, np.arange(0), [], [])
