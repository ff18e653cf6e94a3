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

# Moments are the cheaper way to a Gram matrix above so many points for each row of S, and in all.
_MOMENT_POINTS_PER_ROW, _MOMENT_POINTS = 20, 2000


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The loss as its expansion about `start`, with the penalty's weight α.

    Its gradient is −g, where g is the correlation of the residuals with the kernel's columns.
    """

    hessian: Hessian
    start: Array
    start_g: Array
    alpha: float

    def correlation(self, coef: Array) -> Array:
        return self.start_g - self.hessian @ (coef - self.start)

    def rises(self, coef: Array, g: Array, trial: Array) -> bool:
        """Whether the objective is higher at `trial` than at `coef`, by more than rounding."""
        penalty = self.hessian.space.penalty
        step = trial - coef
        loss_fall = np.vdot(g - self.hessian @ step / 2, step)
        return not loss_fall >= self.alpha * (penalty(trial) - (1 + 1e-13) * penalty(coef))

    def error(self, coef: Array, g: Array) -> float:
        """The duality gap on these rows over the penalty, to first order."""
        space = self.hessian.space
        infeasibility = max(space.dual_norms(g).max() / self.alpha - 1, 0)
        penalty = self.alpha * space.penalty(coef)
        complementarity = abs(1 - np.vdot(g, coef) / penalty) if penalty else 0
        return float(infeasibility + complementarity)


class Grams:
    """(2/m) K_Sᵀ W K_S for a working set S. The last are kept, so only new rows cost a product.

    An output has its own if its kernel or its labels' weights W differ. An intercept centres K.
    """

    def __init__(self, problem: LassoProblem) -> None:
        self._problem = problem
        grams = problem.design.grams
        self._weights = np.ones((problem.size, 1)) if problem.weights is None else problem.weights
        self.count = count = max(len(grams), self._weights.shape[1])
        weights = np.broadcast_to(self._weights.T, (count, problem.size))
        self._grams_and_weights = list(zip(cycle(grams), weights, strict=False))
        self._rows: Indices = np.empty(0, dtype=np.intp)
        self._grams = np.empty((count, 0, 0))

    def hessian(self, rows: Indices) -> Hessian:
        """The loss's Hessian on this working set, whose rows are in rising order."""
        problem = self._problem
        design = problem.design
        if problem.space.block:
            return self._of_blocks(rows)
        many_points = len(design.points) > max(_MOMENT_POINTS_PER_ROW * len(rows), _MOMENT_POINTS)
        if many_points and all(gram.parts for gram in design.grams):
            self._grams = self._from_moments(rows)
        else:
            self._grams = self._updated(rows)
        self._rows = rows
        return Hessian(self._grams * (2 / problem.size), problem.space, problem.outputs)

    def _of_blocks(self, rows: Indices) -> Hessian:
        """The Hessian of a block kernel, which is computed afresh each time."""
        problem = self._problem
        entries = problem.design.columns(rows)
        weights = np.broadcast_to(self._weights, problem.y.shape)
        if problem.fit_intercept:
            entries -= np.einsum("ia,iajb->ajb", weights / problem.counts, entries)
        return BlockColumns(entries, problem.space).hessian(weights * (2 / problem.size))

    def _updated(self, rows: Indices) -> Array:
        """The last working set's matrices, without the rows that left and with the new ones."""
        places = np.searchsorted(self._rows, rows)
        new = np.flatnonzero(np.append(self._rows, -1)[places] != rows)
        places[new] = 0
        if len(self._rows):
            grams = self._grams.take(places, axis=1).take(places, axis=2)
        else:
            grams = np.empty((len(self._grams), len(rows), len(rows)))
        design = self._problem.design
        for part in blocks(len(new), self._problem.size, "Adding centres", least=1):
            places = new[part]
            columns = {gram: design.spread(gram.rows(rows[places]).T) for gram in set(design.grams)}
            for matrix, (gram, weights) in zip(grams, self._grams_and_weights, strict=True):
                block = self._products(gram, columns[gram], weights, rows)
                matrix[:, places] = block
                matrix[places] = block.T
        return grams

    def _products(self, gram: PointGram, columns: Array, weights: Array, rows: Indices) -> Array:
        """K_Sᵀ W times these columns, which are centred first if there is an intercept."""
        problem = self._problem
        for _ in range(2 * problem.fit_intercept):  # twice, as in `LassoProblem.least_squares`
            columns = columns - weights @ columns / (weights.sum() or 1)
        if problem.weights is not None:
            columns = columns * weights[:, None]
        return gram.correlate(rows, problem.design.collect(columns))

    def _from_moments(self, rows: Indices) -> Array:
        """The matrices on a line, in one pass over the points however many rows there are.

        From one row of S to the next, all columns of K_S are combinations of a few features.
        Each such segment counts through its features' means and their scatter about them.
        """
        problem = self._problem
        x = problem.design.points[:, 0]
        starts = np.union1d(0, rows)
        lengths = np.diff(starts, append=len(x))
        grams = []
        last_gram = None
        for gram, sample_weights in self._grams_and_weights:
            if gram is not last_gram:
                features, loadings = _features(gram.parts, x, rows, starts, lengths)
                last_gram = gram
            weights = problem.design.collect(sample_weights)
            counts = np.add.reduceat(weights, starts)
            means = np.add.reduceat(features * weights, starts, axis=1) / np.maximum(counts, 1e-300)
            centred = features - np.repeat(means, lengths, axis=1)
            scatter = np.stack(
                [np.add.reduceat(centred * (feature * weights), starts, 1) for feature in centred]
            )
            column_means = np.einsum("ft,tfj->tj", means, loadings)
            column_means -= problem.fit_intercept * counts @ column_means / (counts.sum() or 1)
            within = np.tensordot(loadings, scatter.T @ loadings, ((0, 1), (0, 1)))
            between = (column_means.T * counts) @ column_means
            grams.append(within + between)
        return np.stack(grams)


def _features(
    parts: Sequence[LinePart], x: Array, rows: Indices, starts: Indices, lengths: Indices
) -> tuple[Array, Array]:
    """The features of each point, and their loadings, indexed by segment, feature and row of S.

    Decay is measured from a segment's own ends, so no exponent is positive.
    """
    first = x[starts]
    last = x[starts + lengths - 1]
    from_first = x - np.repeat(first, lengths)
    to_last = np.repeat(last, lengths) - x
    on_left = rows <= starts[:, None]  # whether a centre lies to the left of a segment
    distances = np.where(on_left, first[:, None] - x[rows], x[rows] - last[:, None])
    features, loadings = [], []
    for low, high, rate in parts:
        features += [high * np.exp(-rate * from_first), low * np.exp(-rate * to_last)]
        decay = np.exp(-rate * distances)
        loadings += [on_left * decay * low[rows], ~on_left * decay * high[rows]]
    return np.stack(features), np.stack(loadings, axis=1)
