"""The squared loss as a quadratic in the coefficients of a working set."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from lmv.arrays import Array, Indices
from lmv.banach.problem import LassoProblem
from lmv.banach.subproblems.hessians import BlockColumns, Hessian
from lmv.linalg.points import LinePart, PointGram
from lmv.progress import blocks

_LONG = 20  # points for each row of S, from which moments are the cheaper way
_LEAST_LONG = 2000  # points, below which the moments' overhead never pays


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The loss near `start`, with the penalty's weight. Its gradient is −g, the correlation."""

    hessian: Hessian
    start: Array
    start_g: Array
    alpha: float

    def correlation(self, coef: Array) -> Array:
        return self.start_g - self.hessian @ (coef - self.start)

    def rises(self, coef: Array, g: Array, ahead: Array) -> bool:
        """Whether the objective is higher at `ahead` than at `coef`, by more than rounding."""
        step, penalty = ahead - coef, self.hessian.space.penalty
        gain = np.vdot(g - self.hessian @ step / 2, step)
        return not gain >= self.alpha * (penalty(ahead) - (1 + 1e-13) * penalty(coef))

    def error(self, coef: Array, g: Array) -> float:
        """The duality gap on these rows over the penalty, to first order."""
        space = self.hessian.space
        over = max(space.heights(g).max() / self.alpha - 1, 0)
        penalty = self.alpha * space.penalty(coef)
        return float(over + (abs(1 - np.vdot(g, coef) / penalty) if penalty else 0))


class Grams:
    """(2/m) K_Sᵀ W K_S for a working set S. The last are kept, so only new rows cost a product.

    An output has its own if its kernel or its labels' weights W differ. An intercept centres K.
    """

    def __init__(self, problem: LassoProblem) -> None:
        self._problem, grams = problem, problem.design.grams
        self._weights = np.ones((problem.size, 1)) if problem.weights is None else problem.weights
        self.count = count = max(len(grams), self._weights.shape[1])
        weights = np.broadcast_to(self._weights.T, (count, problem.size))
        self._each = list(zip(cycle(grams), weights, strict=False))
        self._rows: Indices = np.empty(0, dtype=np.intp)
        self._grams = np.empty((count, 0, 0))

    def hessian(self, rows: Indices) -> Hessian:
        """For rows in rising order."""
        problem, design = self._problem, self._problem.design
        if problem.space.block:
            return self._of_blocks(rows)
        long = len(design.points) > max(_LONG * len(rows), _LEAST_LONG)
        if long and all(gram.parts for gram in design.grams):
            self._grams = self._from_moments(rows)
        else:
            self._grams = self._updated(rows)
        self._rows = rows
        return Hessian(self._grams * (2 / problem.size), problem.space, problem.outputs)

    def _of_blocks(self, rows: Indices) -> Hessian:
        problem, entries = self._problem, self._problem.design.columns(rows)
        weights = np.broadcast_to(self._weights, problem.y.shape)
        if problem.fit_intercept:
            entries -= np.einsum("ia,iajb->ajb", weights / problem.counts, entries)
        return BlockColumns(entries, problem.space).hessian(weights * (2 / problem.size))

    def _updated(self, rows: Indices) -> Array:
        places = np.searchsorted(self._rows, rows)
        new = np.flatnonzero(np.append(self._rows, -1)[places] != rows)
        places[new] = 0
        if len(self._rows):
            grams = self._grams.take(places, axis=1).take(places, axis=2)
        else:
            grams = np.empty((len(self._grams), len(rows), len(rows)))
        design = self._problem.design
        for part in blocks(len(new), self._problem.size, "Adding centres", least=1):
            columns = {own: design.spread(own.rows(rows[new[part]]).T) for own in set(design.grams)}
            for matrix, (gram, weights) in zip(grams, self._each, strict=True):
                matrix[:, new[part]] = block = self._products(gram, columns[gram], weights, rows)
                matrix[new[part]] = block.T
        return grams

    def _products(self, gram: PointGram, columns: Array, weights: Array, rows: Indices) -> Array:
        problem = self._problem
        for _ in range(2 * problem.fit_intercept):  # twice, as in `LassoProblem.least_squares`
            columns = columns - weights @ columns / (weights.sum() or 1)
        if problem.weights is not None:
            columns = columns * weights[:, None]
        return gram.correlate(rows, problem.design.collect(columns))

    def _from_moments(self, rows: Indices) -> Array:
        """On a line, in one pass over the points however many rows there are.

        From one row of S to the next, all columns of K_S are combinations of a few features.
        Each such stretch counts through its features' means and their scatter about them.
        """
        problem, x, starts = self._problem, self._problem.design.points[:, 0], np.union1d(0, rows)
        lengths, grams, last = np.diff(starts, append=len(x)), [], None
        for gram, own in self._each:
            if gram is not last:
                last, (features, mixes) = gram, _features(gram.parts, x, rows, starts, lengths)
            weights = problem.design.collect(own)
            counts = np.add.reduceat(weights, starts)
            means = np.add.reduceat(features * weights, starts, axis=1) / np.maximum(counts, 1e-300)
            spread = features - np.repeat(means, lengths, axis=1)
            scatter = np.stack([np.add.reduceat(spread * (f * weights), starts, 1) for f in spread])
            levels = np.einsum("ft,tfj->tj", means, mixes)
            levels -= problem.fit_intercept * counts @ levels / (counts.sum() or 1)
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
