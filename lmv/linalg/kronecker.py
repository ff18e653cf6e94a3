"""G = K ⊗ B for many outputs, such as the positions of a curve, by two eigendecompositions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from lmv.arrays import Array, Indices, Mask
from lmv.linalg.grams import Dense, Inverse
from lmv.linalg.outputs import Coupled

MANY = 24
"""Outputs from which this form is taken. Fewer are quicker with a factor for each."""

_DIRECT, _STEPS_WORTH = 2000, 40  # labels; and about how many tables a joint system may take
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
    def __init__(self, gram: Dense, values: Array, vectors: Array, known: Mask) -> None:
        super().__init__([gram] * len(values), values, vectors, known)
        self.rows = gram

    def part(self, rows: Indices) -> "Kronecker":
        known, left = self.kept(rows)
        return Kronecker(self.rows.part(left), self.values, self.vectors, known[left])

    @cached_property
    def _coupling(self) -> Array:
        return (self.vectors * self.values) @ self.vectors.T

    def apply(self, beta: Array) -> Array:
        return np.asarray(self.rows.matrix @ self.table(beta) @ self._coupling)[..., self.known]

    def inverse(self, shift: float | Array) -> Inverse:
        if isinstance(shift, np.ndarray) or is_direct(self.known):
            return self.explicit().inverse(shift)
        return _Filling(self, shift)


@dataclass(frozen=True, eq=False)
class _Filling(Inverse):
    """The gaps take the values at which the whole table's solution has no weight on them.

    That is conjugate gradients on the gaps' block of the whole table's inverse. Its eigenvalues
    stay near 1 / shift as far as the other labels determine the gaps, however small the shift.
    """

    gram: Kronecker
    shift: float

    @cached_property
    def _variances(self) -> Array:
        return np.outer(self.gram.rows.spectrum[0].clip(0), self.gram.values) + self.shift

    def _whole(self, table: Array) -> Array:
        left, right = self.gram.rows.spectrum[1], self.gram.vectors
        return np.asarray(left @ (left.T @ table @ right / self._variances) @ right.T)

    def apply(self, rhs: Array) -> Array:
        if rhs.ndim > 1:
            return np.array(list(map(self.apply, rhs)))
        gaps, beta = ~self.gram.known, self._whole(self.gram.table(rhs))

        def response(values: Array) -> Array:
            table = np.zeros(gaps.shape)
            table[gaps] = values
            return self._whole(table)

        if gaps.any():
            block = LinearOperator([gaps.sum()] * 2, lambda v: response(v)[gaps], dtype="d")
            beta -= response(cg(block, beta[gaps], rtol=_TOLERANCE, maxiter=_STEPS)[0])
        return beta[self.gram.known]

    def log_determinant(self) -> float:
        if self.gram.known.all():
            return float(np.log(self._variances).sum())
        return self.gram.explicit().inverse(self.shift).log_determinant()

    def misses(self, labels: Array, folds: Indices) -> Array:
        by_row = np.where(self.gram.known, self.gram.table(folds), np.nan)
        if (by_row == by_row[:, :1]).all():
            return Coupled.inverse(self.gram, self.shift).misses(labels, folds)
        missed = np.full(labels.shape, np.nan)
        for fold in np.unique(folds[folds >= 0]):
            kept, beta = np.flatnonzero(folds != fold), np.zeros(labels.shape)
            if len(kept):
                beta[..., kept] = self.gram.part(kept).inverse(self.shift).apply(labels[..., kept])
            missed[..., folds == fold] = (labels - self.gram.apply(beta))[..., folds == fold]
        return missed
