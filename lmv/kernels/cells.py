"""Where an operator-valued kernel is evaluated: points, each with the outputs that it has."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lmv.arrays import Array, Indices
from lmv.errors import InputError
from lmv.kernels.base import as_points


@dataclass(frozen=True, eq=False)
class Cells:
    """Pairs of a point and an output. The cells of one point are a basis of its space W_x."""

    points: Array
    rows: Indices
    """The point of each cell, in rising order."""
    outputs: Indices
    """The output of each cell, below `size`."""
    size: int

    @classmethod
    def of(cls, points: ArrayLike, present: ArrayLike) -> Self:
        """The cells that a table of flags marks, a row for each point, point after point."""
        x, flags = as_points(points), np.asarray(present, dtype=bool)
        if flags.ndim != 2 or len(flags) != len(x):
            raise InputError(
                f"Flags of shape {flags.shape} do not fit {len(x)} points. "
                "Give a row for each point and a column for each output."
            )
        rows, outputs = np.nonzero(flags)
        return cls(x, rows, outputs, flags.shape[1])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Indices | slice) -> Self:
        """Some of the cells, in their order, with only the points that they use."""
        rows = self.rows[which]
        used = np.zeros(len(self.points), dtype=bool)
        used[rows] = True
        return type(self)(
            self.points[used], used.cumsum()[rows] - 1, self.outputs[which], self.size
        )

    def within(self, outputs: Indices) -> tuple[Indices, Self]:
        """Where the cells of these outputs are, and those cells with the outputs renumbered."""
        numbers = np.full(self.size, -1)
        numbers[outputs] = np.arange(len(outputs))
        which = np.flatnonzero(numbers[self.outputs] >= 0)
        part = self[which]
        return which, type(self)(part.points, part.rows, numbers[part.outputs], len(outputs))
