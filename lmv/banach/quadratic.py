"""The squared loss as a quadratic in the coefficients of a working set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmv.arrays import Array, Indices
from lmv.banach.norms import row_norms
from lmv.banach.spaces import BanachSpace
from lmv.linalg.memory import require_memory

SMALLER_SUPPORT = "Use a larger alpha, which keeps fewer rows."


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
