"""The norms of (A2) and (A4) for matrix-valued kernels."""

import math

import numpy as np

from lmv.arrays import Array
from lmv.rules import Rule, is_number

EXPONENT = Rule(lambda p: p == math.inf or (is_number(p) and p >= 1), "a number from 1 to inf")


def conjugate(p: float) -> float:
    return math.inf if p == 1 else 1 / (1 - 1 / p)


def norm(vectors: Array, p: float) -> Array:
    """The p-norm along the last axis, scaled so that a large p cannot overflow."""
    return np.asarray(np.abs(vectors).max(axis=-1) * np.linalg.norm(_shrunk(vectors), p, axis=-1))


def coupling_norm(matrix: Array, p: float) -> float:
    """A bound on the norm from ℓp to ℓq, which is the norm itself for p = 1 and p = 2."""
    if matrix.size == 1:
        return abs(matrix.item())
    spectral = np.linalg.norm(matrix, 2) * len(matrix) ** max(0.0, 1 - 2 / p)
    return float(min(spectral, norm(matrix.ravel(), conjugate(p))))


def stretch(blocks: Array, p: float) -> tuple[Array, Array]:
    """A unit c with a large Σ ‖B_i c‖_p, and unit s_i in ℓq for which that sum is Σ s_iᵀB_i c.

    `blocks` has the shape (stacks, m, n, n), and each stack gets its own c. For p = 1 the best c
    is a coordinate vector. Otherwise s and c are improved in turn, up to a local maximum.
    """
    n = blocks.shape[-1]
    starts = np.eye(n)
    if p > 1:
        starts = np.vstack(
            [starts, _dual(np.random.default_rng(0).normal(size=(8, n)), conjugate(p))]
        )
    sums = [norm(blocks @ start, p).sum(axis=1) for start in starts]
    c = starts[np.argmax(sums, axis=0)]
    for _ in range(12 if p > 1 else 0):
        duals = _dual(np.einsum("smab,sb->sma", blocks, c), p)
        c = _dual(np.einsum("smab,sma->sb", blocks, duals), conjugate(p))
    return c, _dual(np.einsum("smab,sb->sma", blocks, c), p)


def _shrunk(vectors: Array) -> Array:
    largest = np.abs(vectors).max(axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(largest > 0, largest, 1))


def _dual(vectors: Array, p: float) -> Array:
    """For each v, a unit vector of ℓq whose product with v is ‖v‖_p; any one where v is 0."""
    sizes = np.abs(_shrunk(vectors))
    sizes[~sizes.any(axis=-1)] = 1
    dual = np.copysign(sizes ** (p - 1), vectors)
    return np.asarray(dual / np.linalg.norm(dual, conjugate(p), axis=-1, keepdims=True))
