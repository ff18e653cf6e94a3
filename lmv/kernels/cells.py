"""Where an operator-valued kernel is evaluated: points, each with the outputs that it has."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError
from lmv.kernels.base import as_points


@dataclass(frozen=True, eq=False)
class Cells:
    """Pairs of a point and an output. The cells of one point are a basis of its space W_x."""

    points: Array
    rows: Indices
    """The point of each cell."""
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

    def __getitem__(self, which: Indices | Mask | slice) -> Self:
        """Some of the cells, in their order, with only the points that they use."""
        used, rows = np.unique(self.rows[which], return_inverse=True)
        return type(self)(self.points[used], rows, self.outputs[which], self.size)

    def table(self, values: ArrayLike) -> Array:
        """A value for each cell, as a row for each point with zeros for the outputs it lacks."""
        table = np.zeros((len(self.points), self.size))
        np.add.at(table, (self.rows, self.outputs), values)
        return table

    def within(self, outputs: Indices) -> tuple[Indices, Self]:
        """Where the cells of these outputs are, and those cells with the outputs renumbered."""
        numbers = np.full(self.size, -1)
        numbers[outputs] = np.arange(len(outputs))
        which = np.flatnonzero(numbers[self.outputs] >= 0)
        part = self[which]
        return which, type(self)(part.points, part.rows, numbers[part.outputs], len(outputs))
