"""The kernel between the samples and their distinct points, which are the possible centres."""

from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import NearestNeighbors

from lmv.arrays import Array, Indices
from lmv.kernels import Kernel
from lmv.kernels.products import gram_on
from lmv.linalg.memory import memory_limit, require_memory
from lmv.linalg.points import sorted_rows

T = TypeVar("T", bound=np.generic)

_NEIGHBOURS = 5  # off a line, a peak is the highest of this many nearest points, itself included


class Design:
    """Samples stand in sorted order, so that those at one point are neighbours."""

    def __init__(self, kernel: Kernel, inputs: Array) -> None:
        self.order, self.firsts = sorted_rows(inputs)
        self.points: Array = inputs[self.order[self.firsts]]
        self._counts = np.diff(self.firsts, append=len(inputs))
        self._repeats = len(self.points) < len(inputs)
        self.gram = gram_on(kernel, self.points)

    def require_fit(self, folds: int = 0, missing: int | None = None) -> None:
        """Refuse a fit that memory cannot hold, before its matrix is computed.

        It may cross-validate on `folds` folds, or interpolate with `missing` label components.
        """
        size, floats = len(self.points), self.gram.floats
        what = f"The kernel matrix of {size:,} distinct labelled points"
        remedy = "Use fewer rows, or one input with an exponential, Brownian or Wendland kernel."
        alpha_helps = 8 * floats <= memory_limit()
        if alpha_helps and folds:
            what, remedy = f"Cross-validation on {size:,} points", "Give an alpha."
            floats *= folds
        elif alpha_helps and missing is not None:
            what, remedy = f"Interpolation at {size:,} points", "Give an alpha above 0."
            what += f" with {missing:,} missing components" if missing else ""
            floats = max(self.gram.inverse_floats, missing * (4 * size + 3 * missing))
        require_memory(floats, what, remedy)

    def spread(self, values: NDArray[T]) -> NDArray[T]:
        """Each point's value at each of its samples."""
        return np.repeat(values, self._counts, axis=0) if self._repeats else values

    def collect(self, values: Array) -> Array:
        """The sum over each point's samples."""
        return np.add.reduceat(values, self.firsts, axis=0) if self._repeats else values

    def columns(self, rows: Indices) -> Array:
        """k(samples, points[rows])."""
        return self.spread(self.gram.rows(rows).T)

    def correlate(self, values: Array, rows: Indices | slice = slice(None)) -> Array:
        """k(points[rows], samples) @ values."""
        return self.gram.correlate(rows, self.collect(values))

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
        search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(self.points))).fit(self.points)
        return np.asarray(search.kneighbors(self.points, return_distance=False))
