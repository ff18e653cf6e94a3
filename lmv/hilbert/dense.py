"""The reduction of a problem whose K, M and E are matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from lmv.arrays import Array
from lmv.hilbert.reduction import Reduction
from lmv.linalg.grams import Dense, Gram
from lmv.linalg.memory import require_memory
from lmv.linalg.triangles import cholesky

Lift = Callable[[Array], Array]

_STIFF = 1e6  # γ_I ‖M K‖ / γ_A, roughly, up to which the plain elimination is accurate


class BlockReduction(Reduction):
    """A reduction whose E is a matrix, dense or sparse. `lift` gives a flat a."""

    def __init__(self, gram: Gram, lift: Lift, picks: Any, gamma_a: float) -> None:
        super().__init__(gram)
        self._lift, self._picks, self._gamma_a = lift, picks, gamma_a

    def lift(self, beta: Array) -> Array:
        return self._lift(beta)

    def residual(self, mismatch: Array) -> Array:
        return np.asarray(np.linalg.norm(mismatch @ self._picks, axis=-1) / self._gamma_a)


def require_room(size: int, labels: int, smoothed: bool) -> None:
    """Refuse the elimination of this many coefficients, with or without an M, if it cannot fit."""
    require_memory(
        4 * smoothed * size**2 + 3 * labels * (size + labels),
        f"An exact problem of {size:,} coefficients",
        "Use fewer points.",
    )


def reduce_blocks(
    gram: Array, manifold: Any, picks: Any, gamma_a: float, gamma_i: float
) -> Reduction:
    """The reduction of K, M and E. M may be None, and M and E sparse."""
    labels, size = picks.shape
    stiffness = 0 if manifold is None else gamma_i * manifold.diagonal().max() * gram.trace()
    require_room(size, labels, stiffness > 0)
    if stiffness > _STIFF * gamma_a:
        root = _Root(gram, gamma_i * manifold, picks, gamma_a)
        return BlockReduction(Dense.symmetrised(root.seen.T @ root.seen), root.lift, picks, gamma_a)
    lifting = (picks.toarray() if sparse.issparse(picks) else picks).T / gamma_a
    if stiffness > 0:
        system = np.asarray(manifold @ gram)
        system *= gamma_i / gamma_a
        system.flat[:: size + 1] += 1
        lifting = np.linalg.solve(system, lifting)
    return BlockReduction(Dense.symmetrised((picks @ gram) @ lifting), lifting.dot, picks, gamma_a)


class _Root:
    """The elimination in terms of K = R Rᵀ and f = R w, for a γ_A that is tiny beside γ_I M K.

    With a singular K, as from a repeated row, solving with γ_A I + γ_I M K multiplies rounding
    by 1/γ_A twice over. Here G = E R (γ_A I + γ_I RᵀM R)⁻¹ RᵀEᵀ stays semidefinite, and f right.
    """

    def __init__(self, gram: Array, manifold: Any, picks: Any, gamma_a: float) -> None:
        self._manifold, self._picks, self._gamma_a = manifold, picks, gamma_a
        noise = 4 * np.finfo(float).eps * gram.diagonal().max()
        factor, order, rank, _ = lapack.dpstrf(gram, tol=noise, lower=True)
        self._pivots = order[:rank] - 1
        self._root = np.tril(factor[:, :rank])[np.argsort(order)]
        del factor
        system = self._root.T @ (manifold @ self._root)
        system.flat[:: rank + 1] += gamma_a
        self._factor = cholesky(system)
        self.seen = solve_triangular(self._factor, (picks @ self._root).T, lower=True)

    def lift(self, beta: Array) -> Array:
        w = solve_triangular(self._factor, self.seen @ beta, lower=True, trans="T")
        a = (beta @ self._picks - self._manifold @ (self._root @ w)) / self._gamma_a
        # That a makes H zero, but the division has blurred the part of it that f depends on.
        missed, square = w - a @ self._root, self._root[self._pivots]
        a[self._pivots] += solve_triangular(square, missed, lower=True, trans="T")
        return np.asarray(a)
