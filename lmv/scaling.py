"""Standardising the columns of a table, in which NaN is a missing value."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lmv.arrays import Array, Indices

_CONSTANT = 1e-14  # a standard deviation below this share of the mean is rounding


def column_moments(table: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """Each column's mean and standard deviation. Both are 0 for a column with no value."""
    known = ~np.isnan(table)
    if weights is not None:
        shares = known * weights / np.maximum(np.sum(known * weights, axis=0), np.finfo(float).tiny)
        means = np.nansum(shares * table, axis=0)
        return means, np.sqrt(np.nansum(shares * np.abs(table - means) ** 2, axis=0))
    counts = np.maximum(known.sum(axis=0), 1)
    means = np.where(known, table, 0).sum(axis=0) / counts
    squares = np.abs(np.where(known, table - means, 0)) ** 2
    return means, np.sqrt(squares.sum(axis=0) / counts)


@dataclass(frozen=True, eq=False)
class Scaling:
    """What is subtracted from each column, and what it is then divided by."""

    centre: Array
    spread: Array

    @classmethod
    def of(cls, table: Array, standardize: bool = True) -> Self:
        """The scaling to standard scores. An empty or a constant column keeps a spread of 1."""
        if not standardize:
            return cls(np.zeros(table.shape[1]), np.ones(table.shape[1]))
        centre, spread = column_moments(table)
        return cls(centre, np.where(spread > _CONSTANT * np.abs(centre), spread, 1.0))

    def __getitem__(self, columns: Indices) -> Self:
        return type(self)(self.centre[columns], self.spread[columns])

    def apply(self, table: Array) -> Array:
        return (table - self.centre) / self.spread

    def undo(self, scores: Array) -> Array:
        return scores * self.spread + self.centre
