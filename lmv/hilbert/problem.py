"""The problem (2.14), given by its blocks."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import lsq_linear

from lmv.arrays import Array, Indices
from lmv.errors import InputError
from lmv.hilbert.labels import Labels
from lmv.hilbert.reduction import Reduction
from lmv.hilbert.reductions.dense import DenseReduction, require_dense
from lmv.linalg.matrices import as_numbers, as_scalars, as_semidefinite
from lmv.linalg.pairs import paired, real_form
from lmv.losses import Loss, as_loss
from lmv.rules import NON_NEGATIVE, POSITIVE, list_of, whole

_DIMS = list_of(whole(1), "a list with a whole number of at least 1 for each point")
_NEAR_KINK = 1e-7  # the relative distance within which a z counts as being at a kink
_DENSE_PICKS = 100_000  # below this many entries, a sparse matrix costs more than it saves


@dataclass(frozen=True, eq=False)
class Problem:
    """I(a) = (1/l) Σ V_j(y_j, C_j f_j) + γ_A aᵀK a + γ_I fᵀM f, with f = K a.

    Build one with `from_blocks`, which checks its input.
    """

    gram: Array
    manifold: Any
    """M: dense, sparse or None."""
    picks: Any
    """E, dense or sparse, which takes f to the label components."""
    labels: Labels
    gamma_a: float
    gamma_i: float
    is_complex: bool = False
    """Whether the fields hold the real form of a complex problem."""

    @classmethod
    def from_blocks(
        cls,
        gram: ArrayLike,
        manifold: Any,
        dims: Sequence[int] | Indices,
        labels: Sequence[ArrayLike | None] | Array,
        combine: Sequence[ArrayLike | None] | None = None,
        loss: object = "squared",
        gamma_a: float = 0.25,
        gamma_i: float = 10.0,
    ) -> Self:
        """A problem from K, M, and each point's dimension, label, combination matrix and loss.

        A label of None marks an unlabelled point, and NaN a missing component.
        """
        POSITIVE.check("gamma_a", gamma_a)
        NON_NEGATIVE.check("gamma_i", gamma_i)
        widths = list(map(int, _DIMS.check("dims", dims)))
        size = sum(widths)
        points = len(widths)
        given = _one_for_each("labels", labels, points)
        matrices = [None] * points if combine is None else _one_for_each("combine", combine, points)
        terms = {}
        for j, label in enumerate(given):
            if label is not None:
                known, combination = _term(j, label, matrices[j], widths[j])
                if len(known):
                    terms[j] = known, combination
        if not terms:
            raise InputError("labels: there is no label at all. Label at least one point.")
        values = [value for value, _ in terms.values()]
        require_dense(size, sum(map(len, values)))
        gram = as_semidefinite("gram", gram.toarray() if sparse.issparse(gram) else gram, size)  # type: ignore[union-attr]
        # An M of this size would weigh no more than γ_A aᵀK a.
        negligible = gamma_a / (gamma_i * np.trace(gram).real or 1)
        if manifold is not None:
            manifold = as_semidefinite("manifold", manifold, size, negligible)
        picks = _picks({j: matrix for j, (_, matrix) in terms.items()}, widths)
        flat = np.concatenate(values)
        sizes = np.array(list(map(len, values)))
        losses = _losses(loss, points, terms)
        blocks = (gram, manifold, picks)
        gammas = float(gamma_a), float(gamma_i)
        if not any(map(np.iscomplexobj, (*blocks, flat))):
            return cls(*blocks, Labels(flat, sizes, losses), *gammas)
        require_dense(2 * size, 2 * len(flat))
        losses = losses.on_pairs() if isinstance(losses, Loss) else [v.on_pairs() for v in losses]
        pairs = Labels(paired(flat), 2 * sizes, losses)
        manifold = None if manifold is None else real_form(manifold)
        return cls(real_form(gram), manifold, real_form(picks), pairs, *gammas, True)

    @cached_property
    def reduction(self) -> Reduction:
        return DenseReduction(self.gram, self.manifold, self.picks, self.gamma_a, self.gamma_i)

    def objective(self, coef: ArrayLike) -> float:
        """I(a)."""
        a = self._as_coef(coef)
        f = self.gram @ a
        return float(self.labels.mean(self.picks @ f) + f @ self.penalty_gradient(a, f))

    def residual(self, coef: ArrayLike) -> float:
        """‖H(a)‖, where ∇I = 2 γ_A K H. At a kink it takes the subgradient that makes it least."""
        a = self._as_coef(coef)
        f = self.gram @ a
        z = self.picks @ f
        weight = 2 * self.labels.count
        scale = np.abs(self.labels.values).max() + np.abs(z)
        radius = self.labels.each(lambda g: not g.loss.smooth) * _NEAR_KINK * scale
        low = self.labels.gradient(z - radius)
        high = self.labels.gradient(z + radius)
        scaled_h = weight * self.penalty_gradient(a, f) + low @ self.picks
        kinks = np.flatnonzero(high > low)
        if len(kinks):
            columns = sparse.csr_array(self.picks)[kinks].toarray().T
            bounds = (0, (high - low)[kinks])
            scaled_h = lsq_linear(columns, -scaled_h, bounds, "bvls", 1e-15).fun
        return float(np.linalg.norm(scaled_h)) / (weight * self.gamma_a)

    def penalty_gradient(self, a: Array, f: Array) -> Array:
        """γ_A a + γ_I M f, whose product with f is the sum of the two regularisers."""
        if self.manifold is None:
            return self.gamma_a * a
        return np.asarray(self.gamma_a * a + self.gamma_i * (self.manifold @ f))

    def _as_coef(self, coef: ArrayLike) -> Array:
        a = (as_scalars if self.is_complex else as_numbers)("coef", coef)
        size = len(self.gram) // (1 + self.is_complex)
        if a.shape != (size,):
            raise InputError(f"coef: its shape is {a.shape}. Give {size} numbers, flat.")
        return paired(a) if self.is_complex else a


def _one_for_each(key: str, given: Any, points: int) -> Sequence[Any]:
    if not isinstance(given, Sequence | np.ndarray) or len(given) != points:
        raise InputError(f"{key}: give a list with one entry for each of the {points} points.")
    return list(given)


def _term(point: int, label: Any, combine: Any, width: int) -> tuple[Array, Array]:
    """One point's known label components, and the rows of C_j that go with them."""
    values = np.atleast_1d(as_scalars(f"labels[{point}]", label, missing=True))
    known = ~np.isnan(values)
    matrix = np.eye(width)
    if combine is not None:
        matrix = np.atleast_2d(as_scalars(f"combine[{point}]", combine))
    if known.any() and matrix.shape != (*values.shape, width):
        raise InputError(
            f"labels[{point}]: its shape is {values.shape}, the point's dimension is {width} and "
            f"its combination matrix has shape {matrix.shape}. Give a flat label, and a matrix "
            "with a row for each of its components and a column for each dimension."
        )
    return values[known], matrix[known] if known.any() else matrix[:0]


def _picks(matrices: dict[int, Array], widths: list[int]) -> Any:
    """E, from the combination matrix of each labelled point."""
    ends = np.cumsum(widths)
    shape = sum(map(len, matrices.values())), ends[-1]
    picks = np.zeros(shape, np.result_type(*{m.dtype for m in matrices.values()}))
    row = 0
    for point, matrix in matrices.items():
        picks[row : row + len(matrix), ends[point] - widths[point] : ends[point]] = matrix
        row += len(matrix)
    return picks if picks.size < _DENSE_PICKS else sparse.csr_array(picks)


def _losses(loss: object, points: int, labelled: Collection[int]) -> Loss | list[Loss]:
    if not isinstance(loss, list | tuple | np.ndarray):
        return as_loss(loss)
    each = _one_for_each("loss", loss, points)
    losses = {j: as_loss(one) for j, one in enumerate(each) if one is not None or j in labelled}
    return [losses[j] for j in labelled]
