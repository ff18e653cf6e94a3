"""The norms of (A2) and (A4) for matrix-valued kernels."""

import numpy as np

from lmv.arrays import Array
from lmv.linalg.norms import conjugate_exponent, row_norms


def coupling_norm(matrix: Array, p: float) -> float:
    """A bound on the norm from ℓp to ℓq, which is the norm itself for p = 1 and p = 2."""
    if matrix.size == 1:
        return abs(matrix.item())
    spectral = np.linalg.norm(matrix, 2) * len(matrix) ** max(0.0, 1 - 2 / p)
    return float(min(spectral, row_norms(matrix.ravel(), conjugate_exponent(p))))


def norming_vectors(blocks: Array, p: float) -> tuple[Array, Array]:
    """A unit c with a large Σ ‖B_i c‖_p, and unit s_i in ℓq for which that sum is Σ s_iᵀB_i c.

    `blocks` has the shape (stacks, m, n, n), and each stack gets its own c. For p = 1 the best c
    is a coordinate vector. Otherwise the power method improves s and c in turn, up to a local
    maximum.
    """
    n = blocks.shape[-1]
    q = conjugate_exponent(p)
    starts = np.eye(n)
    if p > 1:
        drawn = np.random.default_rng(0).normal(size=(2, 8, n))
        drawn = drawn[0] + 1j * drawn[1] if np.iscomplexobj(blocks) else drawn[0]
        starts = np.vstack([starts, _dual(drawn, q)])
    sums = [row_norms(blocks @ start, p).sum(axis=1) for start in starts]
    c = starts[np.argmax(sums, axis=0)]
    for _ in range(12 if p > 1 else 0):
        duals = _dual(np.einsum("smab,sb->sma", blocks, c), p)
        c = _dual(np.einsum("smab,sma->sb", blocks, duals), q)
    return c, _dual(np.einsum("smab,sb->sma", blocks, c), p)


def conjugate_signs(values: Array) -> Array:
    """The numbers of modulus 1 whose products with these values are the values' moduli."""
    return np.where(values == 0, 1, np.sign(values).conj())


def _dual(vectors: Array, p: float) -> Array:
    """For each v, a unit vector of ℓq whose product with v is ‖v‖_p; any one where v is 0."""
    sizes = np.abs(vectors)
    sizes[~sizes.any(axis=-1)] = 1
    sizes /= sizes.max(axis=-1, keepdims=True)  # without this, a large p would overflow
    dual = sizes ** (p - 1) * conjugate_signs(vectors)
    return np.asarray(dual / np.linalg.norm(dual, conjugate_exponent(p), axis=-1, keepdims=True))
