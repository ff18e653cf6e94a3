"""Cholesky factors, and products that skip their zeros. Matrices are stored row after row."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
from scipy.linalg import blas, lapack

from lmv.arrays import Array, Indices
from lmv.errors import InputError
from lmv.linalg.threads import one_thread

LARGE = 15_000
"""Threaded OpenBLAS can crash while it factors a matrix with more rows than this."""

INDEFINITE = (
    "gamma_a is too small for this problem in double precision, or the kernel is not positive "
    "semidefinite. Raise gamma_a, or check the kernel."
)

BAD_KERNEL = "kernel: its matrix is not positive semidefinite in double precision. Use another."

_BLOCK = 128
_NEGATIVE = 1e-8  # a negative remainder beyond this share of the largest k(x, x) is no rounding
_SPANNED = 1e-14  # a remainder of k(x, x) below this share of the largest is rounding


def _safe_threads(size: int) -> AbstractContextManager[object]:
    return one_thread() if size > LARGE else nullcontext()


def cholesky(matrix: Array) -> Array:
    """The lower L with L Lᵀ = matrix. It reads the lower triangle, and overwrites the matrix."""
    return _factor(matrix, upper=False)


def reverse_cholesky(matrix: Array) -> Array:
    """The lower C with Cᵀ C = matrix. It reads the lower triangle."""
    return np.ascontiguousarray(_factor(matrix[::-1, ::-1].copy(), upper=True)[::-1, ::-1])


def _factor(matrix: Array, upper: bool) -> Array:
    with _safe_threads(len(matrix)):
        factor, failed = lapack.dpotrf(matrix.T, lower=upper, overwrite_a=True)
    if failed:
        raise InputError(INDEFINITE)
    return np.asarray(factor.T)


def pivoted_cholesky(gram: Array) -> tuple[Indices, Array]:
    """An order and a lower Φ with Φ Φᵀ = gram[order][:, order].

    Φ has no column for a row that the rows before it span to rounding, and none at all for zeros.
    It reads the lower triangle, and overwrites the matrix.
    """
    diagonal = gram.diagonal().copy()
    largest = np.abs(diagonal).max()
    with _safe_threads(len(gram)):
        factor, pivots, rank, _ = lapack.dpstrf(gram.T, _SPANNED * largest, overwrite_a=True)
    order = pivots.astype(np.intp) - 1
    features = np.ascontiguousarray(factor.T[:, :rank])
    for row in range(rank):
        features[row, row + 1 :] = 0
    remainder = diagonal[order] - np.einsum("ij,ij->i", features, features)
    if not remainder.min() >= -_NEGATIVE * largest:
        raise InputError(BAD_KERNEL)
    return order, features


def divide(rows: Array, lower: Array, transposed: bool = False) -> Array:
    """rows L⁻¹, or rows L⁻ᵀ."""
    if not lower.size:  # BLAS takes no empty matrix
        return rows
    return np.asarray(blas.dtrsm(1.0, lower.T, rows.T, trans_a=transposed).T)


def times_upper(rows: Array, upper: Array) -> Array:
    """rows · upper."""
    return np.asarray(blas.dtrmm(1.0, upper.T, rows.T, lower=True).T) if upper.size else rows


def inverse_root(lower: Array) -> Array:
    """The upper R = L⁻ᵀ, for which R Rᵀ = (L Lᵀ)⁻¹."""
    return np.ascontiguousarray(lapack.dtrtri(lower.T)[0]) if lower.size else lower


def lower_quotient(lower: Array, divisor: Array) -> Array:
    """lower · divisor⁻¹ for two lower matrices, which is lower again."""
    quotient = np.zeros(lower.shape)
    for start in range(0, len(lower), _BLOCK):
        part = slice(start, start + _BLOCK)
        used = slice(start + _BLOCK)
        quotient[part, used] = divide(lower[part, used], divisor[used, used])
    return quotient


def inner_triangle(left: Array, right: Array, lower: bool = False) -> Array:
    """The lower triangle of leftᵀ · right. With `lower`, `left` is lower triangular.

    The entries above the diagonal are arbitrary.
    """
    product = np.zeros((left.shape[1],) * 2)
    for start in range(0, len(product), _BLOCK):
        part = slice(start, start + _BLOCK)
        used = slice(start + _BLOCK)
        rows = slice(start if lower else 0, None)
        product[part, used] = left[rows, part].T @ right[rows, used]
    return product


def lower_outer(lower: Array) -> Array:
    """lower · lowerᵀ."""
    product = np.empty((len(lower),) * 2)
    for start in range(0, len(product), _BLOCK):
        part = slice(start, start + _BLOCK)
        used = slice(start + _BLOCK)
        product[part, start:] = lower[part, used] @ lower[start:, used].T
        product[start:, part] = product[part, start:].T
    return product
