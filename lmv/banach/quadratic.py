"""The squared loss as a quadratic in the coefficients of a working set."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.banach.problem import LassoProblem
from lmv.banach.spaces import BanachSpace
from lmv.linalg.memory import require_memory
from lmv.linalg.norms import row_norms
from lmv.linalg.points import LinePart
from lmv.progress import blocks

SMALLER_SUPPORT = "Use a larger alpha, which keeps fewer rows."
_LONG = 20  # points for each row of S, from which moments are the cheaper way
_LEAST_LONG = 2000  # points, below which the moments' overhead never pays


@dataclass(frozen=True, eq=False)
class Hessian:
    """Σ_j G_j ⊗ a_j a_jᵀ over the outputs j, where a_j is a row of the coupling."""

    grams: Array
    """G_j for each output, or one G that all share."""
    space: BanachSpace
    outputs: int

    def __matmul__(self, coef: Array) -> Array:
        mixed = self.space.mix(coef)
        if len(self.grams) == 1:
            return self.space.unmix(self.grams[0] @ mixed)
        return self.space.unmix((self.grams @ mixed.T[:, :, None])[:, :, 0].T)

    @cached_property
    def scales(self) -> Array | None:
        """Each output's factor on its G_j, or None if the coupling joins outputs."""
        a = self.space.matrix(self.outputs)
        return a.diagonal() ** 2 if np.count_nonzero(a) == np.count_nonzero(a.diagonal()) else None

    def between(self, rows: Indices, directions: Array) -> Array:
        """The Hessian in variables that each move one row of the coefficients in one direction."""
        # A face has from one unknown a row to one for each output, so no estimate covers it.
        require_memory(4 * len(rows) ** 2, f"A step in {len(rows):,} unknowns", SMALLER_SUPPORT)
        mixed = self.space.mix(directions)
        if len(self.grams) == 1:
            matrix: Array = self.grams[0].take(rows, 0).take(rows, 1)
            matrix *= mixed @ mixed.T
            return matrix
        matrix = np.empty((len(rows), len(rows)))
        for row in np.unique(rows):
            own = rows == row
            matrix[own] = mixed[own] @ (self.grams[:, row].take(rows, 1) * mixed.T)
        return matrix

    def dense(self) -> Array:
        """The whole matrix, indexed by row, output, row, output."""
        a = self.space.matrix(self.outputs)
        pairs = (a.T @ a)[None] if len(self.grams) == 1 else a[:, :, None] * a[:, None, :]
        return np.ascontiguousarray(np.tensordot(self.grams, pairs, (0, 0)).transpose(0, 2, 1, 3))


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
        over = max(row_norms(g, space.q).max() / self.alpha - 1, 0)
        penalty = self.alpha * space.penalty(coef)
        return float(over + (abs(1 - np.vdot(g, coef) / penalty) if penalty else 0))


class Grams:
    """(2/m) K_Sᵀ K_S for a working set S. The last are kept, so only new rows cost a product.

    An output's own matrix leaves out the samples that lack it, and an intercept centres K.
    """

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
