"""A kernel's matrix K on a set of points, as an operator on values with a row for each point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.lapack import dgecon, dgetrf, dgetrs

from lmv.arrays import EPS, Array, Indices, Mask
from lmv.progress import blocks


def sorted_rows(points: Array) -> tuple[Indices, Indices]:
    """The order that sorts the rows, and where in that order each distinct row first stands."""
    order = np.lexsort(points.T[::-1])
    new = np.ones(len(points), dtype=bool)
    new[1:] = np.diff(points[order], axis=0).any(axis=1)
    return order, np.flatnonzero(new)


def merged(points: Array, values: Array) -> tuple[Array, Array]:
    """The distinct points in order, and the sum of the values at each."""
    order, firsts = sorted_rows(points)
    return points[order[firsts]], np.add.reduceat(values[order], firsts, axis=0)


class LinePart(NamedTuple):
    """low(x) · high(y) · exp(−rate · (y − x)) for x ≤ y, with `low` and `high` at the points."""

    low: Array
    high: Array
    rate: float


@dataclass(frozen=True, eq=False)
class PointInverse:
    """K⁻¹ on the points at which the kernel does not vanish, and 0 on the others."""

    solve: Callable[[Array], Array]
    live: Mask
    """False at the pinned end of a Brownian kernel, where every function of the space is 0."""
    regular: bool
    """False if K is singular to working precision. `solve` is then a pseudo-inverse."""

    def __matmul__(self, values: Array) -> Array:
        return self.solve(values * self.live[:, None])


class PointGram:
    """K for any kernel, whose entries are computed at the first use and then held.

    With other `centres` than the points, it has a row for each centre and is not square.
    """

    parts: Sequence[LinePart] = ()
    """K as a sum of such parts, if it has that structure."""

    def __init__(
        self, kernel: Callable[[Array, Array], Array], points: Array, centres: Array | None = None
    ) -> None:
        self.kernel = kernel
        self.points = points
        self.centres = points if centres is None else centres
        self.floats = len(self.centres) * len(points)
        """How many entries of K it holds."""
        self.inverse_floats = 4 * self.floats
        """How many numbers `inverse` needs."""

    def __matmul__(self, values: Array) -> Array:
        return self._matrix @ values

    def rows(self, index: Indices) -> Array:
        """K[index]."""
        return self._matrix[index]

    def expand(self, index: Indices, coef: Array) -> Array:
        """K[:, index] @ coef."""
        return self._matrix[index].T @ coef

    def correlate(self, index: Indices | slice, values: Array) -> Array:
        """K[index] @ values."""
        return self._matrix[index] @ values

    def inverse(self) -> PointInverse:
        live = np.asarray(self._matrix.any(axis=1))
        matrix = self._matrix + np.diag(~live * (np.abs(self._matrix).max() or 1.0))
        factor, pivots, failed = dgetrf(matrix)
        if not failed and dgecon(factor, np.linalg.norm(matrix, 1))[0] > EPS:
            return PointInverse(lambda v: np.asarray(dgetrs(factor, pivots, v)[0]), live, True)
        values, vectors = eigh(matrix, overwrite_a=True)
        kept = np.abs(values) > 10 * EPS * np.abs(values).max()
        vectors = vectors[:, kept]
        values = values[kept, None]
        return PointInverse(lambda v: np.asarray(vectors @ (vectors.T @ v / values)), live, False)

    @cached_property
    def _matrix(self) -> Array:
        matrix = np.empty((len(self.centres), len(self.points)))
        for part in blocks(*matrix.shape, "Computing a kernel"):
            matrix[part] = self.kernel(self.centres[part], self.points)
        return matrix
