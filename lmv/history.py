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
    """Of a batch whose starts drop out and come back. With no `value`, it notes nothing."""

    value: Callable[[Array, Array], Array] | None
    starts: Indices
    notes: list[tuple[Indices, Array]]
    first_values: list[Array]
    """The values at the labels before the first step, with a row for each start."""

    @staticmethod
    def of(value: Callable[[Array, Array], Array], count: int) -> "Trace":
        return Trace(value, np.arange(count), [], []) if _KEPT.get() else UNTRACED

    def __getitem__(self, rows: Indices | Mask) -> "Trace":
        return replace(self, starts=self.starts[rows]) if self.value else self

    def __call__(self, beta: Array, z: Array) -> None:
        """Each of its starts has taken one more step, to here."""
        if not self.value:
            return
        if not self.notes:
            self.first_values.append(z.copy())
        self.notes.append((self.starts, self.value(beta, z)))

    def start_points(self, count: int) -> Array:
        return self.first_values[0] if self.value else np.empty((count, 0))

    def history(self, last: Array) -> Array:
        """A row for each start. It ends in `last`, which is free of the steps' own rounding."""
        if not self.value:
            return np.empty((len(last), 0))
        lengths = np.bincount(np.concatenate([starts for starts, _ in self.notes]))
        require_memory(3 * len(last) * lengths.max(), "The history", "Use fewer starts.")
        table, taken = np.full((len(last), lengths.max()), np.nan), np.zeros_like(lengths)
        for starts, values in self.notes:
            table[starts, taken[starts]] = values
            taken[starts] += 1
        table[self.starts, lengths - 1] = last
        return table


UNTRACED = Trace(None, np.arange(0), [], [])
