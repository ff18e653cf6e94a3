"""Matrices as a user gives them: finite, square, invertible or positive semidefinite."""

import reprlib
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack

from lmv.arrays import EPS, Array
from lmv.errors import InputError
from lmv.linalg.memory import require_memory
from lmv.linalg.pairs import narrowed, real_form

_ROUNDING = 1e-10  # asymmetry or a negative eigenvalue up to this share of the largest value


def as_numbers(key: str, given: Any, missing: bool = False) -> Array:
    """A copy as finite floats. With `missing`, NaN passes too."""
    values = as_scalars(key, given, missing)
    if np.iscomplexobj(values):
        raise InputError(f"{key}: give real numbers, in rows of equal length.")
    return values


def as_scalars(key: str, given: Any, missing: bool = False) -> NDArray[Any]:
    """A copy as finite numbers, which are complex if any has an imaginary part.

    With `missing`, NaN passes too. A study writes a complex number as 1+2j or 1+2i.
    """
    try:
        values = np.asarray(given)
        if values.dtype.kind == "U":
            values = np.strings.replace(np.strings.replace(values, " ", ""), "i", "j")
        values = narrowed(values.astype(complex if values.dtype.kind in "cUO" else float))
    except (TypeError, ValueError):
        raise InputError(f"{key}: give numbers, in rows of equal length.") from None
    if (np.isinf(values) if missing else ~np.isfinite(values)).any():
        culprit = "infinity" if missing else "NaN or infinity"
        raise InputError(f"{key}: it holds {culprit}. Give finite numbers.")
    return values


def as_square(given: Any, remedy: str = "Give a row for each output.") -> Array:
    with suppress(InputError):
        matrix = as_scalars("matrix", given)
        if matrix.ndim == 2 and 0 < len(matrix) == matrix.shape[1]:
            return matrix
    raise InputError(f"{reprlib.repr(given)} is no square matrix of finite numbers. {remedy}")


def as_invertible(given: Any) -> Array:
    matrix = as_square(given)
    if np.linalg.matrix_rank(matrix) < len(matrix):
        raise InputError(
            "The matrix is singular, and (A1) needs an invertible one. "
            "Add to its diagonal, or drop an output that the others determine."
        )
    return matrix


def spectrum(matrix: Array, what: str) -> tuple[Array, Array]:
    """The eigenvalues that rounding does not explain, largest first, and their vectors.

    A matrix that is not symmetric and positive semidefinite is refused.
    """
    require_memory(4 * matrix.size, f"Decomposing {what}", "Use fewer points.")
    if np.abs(matrix - matrix.T.conj()).max(initial=0) > _ROUNDING * np.abs(matrix).max(initial=0):
        raise InputError(f"{what} is not symmetric. Make it equal to its conjugate transpose.")
    values, vectors = np.linalg.eigh(matrix)
    largest = np.abs(values).max(initial=0)
    if values.min(initial=0) < -_ROUNDING * largest:
        raise InputError(
            f"{what} is not positive semidefinite: it has the eigenvalue {values[0]:.3g}. "
            "Give one with no negative eigenvalue."
        )
    kept = np.flatnonzero(values > len(values) * EPS * largest)[::-1]
    return values[kept], vectors[:, kept]


def as_semidefinite(key: str, given: Any, size: int, negligible: float = 0) -> Any:
    """A Hermitian positive semidefinite matrix of this size. A sparse one stays sparse.

    A Laplacian carries the rounding of its weights of 1, which cancel on its diagonal. That much
    passes, provided that it is also mere rounding beside a matrix of the `negligible` size.
    """
    matrix = as_scalars(key, given.toarray() if sparse.issparse(given) else given)
    if matrix.shape != (size, size):
        raise InputError(
            f"{key}: its shape is {matrix.shape}, and dims add up to {size}. "
            f"Give a {size}×{size} matrix."
        )
    real = real_form(matrix) if np.iscomplexobj(matrix) else matrix
    allowed = _ROUNDING * max(real.max(), -real.min()) + np.finfo(float).tiny
    allowed += min(EPS, _ROUNDING * negligible)
    work = real - real.T
    if work.max() > allowed:
        raise InputError(f"{key}: it is not symmetric. Average it with its conjugate transpose.")
    work[:] = real
    work.flat[:: len(work) + 1] += size * allowed
    if lapack.dpotrf(work.T, lower=True, overwrite_a=True, clean=False)[1]:
        raise InputError(
            f"{key}: it is not positive semidefinite, so the objective may have no minimum. Give "
            "a kernel's matrix as gram, and a graph's Laplacian, not its weights, as manifold."
        )
    return sparse.csr_array(matrix) if sparse.issparse(given) else matrix
