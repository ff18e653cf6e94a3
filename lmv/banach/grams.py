"""(2/m) K_Sᵀ K_S for a working set S.

An output's own matrix leaves out the samples that lack it, and an intercept centres K.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.banach.problem import LassoProblem
from lmv.banach.quadratic import Hessian
from lmv.linalg.points import LinePart
from lmv.progress import blocks

_LONG = 20  # points for each row of S, from which moments are the cheaper way
_LEAST_LONG = 2000  # points, below which the moments' overhead never pays


class Grams:
    """Keeps the last working set's matrices, so that only new rows cost a product."""

    def __init__(self, problem: LassoProblem) -> None:
        self._problem = problem
        self._known = problem.known[:, :1] if problem.complete else problem.known
        self._rows: Indices = np.empty(0, dtype=np.intp)
        self._grams = np.empty((self._known.shape[1], 0, 0))

    def hessian(self, rows: Indices) -> Hessian:
        """For rows in rising order."""
        problem, gram = self._problem, self._problem.design.gram
        by_moments = gram.parts and len(gram.points) > max(_LONG * len(rows), _LEAST_LONG)
        self._grams = self._from_moments(rows) if by_moments else self._updated(rows)
        self._rows = rows
        return Hessian(self._grams * (2 / problem.size), problem.space, problem.outputs)

    def _updated(self, rows: Indices) -> Array:
        places = np.searchsorted(self._rows, rows)
        new = np.flatnonzero(np.append(self._rows, -1)[places] != rows)
        places[new] = 0
        if len(self._rows):
            grams = self._grams.take(places, axis=1).take(places, axis=2)
        else:
            grams = np.empty((len(self._grams), len(rows), len(rows)))
        for part in blocks(len(new), self._problem.size, "Adding centres", least=1):
            columns = self._problem.design.columns(rows[new[part]])
            for gram, known in zip(grams, self._known.T, strict=True):
                gram[:, new[part]] = block = self._products(columns, known, rows)
                gram[new[part]] = block.T
        return grams

    def _products(self, columns: Array, known: Mask, rows: Indices) -> Array:
        problem = self._problem
        for _ in range(2 * problem.fit_intercept):  # twice, as in `LassoProblem.least_squares`
            columns = columns - known @ columns / max(int(known.sum()), 1)
        if not problem.complete:
            columns = columns * known[:, None]
        return problem.design.correlate(columns, rows)

    @cached_property
    def _labels(self) -> Array:
        """How many labels each point has."""
        return self._problem.design.collect(1.0 * self._known)

    def _from_moments(self, rows: Indices) -> Array:
        """On a line, in one pass over the points however many rows there are.

        From one row of S to the next, all columns of K_S are combinations of a few features.
        Each such stretch counts through its features' means and their scatter about them.
        """
        problem, gram, labels = self._problem, self._problem.design.gram, self._labels
        starts = np.union1d(0, rows)
        lengths = np.diff(starts, append=len(labels))
        features, mixes = _features(gram.parts, gram.points[:, 0], rows, starts, lengths)
        grams = []
        for weights in labels.T:
            counts = np.add.reduceat(weights, starts)
            means = np.add.reduceat(features * weights, starts, axis=1) / np.maximum(counts, 1)
            spread = features - np.repeat(means, lengths, axis=1)
            scatter = np.stack([np.add.reduceat(spread * (f * weights), starts, 1) for f in spread])
            levels = np.einsum("ft,tfj->tj", means, mixes)
            levels -= problem.fit_intercept * counts @ levels / max(counts.sum(), 1)
            within = np.tensordot(mixes, scatter.T @ mixes, ((0, 1), (0, 1)))
            grams.append(within + (levels.T * counts) @ levels)
        return np.stack(grams)


def _features(
    parts: Sequence[LinePart], x: Array, rows: Indices, starts: Indices, lengths: Indices
) -> tuple[Array, Array]:
    """The features of each point, and their weights by stretch, feature and row of S.

    Decay is measured from a stretch's own ends, so no exponent is positive.
    """
    first, last = x[starts], x[starts + lengths - 1]
    behind = rows <= starts[:, None]
    since, until = x - np.repeat(first, lengths), np.repeat(last, lengths) - x
    distances = np.where(behind, first[:, None] - x[rows], x[rows] - last[:, None])
    features, mixes = [], []
    for low, high, rate in parts:
        features += [high * np.exp(-rate * since), low * np.exp(-rate * until)]
        decay = np.exp(-rate * distances)
        mixes += [behind * decay * low[rows], ~behind * decay * high[rows]]
    return np.stack(features), np.stack(mixes, axis=1)
