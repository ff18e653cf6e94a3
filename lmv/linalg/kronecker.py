"""G = K ⊗ B for many outputs, such as the positions of a curve, by two eigendecompositions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from lmv.arrays import Array, Indices, Mask
from lmv.linalg.grams import Dense, Inverse
from lmv.linalg.outputs import Coupled

MANY = 24
"""The number of outputs from which this form is used. Fewer are quicker with a factor each."""

# The joint system is factored up to _DIRECT labels, or while it has no more entries than
# _STEPS_WORTH tables of all rows and outputs.
_DIRECT = 2000
_STEPS_WORTH = 40
_TOLERANCE = 1e-12  # the solver refines what this leaves
_STEPS = 20_000


def is_direct(known: Mask) -> bool:
    """Whether gaps leave so few labels that their joint system is cheaper than iterating."""
    return not known.all() and known.sum() ** 2 <= max(_DIRECT**2, _STEPS_WORTH * known.size)


def kronecker_floats(known: Mask) -> int:
    """About how many numbers a solve holds."""
    joint = 4 * int(known.sum()) ** 2 * is_direct(known)
    return joint + 5 * len(known) ** 2 + 5 * len(known.T) ** 2 + 40 * known.size


class Kronecker(Coupled):
    """K ⊗ B on the known components, for a dense K and a coupling B given by its eigenpairs."""

    def __init__(self, gram: Dense, values: Array, vectors: Array, known: Mask) -> None:
        super().__init__([gram] * len(values), values, vectors, known)
        self.rows = gram

    def part(self, rows: Indices) -> "Kronecker":
        known, remaining = self.kept(rows)
        return Kronecker(self.rows.part(remaining), self.values, self.vectors, known[remaining])

    @cached_property
    def _coupling(self) -> Array:
        return (self.vectors * self.values) @ self.vectors.T

    def apply(self, beta: Array) -> Array:
        return np.asarray(self.rows.matrix @ self.table(beta) @ self._coupling)[..., self.known]

    def inverse(self, shift: float | Array) -> Inverse:
        if isinstance(shift, np.ndarray) or is_direct(self.known):
            return self.explicit().inverse(shift)
        return _KroneckerInverse(self, shift)


@dataclass(frozen=True, eq=False)
class _KroneckerInverse(Inverse):
    """The inverse on the known components, from that of the complete table.

    The missing labels are imputed so that the complete table's β is zero on them. That is conjugate
    gradients on their block of the complete inverse. Its eigenvalues stay near 1 / shift as far as
    the other labels determine the missing ones, however small the shift.
    """

    gram: Kronecker
    shift: float

    @cached_property
    def _eigenvalues(self) -> Array:
        return np.outer(self.gram.rows.spectrum[0].clip(0), self.gram.values) + self.shift

    def _solve_complete(self, table: Array) -> Array:
        left = self.gram.rows.spectrum[1]
        right = self.gram.vectors
        return np.asarray(left @ (left.T @ table @ right / self._eigenvalues) @ right.T)

    def apply(self, rhs: Array) -> Array:
        if rhs.ndim > 1:
            return np.array(list(map(self.apply, rhs)))
        gaps = ~self.gram.known
        beta = self._solve_complete(self.gram.table(rhs))

        def response(values: Array) -> Array:
            table = np.zeros(gaps.shape)
            table[gaps] = values
            return self._solve_complete(table)

        if gaps.any():
            block = LinearOperator([gaps.sum()] * 2, lambda v: response(v)[gaps], dtype="d")
            beta -= response(cg(block, beta[gaps], rtol=_TOLERANCE, maxiter=_STEPS)[0])
        return beta[self.gram.known]

    def log_determinant(self) -> float:
        if self.gram.known.all():
            return float(np.log(self._eigenvalues).sum())
        return self.gram.explicit().inverse(self.shift).log_determinant()

    def held_out_residuals(self, labels: Array, folds: Indices) -> Array:
        by_row = np.where(self.gram.known, self.gram.table(folds), np.nan)
        if (by_row == by_row[:, :1]).all():
            return Coupled.inverse(self.gram, self.shift).held_out_residuals(labels, folds)
        residuals = np.full(labels.shape, np.nan)
        for fold in np.unique(folds[folds >= 0]):
            kept = np.flatnonzero(folds != fold)
            beta = np.zeros(labels.shape)
            if len(kept):
                beta[..., kept] = self.gram.part(kept).inverse(self.shift).apply(labels[..., kept])
            residuals[..., folds == fold] = (labels - self.gram.apply(beta))[..., folds == fold]
        return residuals
