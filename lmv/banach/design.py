"""The kernel between the samples and their distinct points, which are the possible centres."""

from collections.abc import Iterator
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import NearestNeighbors

from lmv.arrays import Array, Indices
from lmv.kernels import Kernel
from lmv.kernels.line import LineGram, line_product, on_line
from lmv.linalg.memory import require_memory

T = TypeVar("T", bound=np.generic)

BLOCK = 2**21
"""Kernel values are made about this many at a time."""


def blocks(count: int, width: int) -> Iterator[slice]:
    """Runs of `count` items, each of which takes `width` numbers."""
    size = max(1, BLOCK // max(width, 1))
    return (slice(start, start + size) for start in range(0, count, size))


def product(kernel: Kernel, x: Array, centres: Array, coef: Array) -> Array:
    """k(x, centres) @ coef, in memory that is linear in the points."""
    if on_line(kernel, x) and min(len(x), len(centres)) > 32:  # the sorting then pays
        return line_product(kernel, x, centres, coef)
    values = np.zeros((len(x), coef.shape[1]))
    for part in blocks(len(x), len(centres)):
        values[part] = kernel.matrix(x[part], centres) @ coef
    return values


def distinct(points: Array) -> tuple[Indices, Indices]:
    """The order that sorts the rows, and where in that order each distinct row first stands."""
    order = np.lexsort(points.T[::-1])
    new = np.ones(len(points), dtype=bool)
    new[1:] = np.diff(points[order], axis=0).any(axis=1)
    return order, np.flatnonzero(new)


def require_matrix(size: int) -> None:
    require_memory(
        size**2,
        f"The kernel matrix of {size:,} distinct labelled points",
        "Use fewer rows, or one input with an exponential, Brownian or Wendland kernel.",
    )


class Design:
    """Samples stand in sorted order, so that those at one point are neighbours."""

    def __init__(self, kernel: Kernel, inputs: Array) -> None:
        self.kernel = kernel
        self.order, self.firsts = distinct(inputs)
        self.points: Array = inputs[self.order[self.firsts]]
        self._counts = np.diff(self.firsts, append=len(inputs))
        self._repeats = len(self.points) < len(inputs)
        self.gram: LineGram | Array = (
            LineGram(kernel, self.points) if on_line(kernel, inputs) else self.matrix()
        )

    def matrix(self) -> Array:
        """K on the points."""
        require_matrix(size := len(self.points))
        matrix = np.empty((size, size))
        for part in blocks(size, size):
            matrix[part] = self.kernel.matrix(self.points[part], self.points)
        return matrix

    def spread(self, values: NDArray[T]) -> NDArray[T]:
        """Each point's value at each of its samples."""
        return np.repeat(values, self._counts, axis=0) if self._repeats else values

    def collect(self, values: Array) -> Array:
        """The sum over each point's samples."""
        return np.add.reduceat(values, self.firsts, axis=0) if self._repeats else values

    def columns(self, rows: Indices) -> Array:
        """k(samples, points[rows])."""
        if isinstance(self.gram, LineGram):
            return self.spread(self.kernel.matrix(self.points[rows], self.points).T)
        return self.spread(self.gram[rows].T)

    def expand(self, rows: Indices, coef: Array) -> Array:
        """k(samples, points[rows]) @ coef."""
        if isinstance(self.gram, LineGram):
            full = np.zeros((len(self.points), coef.shape[1]), order="F")
            full[rows] = coef
            return self.spread(self.gram @ full)
        return self.columns(rows) @ coef

    def correlate(self, values: Array, rows: Indices | slice = slice(None)) -> Array:
        """k(points[rows], samples) @ values."""
        if isinstance(self.gram, LineGram):
            return (self.gram @ self.collect(values))[rows]
        return self.gram[rows] @ self.collect(values)

    def peaks(self, heights: Array, above: float) -> Indices:
        """The points where a column of `heights` has a local maximum above this level.

        The highest come first.
        """
        if self.points.shape[1] == 1:
            peak = heights > above
            peak[1:] &= heights[1:] >= heights[:-1]
            peak[:-1] &= heights[:-1] > heights[1:]
        else:
            peak = (heights > above) & (heights >= heights[self._neighbours].max(axis=1))
        found = np.flatnonzero(peak.any(axis=1))
        return found[np.argsort(-(heights[found] * peak[found]).max(axis=1), kind="stable")]

    @cached_property
    def _neighbours(self) -> Indices:
        search = NearestNeighbors(n_neighbors=min(5, len(self.points))).fit(self.points)
        return np.asarray(search.kneighbors(self.points, return_distance=False))
